//! py-lmdb's `Environment`: a handle that begins transactions.

use std::path::PathBuf;

use pyo3::prelude::*;

use super::args::{Flag, UNSET};
use super::database::Database;
use super::failure::Result;
use super::handle::Handle;
use super::transaction::Transaction;

/// The compiled base of `chunkwell.lmdb.Environment`.
#[pyclass(frozen, subclass, weakref, extends = Handle, name = "BaseEnvironment", module = "chunkwell.lmdb._core")]
pub(super) struct Environment;

#[pymethods]
impl Environment {
    /// Opens the data file at `path`, which is an LMDB file if `how_to_write` is given.
    #[new]
    #[pyo3(signature = (path, *, readonly, deferred, locks, how_to_write))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        readonly: bool,
        deferred: bool,
        locks: bool,
        how_to_write: Option<String>,
    ) -> Result<PyClassInitializer<Self>> {
        let handle = Handle::open(py, &path, readonly, deferred, locks, how_to_write)?;
        Ok(PyClassInitializer::from(handle).add_subclass(Self))
    }

    /// Begins a transaction, whose calls use `db` unless they name another database.
    ///
    /// With `write=True` it waits for any other writer. With `buffers=True` it returns read-only
    /// `memoryview`s, which stay valid after it ends.
    #[pyo3(signature = (db = None, parent = None, write = UNSET, buffers = UNSET))]
    fn begin<'py>(
        slf: Bound<'py, Self>,
        db: Option<Py<Database>>,
        parent: Option<&Transaction>,
        write: Flag,
        buffers: Flag,
    ) -> Result<Bound<'py, Transaction>> {
        let py = slf.py();
        Ok(Bound::new(py, Transaction::new(slf.into_super(), db, parent, write, buffers)?)?)
    }
}
