//! The iterators of a cursor. They move the cursor itself, so calls on it affect them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::prelude::*;

use super::args::Object;
use super::failure::Result;
use super::position::{Parts, Position, Step};

/// Gives the cursor's record, then moves the cursor and gives the next.
#[pyclass(frozen, name = "_Iterator", module = "chunkwell.lmdb")]
pub(super) struct Records {
    position: Position,
    step: Step,
    parts: Parts,
    has_started: AtomicBool,
}

impl Records {
    /// Iterates from the current record. There may be none.
    pub(super) fn new(py: Python<'_>, from: &Position, step: Step, parts: Parts) -> Result<Self> {
        from.ensure_open()?;
        Ok(Self { position: from.share(py), step, parts, has_started: false.into() })
    }

    /// Iterates from the current record, or from the edge if there is none.
    pub(super) fn or_from_edge(
        py: Python<'_>,
        from: &Position,
        step: Step,
        parts: Parts,
    ) -> Result<Self> {
        let _turn = from.turn(py)?;
        if !from.place()?.is_positioned {
            from.go_to_edge(py, step == Step::Previous)?;
        }
        Self::new(py, from, step, parts)
    }
}

#[pymethods]
impl Records {
    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Result<Option<Object<'py>>> {
        let _turn = self.position.turn(py)?;
        if !self.position.place()?.is_positioned {
            return Ok(None);
        }
        if !self.has_started.load(Relaxed) {
            self.has_started.store(true, Relaxed);
        } else if !self.position.step(py, self.step)? {
            return Ok(None);
        }
        self.position.show(py, self.parts).map(Some)
    }
}
