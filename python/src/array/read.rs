//! Reads into fresh NumPy arrays, and views.

use chunkwell::array::{Array, ArrayRef, DType, Select, Selection};
use chunkwell::{Error, ErrorKind};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::index::{Axes, positions};
use crate::buffer::{borrow_array, borrowed_view, fill_array, new_array, new_bytes};
use crate::errors::{InvalidError, OrRaise, UnsupportedError, to_exception};
use crate::interrupt::{Interrupt, detach_if};
use crate::opened::{Descr, Opened};
use crate::values::QUICK_BYTES;

type Ndarray<'py> = Bound<'py, PyUntypedArray>;

/// NumPy gives a scalar where integers index every axis.
#[inline]
pub(crate) fn scalar_if_0d(array: Ndarray<'_>) -> PyResult<Bound<'_, PyAny>> {
    if array.ndim() == 0 { array.get_item(()) } else { Ok(array.into_any()) }
}

#[inline]
pub(crate) fn row<'py>(
    array: &ArrayRef<'_>,
    dtype: &Descr<'py>,
    row: u64,
) -> PyResult<Ndarray<'py>> {
    new_array(dtype, &array.shape()[1..], |mut out| {
        if out.len() < QUICK_BYTES
            && let Some(bytes) = array.warm_row(row)
        {
            out.copy_from(bytes);
            return Ok(());
        }
        detached(dtype.py(), array.as_array_ref(), |array| array.read_row_out(row, out))
    })
}

pub(crate) fn selection<'py>(
    array: ArrayRef<'_>,
    dtype: &Descr<'py>,
    axes: &Axes,
) -> PyResult<Ndarray<'py>> {
    let (py, selects) = (dtype.py(), axes.selects());
    let selection = Selection::axes(&selects);
    let shape = array.selection_shape(selection).or_raise()?;
    if array.dtype().item_size().is_none() {
        let items = detached(py, array.as_array_ref(), |array| array.read_bytes(selection))?;
        return from_items(py, array.dtype(), &items, &shape);
    }
    new_array(dtype, &shape, |out| {
        detached(py, array, |array| match axes.rows() {
            Some(rows) => array.read_out(Selection::axes(&[Select::List(rows)]), out),
            None => array.read_out(selection, out),
        })
    })
}

/// The shape of `rows` rows.
pub(crate) fn batch_shape(array: &ArrayRef<'_>, rows: usize) -> Vec<u64> {
    [rows as u64].into_iter().chain(array.shape().iter().skip(1).copied()).collect()
}

pub(super) fn take_into(
    array: ArrayRef<'_>,
    dtype: &Descr<'_>,
    indices: &[i64],
    out: &Ndarray<'_>,
) -> PyResult<()> {
    let shape = batch_shape(&array, indices.len());
    if !has_shape(out, &shape) || !out.dtype().is_equiv_to(dtype) {
        return Err(InvalidError::new_err(format!(
            "out must have shape {shape:?} and type {dtype}, not {:?} and {}",
            out.shape(),
            out.dtype()
        )));
    }
    let rows = positions(indices, array.len())?;
    let selects = [Select::List(&rows)];
    fill_array(out, |out| {
        detached(dtype.py(), array, |array| array.read_out(Selection::axes(&selects), out))
    })
}

#[inline]
pub(super) fn view_row<'py>(opened: &Bound<'py, Opened>, row: u64) -> PyResult<Ndarray<'py>> {
    let py = opened.py();
    view_of(opened, &opened.get().array.shape()[1..], |array| {
        array.warm_row(row).map_or_else(|| py.detach(|| array.view_row_raw(row)), Ok)
    })
}

/// A row of a packed array: a read-only array, a `memoryview` of bytes, a scalar or `None`.
pub(super) fn view_packed_row<'py>(
    opened: &Bound<'py, Opened>,
    row: u64,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, array) = (opened.py(), &opened.get().array);
    let found = py.detach(|| array.view_row(row)).or_raise()?;
    if found.is_null() {
        return Ok(py.None().into_bound(py));
    }
    if array.dtype() != DType::Bytes {
        let view =
            view_of(opened, &array.shape_of(found), |array| Ok(array.view_row(row)?.bytes()));
        return scalar_if_0d(view?);
    }
    let view =
        borrowed_view(py, array.clone(), |it| Ok(Some(it.view_row(row).or_raise()?.bytes())))?;
    Ok(view.into_pyobject(py)?.into_any())
}

pub(super) fn view<'py>(opened: &Bound<'py, Opened>, axes: &Axes) -> PyResult<Ndarray<'py>> {
    let (py, selects) = (opened.py(), axes.selects());
    let selection = Selection::axes(&selects);
    let shape = opened.get().array.selection_shape(selection).or_raise()?;
    view_of(opened, &shape, |array| py.detach(|| array.view_raw(selection)))
}

/// A read-only array over the bytes that `find` borrows. Those of an unwritten block are copied:
/// code that ignores the read-only flag would change them for every later read.
#[inline]
fn view_of<'py>(
    opened: &Bound<'py, Opened>,
    shape: &[u64],
    find: impl FnOnce(&Array) -> chunkwell::Result<&[u8]>,
) -> PyResult<Ndarray<'py>> {
    let mut is_unwritten = false;
    let view = borrow_array(opened, opened.get().dtype.bind(opened.py()), shape, |opened| {
        let bytes = find(&opened.array).map_err(no_view)?;
        is_unwritten = opened.array.is_unwritten(bytes);
        Ok(bytes)
    })?;
    if !is_unwritten {
        return Ok(view);
    }
    let copy = view.call_method0("copy")?;
    copy.call_method1("setflags", (false,))?;
    Ok(copy.cast_into()?)
}

/// What a view would show. Nothing keeps a write transaction's bytes in place.
pub(super) fn copy_of_view<'py>(
    array: &ArrayRef<'_>,
    dtype: &Descr<'py>,
    axes: &Axes,
) -> PyResult<Ndarray<'py>> {
    let selects = axes.selects();
    let selection = Selection::axes(&selects);
    let bytes = array.view_raw(selection).map_err(no_view)?;
    from_bytes(dtype, bytes, &array.selection_shape(selection).or_raise()?)
}

/// Items of any length are one more reason why a view is impossible, not a mistake of type.
#[cold]
fn no_view(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::TypeMismatch => UnsupportedError::new_err(format!("{error}, so it has no view")),
        _ => to_exception(&error),
    }
}

/// A fresh array with a copy of `bytes`, which must be as long as `shape` says.
pub(crate) fn from_bytes<'py>(
    dtype: &Descr<'py>,
    bytes: &[u8],
    shape: &[u64],
) -> PyResult<Ndarray<'py>> {
    new_array(dtype, shape, |mut out| {
        detach_if(dtype.py(), bytes.len() >= QUICK_BYTES, || out.copy_from(bytes));
        Ok(())
    })
}

/// An array of text or of `bytes`.
pub(crate) fn from_items<'py>(
    py: Python<'py>,
    dtype: DType,
    items: &[Vec<u8>],
    shape: &[u64],
) -> PyResult<Ndarray<'py>> {
    let list = PyList::empty(py);
    for item in items {
        py.check_signals()?;
        list.append(new_bytes(py, item.len(), |mut out| {
            out.copy_from(item);
            Ok(())
        })?)?;
    }
    let arguments = (list, dtype.to_string(), shape);
    Ok(py.import("chunkwell._dtypes")?.call_method1("from_items", arguments)?.cast_into()?)
}

pub(super) fn has_shape(array: &Ndarray<'_>, shape: &[u64]) -> bool {
    array.shape().iter().map(|&len| len as u64).eq(shape.iter().copied())
}

/// Reads without the GIL, and stops at Ctrl-C.
pub(super) fn detached<T: Send>(
    py: Python<'_>,
    array: ArrayRef<'_>,
    read: impl FnOnce(ArrayRef<'_>) -> chunkwell::Result<T> + Send,
) -> PyResult<T> {
    let interrupt = Interrupt::new();
    let result = py.detach(|| read(array.with_interrupt(&|| interrupt.check())));
    interrupt.finish(result)
}
