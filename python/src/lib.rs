//! `chunkwell._native`: the part of the Python package that is compiled.
//!
//! It converts arguments and results and decides when to release the GIL; the rest is the
//! `chunkwell` crate's work.

mod buffer;
mod convert;
mod errors;
mod lmdb;

use pyo3::prelude::*;

/// The compiled part of Chunkwell. Import its names from `chunkwell`.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    convert::register(module)?;
    lmdb::register(module)
}
