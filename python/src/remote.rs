//! The options of a remote store, and waiting for the network without the GIL.

use std::path::PathBuf;

use chunkwell::remote::Cache;
use chunkwell::{Error, ErrorKind, Options};
use pyo3::prelude::*;

use crate::buffer::{attach_in_callback, is_python_thread};
use crate::errors::RAISED;

/// `chunkwell._remote.Remote`: the storage options, and the cache's folder and size.
#[derive(Clone, Default, PartialEq, FromPyObject, IntoPyObjectRef)]
pub(crate) struct Remote(Vec<(String, String)>, Option<PathBuf>, Option<u64>);

impl Remote {
    pub(crate) fn options(&self) -> Options {
        let add = |options: Options, (key, value): &(_, _)| options.storage_option(key, value);
        let options =
            self.1.iter().fold(self.0.iter().fold(Options::new(), add), Options::cache_dir);
        self.2.into_iter().fold(options, Options::cache_size)
    }
}

/// The server may be a thread of this very process, so no wait holds the GIL.
fn wait(step: &mut (dyn FnMut() + Send)) -> chunkwell::Result<()> {
    if !is_python_thread() {
        step();
        return Ok(());
    }
    let raised = RAISED
        .take()
        .or_else(|| attach_in_callback(|py| py.check_signals().map(|()| py.detach(step)).err()));
    let stopped = raised.as_ref().map(|_| Error::new(ErrorKind::Interrupted, "interrupted"));
    RAISED.set(raised);
    stopped.map_or(Ok(()), Err)
}

#[pyfunction]
fn is_address(path: PathBuf) -> bool {
    chunkwell::remote::is_address(&path)
}

#[pyfunction]
fn without_secrets(path: PathBuf) -> std::ffi::OsString {
    chunkwell::remote::without_secrets(&path).into()
}

/// The bytes that a size such as "20GB" stands for, if it is one.
#[pyfunction]
fn parse_size(text: &str) -> Option<u64> {
    Cache::parse_size(text).ok()
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    chunkwell::remote::set_waiter(wait);
    module.add_function(wrap_pyfunction!(is_address, module)?)?;
    module.add_function(wrap_pyfunction!(without_secrets, module)?)?;
    module.add_function(wrap_pyfunction!(parse_size, module)?)
}
