//! Writes from NumPy arrays.
//!
//! The caller's elements are copied first, so another thread cannot change them between their
//! checksum and the disk. Large values arrive a slab at a time, which keeps that copy in the cache.

use chunkwell::array::{ArrayMut, Codec, Selection};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::index::{Axes, is_integer, resolve};
use super::numpy_dtype;
use super::read::has_shape;
use crate::buffer::copy_of;
use crate::errors::{InvalidError, OrRaise, WrongTypeError};
use crate::interrupt::detach_if;
use crate::values::QUICK_BYTES;

/// The most that one native write takes. Between slabs, Python notices Ctrl-C.
pub(crate) const SLAB_BYTES: usize = 4 << 20;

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
        let (row, bytes) = (resolve(key, len)?, copy_of(value)?);
        detach_if(key.py(), is_slow(array, &bytes), || array.write_row_raw(row, &bytes))
            .or_raise()?;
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
    let written = match (Elements::of(array, value)?, value.ndim()) {
        (Elements::Plain(item), 0) => py.detach(|| array.fill_raw(selection, &item)),
        (Elements::Plain(bytes), _) => py.detach(|| array.write_raw(selection, &bytes)),
        (Elements::Items(items), 0) => py.detach(|| array.fill_raw(selection, &items.concat())),
        (Elements::Items(items), _) => py.detach(|| array.write_bytes(selection, &items)),
    };
    written.or_raise()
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
    let appended = match Elements::of(array, rows)? {
        Elements::Plain(bytes) => {
            detach_if(py, is_slow(array, &bytes), || array.append_raw_along(axis, &bytes))
        }
        Elements::Items(items) => py.detach(|| array.append_bytes_along(axis, &items)),
    };
    appended.or_raise()
}

/// A private copy of an array's elements.
enum Elements {
    Plain(Vec<u8>),
    Items(Vec<Vec<u8>>),
}

impl Elements {
    fn of(array: &ArrayMut<'_>, value: &Ndarray<'_>) -> PyResult<Self> {
        if !has_dtype(array, value)? {
            let message =
                format!("cannot write {} to an array of {}", value.dtype(), array.dtype());
            return Err(WrongTypeError::new_err(message));
        }
        if array.dtype().item_size().is_some() {
            return copy_of(value).map(Self::Plain);
        }
        let items = value.getattr("flat")?.try_iter()?.map(|item| {
            let item = item?;
            Ok(match item.cast::<PyString>() {
                Ok(text) => text.to_str()?.as_bytes().to_vec(),
                Err(_) => item.cast::<PyBytes>()?.as_bytes().to_vec(),
            })
        });
        items.collect::<PyResult<_>>().map(Self::Items)
    }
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

fn is_slow(array: &ArrayMut<'_>, bytes: &[u8]) -> bool {
    bytes.len() >= QUICK_BYTES || array.codec() != Codec::None
}
