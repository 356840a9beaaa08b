//! What a store should hold, and random changes made to both.

use std::collections::BTreeMap;
use std::sync::Arc;

use chunkwell::array::{ArraySpec, Codec, Select};
use chunkwell::{Error, ErrorKind, Result, Snapshot, Store, Table, TableMut, WriteTxn};

use super::{Dice, ragged};

pub(crate) type Entries = BTreeMap<Vec<u8>, Arc<[u8]>>;

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Model {
    pub(crate) main: Entries,
    pub(crate) tables: BTreeMap<String, Entries>,
    /// The elements of the array [`GRID`], if it exists.
    pub(crate) grid: Option<Vec<u16>>,
    pub(crate) ragged: Option<ragged::Rows>,
    /// What each tag must read as, which has no tags itself.
    pub(crate) tags: BTreeMap<String, Arc<Self>>,
}

pub(crate) const GRID: &str = "scans/grid";
const STAMP: &[u8] = b"stamp";
const COLUMNS: usize = 24;

impl Model {
    /// The one of `states` that the store holds. Each of its tags must read as when it was made.
    pub(crate) fn among(states: &[Arc<Self>], store: &Store) -> Result<Option<Arc<Self>>> {
        let (snapshot, mut tags) = (store.read()?, store.tags()?);
        tags.sort_by(|one, other| one.name.cmp(&other.name));
        let stamp = snapshot.get(STAMP)?;
        for state in states {
            if state.main.get(STAMP).map(|stamp| &stamp[..]) == stamp
                && state.tags.keys().eq(tags.iter().map(|tag| &tag.name))
                && state.is_in(&snapshot)?
            {
                return state
                    .tags
                    .keys()
                    .try_for_each(|name| state.read_tag(name, store).map(drop))
                    .map(|()| Some(state.clone()));
            }
        }
        Ok(None)
    }

    /// Opens a tag, and fails unless it holds what it did.
    pub(crate) fn read_tag(&self, name: &str, store: &Store) -> Result<Snapshot> {
        let snapshot = store.read_tag(name)?;
        match self.tags[name].is_in(&snapshot) {
            Ok(true) => Ok(snapshot),
            Err(error) if error.kind() != ErrorKind::Corruption => Err(error),
            outcome => Err(Error::new(
                ErrorKind::Corruption,
                format!("tag {name} has changed: {outcome:?}"),
            )),
        }
    }

    /// This state with one more tag, on itself.
    pub(crate) fn tagged(&self, name: &str) -> Self {
        let (mut next, contents) = (self.clone(), Self { tags: BTreeMap::new(), ..self.clone() });
        next.tags.insert(name.to_owned(), Arc::new(contents));
        next
    }

    /// Makes this state differ from every other.
    pub(crate) fn stamp(&mut self, txn: &mut WriteTxn, dice: &mut Dice) -> Result<()> {
        self.put(txn, STAMP, &dice.bytes(8))
    }

    /// Whether the snapshot holds exactly this, tags aside.
    pub(crate) fn is_in(&self, snapshot: &Snapshot) -> Result<bool> {
        if !holds(snapshot.as_table(), &self.main)?
            || !snapshot.table_names()?.iter().eq(self.tables.keys())
        {
            return Ok(false);
        }
        for (name, entries) in &self.tables {
            if !holds(snapshot.table(name)?, entries)? {
                return Ok(false);
            }
        }
        if !ragged::is_in(self.ragged.as_ref(), snapshot)? {
            return Ok(false);
        }
        if snapshot.node_kind(GRID)?.is_none() {
            return Ok(self.grid.is_none());
        }
        Ok(self.grid == Some(snapshot.array(GRID)?.read::<u16>(..)?))
    }

    /// Makes one random change here and in the transaction.
    pub(crate) fn change(&mut self, txn: &mut WriteTxn, dice: &mut Dice) -> Result<()> {
        let name = dice.pick(&["images", "labels"]);
        match dice.below(40) {
            0 => {
                *self = Self { tags: std::mem::take(&mut self.tags), ..Self::default() };
                txn.clear_all()
            }
            1 | 2 => {
                assert_eq!(txn.drop_table(name)?, self.tables.remove(name).is_some());
                Ok(())
            }
            3..14 => {
                let entries = self.tables.entry(name.to_owned()).or_default();
                change_table(&mut txn.create_table(name)?, entries, dice)
            }
            14 => {
                assert_eq!(txn.drop_array(GRID)?, self.grid.take().is_some());
                Ok(())
            }
            15..20 => self.change_grid(txn, dice),
            20..25 => ragged::change(&mut self.ragged, txn, dice),
            _ => change_table(&mut txn.main_table(), &mut self.main, dice),
        }
    }

    pub(crate) fn change_grid(&mut self, txn: &mut WriteTxn, dice: &mut Dice) -> Result<()> {
        const WIDTH: u64 = COLUMNS as u64;
        if self.grid.is_none() {
            let spec = ArraySpec::new::<u16>(&[0, WIDTH]).chunks(&[8, 16]);
            txn.create_array(GRID, spec.codec(dice.pick(&[Codec::None, Codec::Lz4])))?;
        }
        let (grid, mut array) = (self.grid.get_or_insert_default(), txn.array(GRID)?);
        let (rows, count) = (grid.len() / COLUMNS, 1 + dice.below(20));
        let new: Vec<u16> = (0..count * COLUMNS).map(|_| dice.word() as u16 % 4).collect();
        match dice.below(5) {
            4 if count < rows => {
                grid.drain(COLUMNS..(count + 1) * COLUMNS);
                array.delete_rows(&Select::Range(1..count as u64 + 1)).map(drop)
            }
            0 => {
                grid.resize(2 * count * COLUMNS, 0);
                array.resize(&[2 * count as u64, WIDTH])
            }
            1 if count <= rows => {
                let first = dice.below(rows - count + 1);
                grid[first * COLUMNS..][..new.len()].copy_from_slice(&new);
                array.write(&[first as u64..(first + count) as u64, 0..WIDTH], &new)
            }
            _ => {
                grid.extend(&new);
                array.append(&new)
            }
        }
    }

    pub(crate) fn put(&mut self, txn: &mut WriteTxn, key: &[u8], value: &[u8]) -> Result<()> {
        self.main.insert(key.to_vec(), value.into());
        txn.put(key, value)
    }

    /// Leaves so many holes that the space log is worth appending to.
    pub(crate) fn fragment(&mut self, txn: &mut WriteTxn, dice: &mut Dice) -> Result<()> {
        let key = |number: u32| format!("~{number:04}").into_bytes();
        for number in 0..1060 {
            self.put(txn, &key(number), &dice.bytes(961))?;
        }
        (0..1060).step_by(2).map(key).try_for_each(|key| {
            self.main.remove(&key);
            txn.delete(key).map(drop)
        })
    }
}

fn holds(table: Table<'_>, entries: &Entries) -> Result<bool> {
    if table.len() != entries.len() as u64 {
        return Ok(false);
    }
    let mut expected = entries.iter();
    for entry in &table {
        if expected.next().map(|(key, value)| (&key[..], &value[..])) != Some(entry?) {
            return Ok(false);
        }
    }
    Ok(expected.next().is_none())
}

/// Some keys are so long that a few dozen make a tree of three levels.
fn key(number: usize) -> Vec<u8> {
    let padding = if number.is_multiple_of(3) { 900 } else { 0 };
    format!("{}{:k<padding$}{number:03}", number / 24, "").into_bytes()
}

fn change_table(table: &mut TableMut<'_>, entries: &mut Entries, dice: &mut Dice) -> Result<()> {
    let first = dice.below(96);
    let (count, len) = match dice.below(32) {
        0..4 => {
            let key = key(first);
            assert_eq!(table.delete(&key)?, entries.remove(&key).is_some());
            return Ok(());
        }
        4..8 => {
            let (range, before) = (key(first)..key(dice.below(96)), entries.len());
            entries.retain(|key, _| !range.contains(key));
            assert_eq!(table.delete_range(range)?, (before - entries.len()) as u64);
            return Ok(());
        }
        8 => (1, 32_000 + dice.below(8000)),
        9..13 => (4 + dice.below(20), dice.below(200)),
        13..22 => (1, 900 + dice.below(5000)),
        _ => (1, dice.below(100)),
    };
    for key in (first..first + count).map(key) {
        let value = dice.bytes(len);
        table.put(&key, &value)?;
        entries.insert(key, value.into());
    }
    Ok(())
}
