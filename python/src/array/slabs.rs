//! The pieces in which Python casts and copies a large value.

use std::ops::Range;

use chunkwell::array::slabs_of_cells;
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};

/// Cuts a box into slabs of whole cells and at most `budget` bytes, or of one cell.
#[pyclass(module = "chunkwell._native")]
pub(crate) struct Slabs(Box<dyn Iterator<Item = Vec<Range<u64>>> + Send + Sync>);

#[pymethods]
impl Slabs {
    #[new]
    #[expect(clippy::needless_pass_by_value, reason = "Python's sequences arrive as vectors")]
    fn new(shape: Vec<u64>, cell: Vec<u64>, item_bytes: u64, budget: u64) -> Self {
        Self(Box::new(slabs_of_cells(&shape, &cell, item_bytes, budget)))
    }

    fn __iter__(slf: PyRef<'_, Self>) -> PyRef<'_, Self> {
        slf
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let Some(slab) = self.0.next() else { return Ok(None) };
        let slice = |range: Range<u64>| py.get_type::<PySlice>().call1((range.start, range.end));
        PyTuple::new(py, slab.into_iter().map(slice).collect::<PyResult<Vec<_>>>()?).map(Some)
    }
}
