//! Comparing and restoring commits, against a model.

use std::collections::{BTreeMap, BTreeSet};

use chunkwell::{ChangeKind, Error, ErrorKind, Snapshot, Subject, TableMut, WriteTxn};
use proptest::prelude::*;

use crate::support::{Fixture, bytes, key, scramble};

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;
/// By name; the main table has none.
type Tables = BTreeMap<Option<String>, Entries>;

pub(crate) fn changes(from: &Snapshot, to: &Snapshot) -> Vec<(ChangeKind, Subject)> {
    from.diff(to).map(Result::unwrap).map(|change| (change.change, change.subject)).collect()
}

fn kind_of<T: PartialEq>(old: Option<T>, new: Option<T>) -> Option<ChangeKind> {
    match (old, new) {
        (old, new) if old == new => None,
        (None, _) => Some(ChangeKind::Added),
        (_, None) => Some(ChangeKind::Removed),
        _ => Some(ChangeKind::Changed),
    }
}

fn expected(from: &Tables, to: &Tables) -> Vec<(ChangeKind, Subject)> {
    let (mut changes, empty) = (Vec::new(), Entries::new());
    for table in from.keys().chain(to.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (from.get(table), to.get(table));
        let itself = kind_of(old.map(drop), new.map(drop));
        changes.extend(itself.zip(table.clone().map(Subject::Table)));
        let (old, new) = (old.unwrap_or(&empty), new.unwrap_or(&empty));
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let subject = || Subject::Key { table: table.clone(), key: key.clone() };
            changes.extend(kind_of(old.get(key), new.get(key)).map(|kind| (kind, subject())));
        }
    }
    changes
}

fn contents(snapshot: &Snapshot) -> Tables {
    let names = snapshot.table_names().unwrap().into_iter().map(Some).chain([None]);
    let read = |name: Option<String>| {
        let table = name.as_ref().map_or(snapshot.as_table(), |it| snapshot.table(it).unwrap());
        let pairs = table.iter().map(Result::unwrap);
        (name, pairs.map(|(key, value)| (key.to_vec(), value.to_vec())).collect())
    };
    names.map(read).collect()
}

#[derive(Clone, Debug)]
enum Edit {
    /// Few seeds, so that many values are written again as they were.
    Put {
        first: u16,
        count: u16,
        len: usize,
        seed: u64,
    },
    Delete {
        first: u16,
        count: u16,
    },
    Drop,
}

/// So long that a few dozen make a tree of three levels.
fn long_key(number: u16) -> Vec<u8> {
    let padding = if number.is_multiple_of(4) { 0 } else { 800 };
    format!("{:02}{:k<padding$}{number:03}", number / 16, "").into_bytes()
}

fn edit(txn: &mut WriteTxn, table: Option<&str>, edit: &Edit) {
    let mut target: TableMut<'_> = match (table, edit) {
        (Some(name), Edit::Drop) => return txn.drop_table(name).map(drop).unwrap(),
        (Some(name), _) => txn.create_table(name).unwrap(),
        (None, _) => txn.main_table(),
    };
    match *edit {
        Edit::Put { first, count, len, seed } => (first..first + count)
            .try_for_each(|number| target.put(long_key(number), bytes(seed, len))),
        Edit::Delete { first, count } => {
            (first..first + count).try_for_each(|number| target.delete(long_key(number)).map(drop))
        }
        Edit::Drop => target.clear(),
    }
    .unwrap();
}

fn commits() -> impl Strategy<Value = Vec<Vec<(Option<&'static str>, Edit)>>> {
    let count = || prop_oneof![1..3u16, 1..150u16];
    let len = prop::sample::select(&[0, 9, 961][..]);
    let edit = prop_oneof![
        8 => (0..200u16, count(), len, 0..2u64)
            .prop_map(|(first, count, len, seed)| Edit::Put { first, count, len, seed }),
        5 => (0..200u16, count()).prop_map(|(first, count)| Edit::Delete { first, count }),
        1 => Just(Edit::Drop),
    ];
    let table = prop::sample::select(&[None, None, None, Some("a"), Some("b")][..]);
    prop::collection::vec(prop::collection::vec((table, edit), 1..4), 1..6)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_two_commits_differ_as_their_models_do(commits in commits(), back: prop::sample::Index) {
        let fixture = Fixture::new();
        let mut snapshots = vec![fixture.store.read().unwrap()];
        for edits in &commits {
            fixture.commit(|txn| edits.iter().for_each(|(table, it)| edit(txn, *table, it)));
            snapshots.push(fixture.store.read().unwrap());
        }
        let mut models: Vec<_> = snapshots.iter().map(contents).collect();
        let back = back.index(snapshots.len());
        fixture.commit(|txn| txn.restore(&snapshots[back]).unwrap());
        snapshots.push(fixture.store.read().unwrap());
        models.push(models[back].clone());
        prop_assert!(contents(&snapshots[snapshots.len() - 1]) == models[back]);
        for (from, old) in snapshots.iter().zip(&models) {
            for (to, new) in snapshots.iter().zip(&models) {
                prop_assert_eq!(changes(from, to), expected(old, new));
            }
        }
    }
}

/// The changes between two commits, and the nodes read to find them.
fn cost(from: &Snapshot, to: &Snapshot) -> (usize, u64) {
    let mut diff = from.diff(to);
    (diff.by_ref().map(Result::unwrap).count(), diff.nodes_read())
}

#[test]
fn a_comparison_reads_only_the_paths_to_what_changed() {
    const KEYS: u64 = 50_000;
    let fixture = Fixture::new();
    let read = || fixture.store.read().unwrap();
    fixture.commit(|txn| (0..KEYS).for_each(|number| txn.put(key(number), [0; 40]).unwrap()));
    let whole = read();
    assert!(fixture.store.check().unwrap().nodes > 700);
    assert_eq!(cost(&whole, &whole), (0, 0));

    fixture.commit(|txn| {
        (0..10).for_each(|number| txn.put(key(scramble(number) % KEYS), [1; 40]).unwrap());
    });
    let (count, nodes) = cost(&whole, &read());
    assert!(count == 10 && nodes <= 2 * (1 + 10 + 10), "{count} changes in {nodes} nodes");

    // Leaves split, so the two trees' boundaries differ.
    let changed = read();
    fixture.commit(|txn| {
        (0..10).for_each(|number| txn.put(key(number * 4999) + "+", [2; 900]).unwrap());
    });
    let (count, nodes) = cost(&changed, &read());
    assert!(count == 10 && nodes < 100, "{count} changes in {nodes} nodes");
}

#[test]
fn a_tree_that_has_grown_taller_still_shares_its_leaves() {
    let fixture = Fixture::new();
    let put = |number: u64| {
        fixture.commit(|txn| txn.put(format!("{:k<200}{number:06}", ""), [0; 100]).unwrap());
        fixture.store.read().unwrap()
    };
    // Branches have room for about 17 such keys, so the root splits twice on the way.
    let mut before = put(0);
    for number in 1..400 {
        let after = put(number);
        for (count, nodes) in [cost(&before, &after), cost(&after, &before)] {
            assert!(count == 1 && nodes <= 10, "{count} changes in {nodes} nodes at {number}");
        }
        before = after;
    }
}

#[test]
fn long_values_are_compared_whole_and_across_stores() {
    let (fixture, other) = (Fixture::new(), Fixture::new());
    let mut value = bytes(1, 600_000);
    fixture.commit(|txn| ["same", "tail"].iter().for_each(|key| txn.put(key, &value).unwrap()));
    other.commit(|txn| {
        txn.put("tail", &value).unwrap();
        txn.put("same", &value).unwrap();
        value[599_999] ^= 1;
        txn.put("tail", &value).unwrap();
    });
    let tail = Subject::Key { table: None, key: b"tail".to_vec() };
    let found = changes(&fixture.store.read().unwrap(), &other.store.read().unwrap());
    assert_eq!(found, [(ChangeKind::Changed, tail)]);
}

#[test]
fn a_search_that_finds_nothing_can_be_stopped() {
    let fixture = Fixture::new();
    let fill = |txn: &mut WriteTxn| (0..2000).for_each(|it| txn.put(key(it), [0; 99]).unwrap());
    fixture.commit(fill);
    let before = fixture.store.read().unwrap();
    fixture.commit(fill);
    let (mut diff, mut checks) = (before.diff(&fixture.store.read().unwrap()), 0);
    let stopped = diff.next_with(|| {
        checks += 1;
        if checks < 20 { Ok(()) } else { Err(Error::new(ErrorKind::Interrupted, "enough")) }
    });
    assert_eq!(stopped.unwrap().unwrap_err().kind(), ErrorKind::Interrupted);
    assert!(diff.next().is_none());
}
