//! Python's indices as the crate's selections.
//!
//! Only plain keys are understood here: integers, slices and flat lists of integers.
//! `chunkwell._indexing` reduces every other key that NumPy takes to those.

use chunkwell::array::Select;
use numpy::{PyArray1, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::PyTypeInfo;
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PySlice, PyTuple, PyType};

use crate::batch::reserve;
use crate::buffer::copy_integers;
use crate::errors::{IndexingError, WrongTypeError};
use crate::once::Once;

/// What a key selects on each axis that it names.
pub(crate) struct Axes(Vec<Axis>);

enum Axis {
    Basic(Select<'static>),
    Points(Vec<u64>),
    /// Indices that act on their own axis, as those of `np.ix_` do. They come in a tuple of one.
    Outer(Vec<u64>),
}

impl Axes {
    /// Reads a key that means the same to NumPy and to the crate. Others give `None`.
    pub(crate) fn plain(key: &Bound<'_, PyAny>, shape: &[u64]) -> PyResult<Option<Self>> {
        let Ok(parts) = key.cast_exact::<PyTuple>() else {
            let Some(&len) = shape.first() else { return Ok(None) };
            return Ok(Axis::new(key, len)?.map(|axis| Self(vec![axis])));
        };
        // NumPy has its own rules for where a list's axis goes among other indices.
        let basic = |part: Bound<'_, PyAny>| is_integer(&part) || part.is_instance_of::<PySlice>();
        if parts.iter().all(basic) { Self::reduced(parts, shape).map(Some) } else { Ok(None) }
    }

    /// Reads a key that `chunkwell._indexing` has reduced.
    pub(crate) fn reduced(parts: &Bound<'_, PyTuple>, shape: &[u64]) -> PyResult<Self> {
        if parts.len() > shape.len() {
            let (given, rank) = (parts.len(), shape.len());
            let message = format!("too many indices: {given} for an array of {rank} dimensions");
            return Err(IndexingError::new_err(message));
        }
        let axes = parts.iter().zip(shape).map(|(part, &len)| {
            Axis::new(&part, len)?
                .ok_or_else(|| IndexingError::new_err(format!("bad index {part}")))
        });
        axes.collect::<PyResult<_>>().map(Self)
    }

    pub(crate) fn of_rows(rows: Vec<u64>) -> Self {
        Self(vec![Axis::Points(rows)])
    }

    pub(crate) fn selects(&self) -> Vec<Select<'_>> {
        let selects = self.0.iter().map(|axis| match axis {
            Axis::Basic(select) => select.clone(),
            Axis::Points(points) => Select::Points(points),
            Axis::Outer(indices) => Select::List(indices),
        });
        selects.collect()
    }

    /// The rows, if the key is nothing but a list of them.
    pub(crate) fn rows(&self) -> Option<&[u64]> {
        match self.0.as_slice() {
            [Axis::Points(rows)] => Some(rows),
            _ => None,
        }
    }
}

impl Axis {
    fn new(part: &Bound<'_, PyAny>, len: u64) -> PyResult<Option<Self>> {
        if is_integer(part) {
            return Ok(Some(Self::Basic(Select::Index(resolve(part, len)?))));
        }
        let Ok(slice) = part.cast::<PySlice>() else {
            let list =
                |list: &Bound<'_, PyAny>| flat(list)?.map(|list| positions(&list, len)).transpose();
            return Ok(match part.cast_exact::<PyTuple>() {
                Ok(outer) => list(&outer.get_item(0)?)?.map(Self::Outer),
                Err(_) => list(part)?.map(Self::Points),
            });
        };
        let range = slice.indices(isize::try_from(len)?)?;
        let (start, count) = (range.start.cast_unsigned() as u64, range.slicelength as u64);
        Ok(Some(Self::Basic(match (count, range.step) {
            (0, _) => Select::Range(0..0),
            (1, _) | (_, 1) => Select::Range(start..start + count),
            (_, step) => Select::Step { start, step: step as i64, count },
        })))
    }
}

/// Whether NumPy takes `object` for an integer index. It takes a `bool` for a mask.
#[inline]
pub(crate) fn is_integer(object: &Bound<'_, PyAny>) -> bool {
    static INTEGER: Once<Py<PyType>> = Once::new();
    object.is_exact_instance_of::<PyInt>()
        || INTEGER
            .import(object.py(), "numpy", "integer")
            .is_ok_and(|integer| object.get_type().is_subclass(integer).unwrap_or(false))
}

/// Whether an `ndarray` is a masked array, which is left to Python.
#[inline]
pub(super) fn has_mask(array: &Bound<'_, PyAny>) -> bool {
    !array.get_type().is(PyUntypedArray::type_object(array.py()))
        && array.hasattr("_mask").unwrap_or(true)
}

/// The position that an integer stands for among `len`. A negative one counts from the end.
#[inline]
pub(crate) fn resolve(index: &Bound<'_, PyAny>, len: u64) -> PyResult<u64> {
    position(integer(index)?, len)
}

pub(crate) fn positions(indices: &[i64], len: u64) -> PyResult<Vec<u64>> {
    let mut positions = with_capacity(indices.len())?;
    for &index in indices {
        positions.push(position(index, len)?);
    }
    Ok(positions)
}

/// The items of any iterable of integers.
pub(crate) fn integers(indices: &Bound<'_, PyAny>) -> PyResult<Vec<i64>> {
    if let Some(integers) = flat(indices)? {
        return Ok(integers);
    }
    let items = indices.try_iter()?;
    let mut integers = with_capacity(indices.len().unwrap_or(0))?;
    for index in items {
        indices.py().check_signals()?;
        reserve(&mut integers, 1)?;
        integers.push(integer(&index?)?);
    }
    Ok(integers)
}

/// An empty vector with room for `count` items, or an error where `Vec` would abort the process.
pub(crate) fn with_capacity<T>(count: usize) -> PyResult<Vec<T>> {
    let mut items = Vec::new();
    reserve(&mut items, count)?;
    Ok(items)
}

#[inline]
fn integer(index: &Bound<'_, PyAny>) -> PyResult<i64> {
    index.extract().map_err(|error: PyErr| {
        if error.is_instance_of::<PyOverflowError>(index.py()) {
            IndexingError::new_err("an index is out of bounds: it does not fit in 64 bits")
        } else {
            WrongTypeError::new_err(format!(
                "an index must be an integer: {}",
                error.value(index.py())
            ))
        }
    })
}

#[inline]
fn position(index: i64, len: u64) -> PyResult<u64> {
    let position = u64::try_from(index).ok().or_else(|| len.checked_add_signed(index));
    position.filter(|&position| position < len).ok_or_else(|| {
        IndexingError::new_err(format!("index {index} is out of bounds for length {len}"))
    })
}

/// The integers of a list of them, or of a contiguous one-dimensional `int64` array.
fn flat(object: &Bound<'_, PyAny>) -> PyResult<Option<Vec<i64>>> {
    if let Ok(list) = object.cast_exact::<PyList>() {
        let mut integers = with_capacity(list.len())?;
        for item in list {
            match is_integer(&item).then(|| item.extract()) {
                Some(Ok(integer)) => integers.push(integer),
                _ => return Ok(None),
            }
        }
        return Ok(Some(integers));
    }
    match object.cast::<PyArray1<i64>>() {
        Ok(array) if array.is_c_contiguous() && !has_mask(object) => {
            let mut integers = with_capacity(array.len())?;
            copy_integers(array, &mut integers)?;
            Ok(Some(integers))
        }
        _ => Ok(None),
    }
}
