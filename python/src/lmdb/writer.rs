//! A store's write transaction under LMDB's rules, with the cursors that its deletes must move.

use std::ops::Bound::Unbounded;
use std::sync::{Arc, Mutex, Weak};

use chunkwell::limits::{MAX_KEY_LEN, MAX_NAME_LEN};
use chunkwell::{Table, TableMut, WriteTxn};
use pyo3::prelude::*;

use super::args::Flag;
use super::database::Name;
use super::failure::{Failure, Result};
use super::place::{At, Place, at_or_after};
use super::session::lock;
use super::tree::{Names, Source, Tables, Tree};
use crate::buffer::Input;
use crate::{values, writer};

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
    _held: writer::Held,
    names: Names,
    cursors: Vec<Weak<Mutex<Place>>>,
    /// A transaction that changed nothing is not committed, as in LMDB.
    has_changes: bool,
}

impl Tables for Writer {
    fn main(&self) -> Table<'_> {
        self.txn.as_table()
    }

    fn named(&self, name: &str) -> chunkwell::Result<Table<'_>> {
        self.txn.read_table(name)
    }

    fn names(&self) -> chunkwell::Result<&[Vec<u8>]> {
        self.names.get(|| self.txn.table_names())
    }
}

impl Writer {
    pub(super) fn new(txn: WriteTxn, held: writer::Held) -> Self {
        Self { txn, _held: held, names: Names::default(), cursors: Vec::new(), has_changes: false }
    }

    pub(super) fn commit(self) -> chunkwell::Result<()> {
        if self.has_changes { self.txn.commit() } else { Ok(()) }
    }

    pub(super) fn tree(&self, database: Option<&Name>) -> Result<Tree<'_>> {
        Source::Store(self).tree(database)
    }

    fn table_mut(&mut self, database: Option<&Name>) -> Result<TableMut<'_>> {
        self.has_changes = true;
        Ok(match database {
            Some(name) => self.txn.table(&name.table)?,
            None => self.txn.main_table(),
        })
    }

    pub(super) fn track(&mut self, cursor: &Arc<Mutex<Place>>) {
        if self.cursors.len() == self.cursors.capacity() {
            self.cursors.retain(|cursor| cursor.strong_count() > 0);
        }
        self.cursors.push(Arc::downgrade(cursor));
    }

    fn each_cursor(&self, mut visit: impl FnMut(&mut Place) -> Result<()>) -> Result<()> {
        self.cursors.iter().filter_map(Weak::upgrade).try_for_each(|place| visit(&mut lock(&place)))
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
            let last = tree.scan(Unbounded, true, false)?.next().transpose()?;
            if last.is_some_and(|(last, _)| key <= last) {
                return Ok(false);
            }
        } else if !rule.overwrite && tree.find(key)?.is_some() {
            return Ok(false);
        }
        refuse_name(tree, key)?;
        values::put(py, &mut self.table_mut(database)?, key, value)?;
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
        self.cursors.retain(|cursor| cursor.strong_count() > 0);
        self.each_cursor(|place| {
            if place.is_closed || place.database.as_ref() != database {
                return Ok(());
            }
            let tree = self.tree(database)?;
            if place.is_on(py, key) {
                place.jump(at_or_after(py, tree, key)?);
                place.has_slid = true;
            } else if matches!(place.at, At::End)
                && tree.scan(Unbounded, true, false)?.next().is_none()
            {
                place.jump(At::Start);
            }
            Ok(())
        })
    }

    pub(super) fn create(&mut self, name: &Name) -> Result<()> {
        check_len("database name", name.table.len(), MAX_NAME_LEN)?;
        self.txn.create_table(&name.table)?;
        (self.names, self.has_changes) = (Names::default(), true);
        Ok(())
    }

    /// Empties a database, and removes it if `delete`. The main one takes the named ones with it.
    pub(super) fn drop_database(
        &mut self,
        py: Python<'_>,
        database: Option<&Name>,
        delete: bool,
    ) -> Result<()> {
        self.tree(database)?;
        self.each_cursor(|place| {
            if place.database.as_ref() == database {
                place.jump(At::Start);
                place.is_closed |= delete;
            } else if database.is_none() {
                place.is_closed = true;
            }
            Ok(())
        })?;
        (self.names, self.has_changes) = (Names::default(), true);
        match database {
            Some(name) if delete => {
                py.detach(|| self.txn.drop_table(&name.table))?;
                self.slide_cursors(py, None, &name.bytes)
            }
            Some(name) => Ok(py.detach(|| self.txn.table(&name.table)?.clear())?),
            None => py.detach(|| {
                for name in self.txn.table_names()? {
                    self.txn.drop_table(&name)?;
                }
                Ok(self.txn.clear()?)
            }),
        }
    }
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
