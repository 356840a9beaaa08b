//! The objects that batches and scans make in bulk. `PyO3`'s own constructors panic when memory
//! runs out, and these raise `MemoryError`.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};

/// A copy of `bytes`.
#[inline]
pub(crate) fn copy_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    // SAFETY: The call copies the slice, and returns a new `bytes` or null with an exception set.
    unsafe {
        let object =
            ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len().cast_signed());
        Ok(Bound::from_owned_ptr_or_err(py, object)?.cast_into_unchecked())
    }
}

/// `(first, second)`.
#[inline]
pub(crate) fn new_pair<'py>(
    first: &Bound<'py, PyAny>,
    second: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyTuple>> {
    // SAFETY: The call takes references of its own to as many objects as it is told, and returns
    // a new tuple or null with an exception set.
    unsafe {
        let object = ffi::PyTuple_Pack(2, first.as_ptr(), second.as_ptr());
        Ok(Bound::from_owned_ptr_or_err(first.py(), object)?.cast_into_unchecked())
    }
}

/// A list of `items`, which are Python objects already, or `None`.
pub(crate) fn new_list<'py>(
    py: Python<'py>,
    items: Vec<impl IntoPyObject<'py>>,
) -> PyResult<Bound<'py, PyList>> {
    // SAFETY: The call returns a new list or null with an exception set. Nobody else sees the list
    // before each of its slots has been filled, and dropping it allows for empty ones.
    let list: Bound<'py, PyList> = unsafe {
        let object = ffi::PyList_New(items.len().cast_signed());
        Bound::from_owned_ptr_or_err(py, object)?.cast_into_unchecked()
    };
    items.into_iter().enumerate().try_for_each(|(at, item)| list.set_item(at, item))?;
    Ok(list)
}
