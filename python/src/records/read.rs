//! Rows of records as dicts. Each column gives what indexing its array would.

use chunkwell::array::{ArrayRef, Field, FieldKind, Schema, Selection};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::array::index::Axes;
use crate::array::{packed, read};
use crate::once::Once;
use crate::opened::numpy_dtype;

type Object<'py> = Bound<'py, PyAny>;

/// Records in one snapshot or transaction.
pub(super) struct Records<'a> {
    pub(super) schema: &'a Schema,
    pub(super) len: u64,
    pub(super) own_index: Option<usize>,
    /// The array that has an index.
    pub(super) array: &'a dyn Fn(usize) -> ArrayRef<'a>,
}

/// `valid` is the index of the array that says where `fields` are not a null struct.
impl Records<'_> {
    pub(super) fn row<'py>(
        &self,
        py: Python<'py>,
        (fields, valid): (&[Field], Option<usize>),
        row: u64,
    ) -> PyResult<Object<'py>> {
        if let Some(index) = valid
            && !one(py, (self.array)(index), row)?.is_truthy()?
        {
            return Ok(py.None().into_bound(py));
        }
        let dict = PyDict::new(py);
        for field in fields {
            let value = match (&field.kind, field.index()) {
                (FieldKind::Column { .. }, Some(index)) => one(py, (self.array)(index), row)?,
                (_, valid) => self.row(py, (field.fields(), valid), row)?,
            };
            dict.set_item(&field.name, value)?;
        }
        Ok(dict.into_any())
    }

    pub(super) fn batch<'py>(
        &self,
        py: Python<'py>,
        (fields, valid): (&[Field], Option<usize>),
        rows: &Axes,
    ) -> PyResult<Object<'py>> {
        static STRUCT: Once<Py<PyAny>> = Once::new();
        let dict = PyDict::new(py);
        for field in fields {
            let values = match (&field.kind, field.index()) {
                (FieldKind::Column { .. }, Some(index)) => many(py, (self.array)(index), rows)?,
                (_, valid) => self.batch(py, (field.fields(), valid), rows)?,
            };
            dict.set_item(&field.name, values)?;
        }
        let Some(index) = valid else { return Ok(dict.into_any()) };
        let nulls = many(py, (self.array)(index), rows)?.bitnot()?;
        STRUCT.import(py, "chunkwell._columns", "Struct")?.call1((dict, nulls))
    }
}

fn one<'py>(py: Python<'py>, array: ArrayRef<'_>, row: u64) -> PyResult<Object<'py>> {
    if array.is_packed() {
        return packed::read_row(py, &array, row);
    }
    if array.dtype().item_size().is_none() {
        return many(py, array, &Axes::of_rows(vec![row]))?.get_item(0);
    }
    read::scalar_if_0d(read::row(&array, &numpy_dtype(py, array.dtype())?, row)?)
}

fn many<'py>(py: Python<'py>, array: ArrayRef<'_>, rows: &Axes) -> PyResult<Object<'py>> {
    if array.is_packed() {
        return packed::read_batch(py, &array, Selection::axes(&rows.selects()));
    }
    let dtype = numpy_dtype(py, array.dtype())?;
    Ok(read::selection(array, &dtype, rows)?.into_any())
}

/// Each field as a dict, in the form that the stubs give.
pub(super) fn describe<'py>(
    py: Python<'py>,
    fields: &[Field],
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let describe = |field: &Field| {
        let (dtype, row_shape) = match &field.kind {
            FieldKind::Column { dtype, row_shape } => (dtype.to_string(), row_shape.as_slice()),
            _ => ("struct".to_owned(), &[][..]),
        };
        let dict = PyDict::new(py);
        dict.set_item("name", &field.name)?;
        dict.set_item("path", field.path())?;
        dict.set_item("dtype", dtype)?;
        dict.set_item("row_shape", PyTuple::new(py, row_shape)?)?;
        dict.set_item("nullable", field.nullable)?;
        dict.set_item("metadata", &field.metadata)?;
        dict.set_item("fields", describe(py, field.fields())?)?;
        Ok(dict)
    };
    fields.iter().map(describe).collect()
}
