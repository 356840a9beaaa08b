//! The rows of packed arrays as Python's objects, and the way back.

use chunkwell::Value;
use chunkwell::array::{ArrayMut, ArrayRef, DType, Ragged, Row, Select, Selection, SharedBytes};
use numpy::{PyArray1, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString, PyTuple};

use super::index::{Axes, integers, is_integer, positions, resolve, with_capacity};
use super::read::{detached, from_bytes, scalar_if_0d};
use crate::buffer::{SharedArray, array_of_words, copy_bytes, new_list, string_array};
use crate::errors::{CorruptionError, InvalidError, OrRaise};
use crate::interrupt::Interrupt;
use crate::once::Once;
use crate::opened::{Descr, numpy_dtype};
use crate::values::copy_all;

type Object<'py> = Bound<'py, PyAny>;

/// Ctrl-C is looked for after so many rows have been converted.
const ROWS_BETWEEN_CHECKS: usize = 1 << 14;

/// What `key` selects, if it is an integer, a slice or a flat list of integers.
pub(super) fn get<'py>(array: &ArrayRef<'_>, key: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    if is_integer(key) {
        return read_row(key.py(), array, resolve(key, array.len())?).map(Some);
    }
    if key.is_instance_of::<PyTuple>() {
        return Ok(None);
    }
    let axes = Axes::plain(key, &array.shape()[..1])?;
    axes.map(|axes| read_batch(key.py(), array, Selection::axes(&axes.selects()))).transpose()
}

/// One row: an array, a scalar, a string, `bytes`, a value of JSON, or `None`.
pub(crate) fn read_row<'py>(
    py: Python<'py>,
    array: &ArrayRef<'_>,
    row: u64,
) -> PyResult<Object<'py>> {
    let select = [Select::Index(row)];
    if array.dtype().item_size().is_none() {
        return read_objects(py, array, Selection::axes(&select))?.get_item(0);
    }
    let rows = detached(py, array.as_array_ref(), |it| it.select_rows(Selection::axes(&select)))?;
    if rows.is_null(0) {
        return Ok(py.None().into_bound(py));
    }
    let (dtype, shape) = (numpy_dtype(py, array.dtype())?, rows.shape_of(0));
    if shape.is_empty() {
        return scalar_if_0d(from_bytes(&dtype, rows.bytes(), &shape)?);
    }
    Ok(array_of_words(&dtype, &shape, rows.into_buffer())?.into_any())
}

/// The selected rows, as [`to_batch`] gives them. Long `bytes` are copied only once.
pub(crate) fn read_batch<'py>(
    py: Python<'py>,
    array: &ArrayRef<'_>,
    selection: Selection<'_>,
) -> PyResult<Object<'py>> {
    if array.dtype() == DType::Bytes {
        return of_objects(read_objects(py, array, selection)?);
    }
    let rows = detached(py, array.as_array_ref(), |array| array.select_rows(selection))?;
    to_batch(py, rows, array.is_nullable())
}

/// The selected rows of text, bytes or JSON.
pub(crate) fn read_objects<'py>(
    py: Python<'py>,
    array: &ArrayRef<'_>,
    selection: Selection<'_>,
) -> PyResult<Bound<'py, PyList>> {
    if array.dtype() != DType::Bytes {
        let rows = detached(py, array.as_array_ref(), |array| array.select_rows(selection))?;
        return to_objects(py, &rows);
    }
    let interrupt = Interrupt::new();
    let check = || interrupt.check();
    let array = array.as_array_ref().with_interrupt(&check);
    let (rows, long) = match py.detach(|| array.select_short_rows(selection)) {
        Ok(found) => found,
        Err(error) => return interrupt.finish(Err(error)),
    };
    let (objects, values) = (to_objects(py, &rows)?, long.iter().map(|it| it.1));
    let copies = copy_all(py, &values.collect::<Vec<Value<'_>>>())?;
    long.iter().zip(copies).try_for_each(|(&(at, _), copy)| objects.set_item(at, copy))?;
    Ok(objects)
}

/// Rows as indexing gives them: a `cw.Ragged`, or an array, which is masked if `nullable`.
pub(crate) fn to_batch(py: Python<'_>, rows: Ragged, nullable: bool) -> PyResult<Object<'_>> {
    static OF_NUMBERS: Once<Py<PyAny>> = Once::new();
    match rows.dtype() {
        DType::Text => return of_texts(py, &rows, nullable),
        DType::Bytes | DType::Json => return of_objects(to_objects(py, &rows)?),
        _ => {}
    }
    let (dtype, row_shape) = (numpy_dtype(py, rows.dtype())?, PyTuple::new(py, rows.row_shape())?);
    let int64 = numpy_dtype(py, DType::I64)?;
    let numbers =
        |shape: &[u64], numbers: &[u64]| from_bytes(&int64, Row::new(numbers).bytes(), shape);
    let (count, rank) = (rows.len(), rows.row_shape().len());
    let offsets = numbers(&[count as u64 + 1], rows.offsets())?;
    let mut shapes = None;
    if rank > 1 && rows.row_shape().contains(&None) {
        let mut all = with_capacity(count * rank)?;
        (0..count).for_each(|index| all.extend(rows.shape_of(index)));
        shapes = Some(numbers(&[count as u64, rank as u64], &all)?);
    }
    let nulls = nullable.then(|| PyArray1::from_iter(py, (0..count).map(|at| rows.is_null(at))));
    let values = array_of_words(&dtype, &[rows.offsets()[count]], rows.into_buffer())?;
    let of_numbers = OF_NUMBERS.import(py, "chunkwell._rows", "of_numbers")?;
    of_numbers.call1((values, offsets, shapes, nulls, row_shape))
}

fn of_texts<'py>(py: Python<'py>, rows: &Ragged, nullable: bool) -> PyResult<Object<'py>> {
    // Checking all at once is quicker. A row is then text if it starts and ends between characters.
    let (all, mut texts) = (str::from_utf8(rows.bytes()).ok(), with_capacity(rows.len())?);
    for (index, ends) in rows.offsets().windows(2).enumerate() {
        let text = all.and_then(|all| all.get(ends[0] as usize..ends[1] as usize));
        texts.push(Some(text.ok_or_else(not_text)?).filter(|_| !rows.is_null(index)));
    }
    Ok(string_array(&text_dtype(py, nullable)?, &texts)?.into_any())
}

/// NumPy's type for text, whose missing value is `None` if it has one.
pub(super) fn text_dtype(py: Python<'_>, nullable: bool) -> PyResult<Descr<'_>> {
    static NULLABLE: Once<Py<PyArrayDescr>> = Once::new();
    if nullable {
        return NULLABLE.import(py, "chunkwell._dtypes", "NULLABLE_TEXT").cloned();
    }
    numpy_dtype(py, DType::Text)
}

fn not_text() -> PyErr {
    CorruptionError::new_err("an array of text holds bytes that are not text")
}

fn of_objects(objects: Bound<'_, PyList>) -> PyResult<Object<'_>> {
    static OF_OBJECTS: Once<Py<PyAny>> = Once::new();
    let of_objects = OF_OBJECTS.import(objects.py(), "chunkwell._rows", "of_objects")?;
    of_objects.call1((objects,))
}

/// Rows of text, bytes or JSON as a list.
pub(crate) fn to_objects<'py>(py: Python<'py>, rows: &Ragged) -> PyResult<Bound<'py, PyList>> {
    static LOADS: Once<Py<PyAny>> = Once::new();
    let text = |bytes| {
        PyString::from_bytes(py, bytes).map_err(|error| match str::from_utf8(bytes) {
            Ok(_) => error,
            Err(_) => not_text(),
        })
    };
    let mut objects = with_capacity(rows.len())?;
    for (index, row) in rows.iter().enumerate() {
        if (index + 1) % ROWS_BETWEEN_CHECKS == 0 {
            py.check_signals()?;
        }
        objects.push(match rows.dtype() {
            _ if row.is_null() => py.None().into_bound(py),
            DType::Text => text(row.bytes())?.into_any(),
            DType::Json => {
                LOADS.import(py, "chunkwell._json", "loads")?.call1((text(row.bytes())?,))?
            }
            _ => copy_bytes(py, row.bytes())?.into_any(),
        });
    }
    new_list(py, objects)
}

/// Rows that `chunkwell._rows` has prepared for an array.
#[derive(FromPyObject)]
pub(super) enum Given<'py> {
    /// Each is `str`, `bytes` or `None`.
    Objects(Bound<'py, PyList>),
    /// The elements of all rows, where each row starts and ends, the lengths of the ragged axes
    /// if there are several, and which rows are null.
    Numbers(Bound<'py, PyUntypedArray>, Object<'py>, Object<'py>, Object<'py>),
}

/// Writes rows at the positions `at`, or appends them.
pub(super) fn put(array: &mut ArrayMut<'_>, at: Option<&[i64]>, given: &Given<'_>) -> PyResult<()> {
    let at = at.map(|at| positions(at, array.len())).transpose()?;
    let mut write = |py: Python<'_>, rows: &[Row<'_>]| {
        let at = at.as_deref();
        py.detach(|| match at {
            Some(at) => array.write_rows(at, rows),
            None => array.append_rows(rows),
        })
        .or_raise()
    };
    match given {
        Given::Objects(list) => {
            // Neither `str` nor `bytes` can change, so they need no copy.
            let mut owned = with_capacity(list.len())?;
            owned.extend(list.iter());
            let mut rows = with_capacity(owned.len())?;
            for item in &owned {
                rows.push(match item.cast::<PyString>() {
                    Ok(text) => Row::text(text.to_str()?),
                    Err(_) if item.is_none() => Row::NULL,
                    Err(_) => Row::raw(item.cast::<PyBytes>()?.as_bytes()),
                });
            }
            write(list.py(), &rows)
        }
        Given::Numbers(values, offsets, lengths, nulls) => {
            let shared = SharedArray::new(values)?;
            let mut bytes = with_capacity(shared.size())?;
            bytes.resize(shared.size(), 0);
            shared.copy_to(0, &mut bytes);
            let item = values.dtype().itemsize();
            let (offsets, lengths) = (integers(offsets)?, integers(lengths)?);
            let lengths = positions(&lengths, u64::MAX)?;
            let mut rows = split(&bytes, item, &offsets, &lengths)?;
            let count = rows.len() as u64;
            for at in positions(&integers(nulls)?, count)? {
                rows[at as usize] = Row::NULL;
            }
            write(values.py(), &rows)
        }
    }
}

fn split<'a>(
    bytes: &'a [u8],
    item: usize,
    offsets: &[i64],
    lengths: &'a [u64],
) -> PyResult<Vec<Row<'a>>> {
    let count = offsets.len().saturating_sub(1);
    let (mut rows, each) = (with_capacity(count)?, lengths.len() / count.max(1));
    for (index, pair) in offsets.windows(2).enumerate() {
        let [start, end] =
            [pair[0], pair[1]].map(|at| (at.cast_unsigned() as usize).saturating_mul(item));
        let row = bytes.get(start..end);
        let row = row.ok_or_else(|| InvalidError::new_err("the offsets lie outside the values"))?;
        rows.push(Row::raw(row).with_lengths(&lengths[index * each..][..each]));
    }
    Ok(rows)
}
