//! Bytes that go to Python: fresh `bytes`, and read-only views of a snapshot's memory.

use std::any::Any;
use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use chunkwell::OutBuf;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

use crate::errors::OutOfMemoryError;

/// Makes a `bytes` of `len` bytes without clearing it first. `fill` must write all of it, or fail.
#[inline]
pub(crate) fn new_bytes(
    py: Python<'_>,
    len: usize,
    fill: impl FnOnce(OutBuf<'_>) -> PyResult<()>,
) -> PyResult<Bound<'_, PyBytes>> {
    let (bytes, memory) = blank_bytes(py, len)?;
    // SAFETY: Nobody else has the object yet, and it outlives the call.
    fill(unsafe { OutBuf::uninitialised(memory) })?;
    Ok(bytes)
}

/// The same for many at once, so that `fill` need release the GIL only once.
pub(crate) fn new_bytes_many(
    py: Python<'_>,
    lens: impl Iterator<Item = usize>,
    fill: impl FnOnce(&mut [OutBuf<'_>]) -> PyResult<()>,
) -> PyResult<Vec<Bound<'_, PyBytes>>> {
    let count = lens.size_hint().0;
    let (mut all, mut outs) = (Vec::with_capacity(count), Vec::with_capacity(count));
    for len in lens {
        let (bytes, memory) = blank_bytes(py, len)?;
        all.push(bytes);
        // SAFETY: Nobody else has the object yet, and `all` outlives `outs`. Only the empty
        // `bytes` is ever shared, and it has nothing to write to.
        outs.push(unsafe { OutBuf::uninitialised(memory) });
    }
    fill(&mut outs)?;
    Ok(all)
}

#[inline]
fn blank_bytes(py: Python<'_>, len: usize) -> PyResult<(Bound<'_, PyBytes>, NonNull<[u8]>)> {
    let too_large = || OutOfMemoryError::new_err(format!("cannot allocate {len} bytes"));
    let size = isize::try_from(len).map_err(|_| too_large())?;
    // SAFETY: A null source asks for a new `bytes` with room for `size` bytes, to be written
    // through the pointer that `PyBytes_AsString` gives, which is not null for a `bytes`.
    unsafe {
        let object = ffi::PyBytes_FromStringAndSize(ptr::null(), size);
        let bytes = Bound::from_owned_ptr_or_err(py, object).map_err(|_| too_large())?;
        let start = NonNull::new_unchecked(ffi::PyBytes_AsString(object).cast::<u8>());
        Ok((bytes.cast_into_unchecked(), NonNull::slice_from_raw_parts(start, len)))
    }
}

/// A read-only `memoryview` of the bytes that `find` borrows from `owner`, which it keeps alive.
pub(crate) fn borrowed_view<O: Any + Send + Sync>(
    py: Python<'_>,
    owner: O,
    find: impl for<'a> FnOnce(&'a O) -> PyResult<Option<&'a [u8]>>,
) -> PyResult<Option<Bound<'_, PyMemoryView>>> {
    let owner = Arc::new(owner);
    let Some(bytes) = find(&owner)?.map(NonNull::from) else {
        return Ok(None);
    };
    let exporter = Bound::new(py, Exporter { bytes, _owner: owner })?;
    PyMemoryView::from(&exporter).map(Some)
}

/// Exports bytes that are borrowed from its owner.
#[pyclass(frozen, module = "chunkwell._native")]
struct Exporter {
    bytes: NonNull<[u8]>,
    _owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: `bytes` stands for a `&[u8]` borrowed from the owner, and both are `Send`.
unsafe impl Send for Exporter {}
// SAFETY: Both are `Sync` too.
unsafe impl Sync for Exporter {}

#[pymethods]
impl Exporter {
    unsafe fn __getbuffer__(
        slf: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = slf.get().bytes;
        let len = bytes.len().cast_signed();
        // SAFETY: Python passes a valid `view`. The call refuses a request to write, and makes the
        // view hold `slf`, whose owner never moves and is only ever borrowed shared.
        let status = unsafe {
            ffi::PyBuffer_FillInfo(view, slf.as_ptr(), bytes.as_ptr().cast(), len, 1, flags)
        };
        if status == 0 { Ok(()) } else { Err(PyErr::fetch(slf.py())) }
    }
}
