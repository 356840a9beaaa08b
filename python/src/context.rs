//! The context managers that hold a lock.
//!
//! Python runs signal handlers on entering any Python function, so Ctrl-C could skip an `__exit__`
//! that was written in Python, and its traceback would keep the lock held.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::interrupt::lock;
use crate::source::Source;
use crate::table::Table;
use crate::turns::{Hold, Turns};

/// The base of stores, snapshots and transactions, which end with their `with` block.
#[pyclass(frozen, subclass, extends = Table, mapping, module = "chunkwell._native")]
pub(crate) struct Root;

#[pymethods]
impl Root {
    #[new]
    #[pyo3(signature = (source, name=None))]
    fn new(source: &Bound<'_, PyAny>, name: Option<String>) -> PyResult<PyClassInitializer<Self>> {
        Ok(PyClassInitializer::from(Table::new(source, name)?).add_subclass(Self))
    }

    fn __enter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    #[pyo3(signature = (kind, error, traceback))]
    fn __exit__(
        slf: &Bound<'_, Self>,
        kind: &Bound<'_, PyAny>,
        error: &Bound<'_, PyAny>,
        traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let _ = (error, traceback);
        slf.as_super().get().source.get().exit(slf.py(), kind.is_none())
    }
}

/// Makes the calls in its block one atomic step: see `chunkwell._access.writing`.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Writing {
    source: Py<Source>,
    revocable: bool,
    entered: Mutex<Option<Entered>>,
}

enum Entered {
    Shared(Hold<Arc<Turns>>),
    Own(Py<Source>),
}

#[pymethods]
impl Writing {
    #[new]
    fn new(source: Py<Source>, revocable: bool) -> Self {
        Self { source, revocable, entered: Mutex::default() }
    }

    fn __enter__(&self, py: Python<'_>) -> PyResult<Py<Source>> {
        let source = self.source.get();
        let (txn, entered) = if let Some(turns) = source.turns() {
            let hold = Hold::new(py, Arc::clone(turns), self.revocable)?;
            (self.source.clone_ref(py), Entered::Shared(hold))
        } else {
            let txn = Py::new(py, source.begin(py, None, false)?)?;
            (txn.clone_ref(py), Entered::Own(txn))
        };
        *lock(&self.entered) = Some(entered);
        Ok(txn)
    }

    #[pyo3(signature = (kind, /, *_rest))]
    fn __exit__(&self, kind: &Bound<'_, PyAny>, _rest: &Bound<'_, PyTuple>) -> PyResult<()> {
        let entered = lock(&self.entered).take();
        match entered {
            Some(Entered::Own(txn)) => return txn.get().exit(kind.py(), kind.is_none()),
            Some(Entered::Shared(hold)) => drop(hold),
            None => {}
        }
        Ok(())
    }
}
