//! The handle of a database. It is only a name, so it works in every transaction that has it.

use chunkwell::convert::lmdb::table_name;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyTuple};

use super::args::Object;
use super::environment::Environment;

/// The name of a database, and of the table that holds it in a store.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Name {
    pub(super) bytes: Vec<u8>,
    pub(super) table: String,
}

/// A database of an environment, from `Environment.open_db`.
#[pyclass(frozen, weakref, name = "_Database", module = "chunkwell.lmdb")]
pub(super) struct Database {
    pub(super) env: Py<Environment>,
    /// `None` for the main database.
    pub(super) name: Option<Name>,
}

#[pymethods]
impl Database {
    #[new]
    #[pyo3(signature = (env, name, /))]
    pub(super) fn new(env: Py<Environment>, name: Option<&[u8]>) -> Self {
        Self { env, name: name.map(|name| Name { bytes: name.to_vec(), table: table_name(name) }) }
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
