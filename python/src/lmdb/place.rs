//! Where a cursor stands. It remembers a key and borrows nothing, so writes cannot leave it dangling.
//!
//! It moves as LMDB's cursor does within one page. A place is locked only while the GIL is held and
//! no Python code runs, so taking its lock never waits.

use std::collections::VecDeque;
use std::ops::Bound::{self as Limit, Included, Unbounded};

use chunkwell::convert::lmdb::Tree;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::args::not_empty;
use super::failure::Result;
use crate::buffer::copy_bytes;

/// A scan reads ahead in batches, which double up to this many rows.
const MAX_BATCH_ROWS: usize = 512;

pub(super) struct Row {
    pub(super) key: Py<PyBytes>,
    /// If it came with the batch. Otherwise it is looked up when it is wanted.
    pub(super) value: Option<Py<PyBytes>>,
}

#[derive(Default)]
pub(super) enum At {
    /// Nowhere yet: the next step goes to the first or last key.
    #[default]
    Start,
    /// A key that exists.
    Row(Row),
    /// Past the last key.
    End,
}

#[derive(Default)]
pub(super) struct Place {
    pub(super) is_closed: bool,
    pub(super) at: At,
    /// Whether the last move succeeded. After a failed one the cursor shows nothing, but the next
    /// step still starts from `at`.
    pub(super) is_positioned: bool,
    /// Its key was deleted and it slid to the next, so a step forward stays there.
    pub(super) has_slid: bool,
    /// The transaction's count of changes at the last move.
    moved_at: u64,
    ahead: Ahead,
}

/// The rows that follow `at`.
#[derive(Default)]
struct Ahead {
    rows: VecDeque<Row>,
    reverse: bool,
    batch_rows: usize,
    /// Whether a value was wanted since the last batch.
    wants_values: bool,
    /// The count of changes for which the rows, and the value in `at`, hold.
    read_at: u64,
}

impl Place {
    pub(super) fn new(changes: u64) -> Self {
        Self { moved_at: changes, ..Self::default() }
    }

    /// Forgets what was read before the latest change.
    #[inline]
    fn catch_up(&mut self, changes: u64) {
        if self.ahead.read_at != changes {
            self.ahead.read_at = changes;
            self.ahead.rows.clear();
            self.ahead.batch_rows = 0;
            if let At::Row(row) = &mut self.at {
                row.value = None;
            }
        }
    }

    /// Ends a move.
    #[inline]
    pub(super) fn settle(&mut self, is_positioned: bool, changes: u64) -> bool {
        (self.is_positioned, self.has_slid, self.moved_at) = (is_positioned, false, changes);
        is_positioned
    }

    /// Ends a move that stays where the cursor is.
    pub(super) fn stay(&mut self, changes: u64) {
        self.settle(matches!(self.at, At::Row(_)), changes);
    }

    /// Goes somewhere without ending a move.
    pub(super) fn jump(&mut self, at: At) {
        self.at = at;
        self.ahead.rows.clear();
        self.ahead.batch_rows = 0;
    }

    pub(super) fn close(&mut self) {
        self.jump(At::Start);
        self.is_closed = true;
    }

    pub(super) fn jump_to_key(&mut self, key: &Bound<'_, PyBytes>) {
        self.jump(At::Row(Row { key: key.clone().unbind(), value: None }));
    }

    /// The row that the cursor shows.
    #[inline]
    pub(super) fn current(&mut self, changes: u64, wants_value: bool) -> Option<&Row> {
        self.catch_up(changes);
        self.ahead.wants_values |= wants_value;
        if self.moved_at != changes {
            self.stay(changes);
        }
        match &self.at {
            At::Row(row) if self.is_positioned => Some(row),
            _ => None,
        }
    }

    pub(super) fn is_on(&self, py: Python<'_>, key: &[u8]) -> bool {
        matches!(&self.at, At::Row(row) if row.key.as_bytes(py) == key)
    }

    /// Goes to the first or, if `reverse`, the last key. Says whether there is one.
    pub(super) fn go_to_edge(
        &mut self,
        py: Python<'_>,
        tree: Tree<'_>,
        reverse: bool,
    ) -> Result<bool> {
        let row = first_row(py, tree, Unbounded, reverse)?;
        let found = row.is_some();
        self.jump(row.map_or(At::Start, At::Row));
        Ok(found)
    }

    /// Goes to the first key from `key` on. Says whether that is `key`, or any key if not `exact`.
    pub(super) fn seek(
        &mut self,
        tree: Tree<'_>,
        key: &Bound<'_, PyBytes>,
        exact: bool,
    ) -> Result<bool> {
        self.jump(at_or_after(key.py(), tree, not_empty(key.as_bytes())?)?);
        Ok(if exact { self.is_on(key.py(), key.as_bytes()) } else { matches!(self.at, At::Row(_)) })
    }

    /// Takes a step if the row was read ahead.
    #[inline]
    pub(super) fn step_ahead(&mut self, reverse: bool, changes: u64) -> bool {
        self.catch_up(changes);
        let Some(row) =
            (self.ahead.reverse == reverse).then(|| self.ahead.rows.pop_front()).flatten()
        else {
            return false;
        };
        self.at = At::Row(row);
        self.settle(true, changes)
    }

    /// Takes a step. Says whether there was a key to go to.
    pub(super) fn step(&mut self, py: Python<'_>, tree: Tree<'_>, reverse: bool) -> Result<bool> {
        let from = match (&self.at, reverse) {
            (At::Start, _) | (At::End, true) => return self.go_to_edge(py, tree, reverse),
            (At::End, false) => return Ok(false),
            (At::Row(_), false) if self.has_slid => return Ok(true),
            (At::Row(row), _) => row.key.bind(py).clone(),
        };
        self.ahead.read(py, tree, from.as_bytes(), reverse)?;
        Ok(self.ahead.rows.pop_front().map(|row| self.at = At::Row(row)).is_some())
    }
}

impl Ahead {
    fn read(&mut self, py: Python<'_>, tree: Tree<'_>, after: &[u8], reverse: bool) -> Result<()> {
        let batch_rows = if self.reverse == reverse { 2 * self.batch_rows } else { 0 };
        (self.reverse, self.batch_rows) = (reverse, batch_rows.clamp(1, MAX_BATCH_ROWS));
        self.rows.clear();
        let values = std::mem::take(&mut self.wants_values);
        let copy = |bytes: &[u8]| copy_bytes(py, bytes).map(Bound::unbind);
        let read = tree.read_ahead(after, reverse, self.batch_rows, values, |key, value| {
            self.rows.push_back(Row { key: copy(key)?, value: value.map(copy).transpose()? });
            Ok(())
        });
        read.inspect_err(|_| self.rows.clear())
    }
}

fn first_row(
    py: Python<'_>,
    tree: Tree<'_>,
    start: Limit<&[u8]>,
    reverse: bool,
) -> Result<Option<Row>> {
    let Some(key) = tree.first_key(start, reverse)? else { return Ok(None) };
    Ok(Some(Row { key: copy_bytes(py, key)?.unbind(), value: None }))
}

/// Where a search for `key` ends.
pub(super) fn at_or_after(py: Python<'_>, tree: Tree<'_>, key: &[u8]) -> Result<At> {
    Ok(match first_row(py, tree, Included(key), false)? {
        Some(row) => At::Row(row),
        None if first_row(py, tree, Unbounded, true)?.is_some() => At::End,
        None => At::Start,
    })
}
