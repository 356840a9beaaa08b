//! The columns that `chunkwell._columns` has made, as the crate takes them.
//!
//! They hold only `str` and `bytes`, which cannot change, so they are borrowed without the GIL.

use chunkwell::array::{DType, RecordColumns, Row};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::array::index::with_capacity;
use crate::errors::{InvalidError, OrRaise};

/// Each field by name, None if it is all null; and where the struct itself is null.
#[derive(FromPyObject)]
pub(super) struct Struct<'py>(Vec<(String, Option<Given<'py>>)>, Vec<bool>);

#[derive(FromPyObject)]
enum Given<'py> {
    Struct(Struct<'py>),
    /// The dtype, the shape of a row, the rows, and their lengths on the ragged axes.
    Column(String, Vec<Option<u64>>, Data<'py>, Vec<u64>),
}

#[derive(FromPyObject)]
enum Data<'py> {
    Dense(Bound<'py, PyBytes>),
    Rows(Vec<Bound<'py, PyAny>>),
}

impl Struct<'_> {
    pub(super) fn columns(&self, len: usize) -> PyResult<RecordColumns<'_>> {
        let mut columns = RecordColumns::new(len).nulls(self.1.clone());
        for (name, given) in &self.0 {
            columns = match given {
                None => columns.all_null(name),
                Some(Given::Struct(inner)) => columns.nested(name, inner.columns(len)?),
                Some(Given::Column(dtype, row_shape, data, lengths)) => {
                    let dtype = dtype.parse::<DType>().or_raise()?;
                    match data {
                        Data::Dense(bytes) => {
                            let row_shape: Vec<_> = row_shape.iter().flatten().copied().collect();
                            columns.dense(name, dtype, &row_shape, bytes.as_bytes())
                        }
                        Data::Rows(all) => {
                            columns.rows(name, dtype, row_shape, rows(all, lengths)?)
                        }
                    }
                }
            };
        }
        Ok(columns)
    }
}

fn rows<'a>(objects: &'a [Bound<'_, PyAny>], lengths: &'a [u64]) -> PyResult<Vec<Row<'a>>> {
    let (mut rows, each) = (with_capacity(objects.len())?, lengths.len() / objects.len().max(1));
    for (at, object) in objects.iter().enumerate() {
        rows.push(if let Ok(bytes) = object.cast::<PyBytes>() {
            Row::raw(bytes.as_bytes()).with_lengths(&lengths[at * each..][..each])
        } else if let Ok(text) = object.cast::<PyString>() {
            Row::text(text.to_str()?)
        } else if object.is_none() {
            Row::NULL
        } else {
            return Err(InvalidError::new_err("a row must be bytes, str or None"));
        });
    }
    Ok(rows)
}
