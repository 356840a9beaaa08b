//! Records, read as dicts and written from the columns that Python has prepared.

mod handle;
mod read;
mod write;

use pyo3::prelude::*;

pub(crate) use self::handle::RecordSet;

/// Any name as one part of a path.
#[pyfunction]
fn escape_name(name: &str) -> String {
    chunkwell::array::escape_name(name).into_owned()
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_COLUMNS", chunkwell::array::MAX_COLUMNS)?;
    module.add("MAX_FIELD_DEPTH", chunkwell::array::MAX_FIELD_DEPTH)?;
    module.add_function(wrap_pyfunction!(escape_name, module)?)?;
    module.add_class::<RecordSet>()
}
