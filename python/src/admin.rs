//! The calls on a whole store: checking, counting and copying it.

use std::path::Path;

use chunkwell::{ErrorKind, Store};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::OrRaise;
use crate::interrupt::{Interrupt, interruptible};

/// A dict of a struct's fields.
macro_rules! fields {
    ($py:expr, $from:ident: $($field:ident),+) => {{
        let dict = PyDict::new($py);
        $(dict.set_item(stringify!($field), $from.$field)?;)+
        dict
    }};
}

pub(crate) fn check<'py>(py: Python<'py>, store: &Store) -> PyResult<Bound<'py, PyDict>> {
    let report = interruptible(py, |interrupt| store.check_with(|_| interrupt.check()))?;
    Ok(fields!(py, report: commit, entries, nodes, value_bytes, rolled_back))
}

pub(crate) fn stats<'py>(py: Python<'py>, store: &Store) -> PyResult<Bound<'py, PyDict>> {
    let stats = py.detach(|| store.stats()).or_raise()?;
    let dict = fields!(py, stats: format_version, commit, durable_commit, file_bytes, used_bytes,
        free_bytes, held_bytes, unsynced_bytes, entries, tables, pinned_commits, rolled_back);
    dict.set_item("io", stats.io.to_string())?;
    dict.set_item("io_reason", stats.io_reason)?;
    Ok(dict)
}

pub(crate) fn copy_to(py: Python<'_>, store: &Store, path: &Path) -> PyResult<()> {
    let interrupt = Interrupt::new();
    match py.detach(|| store.read()?.copy_to_with(path, |_| interrupt.check())) {
        Err(error) if error.kind() == ErrorKind::Interrupted => interrupt.finish(Err(error)),
        copied => copied.or_raise_for_path(),
    }
}
