//! The memory that a loader reuses from batch to batch, and from epoch to epoch.

use chunkwell::{Error, ErrorKind, sample};
use numpy::{PyArrayDescrMethods, PyUntypedArray};
use pyo3::prelude::*;

use crate::buffer::{ArrayMemory, own_array};
use crate::errors::OrRaise;
use crate::opened::Descr;

/// A pool of buffers.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Buffers(pub(super) sample::Buffers);

#[pymethods]
impl Buffers {
    /// `allocate` makes a fresh array of so many bytes. Only Python's threads may use such a pool.
    #[new]
    fn new(limit: u64, allocate: Option<Py<PyAny>>) -> Self {
        let Some(allocate) = allocate else { return Self(sample::Buffers::new(limit)) };
        Self(sample::Buffers::with_allocator(limit, move |len| {
            Python::attach(|py| {
                let array = allocate.bind(py).call1((len,));
                array.and_then(|array| ArrayMemory::new(array.cast_into()?)).map_err(|cause| {
                    let message = format!("cannot allocate {len} bytes of pinned memory: {cause}");
                    Error::new(ErrorKind::OutOfMemory, message)
                })
            })
        }))
    }

    /// An array of plain data that may hold anything.
    fn empty<'py>(
        &self,
        shape: Vec<u64>,
        dtype: Descr<'py>,
    ) -> PyResult<Bound<'py, PyUntypedArray>> {
        let len = shape.iter().fold(dtype.itemsize(), |n, &axis| n.saturating_mul(axis as usize));
        own_array(self.0.take(len).or_raise()?, &dtype, &shape)
    }
}
