//! Arrow's C streams, in the capsules that `__arrow_c_stream__` returns.

use std::ffi::{CStr, c_int, c_void};

use chunkwell::array::MAX_FIELD_DEPTH;
use chunkwell::arrow::arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use chunkwell::arrow::arrow_array::ffi_stream::FFI_ArrowArrayStream;
use chunkwell::arrow::arrow_array::{ArrayRef, make_array};
use chunkwell::arrow::arrow_schema::{ArrowError, Field};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::{InvalidError, UnsupportedError};

const NAME: &CStr = c"arrow_array_stream";

/// The arrays of a producer's stream. Arrow's own readers refuse the null type as Polars has it.
pub(crate) struct Incoming {
    stream: FFI_ArrowArrayStream,
    schema: FFI_ArrowSchema,
    pub(crate) field: Field,
}

/// The start of `ArrowArray`, as Arrow's C data interface has it.
#[repr(C)]
struct RawArray {
    length_null_count_and_offset: [i64; 3],
    n_buffers: i64,
    n_children: i64,
    buffers: *mut c_void,
    children: *mut *mut RawArray,
}

impl Incoming {
    /// Moves the stream out of `capsule`, which is left with a released one.
    pub(crate) fn take(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let stream = capsule.pointer_checked(Some(NAME))?;
        // SAFETY: By the protocol, such a capsule points to a stream, which a consumer may move.
        let mut stream = unsafe { FFI_ArrowArrayStream::from_raw(stream.as_ptr().cast()) };
        let get_schema = stream.release().and(stream.get_schema());
        let get_schema =
            get_schema.ok_or_else(|| InvalidError::new_err("the stream is used up"))?;
        let mut schema = FFI_ArrowSchema::empty();
        // SAFETY: The stream is not released, and the callback is its own.
        let code = unsafe { get_schema(&raw mut stream, &raw mut schema) };
        outcome(&mut stream, code).map_err(|error| InvalidError::new_err(error.to_string()))?;
        for column in schema.children() {
            let name = column.name().unwrap_or_default();
            // Converting a type recurses, so its depth cannot be left for the crate to refuse.
            if is_deeper(column, MAX_FIELD_DEPTH) {
                return Err(InvalidError::new_err(format!(
                    "column {name:?}: lists and structs may be nested at most {MAX_FIELD_DEPTH} deep"
                )));
            }
            Field::try_from(column).map_err(|error| {
                UnsupportedError::new_err(format!(
                    "column {name:?}: its type or metadata is not supported: {error}"
                ))
            })?;
        }
        let field = Field::try_from(&schema).map_err(|error| {
            UnsupportedError::new_err(format!(
                "the stream's type or metadata is not supported: {error}"
            ))
        })?;
        Ok(Self { stream, schema, field })
    }
}

impl Iterator for Incoming {
    type Item = Result<ArrayRef, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: The stream is not released, and the callback is its own.
        let code = unsafe { self.stream.get_next()?(&raw mut self.stream, &raw mut array) };
        if let Err(error) = outcome(&mut self.stream, code) {
            return Some(Err(error));
        }
        let data_type = self.field.data_type().clone();
        // SAFETY: By the protocol, an array that is not released is sound and has the stream's type.
        (!array.is_released()).then(|| unsafe {
            drop_buffers_of_nulls((&raw mut array).cast(), &self.schema);
            from_ffi_and_data_type(array, data_type).map(make_array)
        })
    }
}

fn is_deeper(schema: &FFI_ArrowSchema, levels: usize) -> bool {
    levels == 0 || schema.children().chain(schema.dictionary()).any(|it| is_deeper(it, levels - 1))
}

/// `code` is what a callback of `stream` has just returned.
fn outcome(stream: &mut FFI_ArrowArrayStream, code: c_int) -> Result<(), ArrowError> {
    if code == 0 {
        return Ok(());
    }
    // SAFETY: After a failure the callback gives null, or a string that lasts until the next call.
    let message = unsafe {
        let text = stream.get_last_error().map(|get| get(stream)).filter(|text| !text.is_null());
        text.map(|text| CStr::from_ptr(text).to_string_lossy().into_owned())
    };
    Err(ArrowError::CDataInterface(message.unwrap_or_else(|| format!("error {code}"))))
}

/// Polars gives an array of the null type a buffer, though it has none.
///
/// # Safety
///
/// `array` is a sound array of the type `schema`.
unsafe fn drop_buffers_of_nulls(array: *mut RawArray, schema: &FFI_ArrowSchema) {
    // SAFETY: The array is sound, so it has as many children as it says.
    unsafe {
        if schema.format() == "n" {
            (*array).n_buffers = 0;
        }
        for (at, child) in
            (0..usize::try_from((*array).n_children).unwrap_or(0)).zip(schema.children())
        {
            drop_buffers_of_nulls(*(*array).children.add(at), child);
        }
    }
}

/// A capsule that releases `stream`, unless a consumer has moved it out.
pub(crate) fn stream_capsule(
    py: Python<'_>,
    stream: FFI_ArrowArrayStream,
) -> PyResult<Bound<'_, PyCapsule>> {
    PyCapsule::new_with_value(py, stream, NAME)
}

/// Runs `work` with the GIL, in a callback from a stream's consumer on a thread of Python's.
///
/// The consumer may have released the GIL without `PyO3` knowing, so its own count proves nothing.
pub(crate) fn attach_in_callback<T>(work: impl FnOnce(Python<'_>) -> T) -> T {
    // SAFETY: The interpreter runs this thread, and the two calls are paired.
    unsafe {
        let state = ffi::PyGILState_Ensure();
        let result = Python::attach(work);
        ffi::PyGILState_Release(state);
        result
    }
}

/// Whether the interpreter knows this thread, with or without the GIL.
pub(crate) fn is_python_thread() -> bool {
    // SAFETY: The call only reads a thread-local value, and needs no GIL.
    unsafe { !ffi::PyGILState_GetThisThreadState().is_null() }
}
