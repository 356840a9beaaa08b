//! The handle of a database. It is only a name, so it works in every transaction that has it.

use chunkwell::convert::lmdb::Name;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyTuple};

use super::args::Object;
use super::handle::Handle;

/// A database of an environment, from `Environment.open_db`.
#[pyclass(frozen, weakref, name = "_Database", module = "chunkwell.lmdb")]
pub(super) struct Database {
    pub(super) env: Py<Handle>,
    /// `None` for the main database.
    pub(super) name: Option<Name>,
}

#[pymethods]
impl Database {
    #[new]
    #[pyo3(signature = (env, name, /))]
    pub(super) fn new(env: Py<Handle>, name: Option<&[u8]>) -> Self {
        Self { env, name: name.map(Name::new) }
    }

    /// The options that the database was made with. None of them is supported, so all are false.
    #[pyo3(signature = (txn = None))]
    #[expect(clippy::unused_self, reason = "py-lmdb has it as a method")]
    fn flags<'py>(
        &self,
        py: Python<'py>,
        txn: Option<&Object<'py>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        // Old versions of py-lmdb needed a transaction, and scripts still pass one.
        let _ = txn;
        let flags = ["reverse_key", "dupsort", "integerkey", "integerdup", "dupfixed"];
        flags.map(|flag| (flag, false)).into_py_dict(py)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let name = self.name.as_ref().map(|name| PyBytes::new(py, &name.bytes));
        (&self.env, name).into_pyobject(py)
    }
}
