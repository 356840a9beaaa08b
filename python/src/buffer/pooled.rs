//! NumPy arrays over a loader's reused buffers.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use chunkwell::sample::Buffer;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::prelude::*;

use super::ndarray::{array_over, writable_memory};

/// The base of an array. Every view, tensor or capsule that is made of the array holds it, so the
/// buffer is reused only when the last of them has gone.
#[pyclass(frozen, module = "chunkwell._native")]
struct Lease(#[expect(dead_code, reason = "NumPy uses its bytes")] Buffer);

/// A writable array that owns `buffer`, which must be as long as `shape` says.
pub(crate) fn own_array<'py>(
    mut buffer: Buffer,
    dtype: &Bound<'py, PyArrayDescr>,
    shape: &[u64],
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let bytes = std::ptr::from_mut(&mut *buffer);
    let lease = Bound::new(dtype.py(), Lease(buffer))?;
    // SAFETY: The bytes are on the heap, so they have not moved, and the lease never touches them.
    unsafe { array_over(lease.into_any(), bytes, true, dtype, shape) }
}

/// The memory of an array, for a pool to lend.
pub(crate) struct ArrayMemory {
    bytes: NonNull<[u8]>,
    _array: Py<PyUntypedArray>,
}

// SAFETY: `bytes` stands for a `&mut [u8]`, and any thread may hold the array.
unsafe impl Send for ArrayMemory {}
// SAFETY: The same.
unsafe impl Sync for ArrayMemory {}

impl ArrayMemory {
    /// Takes over a fresh array. The package hands its memory to nobody else.
    pub(crate) fn new(array: Bound<'_, PyUntypedArray>) -> PyResult<Self> {
        Ok(Self { bytes: writable_memory(&array)?, _array: array.unbind() })
    }
}

impl Deref for ArrayMemory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: The array keeps the bytes, and `self` is the only way to them.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for ArrayMemory {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: The same.
        unsafe { self.bytes.as_mut() }
    }
}
