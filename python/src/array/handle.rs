//! The native half of `chunkwell.Array`.
//!
//! An `Array` is only a source and a path, so it always shows what its source sees now. The usual
//! keys and values are served here; the rest go to the Python subclass, which reduces them to the
//! calls whose names start with an underscore.

use std::sync::OnceLock;

use chunkwell::array::{ArrayMut, ArrayRef, Codec, DType, Selection};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use super::delete::with_rows;
use super::index::{self, Axes, is_integer, resolve};
use super::view::View;
use super::{packed, read, write};
use crate::errors::{InvalidError, OrRaise, WrongTypeError};
use crate::interrupt::Interrupt;
use crate::once::intern;
use crate::opened::{Descr, Opened, numpy_dtype};
use crate::resident;
use crate::source::{Source, State};

/// The base of `chunkwell.Array`.
#[pyclass(frozen, subclass, mapping, module = "chunkwell._native")]
pub(crate) struct Array {
    #[pyo3(get, name = "_source")]
    source: Py<Source>,
    /// The array's path in its store.
    #[pyo3(get)]
    name: String,
    view: OnceLock<Py<View>>,
}

impl Array {
    #[inline]
    pub(crate) fn open<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Opened>> {
        self.source.get().open_array(py, &self.name)
    }

    #[inline]
    fn read<'py, T>(
        &self,
        py: Python<'py>,
        call: impl FnOnce(ArrayRef<'_>, &Descr<'py>) -> PyResult<T>,
    ) -> PyResult<T> {
        if !self.source.get().is_transaction() {
            let opened = self.open(py)?;
            return call(opened.get().array.as_array_ref(), opened.get().dtype.bind(py));
        }
        self.source.get().read(py, |state| {
            let State::Uncommitted(txn) = state else {
                unreachable!("the source is a transaction")
            };
            let array = txn.read_array(&self.name).or_raise()?;
            let dtype = numpy_dtype(py, array.dtype())?;
            call(array, &dtype)
        })
    }

    /// Reads a selection. Slices of an unpickled array are what the tasks of a Dask worker read.
    fn read_axes<'py>(
        &self,
        array: ArrayRef<'_>,
        dtype: &Descr<'py>,
        axes: &Axes,
    ) -> PyResult<Bound<'py, PyUntypedArray>> {
        let (result, source) = (read::selection(array, dtype, axes)?, self.source.get());
        if source.is_shared
            && axes.rows().is_none()
            && let Ok(snapshot) = source.snapshot()
        {
            resident::note_read(dtype.py(), &snapshot, result.len() * dtype.itemsize());
        }
        Ok(result)
    }

    fn write<T>(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&mut ArrayMut<'_>) -> PyResult<T>,
    ) -> PyResult<T> {
        self.source.get().write(py, |txn| {
            let interrupt = Interrupt::new();
            let check = || interrupt.check();
            let changed = change(&mut txn.array(&self.name).or_raise()?.with_interrupt(&check));
            interrupt.finish(Ok(())).and(changed)
        })
    }
}

/// `shape` has `None` for each ragged axis. For a packed array a bare number counts rows.
fn stored_shape(array: &ArrayRef<'_>, shape: &[Option<u64>], is_bare: bool) -> PyResult<Vec<u64>> {
    match shape {
        [Some(rows), rest @ ..] if array.is_packed() => {
            if !is_bare && rest != array.row_shape() {
                return Err(InvalidError::new_err(
                    "only the first axis of packed rows can be resized: give the number of rows, \
                     or the whole shape with its other axes as they are",
                ));
            }
            Ok([&[*rows], &array.shape()[1..]].concat())
        }
        _ => shape.iter().copied().collect::<Option<_>>().ok_or_else(|| {
            WrongTypeError::new_err("each length in shape must be an integer, not None")
        }),
    }
}

#[pymethods]
impl Array {
    #[new]
    fn new(py: Python<'_>, source: Py<Source>, name: &str) -> PyResult<Self> {
        let array = Self { source, name: name.trim_matches('/').to_owned(), view: OnceLock::new() };
        array.read(py, |_, _| Ok(()))?;
        Ok(array)
    }

    /// The length of each axis, or None for one along which rows differ.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.read(py, |array, _| {
            if !array.is_ragged() {
                return PyTuple::new(py, array.shape());
            }
            PyTuple::new(py, [vec![Some(array.len())], array.row_shape()].concat())
        })
    }

    /// Whether blocks hold whole rows, as in every array that is ragged or may have nulls.
    #[getter]
    fn packed(&self, py: Python<'_>) -> PyResult<bool> {
        self.read(py, |array, _| Ok(array.is_packed()))
    }

    /// Whether a row may be None.
    #[getter]
    fn nullable(&self, py: Python<'_>) -> PyResult<bool> {
        self.read(py, |array, _| Ok(array.is_nullable()))
    }

    /// The elements' NumPy type.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Descr<'py>> {
        self.read(py, |array, dtype| {
            if array.is_nullable() && array.dtype() == DType::Text {
                return packed::text_dtype(py, true);
            }
            Ok(dtype.clone())
        })
    }

    /// Indexing without a copy: `x.view[i]` is read-only and never changes.
    ///
    /// It needs an uncompressed array and a selection that is contiguous within one block, and
    /// raises otherwise. Inside a write transaction it copies.
    #[getter]
    fn view(slf: &Bound<'_, Self>) -> PyResult<Py<View>> {
        let (py, this) = (slf.py(), slf.get());
        if let Some(view) = this.view.get() {
            return Ok(view.clone_ref(py));
        }
        // Made first, so that the cell is never held while Python runs, when a thread could fork.
        let view = Py::new(py, View::new(slf.get_type(), &this.source, &this.name))?;
        Ok(this.view.get_or_init(|| view).clone_ref(py))
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        let len = self.read(py, |array, _| Ok(array.shape().first().map(|&len| len as usize)))?;
        len.ok_or_else(|| WrongTypeError::new_err("a 0-dimensional array has no length"))
    }

    fn __getitem__<'py>(
        slf: &Bound<'py, Self>,
        key: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = slf.py();
        let result = slf.get().read(py, |array, dtype| {
            if array.is_packed() {
                return packed::get(&array, key);
            }
            if let Some(&len) = array.shape().first()
                && array.dtype().item_size().is_some()
                && is_integer(key)
            {
                return read::scalar_if_0d(read::row(&array, dtype, resolve(key, len)?)?).map(Some);
            }
            let axes = Axes::plain(key, array.shape())?;
            axes.map(|axes| read::scalar_if_0d(slf.get().read_axes(array, dtype, &axes)?))
                .transpose()
        })?;
        match result {
            Some(result) => Ok(result),
            None => slf.call_method1(intern!(py, "_get"), (key,)),
        }
    }

    fn __setitem__(
        slf: &Bound<'_, Self>,
        key: &Bound<'_, PyAny>,
        value: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let py = slf.py();
        if let Some(value) = write::as_plain(value)
            && slf.get().write(py, |array| write::assign_if_exact(array, key, value))?
        {
            return Ok(());
        }
        slf.call_method1(intern!(py, "_set"), (key, value)).map(drop)
    }

    fn __delitem__(slf: &Bound<'_, Self>, key: &Bound<'_, PyAny>) -> PyResult<()> {
        slf.call_method1(intern!(slf.py(), "delete"), (key,)).map(drop)
    }

    fn _delete(&self, key: &Bound<'_, PyAny>) -> PyResult<u64> {
        self.write(key.py(), |array| with_rows(key, array.len(), |rows| array.delete_rows(rows)))
    }

    /// Adds `rows` at the end of `axis`. Their other axes must match the array's.
    #[pyo3(signature = (rows, axis=0))]
    fn append(slf: &Bound<'_, Self>, rows: &Bound<'_, PyAny>, axis: i64) -> PyResult<()> {
        let py = slf.py();
        if let (Some(rows), Ok(axis)) = (write::as_plain(rows), usize::try_from(axis))
            && slf.get().write(py, |array| write::append_if_exact(array, axis, rows))?
        {
            return Ok(());
        }
        slf.call_method1(intern!(py, "_append_any"), (rows, axis)).map(drop)
    }

    fn _append(&self, rows: &Bound<'_, PyUntypedArray>, axis: usize) -> PyResult<()> {
        self.write(rows.py(), |array| write::append(array, axis, rows))
    }

    /// Writes whole rows at the positions `at`, or appends them.
    fn _put_rows(
        &self,
        py: Python<'_>,
        at: Option<&Bound<'_, PyAny>>,
        rows: packed::Given<'_>,
    ) -> PyResult<()> {
        let at = at.map(index::integers).transpose()?;
        self.write(py, |array| packed::put(array, at.as_deref(), &rows))
    }

    /// The shape is checked inside the transaction, since a snapshot for that would double the time.
    #[pyo3(signature = (shape, is_bare = false))]
    fn _resize(&self, py: Python<'_>, shape: Vec<Option<u64>>, is_bare: bool) -> PyResult<()> {
        self.write(py, |array| {
            let shape = stored_shape(&array.as_array_ref(), &shape, is_bare)?;
            py.detach(|| array.resize(&shape)).or_raise()
        })
    }

    fn _read<'py>(&self, key: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyUntypedArray>> {
        self.read(key.py(), |array, dtype| {
            let axes = Axes::reduced(key, array.shape())?;
            self.read_axes(array, dtype, &axes)
        })
    }

    fn _take_into(
        &self,
        indices: &Bound<'_, PyAny>,
        out: &Bound<'_, PyUntypedArray>,
    ) -> PyResult<()> {
        let indices = index::integers(indices)?;
        self.read(out.py(), |array, dtype| read::take_into(array, dtype, &indices, out))
    }

    fn _borrow<'py>(&self, key: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyUntypedArray>> {
        let py = key.py();
        if self.source.get().is_transaction() {
            return self.read(py, |array, dtype| {
                read::copy_of_view(&array, dtype, &Axes::reduced(key, array.shape())?)
            });
        }
        let opened = self.open(py)?;
        read::view(&opened, &Axes::reduced(key, opened.get().array.shape())?)
    }

    /// The shape of what `_read` would return.
    fn _selection_shape(&self, key: &Bound<'_, PyTuple>) -> PyResult<Vec<u64>> {
        self.read(key.py(), |array, _| {
            let axes = Axes::reduced(key, array.shape())?;
            array.selection_shape(Selection::axes(&axes.selects())).or_raise()
        })
    }

    /// Writes `value`: the whole selection's elements, or one element for all of it.
    fn _write(&self, key: &Bound<'_, PyTuple>, value: &Bound<'_, PyUntypedArray>) -> PyResult<()> {
        self.write(key.py(), |array| {
            let axes = Axes::reduced(key, array.shape())?;
            write::assign(array, &axes, value)
        })
    }

    /// How the array is stored.
    fn _layout<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.read(py, |array, _| {
            let layout = PyDict::new(py);
            let codec = (array.codec() != Codec::None).then(|| array.codec().to_string());
            layout.set_item("dtype", array.dtype().to_string())?;
            layout.set_item("chunks", PyTuple::new(py, array.chunks())?)?;
            layout.set_item("blocks", PyTuple::new(py, array.blocks())?)?;
            layout.set_item("codec", codec)?;
            layout.set_item("shuffle", array.shuffle())?;
            layout.set_item("fill", PyBytes::new(py, array.fill_bytes()))?;
            layout.set_item("dimension_names", PyTuple::new(py, array.dimension_names())?)?;
            Ok(layout)
        })
    }

    fn _stored_bytes(&self, py: Python<'_>) -> PyResult<u64> {
        self.read(py, |array, _| {
            read::detached(py, array, |array| Ok(array.storage()?.stored_bytes))
        })
    }

    /// Where the rows from `start` on must end to hold about `size` bytes, but at least one row.
    fn _end_within(&self, py: Python<'_>, start: u64, size: u64) -> PyResult<u64> {
        self.read(py, |array, _| read::detached(py, array, |array| array.end_within(start, size)))
    }
}
