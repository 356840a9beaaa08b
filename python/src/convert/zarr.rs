//! The reads behind the stores of `chunkwell.zarr`.

use pyo3::prelude::*;
use pyo3::types::{PyInt, PyMemoryView, PySlice};

use crate::buffer::{lend, new_bytes};
use crate::errors::OrRaise;
use crate::interrupt::detach_if;
use crate::source::Source;
use crate::table::Table;
use crate::values::QUICK_BYTES;

/// `table[key][part]` from one commit, without reading the rest, or None if there is no such key.
///
/// Unless `wait` is set, a read that may be slow gives its length instead, for an event loop to
/// choose where to wait. If it is slow only for being cold, the disk has been asked for it.
#[pyfunction]
pub(super) fn read_slice<'py>(
    table: &Table,
    key: &[u8],
    part: &Bound<'py, PySlice>,
    wait: bool,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (py, table) = (part.py(), table.to_owned_table()?);
    let Some(value) = table.find(key).or_raise()? else { return Ok(None) };
    let part = part.indices(isize::try_from(value.len()).unwrap_or(isize::MAX))?;
    let (start, len) = (part.start.unsigned_abs() as u64, part.slicelength);
    let slow = len >= QUICK_BYTES || !value.is_warm();
    if slow && !wait {
        if len < QUICK_BYTES {
            value.prefetch_part(start..start + len as u64);
        }
        return Ok(Some(PyInt::new(py, len).into_any()));
    }
    let read = |out: &mut [u8]| detach_if(py, slow, || value.read_into(start, out)).or_raise();
    Ok(Some(new_bytes(py, len, read)?.into_any()))
}

/// The arrays and groups of one commit, as the keys and values of Zarr v3.
#[pyclass(frozen, module = "chunkwell._native")]
pub(super) struct ZarrView(chunkwell::convert::ZarrView);

#[pymethods]
impl ZarrView {
    #[new]
    fn new(source: &Source) -> PyResult<Self> {
        Ok(Self(chunkwell::convert::ZarrView::new(source.snapshot()?)))
    }

    fn get<'py>(&self, py: Python<'py>, key: &str) -> PyResult<Option<Bound<'py, PyMemoryView>>> {
        lend(py, py.detach(|| self.0.get(key)).or_raise()?, |value| Ok(value.as_deref()))
    }

    fn contains(&self, key: &str) -> PyResult<bool> {
        self.0.contains(key).or_raise()
    }

    fn list_dir(&self, py: Python<'_>, prefix: &str) -> PyResult<Vec<String>> {
        py.detach(|| self.0.list_dir(prefix)).or_raise()
    }

    fn list_prefix(&self, py: Python<'_>, prefix: &str) -> PyResult<Vec<String>> {
        py.detach(|| self.0.list_prefix(prefix)).or_raise()
    }
}
