//! Writes from NumPy arrays.
//!
//! Another thread may change the caller's elements meanwhile, so they are never borrowed: the
//! crate copies them out a block at a time, and hashes or compresses its copy.

use chunkwell::array::{ArrayMut, Codec, Selection, SharedBytes};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::index::{Axes, has_mask, is_integer, resolve, with_capacity};
use super::read::has_shape;
use crate::buffer::SharedArray;
use crate::errors::{InvalidError, OrRaise, WrongTypeError};
use crate::interrupt::detach_if;
use crate::opened::numpy_dtype;
use crate::values::QUICK_BYTES;

/// About the most of a large value that Python casts or copies at a time.
pub(crate) const SLAB_BYTES: usize = 16 << 20;

type Ndarray<'py> = Bound<'py, PyUntypedArray>;

/// `value`, if it is a contiguous array of plain data, without a mask.
pub(super) fn as_plain<'a, 'py>(value: &'a Bound<'py, PyAny>) -> Option<&'a Ndarray<'py>> {
    let array = value.cast::<PyUntypedArray>().ok()?;
    (!has_mask(value) && array.is_c_contiguous() && !array.dtype().has_object()).then_some(array)
}

/// Writes `value` if it needs no casting or broadcasting and the key is plain; says whether.
pub(super) fn assign_if_exact(
    array: &mut ArrayMut<'_>,
    key: &Bound<'_, PyAny>,
    value: &Ndarray<'_>,
) -> PyResult<bool> {
    if array.is_packed() || !has_dtype(array, value)? {
        return Ok(false);
    }
    if let Some((&len, row_shape)) = array.shape().split_first()
        && is_integer(key)
        && has_shape(value, row_shape)
    {
        let row = resolve(key, len)?;
        write_plain(array, value, |array, bytes| array.write_row_shared(row, bytes))?;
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
    let Some(items) = items(array, value)? else {
        if value.ndim() > 0 {
            return write_plain(array, value, |array, bytes| array.write_shared(selection, bytes));
        }
        let shared = SharedArray::new(value)?;
        let mut item = with_capacity(shared.size())?;
        item.resize(shared.size(), 0);
        shared.copy_to(0, &mut item);
        return py.detach(|| array.fill_raw(selection, &item)).or_raise();
    };
    match (bytes_of(&items)?.as_slice(), value.ndim()) {
        ([item], 0) => py.detach(|| array.fill_raw(selection, item)).or_raise(),
        (items, _) => py.detach(|| array.write_bytes(selection, items)).or_raise(),
    }
}

/// Appends `rows` if they need no casting or reshaping; says whether.
pub(super) fn append_if_exact(
    array: &mut ArrayMut<'_>,
    axis: usize,
    rows: &Ndarray<'_>,
) -> PyResult<bool> {
    let exact = !array.is_packed()
        && has_dtype(array, rows)?
        && fits_along(array.shape(), axis, rows.shape());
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
        None => write_plain(array, rows, |array, bytes| array.append_shared(axis, bytes)),
        Some(items) => {
            let items = bytes_of(&items)?;
            py.detach(|| array.append_bytes_along(axis, &items)).or_raise()
        }
    }
}

fn write_plain(
    array: &mut ArrayMut<'_>,
    value: &Ndarray<'_>,
    write: impl FnOnce(&mut ArrayMut<'_>, &dyn SharedBytes) -> chunkwell::Result<()> + Send,
) -> PyResult<()> {
    let bytes = SharedArray::new(value)?;
    let is_slow = bytes.size() >= QUICK_BYTES || array.codec() != Codec::None;
    detach_if(value.py(), is_slow, || write(array, &bytes)).or_raise()
}

/// Checks the type of `value`, and lists its elements if they are text or `bytes`.
fn items<'py>(
    array: &ArrayMut<'_>,
    value: &Ndarray<'py>,
) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
    if !has_dtype(array, value)? {
        let message = format!("cannot write {} to an array of {}", value.dtype(), array.dtype());
        return Err(WrongTypeError::new_err(message));
    }
    if array.dtype().item_size().is_some() {
        return Ok(None);
    }
    let mut items = with_capacity(value.len())?;
    for item in value.getattr("flat")?.try_iter()? {
        items.push(item?);
    }
    Ok(Some(items))
}

/// Neither `str` nor `bytes` can change, so they need no copy.
fn bytes_of<'a>(items: &'a [Bound<'_, PyAny>]) -> PyResult<Vec<&'a [u8]>> {
    let mut all = with_capacity(items.len())?;
    for item in items {
        all.push(match item.cast::<PyString>() {
            Ok(text) => text.to_str()?.as_bytes(),
            Err(_) => item.cast::<PyBytes>()?.as_bytes(),
        });
    }
    Ok(all)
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
