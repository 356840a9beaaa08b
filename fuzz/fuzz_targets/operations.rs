//! Any sequence of calls gives the answers of a `BTreeMap`, and leaves a store that passes its check.
#![no_main]

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};
use std::rc::Rc;

use chunkwell::testing::Tuning;
use chunkwell::{Durability, Result, Store, Table, TableMut};

type Model = BTreeMap<Vec<u8>, Rc<[u8]>>;
type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// The input, followed by endless zeros.
struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    /// A run of one byte and a short tail, which makes for long shared prefixes and near misses.
    fn key(&mut self) -> Vec<u8> {
        let mut key = vec![self.pick(&[0, b'k', 255]); self.pick(&[0, 0, 3, 55, 60, 400, 1016])];
        key.extend((0..self.byte() % 7).map(|_| self.byte()));
        key
    }

    fn value(&mut self, lengths: &[usize]) -> Rc<[u8]> {
        let len = self.pick(lengths) + usize::from(self.byte());
        let mut value = (0..=self.byte()).collect::<Vec<u8>>();
        value = value.repeat(len / value.len() + 1);
        value[..len].into()
    }

    fn bounds(&mut self) -> Bounds {
        let mut bound = || match self.byte() % 5 {
            0 => Bound::Unbounded,
            1 | 2 => Bound::Included(self.key()),
            _ => Bound::Excluded(self.key()),
        };
        (bound(), bound())
    }
}

fn pair<'a>((key, value): (&'a Vec<u8>, &'a Rc<[u8]>)) -> (&'a [u8], &'a [u8]) {
    (key, value)
}

fn compare(table: Table<'_>, model: &Model, input: &mut Input<'_>) -> Result<()> {
    assert_eq!(table.len(), model.len() as u64);
    let bounds = input.bounds();
    let (mut found, mut expected) = (
        table.range(bounds.clone()),
        model.iter().filter(|(key, _)| bounds.contains(*key)).map(pair),
    );
    for turn in (0..8).cycle().zip(std::iter::repeat(input.byte())).map(|(bit, ends)| ends >> bit) {
        let (found, expected) = match turn % 2 {
            0 => (found.next(), expected.next()),
            _ => (found.next_back(), expected.next_back()),
        };
        assert_eq!(found.transpose()?, expected);
        if expected.is_none() {
            break;
        }
    }
    let mut keys = vec![input.key(), input.key()];
    keys.extend(model.keys().step_by(model.len() / 3 + 1).cloned());
    let (mut cursor, start) = (table.cursor(), usize::from(input.byte()) * 200);
    for (key, batched) in keys.iter().zip(table.get_many(&keys)?) {
        let (value, rank) =
            (model.get(key).map(|value| &value[..]), model.range(..key.clone()).count());
        assert_eq!((batched, table.get(key)?, table.rank(key)?), (value, value, rank as u64));
        let part = value.map(|value| value.get(start..).unwrap_or_default());
        assert_eq!(table.get_part(key, start as u64..u64::MAX)?, part);
        let next = model.range(key.clone()..).next().map(pair);
        assert_eq!((table.nth(rank as u64)?, cursor.seek(key)?), (next, next));
        let prefixed = model.keys().filter(|other| other.starts_with(key)).count();
        assert_eq!(table.prefix(key).keys().count(), prefixed);
    }
    Ok(())
}

fn change(table: &mut TableMut<'_>, model: &mut Model, input: &mut Input<'_>) -> Result<()> {
    match input.byte() % 8 {
        0 => {
            let (bounds, before) = (input.bounds(), model.len());
            model.retain(|key, _| !bounds.contains(key));
            assert_eq!(table.delete_range(bounds)?, (before - model.len()) as u64);
        }
        1 => {
            let (from, step) = (input.key(), 1 + usize::from(input.byte() % 4));
            let keys = model.range(from.clone()..).map(|(key, _)| key.clone()).step_by(step);
            for key in keys.take(input.byte().into()).chain([from]).collect::<Vec<_>>() {
                assert_eq!(table.delete(&key)?, model.remove(&key).is_some());
            }
        }
        2 | 3 => {
            let (prefix, value, stride) = (input.key(), input.value(&[0, 0, 850]), input.byte());
            for number in 0..input.byte() % 64 {
                let key = [&prefix[..], &[number.wrapping_mul(stride)]].concat();
                table.put(&key, &value)?;
                model.insert(key, value.clone());
            }
        }
        4 => compare(table.as_table(), model, input)?,
        5 => {
            let (key, value) = (input.key(), input.value(&[0, 3000, 40_000]));
            assert!(table.put_reader(key, value.len() as u64 + 1, &value[..]).is_err());
        }
        _ => {
            let (key, value) = (input.key(), input.value(&[0, 850, 4000, 32_700, 65_500]));
            table.put(&key, &value)?;
            model.insert(key, value);
        }
    }
    Ok(())
}

fn run(input: &mut Input<'_>) -> Result<()> {
    let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let tuning = Tuning {
        dirty_nodes: input.pick(&[1000, 3]),
        write_buffer_bytes: input.pick(&[512 << 10, 4 << 10]),
        growth_bytes: input.pick(&[64 << 10, 4 << 10]),
        step_bytes: input.pick(&[16 << 20, 16 << 10]),
        reader_wait: std::time::Duration::ZERO,
        ..Tuning::default()
    };
    let open = || Store::options().create(true).tuning(tuning).open(dir.path().join("fuzz.cw"));
    let (mut stores, mut committed) = ([open()?, open()?], [Model::new(), Model::new()]);
    let (mut held, mut tags) = (Vec::new(), BTreeMap::new());
    while !input.0.is_empty() {
        let store = &mut stores[input.pick(&[0, 1])];
        let (mut txn, mut models) = (store.write()?, committed.clone());
        for _ in 0..input.byte() % 8 {
            match input.byte() % 16 {
                0 => {
                    txn.drop_table("named")?;
                    models[1].clear();
                }
                1..5 => change(&mut txn.create_table("named")?, &mut models[1], input)?,
                _ => change(&mut txn.main_table(), &mut models[0], input)?,
            }
        }
        txn.create_table("named")?;
        let tag = input.pick(&["a", "b", "c"]);
        let deletes_it = input.byte() % 4 == 1 && tags.contains_key(tag);
        if deletes_it {
            txn.delete_tag(tag)?;
        }
        let Some(durability) =
            input.pick(&[Some(Durability::Durable), Some(Durability::Deferred), None])
        else {
            continue;
        };
        txn.commit_with(durability)?;
        committed = models;
        if deletes_it {
            tags.remove(tag);
        }
        match input.byte() % 8 {
            0 => std::mem::replace(store, open()?).close()?,
            1 if held.len() < 3 => held.push((store.read()?, committed.clone())),
            2 => drop(held.pop()),
            3 | 4 => {
                assert_eq!(store.tag(tag, "").is_err(), tags.contains_key(tag));
                tags.entry(tag).or_insert_with(|| committed.clone());
            }
            5 if held.len() < 3 && tags.contains_key(tag) => {
                held.push((store.read_tag(tag)?, tags[tag].clone()));
            }
            6 if tags.contains_key(tag) => {
                let models: &[Model; 2] = &tags[tag];
                assert_eq!(
                    store.diff(tag, None)?.next().transpose()?.is_none(),
                    *models == committed
                );
                store.restore(tag)?;
                committed.clone_from(models);
            }
            7 => drop(store.compact()?),
            _ => {}
        }
    }
    let report = open()?.check()?;
    assert_eq!(report.entries, (committed[0].len() + committed[1].len()) as u64);
    assert_eq!(report.tags, tags.len() as u64);
    for (tag, models) in tags {
        held.push((stores[1].read_tag(tag)?, models));
    }
    if report.commit > 0 {
        held.push((stores[0].read()?, committed));
    }
    for (snapshot, [main, named]) in held {
        compare(snapshot.as_table(), &main, input)?;
        compare(snapshot.table("named")?, &named, input)?;
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(&mut Input(input)).unwrap());
