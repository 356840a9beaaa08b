//! Writes from NumPy arrays.
//!
//! Another thread may change the caller's elements meanwhile, so nothing hashes or compresses them
//! where they are. Large values arrive a slab at a time, which bounds the memory for copies.

use chunkwell::array::{ArrayMut, Codec, Selection};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::index::{Axes, is_integer, resolve};
use super::numpy_dtype;
use super::read::has_shape;
use crate::buffer::copy_from_array;
use crate::errors::{InvalidError, OrRaise, OutOfMemoryError, WrongTypeError};
use crate::interrupt::detach_if;
use crate::values::QUICK_BYTES;

/// The most that one native write takes. Between slabs, Python notices Ctrl-C.
pub(crate) const SLAB_BYTES: usize = 16 << 20;

type Ndarray<'py> = Bound<'py, PyUntypedArray>;

/// `value`, if it is an array of plain data that one copy can take.
pub(super) fn as_slab<'a, 'py>(value: &'a Bound<'py, PyAny>) -> Option<&'a Ndarray<'py>> {
    let array = value.cast::<PyUntypedArray>().ok()?;
    let dtype = array.dtype();
    (array.is_c_contiguous() && !dtype.has_object() && array.len() * dtype.itemsize() <= SLAB_BYTES)
        .then_some(array)
}

/// Writes `value` if it needs no casting or broadcasting and the key is plain; says whether.
pub(super) fn assign_if_exact(
    array: &mut ArrayMut<'_>,
    key: &Bound<'_, PyAny>,
    value: &Ndarray<'_>,
) -> PyResult<bool> {
    if !has_dtype(array, value)? {
        return Ok(false);
    }
    if let Some((&len, row_shape)) = array.shape().split_first()
        && is_integer(key)
        && has_shape(value, row_shape)
    {
        let row = resolve(key, len)?;
        write_plain(array, value, |array, bytes| array.write_row_raw(row, bytes))?;
        return Ok(true);
    }
    let Some(axes) = Axes::plain(key, array.shape())? else { return Ok(false) };
    if !has_shape(value, &array.selection_shape(Selection::axes(&axes.selects())).or_raise()?) {
        return Ok(false);
    }
    assign(array, &axes, value).map(|()| true)
}

/// Writes the selection's elements, or a 0-dimensional `value` to all of it.
pub(super) fn assign(array: &mut ArrayMut<'_>, axes: &Axes, value: &Ndarray<'_>) -> PyResult<()> {
    let (py, selects) = (value.py(), axes.selects());
    let selection = Selection::axes(&selects);
    match (items(array, value)?, value.ndim()) {
        (None, 0) => {
            let item = copy_from_array(value, |item| Ok(item.to_vec()))?;
            py.detach(|| array.fill_raw(selection, &item)).or_raise()
        }
        (None, _) => write_plain(array, value, |array, bytes| array.write_raw(selection, bytes)),
        (Some(items), 0) => py.detach(|| array.fill_raw(selection, &items.concat())).or_raise(),
        (Some(items), _) => py.detach(|| array.write_bytes(selection, &items)).or_raise(),
    }
}

/// Appends `rows` if they need no casting or reshaping; says whether.
pub(super) fn append_if_exact(
    array: &mut ArrayMut<'_>,
    axis: usize,
    rows: &Ndarray<'_>,
) -> PyResult<bool> {
    let exact = has_dtype(array, rows)? && fits_along(array.shape(), axis, rows.shape());
    if exact {
        append(array, axis, rows)?;
    }
    Ok(exact)
}

pub(super) fn append(array: &mut ArrayMut<'_>, axis: usize, rows: &Ndarray<'_>) -> PyResult<()> {
    let py = rows.py();
    if !fits_along(array.shape(), axis, rows.shape()) {
        return Err(InvalidError::new_err(format!(
            "cannot append shape {:?} to shape {:?} along axis {axis}",
            rows.shape(),
            array.shape()
        )));
    }
    if rows.is_empty() {
        let mut shape = array.shape().to_vec();
        shape[axis] = shape[axis].saturating_add(rows.shape()[axis] as u64);
        return array.resize(&shape).or_raise();
    }
    match items(array, rows)? {
        None => write_plain(array, rows, |array, bytes| array.append_raw_along(axis, bytes)),
        Some(items) => py.detach(|| array.append_bytes_along(axis, &items)).or_raise(),
    }
}

/// Gives `write` the bytes of `value`. The store copies raw blocks before it hashes them, but a
/// codec reads its input in place, and so gets a copy.
fn write_plain(
    array: &mut ArrayMut<'_>,
    value: &Ndarray<'_>,
    write: impl FnOnce(&mut ArrayMut<'_>, &[u8]) -> chunkwell::Result<()> + Send,
) -> PyResult<()> {
    let py = value.py();
    copy_from_array(value, |bytes| {
        if array.codec() == Codec::None && !array.shuffle() {
            return detach_if(py, bytes.len() >= QUICK_BYTES, || write(array, bytes)).or_raise();
        }
        let mut copy = Vec::new();
        copy.try_reserve_exact(bytes.len())
            .map_err(|_| OutOfMemoryError::new_err(format!("cannot copy {} bytes", bytes.len())))?;
        py.detach(|| {
            copy.extend_from_slice(bytes);
            write(array, &copy).or_raise()
        })
    })
}

/// Checks the type of `value`, and copies its elements if they are text or `bytes`.
fn items(array: &ArrayMut<'_>, value: &Ndarray<'_>) -> PyResult<Option<Vec<Vec<u8>>>> {
    if !has_dtype(array, value)? {
        let message = format!("cannot write {} to an array of {}", value.dtype(), array.dtype());
        return Err(WrongTypeError::new_err(message));
    }
    if array.dtype().item_size().is_some() {
        return Ok(None);
    }
    let items = value.getattr("flat")?.try_iter()?.map(|item| {
        let item = item?;
        Ok(match item.cast::<PyString>() {
            Ok(text) => text.to_str()?.as_bytes().to_vec(),
            Err(_) => item.cast::<PyBytes>()?.as_bytes().to_vec(),
        })
    });
    items.collect::<PyResult<_>>().map(Some)
}

fn has_dtype(array: &ArrayMut<'_>, value: &Ndarray<'_>) -> PyResult<bool> {
    Ok(value.dtype().is_equiv_to(&numpy_dtype(value.py(), array.dtype())?))
}

fn fits_along(shape: &[u64], axis: usize, added: &[usize]) -> bool {
    axis < shape.len()
        && added.len() == shape.len()
        && shape
            .iter()
            .zip(added)
            .enumerate()
            .all(|(i, (&old, &new))| i == axis || old == new as u64)
}
