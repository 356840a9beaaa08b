//! Import and export.

use pyo3::prelude::*;

/// Adds the submodule `_native.convert`.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_submodule(&PyModule::new(module.py(), "convert")?)
}
