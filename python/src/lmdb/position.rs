//! A place in one database of one transaction, which a cursor shares with its iterators.
//!
//! A call of several steps holds the [`turn`](Position::turn). In a read transaction there is none,
//! and the GIL serves: it is not released between a move and the look at the key.

use std::sync::{Arc, Mutex, MutexGuard};

use chunkwell::convert::lmdb::{Name, Tree};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::args::{Flag, Object};
use super::database::Database;
use super::failure::{Failure, Result};
use super::place::{At, Place};
use super::session::Session;
use super::view::tree;
use super::writer::PutRule;
use crate::buffer::{Input, new_pair};
use crate::interrupt::lock;
use crate::turns::{Hold, Turns};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Next,
    /// The same, except that it fails once after the cursor's record was deleted.
    NextDuplicate,
    Previous,
}

/// What is shown of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parts {
    Key,
    Value,
    Both,
}

impl Parts {
    /// This default, changed by the arguments `keys` and `values`.
    pub(super) fn unless(self, keys: Flag, values: Flag) -> Self {
        match (keys.or(self != Self::Value), values.or(self != Self::Key)) {
            (_, false) => Self::Key,
            (false, true) => Self::Value,
            (true, true) => Self::Both,
        }
    }
}

pub(super) struct Position {
    pub(super) txn: Py<Session>,
    pub(super) name: Option<Name>,
    place: Arc<Mutex<Place>>,
}

impl Position {
    pub(super) fn new(db: Option<&Database>, txn: Bound<'_, Session>) -> Result<Self> {
        let (py, this) = (txn.py(), txn.get());
        let name = this.name(db)?.cloned();
        let place = Arc::new(Mutex::new(Place::new(this.changes())));
        this.track(py, name.as_ref(), &place)?;
        Ok(Self { txn: txn.unbind(), name, place })
    }

    pub(super) fn share(&self, py: Python<'_>) -> Self {
        Self { txn: self.txn.clone_ref(py), name: self.name.clone(), place: self.place.clone() }
    }

    /// Keeps other threads out of a write transaction.
    #[inline]
    pub(super) fn turn(&self, py: Python<'_>) -> Result<Option<Hold<&Turns>>> {
        self.txn.get().hold(py, false)
    }

    /// Fails if the cursor is closed.
    #[inline]
    pub(super) fn place(&self) -> Result<MutexGuard<'_, Place>> {
        self.txn.get().ensure_open()?;
        Some(lock(&self.place)).filter(|place| !place.is_closed).ok_or_else(Failure::closed)
    }

    pub(super) fn ensure_open(&self) -> Result<()> {
        self.place().map(drop)
    }

    pub(super) fn close(&self) {
        lock(&self.place).close();
    }

    /// Makes a move, which leaves the cursor showing nothing if it fails.
    pub(super) fn travel(
        &self,
        py: Python<'_>,
        go: impl FnOnce(&mut Place, Tree<'_>) -> Result<bool>,
    ) -> Result<bool> {
        let txn = self.txn.get();
        txn.read(py, |databases| {
            let mut place = self.place()?;
            let found = go(&mut place, tree(databases, self.name.as_ref())?);
            place.settle(matches!(found, Ok(true)), txn.changes());
            found
        })
    }

    /// Moves to the first or, if `reverse`, the last key.
    pub(super) fn go_to_edge(&self, py: Python<'_>, reverse: bool) -> Result<bool> {
        self.travel(py, |place, tree| place.go_to_edge(py, tree, reverse))
    }

    #[inline]
    pub(super) fn step(&self, py: Python<'_>, step: Step) -> Result<bool> {
        let (_turn, reverse) = (self.turn(py)?, step == Step::Previous);
        if self.place()?.step_ahead(reverse, self.txn.get().changes()) {
            return Ok(true);
        }
        // A loop in C, such as that of `list(cursor)`, does not look for signals itself.
        py.check_signals()?;
        self.travel(py, |place, tree| {
            Ok(!(step == Step::NextDuplicate && place.has_slid) && place.step(py, tree, reverse)?)
        })
    }

    pub(super) fn seek(&self, key: &Bound<'_, PyBytes>, exact: bool) -> Result<bool> {
        self.travel(key.py(), |place, tree| place.seek(tree, key, exact))
    }

    #[inline]
    pub(super) fn show<'py>(&self, py: Python<'py>, parts: Parts) -> Result<Object<'py>> {
        let (_turn, txn) = (self.turn(py)?, self.txn.get());
        let row = (self.place()?.current(txn.changes(), parts != Parts::Key)).map(|row| {
            (row.key.bind(py).clone(), row.value.as_ref().map(|value| value.bind(py).clone()))
        });
        let (key, value) =
            row.unwrap_or_else(|| (PyBytes::new(py, b""), Some(PyBytes::new(py, b""))));
        let value = match (parts, value) {
            (Parts::Key, _) => return txn.output(key),
            (_, Some(value)) => txn.output(value)?,
            (_, None) => {
                txn.value_of(py, self.name.as_ref(), key.as_bytes())?.ok_or_else(|| {
                    Failure::new(
                        "CorruptedError",
                        "a search cannot find the key that the cursor is on",
                    )
                })?
            }
        };
        Ok(match parts {
            Parts::Both => new_pair(&txn.output(key)?, &value)?.into_any(),
            _ => value,
        })
    }

    pub(super) fn store(
        &self,
        key: &Bound<'_, PyBytes>,
        value: &Object<'_>,
        rule: PutRule,
    ) -> Result<bool> {
        let (py, name, value) = (key.py(), self.name.as_ref(), Input::new(value)?);
        self.ensure_open()?;
        self.txn.get().write(py, |writer| {
            let stored = writer.put(py, name, key.as_bytes(), &value, rule)?;
            let mut place = self.place()?;
            if rule.append && !stored {
                place.go_to_edge(py, writer.tree(name)?, true)?;
            } else {
                place.jump_to_key(key);
            }
            place.has_slid &= !stored;
            Ok(stored)
        })
    }

    pub(super) fn refuse_duplicates(&self, py: Python<'_>, needs_position: bool) -> Result<bool> {
        self.travel(py, |place, _| match place.at {
            At::Start if needs_position => Err(Failure::unpositioned()),
            _ => Err(Failure::no_duplicates()),
        })
    }
}
