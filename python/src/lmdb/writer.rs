//! A store's write transaction under LMDB's rules, with the cursors that its deletes must move.

use std::collections::BTreeMap;
use std::ops::Bound::Unbounded;
use std::sync::{Arc, Mutex, Weak};

use chunkwell::convert::lmdb::{Databases, Name, NameCache, Tables, Tree};
use chunkwell::limits::{MAX_KEY_LEN, MAX_NAME_LEN};
use chunkwell::{TableMut, WriteTxn};
use pyo3::prelude::*;

use super::args::Flag;
use super::failure::{Failure, Result};
use super::place::{At, Place, at_or_after};
use super::view::tree;
use crate::buffer::Input;
use crate::interrupt::lock;
use crate::writes;

/// When a put goes ahead.
#[derive(Clone, Copy)]
pub(super) struct PutRule {
    pub(super) overwrite: bool,
    /// Only for a key beyond the last.
    pub(super) append: bool,
}

impl PutRule {
    pub(super) const ALWAYS: Self = Self { overwrite: true, append: false };

    /// py-lmdb's `dupdata` matters only among duplicate keys.
    pub(super) fn new(_dupdata: Flag, overwrite: Flag, append: Flag) -> Self {
        Self { overwrite: overwrite.or(true), append: append.or(false) }
    }
}

pub(super) struct Writer {
    txn: WriteTxn,
    names: NameCache,
    /// By the name of their database, which is empty for the main one.
    cursors: BTreeMap<Vec<u8>, Vec<Weak<Mutex<Place>>>>,
    /// A transaction that changed nothing is not committed, as in LMDB.
    has_changes: bool,
}

impl Writer {
    pub(super) fn new(txn: WriteTxn) -> Self {
        let (names, cursors) = Default::default();
        Self { txn, names, cursors, has_changes: false }
    }

    pub(super) fn commit(self) -> chunkwell::Result<()> {
        if self.has_changes { self.txn.commit() } else { Ok(()) }
    }

    #[inline]
    pub(super) fn databases(&self) -> Databases<'_> {
        Databases::Store(Tables::of_transaction(&self.txn, &self.names))
    }

    #[inline]
    pub(super) fn tree(&self, database: Option<&Name>) -> Result<Tree<'_>> {
        tree(self.databases(), database)
    }

    fn table_mut(&mut self, database: Option<&Name>) -> Result<TableMut<'_>> {
        self.has_changes = true;
        Ok(match database {
            Some(name) => self.txn.table(&name.table)?,
            None => self.txn.main_table(),
        })
    }

    pub(super) fn track(&mut self, database: Option<&Name>, cursor: &Arc<Mutex<Place>>) {
        let cursors = self.cursors.entry(name_bytes(database).to_vec()).or_default();
        if cursors.len() == cursors.capacity() {
            cursors.retain(|cursor| cursor.strong_count() > 0);
        }
        cursors.push(Arc::downgrade(cursor));
    }

    fn cursors_of(&self, database: Option<&Name>) -> impl Iterator<Item = Arc<Mutex<Place>>> {
        self.cursors.get(name_bytes(database)).into_iter().flatten().filter_map(Weak::upgrade)
    }

    /// Says whether `rule` let the record in.
    pub(super) fn put(
        &mut self,
        py: Python<'_>,
        database: Option<&Name>,
        key: &[u8],
        value: &Input<'_>,
        rule: PutRule,
    ) -> Result<bool> {
        let tree = self.tree(database)?;
        check_len("key", key.len(), MAX_KEY_LEN)?;
        if rule.append {
            if tree.first_key(Unbounded, true)?.is_some_and(|last| key <= last) {
                return Ok(false);
            }
        } else if !rule.overwrite && tree.find(key)?.is_some() {
            return Ok(false);
        }
        refuse_name(tree, key)?;
        writes::put(py, &mut self.table_mut(database)?, key, value)?;
        Ok(true)
    }

    /// Says whether the key was there.
    pub(super) fn delete(
        &mut self,
        py: Python<'_>,
        database: Option<&Name>,
        key: &[u8],
    ) -> Result<bool> {
        let tree = self.tree(database)?;
        if tree.find(key)?.is_none() {
            return Ok(false);
        }
        refuse_name(tree, key)?;
        self.table_mut(database)?.delete(key)?;
        self.slide_cursors(py, database, key)?;
        Ok(true)
    }

    /// Moves the cursors off a key that has gone.
    fn slide_cursors(&mut self, py: Python<'_>, database: Option<&Name>, key: &[u8]) -> Result<()> {
        let Some(cursors) = self.cursors.get_mut(name_bytes(database)) else { return Ok(()) };
        cursors.retain(|cursor| cursor.strong_count() > 0);
        for cursor in self.cursors_of(database) {
            let (tree, mut place) = (self.tree(database)?, lock(&cursor));
            if place.is_on(py, key) {
                place.jump(at_or_after(py, tree, key)?);
                place.has_slid = true;
            } else if matches!(place.at, At::End) && tree.first_key(Unbounded, true)?.is_none() {
                place.jump(At::Start);
            }
        }
        Ok(())
    }

    pub(super) fn create(&mut self, name: &Name) -> Result<()> {
        check_len("database name", name.table.len(), MAX_NAME_LEN)?;
        self.txn.create_table(&name.table)?;
        self.names.set(&name.bytes, true);
        self.has_changes = true;
        Ok(())
    }

    /// Empties a database, and removes it if `delete`. The main one takes the named ones with it.
    /// If that stops half-way, it calls `abort`.
    pub(super) fn drop_database(
        &mut self,
        py: Python<'_>,
        database: Option<&Name>,
        delete: bool,
        abort: impl FnOnce() -> PyResult<()>,
    ) -> Result<()> {
        self.tree(database)?;
        self.has_changes = true;
        let txn = &mut self.txn;
        writes::all_or_nothing(py, abort, |deletion| match database {
            Some(name) if delete => deletion.table(txn, &name.table).map(drop),
            Some(name) => deletion.range(&mut txn.table(&name.table)?, &[], None).map(drop),
            None => {
                for name in txn.table_names()? {
                    deletion.table(txn, &name)?;
                }
                deletion.range(&mut txn.main_table(), &[], None).map(drop)
            }
        })?;
        for cursor in self.cursors_of(database) {
            let mut place = lock(&cursor);
            place.jump(At::Start);
            place.is_closed |= delete;
        }
        match database {
            Some(name) if delete => {
                self.names.set(&name.bytes, false);
                self.slide_cursors(py, None, &name.bytes)?;
            }
            Some(_) => {}
            None => {
                self.names = NameCache::default();
                let named = self.cursors.extract_if(.., |name, _| !name.is_empty());
                for cursor in named.flat_map(|(_, cursors)| cursors).filter_map(|it| it.upgrade()) {
                    lock(&cursor).close();
                }
            }
        }
        Ok(())
    }
}

fn name_bytes(database: Option<&Name>) -> &[u8] {
    database.map_or(&[], |name| &name.bytes)
}

fn check_len(what: &str, len: usize, limit: usize) -> Result<()> {
    if (1..=limit).contains(&len) {
        return Ok(());
    }
    let what = format!("a {what} must have 1 to {limit} bytes, and this one has {len}");
    Err(Failure::new("BadValsizeError", what))
}

fn refuse_name(tree: Tree<'_>, key: &[u8]) -> Result<()> {
    if tree.is_name(key)? {
        return Err(Failure::new("IncompatibleError", "the key is the name of a database"));
    }
    Ok(())
}
