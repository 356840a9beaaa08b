//! The iterators of a cursor. They move the cursor itself, so calls on it affect them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::prelude::*;

use super::args::{Flag, Object};
use super::cursor::{Cursor, Step};
use super::failure::Result;

/// What an iterator gives for each record.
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

/// Gives the cursor's record, then moves the cursor and gives the next.
#[pyclass(frozen, name = "_Iterator", module = "chunkwell.lmdb")]
pub(super) struct Records {
    cursor: Py<Cursor>,
    step: Step,
    parts: Parts,
    has_started: AtomicBool,
}

impl Records {
    pub(super) fn new(cursor: Bound<'_, Cursor>, step: Step, parts: Parts) -> Self {
        Self { cursor: cursor.unbind(), step, parts, has_started: false.into() }
    }
}

#[pymethods]
impl Records {
    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Result<Option<Object<'py>>> {
        let cursor = self.cursor.get();
        if !cursor.place()?.is_positioned {
            return Ok(None);
        }
        if !self.has_started.load(Relaxed) {
            self.has_started.store(true, Relaxed);
        } else if !cursor.step(py, self.step)? {
            return Ok(None);
        }
        cursor.show(py, self.parts).map(Some)
    }
}
