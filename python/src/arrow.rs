//! Records from and to Arrow's C streams. The work runs without the GIL, and Ctrl-C stops it.

use std::thread::{self, ThreadId};

use chunkwell::arrow::arrow_array::cast::AsArray;
use chunkwell::arrow::arrow_array::ffi_stream::FFI_ArrowArrayStream;
use chunkwell::arrow::arrow_array::{
    ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader,
};
use chunkwell::arrow::arrow_schema::{ArrowError, DataType, Schema, SchemaRef};
use chunkwell::arrow::{self, Mode, Reader};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::buffer::{Incoming, attach_in_callback, stream_capsule};
use crate::errors::WrongTypeError;
use crate::interrupt::interruptible;
use crate::records::RecordSet;
use crate::source::Source;

/// Adds this module's functions.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(write_arrow, module)?)?;
    module.add_function(wrap_pyfunction!(read_arrow, module)?)
}

/// Appends the stream in `capsule` to records, and returns the number of its rows.
#[pyfunction]
fn write_arrow(
    source: &Source,
    path: &str,
    capsule: &Bound<'_, PyCapsule>,
    is_strict: bool,
    first_row: u64,
) -> PyResult<usize> {
    let (py, arrays) = (capsule.py(), Incoming::take(capsule)?);
    let DataType::Struct(fields) = arrays.field.data_type() else {
        return Err(WrongTypeError::new_err("this is one column; records need a table"));
    };
    let schema = Schema::new(fields.clone()).with_metadata(arrays.field.metadata().clone());
    let (schema, mut rows) = (SchemaRef::new(schema), 0);
    let batches =
        arrays.map(|array| as_batch(&schema, &array?).inspect(|it| rows += it.num_rows()));
    let mut batches = RecordBatchIterator::new(batches, schema.clone());
    source.write(py, |txn| {
        interruptible(py, |interrupt| {
            let mode = Mode { is_strict, first_row, check: &|| interrupt.check() };
            arrow::write(txn, path, &mut batches, mode)
        })
    })?;
    Ok(rows)
}

fn as_batch(schema: &SchemaRef, array: &ArrayRef) -> Result<RecordBatch, ArrowError> {
    if array.null_count() > 0 {
        return Err(ArrowError::InvalidArgumentError("a whole record cannot be null".into()));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(array.len()));
    RecordBatch::try_new_with_options(
        schema.clone(),
        array.as_struct().columns().to_vec(),
        &options,
    )
}

/// A stream of what `records` show now.
#[pyfunction]
fn read_arrow<'py>(py: Python<'py>, records: &RecordSet) -> PyResult<Bound<'py, PyCapsule>> {
    let records = records.open(py)?;
    let reader = interruptible(py, |interrupt| Reader::new_with(records, &|| interrupt.check()))?;
    let (schema, caller) = (reader.schema(), thread::current().id());
    let batches = reader.map(move |batch| check_signals(caller).and(batch));
    let batches = RecordBatchIterator::new(batches, schema);
    stream_capsule(py, FFI_ArrowArrayStream::new(Box::new(batches)))
}

/// Other threads of the consumer must not wait for the GIL, which `caller` may be holding.
fn check_signals(caller: ThreadId) -> Result<(), ArrowError> {
    let look = |py: Python<'_>| {
        let Err(raised) = py.check_signals() else { return Ok(()) };
        let message = format!("interrupted by {:?}", raised.to_string());
        // Only text can cross the stream, so Ctrl-C is raised again once the consumer has given up.
        if raised.is_instance_of::<PyKeyboardInterrupt>(py) {
            drop(py.import("_thread").and_then(|module| module.call_method0("interrupt_main")));
        }
        Err(ArrowError::ExternalError(message.into()))
    };
    if thread::current().id() == caller { attach_in_callback(look) } else { Ok(()) }
}
