//! The reads and writes behind the stores of `chunkwell.zarr`.

use std::time::Duration;

use chunkwell::OutBuf;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyMemoryView, PySlice};

use super::spare::{Buffer, MAX_BUFFER_BYTES};
use crate::buffer::{Input, borrowed_view, new_bytes};
use crate::errors::OrRaise;
use crate::interrupt::detach_if;
use crate::resident;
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
            py.detach(|| value.prefetch_part(start..start + len as u64));
        }
        return Ok(Some(PyInt::new(py, len).into_any()));
    }
    let read = |out: OutBuf<'_>| detach_if(py, slow, || value.read_at(start, out)).or_raise();
    if (QUICK_BYTES..=MAX_BUFFER_BYTES).contains(&len) {
        let mut buffer = Buffer::take(len);
        read((&mut buffer.0[..len]).into())?;
        return Ok(
            borrowed_view(py, buffer, |buffer| Ok(Some(&buffer.0[..len])))?.map(Bound::into_any)
        );
    }
    Ok(Some(new_bytes(py, len, read)?.into_any()))
}

/// Sets keys of a table in one deferred commit. Unless `replace` is set, keys that exist stay as
/// they are. Unless `wait` is set, another writer makes it raise `BusyError`.
#[pyfunction]
pub(super) fn write_values(
    py: Python<'_>,
    source: &Source,
    table: Option<&str>,
    entries: Vec<(Bound<'_, PyBytes>, Bound<'_, PyAny>)>,
    replace: bool,
    wait: bool,
) -> PyResult<()> {
    let entries = entries.iter().map(|(key, value)| Ok((key.as_bytes(), Input::new(value)?)));
    let entries = entries.collect::<PyResult<Vec<_>>>()?;
    source.write_detached(py, (!wait).then_some(Duration::ZERO), |txn| {
        let mut table = match table {
            Some(name) => txn.table(name)?,
            None => txn.main_table(),
        };
        for (key, value) in &entries {
            if replace || !table.contains(key)? {
                table.put_reader(key, value.len() as u64, value.reader())?;
            }
        }
        Ok(())
    })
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
        let value = py.detach(|| self.0.get(key)).or_raise()?;
        resident::note_read(py, self.0.snapshot(), value.as_ref().map_or(0, Vec::len));
        borrowed_view(py, value, |value| Ok(value.as_deref()))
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
