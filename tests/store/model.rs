//! Random sequences of every call, against `BTreeMap`.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use chunkwell::testing::Tuning;
use chunkwell::{
    Durability, ErrorKind, Options, Snapshot, Store, Table, TableMut, Verify, WriteTxn,
};
use proptest::prelude::*;

use crate::support::{bytes, scramble};

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;
/// By table; the main one is number 0.
type Model = BTreeMap<u8, Entries>;
type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

#[derive(Clone, Debug)]
enum Step {
    Put {
        table: u8,
        key: Vec<u8>,
        len: usize,
        streamed: bool,
    },
    PutMany {
        table: u8,
        style: u8,
        first: u16,
        count: u16,
        stride: u16,
        len: usize,
    },
    Delete {
        table: u8,
        key: Vec<u8>,
    },
    DeleteEveryNth {
        table: u8,
        keep_one_in: usize,
    },
    DeleteRange {
        table: u8,
        bounds: Bounds,
    },
    DropTable {
        table: u8,
    },
    ClearAll,
    Read {
        key: Vec<u8>,
        bounds: Bounds,
        seed: u64,
    },
    Commit(Durability),
    Abort,
    SwitchHandle,
    Reopen,
    Hold,
    Release,
    Copy,
    Compact,
    /// Adds the tag, or deletes it if it is there.
    Tag(u8),
    HoldTag(u8),
    /// Begins a transaction by going back to the tag, if it is there.
    Restore(u8),
}

/// Keys of the kinds that stress a node: short, sharing long prefixes, tied in their heads, at the limit.
fn make_key(style: u8, number: u16) -> Vec<u8> {
    match style {
        0 => number.to_string().into_bytes(),
        1 => format!("image-{number:09}").into_bytes(),
        2 => bytes(number.into(), usize::from(number % 20)),
        3 => format!("{}/{}/same-middle/{number}", "deep/".repeat(20), number % 7).into_bytes(),
        4 => [vec![0xff; 1022], number.to_be_bytes().to_vec()].concat(),
        _ => [vec![number as u8 % 2 * 0xff], vec![0; usize::from(number % 9)]].concat(),
    }
}

fn step() -> impl Strategy<Value = Step> {
    let table = || prop_oneof![3 => Just(0), 2 => 1..4_u8];
    let key = || {
        (0..6_u8, prop_oneof![0..30_u16, 0..3000_u16])
            .prop_map(|(style, number)| make_key(style, number))
    };
    let bound = move || prop_oneof![1 => Just(Bound::Unbounded), 3 => key().prop_map(Bound::Included), 3 => key().prop_map(Bound::Excluded)];
    let len = prop_oneof![
        0..40_usize,
        940..980_usize,
        0..9000_usize,
        32_760..32_776_usize,
        60_000..300_000_usize
    ];
    prop_oneof![
        8 => (table(), key(), len, any::<bool>()).prop_map(|(table, key, len, streamed)| Step::Put { table, key, len, streamed }),
        5 => (table(), 0..5_u8, 0..3000_u16, 1..400_u16, prop_oneof![Just(1), 1..3000_u16], prop_oneof![0..120_usize, 0..1500_usize])
            .prop_map(|(table, style, first, count, stride, len)| Step::PutMany { table, style, first, count, stride, len }),
        3 => (table(), key()).prop_map(|(table, key)| Step::Delete { table, key }),
        2 => (table(), 2..30_usize).prop_map(|(table, keep_one_in)| Step::DeleteEveryNth { table, keep_one_in }),
        3 => (table(), (bound(), bound())).prop_map(|(table, bounds)| Step::DeleteRange { table, bounds }),
        1 => prop_oneof![5 => (1..4_u8).prop_map(|table| Step::DropTable { table }), 1 => Just(Step::ClearAll)],
        4 => (key(), (bound(), bound()), any::<u64>()).prop_map(|(key, bounds, seed)| Step::Read { key, bounds, seed }),
        7 => prop_oneof![1 => Just(Durability::Durable), 3 => Just(Durability::Deferred)].prop_map(Step::Commit),
        7 => prop_oneof![
            2 => Just(Step::Abort),
            2 => Just(Step::SwitchHandle),
            2 => Just(Step::Reopen),
            3 => Just(Step::Hold),
            2 => Just(Step::Release),
            1 => Just(Step::Copy),
        2 => Just(Step::Compact),
            4 => (0..3_u8).prop_map(Step::Tag),
            2 => (0..3_u8).prop_map(Step::HoldTag),
            3 => (0..3_u8).prop_map(Step::Restore),
        ],
    ]
}

fn name(table: u8) -> String {
    format!("table {table}")
}

fn owned(pair: (&[u8], &[u8])) -> (Vec<u8>, Vec<u8>) {
    (pair.0.to_vec(), pair.1.to_vec())
}

fn borrowed<'a>((key, value): (&'a Vec<u8>, &'a Vec<u8>)) -> (&'a [u8], &'a [u8]) {
    (key, value)
}

fn assert_holds(table: Table<'_>, entries: &Entries) {
    assert_eq!(table.len(), entries.len() as u64);
    assert!(table.iter().map(Result::unwrap).eq(entries.iter().map(borrowed)));
}

fn assert_snapshot_holds(snapshot: &Snapshot, model: &Model) {
    assert_eq!(
        snapshot.table_names().unwrap(),
        model.keys().skip(1).map(|&table| name(table)).collect::<Vec<_>>()
    );
    for (&table, entries) in model {
        assert_holds(
            if table == 0 { snapshot.as_table() } else { snapshot.table(&name(table)).unwrap() },
            entries,
        );
    }
}

fn assert_lookups_agree(table: Table<'_>, entries: &Entries, key: &[u8], seed: u64) {
    let all: Vec<_> = entries.iter().map(borrowed).collect();
    let indices: Vec<u64> = (0..40).map(|i| scramble(seed ^ i) % (all.len() as u64 + 2)).collect();
    let pairs: Vec<_> = indices.iter().map(|&index| all.get(index as usize).copied()).collect();
    assert!(table.nth_many(&indices).unwrap() == pairs);
    assert!(table.nth(indices[0]).unwrap() == pairs[0]);

    let keys: Vec<&[u8]> =
        pairs.iter().map(|pair| pair.map_or(key, |pair| pair.0)).chain([key]).collect();
    let values: Vec<_> = keys.iter().map(|&key| entries.get(key).map(Vec::as_slice)).collect();
    table.prefetch(&keys).unwrap();
    let mut copy = vec![1, 2, 3];
    for (i, (&key, &value)) in (0..).zip(keys.iter().zip(&values)) {
        let len = value.map_or(0, <[u8]>::len);
        let [start, end] = [i, i + 100].map(|i| scramble(seed ^ i) as usize % (len + 3));
        let part = value.map(|value| value.get(start..end.min(len)).unwrap_or_default());
        if let (Some(found), Some(part), true) = (table.find(key).unwrap(), part, start <= len) {
            copy.resize(part.len(), 0);
            found.read_into(start as u64, &mut copy).unwrap();
            assert!(copy == part);
        }
        assert!(table.get_part(key, start as u64..end as u64).unwrap() == part);
        assert_eq!(table.get_into(key, &mut copy).unwrap(), value.is_some());
        assert!(copy == value.unwrap_or_default() && table.get(key).unwrap() == value);
        assert_eq!(table.contains(key).unwrap(), value.is_some());
        assert_eq!(table.value_len(key).unwrap(), value.map(|_| len as u64));
        assert_eq!(table.rank(key).unwrap(), all.partition_point(|pair| pair.0 < key) as u64);
    }
    assert!(table.get_many(&keys).unwrap() == values);
}

fn assert_scans_agree(table: Table<'_>, entries: &Entries, key: &[u8], bounds: &Bounds, seed: u64) {
    let mut expected = entries.iter().filter(|(key, _)| bounds.contains(*key)).map(borrowed);
    assert!(
        table
            .range(bounds.clone())
            .keys()
            .rev()
            .map(Result::unwrap)
            .eq(expected.clone().rev().map(|pair| pair.0))
    );
    let mut range = table.range(bounds.clone());
    for i in 0.. {
        let (got, wanted) = if scramble(seed ^ i).is_multiple_of(2) {
            (range.next(), expected.next())
        } else {
            (range.next_back(), expected.next_back())
        };
        assert!(got.transpose().unwrap() == wanted);
        if wanted.is_none() {
            break;
        }
    }
    let prefix = &key[..seed as usize % (key.len() + 1)];
    assert!(
        table
            .prefix(prefix)
            .map(Result::unwrap)
            .eq(entries.iter().filter(|(key, _)| key.starts_with(prefix)).map(borrowed))
    );

    // Positions 0 and `all.len() - 1` are beyond the ends.
    let all: Vec<_> =
        [None].into_iter().chain(entries.iter().map(borrowed).map(Some)).chain([None]).collect();
    let mut position = 1 + entries.keys().take_while(|lower| lower.as_slice() < key).count();
    let mut cursor = table.cursor();
    assert!(cursor.seek(key).unwrap() == all[position]);
    for i in 0..100 {
        let landed;
        (landed, position) = match scramble(seed ^ (i / 4)) % 12 {
            0 => (cursor.first(), 1),
            1 => (cursor.last(), all.len() - 2),
            2..7 => (cursor.next(), (position + 1).min(all.len() - 1)),
            _ => (cursor.prev(), position.saturating_sub(1)),
        };
        assert!(landed.unwrap() == all[position]);
    }
}

struct Run {
    txn: Option<WriteTxn>,
    /// Two handles take turns, so that each must catch up with the other's commits.
    handles: Vec<Store>,
    options: Options,
    committed: Model,
    pending: Model,
    held: Vec<(Snapshot, Model)>,
    /// What each tag holds, and those of them that the open transaction has deleted.
    tags: BTreeMap<String, Model>,
    deleted_tags: Vec<String>,
    values_made: u64,
    dir: tempfile::TempDir,
}

impl Run {
    fn txn(&mut self) -> &mut WriteTxn {
        self.txn.get_or_insert_with(|| self.handles[0].write().unwrap())
    }

    fn table(&mut self, table: u8) -> (TableMut<'_>, &mut Entries) {
        let txn = self.txn.get_or_insert_with(|| self.handles[0].write().unwrap());
        let real =
            if table == 0 { txn.main_table() } else { txn.create_table(&name(table)).unwrap() };
        (real, self.pending.entry(table).or_default())
    }

    fn put(&mut self, table: u8, key: Vec<u8>, len: usize, streamed: bool) {
        self.values_made += 1;
        let value = bytes(self.values_made, len);
        let (mut real, model) = self.table(table);
        if streamed {
            if len > 0 {
                assert_eq!(
                    real.put_reader(&key, len as u64, &value[1..]).unwrap_err().kind(),
                    ErrorKind::InvalidInput
                );
            }
            real.put_reader(&key, len as u64, &value[..]).unwrap();
        } else {
            real.put(&key, &value).unwrap();
        }
        model.insert(key, value);
    }

    fn abort(&mut self) {
        self.txn = None;
        self.pending = self.committed.clone();
        self.deleted_tags.clear();
    }

    fn commit(&mut self, durability: Durability) {
        if let Some(txn) = self.txn.take() {
            txn.commit_with(durability).unwrap();
            self.committed = self.pending.clone();
            for name in self.deleted_tags.drain(..) {
                self.tags.remove(&name);
            }
        }
    }

    fn toggle_tag(&mut self, name: String) {
        if self.tags.contains_key(&name) && !self.deleted_tags.contains(&name) {
            self.txn().delete_tag(&name).unwrap();
            self.deleted_tags.push(name);
        } else {
            self.commit(Durability::Deferred);
            self.handles[0].tag(&name, "").unwrap();
            self.tags.insert(name, self.committed.clone());
        }
    }

    fn restore(&mut self, name: &str) {
        self.commit(Durability::Deferred);
        if let Some(model) = self.tags.get(name).cloned() {
            let tagged = self.handles[1].read_tag(name).unwrap();
            self.txn().restore(&tagged).unwrap();
            self.pending = model;
        }
    }

    fn hold_tag(&mut self, name: &str) {
        match (self.handles[1].read_tag(name), self.tags.get(name)) {
            (Ok(snapshot), Some(model)) => self.held.push((snapshot, model.clone())),
            (refusal, model) => {
                assert!(refusal.unwrap_err().kind() == ErrorKind::NotFound && model.is_none());
            }
        }
    }

    fn open(&mut self) {
        self.handles.clear();
        self.handles =
            (0..2).map(|_| self.options.open(self.dir.path().join("model.cw")).unwrap()).collect();
    }

    fn read(&mut self, key: &[u8], bounds: &Bounds, seed: u64) {
        let snapshot = self.handles[1].read().unwrap();
        let mut views = vec![(snapshot.as_table(), &self.committed[&0])];
        if let Some(txn) = &self.txn {
            assert_eq!(txn.table_names().unwrap().len(), self.pending.len() - 1);
            let view = |table| {
                if table == 0 { txn.as_table() } else { txn.read_table(&name(table)).unwrap() }
            };
            views.extend(self.pending.iter().map(|(&table, entries)| (view(table), entries)));
        }
        for (table, entries) in views {
            assert_lookups_agree(table, entries, key, seed);
            assert_scans_agree(table, entries, key, bounds, seed);
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Put { table, key, len, streamed } => self.put(table, key, len, streamed),
            Step::PutMany { table, style, first, count, stride, len } => {
                (0..count).for_each(|i| {
                    self.put(
                        table,
                        make_key(style, first.wrapping_add(i.wrapping_mul(stride))),
                        len,
                        false,
                    );
                });
            }
            Step::Delete { table, key } => {
                let (mut real, model) = self.table(table);
                assert_eq!(real.delete(&key).unwrap(), model.remove(&key).is_some());
            }
            Step::DeleteEveryNth { table, keep_one_in } => {
                let (mut real, model) = self.table(table);
                let mut index = 0..;
                model.retain(|key, _| {
                    index.next().unwrap() % keep_one_in == 0 || !real.delete(key).unwrap()
                });
                assert_holds(real.as_table(), model);
            }
            Step::DeleteRange { table, bounds } => {
                let (mut real, model) = self.table(table);
                let expected: Vec<_> =
                    model.extract_if(.., |key, _| bounds.contains(key)).collect();
                assert!(
                    real.range(bounds.clone())
                        .map(|pair| owned(pair.unwrap()))
                        .eq(expected.iter().cloned())
                );
                assert_eq!(real.delete_range(bounds).unwrap(), expected.len() as u64);
            }
            Step::DropTable { table } => {
                assert_eq!(
                    self.txn().drop_table(&name(table)).unwrap(),
                    self.pending.remove(&table).is_some()
                );
                assert_eq!(self.txn().table(&name(table)).unwrap_err().kind(), ErrorKind::NotFound);
            }
            Step::ClearAll => {
                self.txn().clear_all().unwrap();
                self.pending = Model::from([(0, Entries::new())]);
            }
            Step::Read { key, bounds, seed } => self.read(&key, &bounds, seed),
            Step::Commit(durability) => self.commit(durability),
            Step::Tag(number) => self.toggle_tag(number.to_string()),
            Step::HoldTag(number) => self.hold_tag(&number.to_string()),
            Step::Restore(number) => self.restore(&number.to_string()),
            Step::Abort => self.abort(),
            Step::SwitchHandle => self.handles.reverse(),
            Step::Reopen => {
                self.abort();
                self.open();
            }
            Step::Hold => self.held.push((self.handles[0].read().unwrap(), self.committed.clone())),
            Step::Release => {
                if !self.held.is_empty() {
                    let (snapshot, model) = self.held.remove(0);
                    assert_snapshot_holds(&snapshot, &model);
                }
            }
            Step::Compact => {
                self.commit(Durability::Deferred);
                self.handles[0].compact().unwrap();
            }
            Step::Copy => {
                let path = self.dir.path().join("copy.cw");
                self.handles[0].copy_to(&path).unwrap();
                let copy = Store::open(&path).unwrap();
                assert_snapshot_holds(&copy.read().unwrap(), &self.committed);
                assert_eq!(copy.check().unwrap().tags, self.tags.len() as u64);
                for (name, model) in &self.tags {
                    assert_snapshot_holds(&copy.read_tag(name).unwrap(), model);
                }
                drop(copy);
                std::fs::remove_file(path).unwrap();
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: if std::env::var_os("CHUNKWELL_LONG").is_some() { 3000 } else { 120 },
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_call_agrees_with_a_btree_map(
        steps in prop::collection::vec(step(), 1..90),
        small_budgets: bool,
        verify in prop::sample::select(vec![Verify::Once, Verify::Always, Verify::Never]),
    ) {
        let mut tuning = Tuning { reader_wait: std::time::Duration::ZERO, ..Tuning::default() };
        if small_budgets {
            tuning = Tuning { dirty_nodes: 12, write_buffer_bytes: 9000, unsynced_bytes: 1 << 20, growth_bytes: 4096, step_bytes: 40_000, ..tuning };
        }
        let empty = Model::from([(0, Entries::new())]);
        let mut run = Run {
            txn: None,
            handles: Vec::new(),
            options: Store::options().create(true).verify(verify).tuning(tuning),
            committed: empty.clone(),
            pending: empty,
            held: Vec::new(),
            tags: BTreeMap::new(),
            deleted_tags: Vec::new(),
            values_made: 0,
            dir: tempfile::tempdir().unwrap(),
        };
        run.open();
        for step in steps.into_iter().chain([Step::Commit(Durability::Durable)]) {
            run.take(step);
        }
        (0..3).for_each(|number| run.take(Step::HoldTag(number)));
        for (snapshot, model) in &run.held {
            assert_snapshot_holds(snapshot, model);
        }
        assert_snapshot_holds(&run.handles[1].read().unwrap(), &run.committed);
        let report = run.handles[1].check().unwrap();
        assert_eq!(report.tags, run.tags.len() as u64);
        assert_eq!(report.entries, run.committed.values().map(|entries| entries.len() as u64).sum::<u64>());
    }
}
