//! py-lmdb's API over stores and over LMDB's own files.

use pyo3::prelude::*;

/// Adds the submodule `_native.lmdb`.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_submodule(&PyModule::new(module.py(), "lmdb")?)
}
