//! `chunkwell._native`: the part of the Python package that is compiled.
//!
//! It converts arguments and results and decides when to release the GIL; the rest is the
//! `chunkwell` crate's work. The package's public classes derive from the ones here and inherit
//! their hot calls, which therefore run no Python code.

mod admin;
mod array;
mod arrow;
mod batch;
mod buffer;
mod context;
mod convert;
mod derives;
mod diff;
mod errors;
mod handle_cache;
mod interrupt;
mod lmdb;
mod loader;
mod once;
mod opened;
mod origin;
mod records;
mod remote;
mod resident;
mod rollback;
mod sample;
mod source;
mod table;
mod tags;
mod transaction;
mod turns;
mod values;
mod writer;
mod writes;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `chunkwell` command and returns its exit status. `args` starts with its name.
#[pyfunction]
fn run_command(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| chunkwell::cli::run(args))
}

/// The compiled part of Chunkwell. Import its names from `chunkwell`.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    once::fill_foreign_cells(module.py())?;
    errors::import_all(module.py());
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("MAX_ATTRIBUTE_DEPTH", chunkwell::array::MAX_ATTRIBUTE_DEPTH)?;
    module.add("SLAB_BYTES", array::SLAB_BYTES)?;
    module.add_class::<source::Source>()?;
    module.add_class::<table::Table>()?;
    module.add_class::<context::Root>()?;
    module.add_class::<context::Writing>()?;
    module.add_class::<array::Array>()?;
    module.add_class::<array::View>()?;
    module.add_class::<array::Tree>()?;
    module.add_class::<array::Slabs>()?;
    module.add_function(wrap_pyfunction!(buffer::retype_tensor, module)?)?;
    module.add_class::<sample::Order>()?;
    module.add_class::<sample::Samples>()?;
    module.add_class::<loader::Batches>()?;
    module.add_class::<loader::Buffers>()?;
    module.add_class::<loader::Worker>()?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    records::register(module)?;
    remote::register(module)?;
    arrow::register(module)?;
    handle_cache::register(module)?;
    tags::register(module)?;
    convert::register(module)?;
    diff::register(module)?;
    lmdb::register(module)
}
