//! NumPy arrays over a loader's reused buffers.

use chunkwell::sample::Buffer;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::prelude::*;

use super::ndarray::array_over;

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
