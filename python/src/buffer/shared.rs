//! Copies out of NumPy arrays that another thread may be changing. No slice is made over them.

use std::marker::PhantomData;

use chunkwell::array::SharedBytes;
use numpy::{PyArray1, PyArrayMethods, PyUntypedArray};
use pyo3::prelude::*;

use super::ndarray::memory;

/// The bytes of a C-contiguous array of plain data. They may be copied without the GIL.
pub(crate) struct SharedArray<'a> {
    start: *const u8,
    len: usize,
    array: PhantomData<&'a ()>,
}

// SAFETY: The memory is only ever copied from, which any thread may do while the array is borrowed.
unsafe impl Sync for SharedArray<'_> {}

impl<'a> SharedArray<'a> {
    #[inline]
    pub(crate) fn new(array: &'a Bound<'_, PyUntypedArray>) -> PyResult<Self> {
        let (start, len, _) = memory(array)?;
        Ok(Self { start, len, array: PhantomData })
    }
}

impl SharedBytes for SharedArray<'_> {
    fn size(&self) -> usize {
        self.len
    }

    fn copy_to(&self, offset: usize, out: &mut [u8]) {
        assert!(offset <= self.len && out.len() <= self.len - offset);
        // SAFETY: The array outlives `self` and holds `len` bytes, within which the range lies.
        // A thread that writes meanwhile can only change which bytes are copied, as in NumPy.
        unsafe { self.start.add(offset).copy_to_nonoverlapping(out.as_mut_ptr(), out.len()) };
    }
}

/// Replaces the contents of `to`, which must have room for them, with the elements of `array`.
pub(crate) fn copy_integers(array: &Bound<'_, PyArray1<i64>>, to: &mut Vec<i64>) -> PyResult<()> {
    let (start, len, _) = memory(array.as_untyped())?;
    let count = len / size_of::<i64>();
    assert!(count <= to.capacity());
    // SAFETY: The array holds `len` bytes, `to` has room for them, and any bytes are an `i64`.
    unsafe {
        start.copy_to_nonoverlapping(to.as_mut_ptr().cast(), len);
        to.set_len(count);
    }
    Ok(())
}
