//! The memory of NumPy arrays of plain data, through NumPy's C API.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use chunkwell::OutBuf;
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::PyClass;
use pyo3::prelude::*;
use pyo3::pyclass::boolean_struct::True;

use crate::errors::{InvalidError, OutOfMemoryError, WrongTypeError};

/// Makes a fresh array without clearing it first. `fill` must write all of it, or fail.
#[inline]
pub(crate) fn new_array<'py>(
    dtype: &Bound<'py, PyArrayDescr>,
    shape: &[u64],
    fill: impl FnOnce(OutBuf<'_>) -> PyResult<()>,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    // SAFETY: With no data given, NumPy allocates the memory.
    let array = unsafe { from_parts(dtype, shape, ptr::null_mut(), 0) }.map_err(|cause| {
        let error = OutOfMemoryError::new_err(format!(
            "cannot allocate an array of shape {shape:?} and type {dtype}; read a part at a time"
        ));
        error.set_cause(dtype.py(), Some(cause));
        error
    })?;
    let bytes = writable_memory(&array)?;
    // SAFETY: The array owns the bytes and outlives the call, and nobody else has it yet.
    fill(unsafe { OutBuf::uninitialised(bytes) })?;
    Ok(array)
}

/// Hands `fill` the memory of a writable, C-contiguous array, which other threads may be using.
#[inline]
pub(crate) fn fill_array(
    array: &Bound<'_, PyUntypedArray>,
    fill: impl FnOnce(OutBuf<'_>) -> PyResult<()>,
) -> PyResult<()> {
    let bytes = writable_memory(array)?;
    // SAFETY: The array holds the bytes and outlives the call, and the binding makes no reference
    // to an array's memory. As with NumPy's `out=`, threads that share it get mixed values.
    fill(unsafe { OutBuf::shared(bytes) })
}

#[inline]
pub(super) fn writable_memory(array: &Bound<'_, PyUntypedArray>) -> PyResult<NonNull<[u8]>> {
    let (start, len, flags) = memory(array)?;
    if flags & NPY_ARRAY_WRITEABLE == 0 {
        return Err(InvalidError::new_err("the output array is read-only"));
    }
    // Only an empty array may have no address.
    Ok(NonNull::slice_from_raw_parts(NonNull::new(start).unwrap_or(NonNull::dangling()), len))
}

/// A read-only array over the bytes that `find` borrows from `owner`, which it keeps alive.
#[inline]
pub(crate) fn borrow_array<'py, O: PyClass<Frozen = True> + Sync>(
    owner: &Bound<'py, O>,
    dtype: &Bound<'py, PyArrayDescr>,
    shape: &[u64],
    find: impl for<'a> FnOnce(&'a O) -> PyResult<&'a [u8]>,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let bytes = ptr::from_ref(find(owner.get())?).cast_mut();
    // SAFETY: The bytes stay valid while the frozen `owner` lives. It exports no buffer, so NumPy
    // refuses to make the array writable.
    unsafe { array_over(owner.clone().into_any(), bytes, false, dtype, shape) }
}

/// Keeps the memory of an array that [`array_of_words`] made.
#[pyclass(frozen, module = "chunkwell._native")]
struct Words(#[expect(dead_code, reason = "only the array reads them")] Vec<u128>);

/// A writable array over the first `len` bytes of `words`, which it takes over.
pub(crate) fn array_of_words<'py>(
    dtype: &Bound<'py, PyArrayDescr>,
    shape: &[u64],
    (mut words, len): (Vec<u128>, usize),
) -> PyResult<Bound<'py, PyUntypedArray>> {
    assert!(len <= size_of_val(words.as_slice()));
    let bytes = ptr::slice_from_raw_parts_mut(words.as_mut_ptr().cast(), len);
    let base = Bound::new(dtype.py(), Words(words))?.into_any();
    // SAFETY: The words stay where they are while `base` lives, and it never touches them.
    unsafe { array_over(base, bytes, true, dtype, shape) }
}

/// An array over `bytes`, with `base` as their owner.
///
/// # Safety
///
/// The bytes must be valid while `base` lives, and if `writable`, be used by nothing else.
#[inline]
pub(super) unsafe fn array_over<'py>(
    base: Bound<'py, PyAny>,
    bytes: *mut [u8],
    writable: bool,
    dtype: &Bound<'py, PyArrayDescr>,
    shape: &[u64],
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = base.py();
    let needed = shape.iter().fold(dtype.itemsize() as u64, |n, &axis| n.saturating_mul(axis));
    if needed != bytes.len() as u64 {
        return Err(InvalidError::new_err("the view's bytes do not match its shape"));
    }
    let flags = if writable { NPY_ARRAY_WRITEABLE } else { 0 };
    // SAFETY: `bytes` is as long as the array, which holds their owner as its base. The call takes
    // over that reference even if it fails.
    unsafe {
        let array = from_parts(dtype, shape, bytes.cast(), flags)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), base.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// Makes a C-contiguous array: over `data`, or with new memory if that is null.
///
/// # Safety
///
/// `data` must be null, or hold the whole array for as long as it lives.
#[inline]
unsafe fn from_parts<'py>(
    dtype: &Bound<'py, PyArrayDescr>,
    shape: &[u64],
    data: *mut u8,
    flags: c_int,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = dtype.py();
    refuse_pointers(dtype)?;
    let rank = c_int::try_from(shape.len())?;
    // SAFETY: NumPy only reads `shape`, whose `u64` is as wide as `npy_intp`, and refuses an axis
    // that turns negative. It takes over the reference to `dtype` and returns an array or null.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.clone().into_dtype_ptr(),
            rank,
            shape.as_ptr().cast_mut().cast(),
            ptr::null_mut(),
            data.cast(),
            flags,
            ptr::null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}

/// Where a C-contiguous array of plain data starts, its length in bytes, and its flags.
#[inline]
pub(super) fn memory(array: &Bound<'_, PyUntypedArray>) -> PyResult<(*mut u8, usize, c_int)> {
    let dtype = array.dtype();
    refuse_pointers(&dtype)?;
    if !array.is_c_contiguous() {
        return Err(InvalidError::new_err("the array must be C-contiguous"));
    }
    // SAFETY: The pointer is that of a live array, and the GIL is held.
    let fields = unsafe { &(*array.as_array_ptr()).fields };
    Ok((fields.data.cast(), array.len() * dtype.itemsize(), fields.flags))
}

/// Bytes from a file must never be taken for addresses.
#[inline]
fn refuse_pointers(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<()> {
    if dtype.has_object() {
        return Err(WrongTypeError::new_err(format!("{dtype} is not plain data")));
    }
    Ok(())
}
