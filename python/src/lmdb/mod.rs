//! py-lmdb's API over stores and over LMDB's own files.
//!
//! Transactions and cursors are wholly here. `chunkwell.lmdb.Environment` adds its rarely used
//! methods to [`environment::Environment`] in Python.
//!
//! Each class refers to the one that made it, so imports would go round. They therefore refer to
//! a base class: `Environment` extends `Handle`, and `Transaction` extends `Session`.

mod args;
mod cursor;
mod database;
mod environment;
mod failure;
mod handle;
mod iterator;
mod place;
mod position;
mod session;
mod transaction;
mod view;
mod writer;

use std::path::PathBuf;

use pyo3::prelude::*;

/// Whether the path is an LMDB file, or a directory whose `data.mdb` is one.
#[pyfunction]
fn is_lmdb(py: Python<'_>, path: PathBuf) -> bool {
    py.detach(|| chunkwell::convert::lmdb::is_lmdb(&path))
}

/// The name of the database that stands for a table.
#[pyfunction]
fn database_name(table: &str) -> Vec<u8> {
    chunkwell::convert::lmdb::database_name(table)
}

/// Adds the submodule `_native.lmdb`.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let lmdb = PyModule::new(module.py(), "lmdb")?;
    lmdb.add_class::<cursor::Cursor>()?;
    lmdb.add_class::<database::Database>()?;
    lmdb.add_class::<environment::Environment>()?;
    lmdb.add_class::<transaction::Transaction>()?;
    lmdb.add_function(wrap_pyfunction!(is_lmdb, &lmdb)?)?;
    lmdb.add_function(wrap_pyfunction!(database_name, &lmdb)?)?;
    module.add_submodule(&lmdb)
}
