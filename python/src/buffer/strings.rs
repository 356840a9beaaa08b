//! Arrays of NumPy's `StringDType`, filled without making a Python string of each element.

use std::ffi::{c_char, c_int, c_void};
use std::mem::transmute;

use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::OutOfMemoryError;
use crate::once::Once;

type Allocator = *mut c_void;

/// Calls of NumPy 2's C API that the `numpy` crate does not have.
struct Calls {
    pack: unsafe extern "C" fn(Allocator, *mut c_char, *const u8, usize) -> c_int,
    pack_null: unsafe extern "C" fn(Allocator, *mut c_char) -> c_int,
    acquire: unsafe extern "C" fn(*const c_void) -> Allocator,
    release: unsafe extern "C" fn(Allocator),
}

fn calls(py: Python<'_>) -> PyResult<&Calls> {
    static CALLS: Once<Calls> = Once::new();
    CALLS.get_or_try_init(|| {
        let capsule = py.import("numpy._core.multiarray")?.getattr("_ARRAY_API")?;
        let table =
            capsule.cast_into::<PyCapsule>()?.pointer_checked(None)?.cast::<*const c_void>();
        // SAFETY: The package imports only with NumPy 2 or later, whose table has these functions,
        // of these types, at these places (`__multiarray_api.h`). NumPy is never unloaded.
        #[expect(clippy::missing_transmute_annotations, reason = "the fields give the types")]
        Ok(unsafe {
            Calls {
                pack: transmute(table.add(314).read()),
                pack_null: transmute(table.add(315).read()),
                acquire: transmute(table.add(316).read()),
                release: transmute(table.add(318).read()),
            }
        })
    })
}

/// A fresh array of `texts`. `dtype` must be a `StringDType`, with a missing value if any is `None`.
pub(crate) fn string_array<'py>(
    dtype: &Bound<'py, PyArrayDescr>,
    texts: &[Option<&str>],
) -> PyResult<Bound<'py, PyUntypedArray>> {
    static EMPTY: Once<Py<PyAny>> = Once::new();
    let (py, calls) = (dtype.py(), calls(dtype.py())?);
    let array = EMPTY.import(py, "numpy", "empty")?.call1((texts.len(), dtype))?;
    let array = array.cast_into::<PyUntypedArray>()?;
    // Each array has a type object of its own, which holds the memory of its strings.
    let (own, item) = (array.dtype(), dtype.itemsize());
    assert!(own.kind() == b'T' && array.is_c_contiguous() && array.len() == texts.len());
    // SAFETY: The array is new, so nobody else has it or its allocator, and it has an initialised
    // element for each text. Packing copies the text and calls nothing of Python's.
    let is_packed = unsafe {
        let (data, allocator) =
            ((*array.as_array_ptr()).fields.data, (calls.acquire)(own.as_ptr().cast()));
        let is_packed = texts.iter().enumerate().all(|(index, text)| {
            0 == match text {
                Some(text) => {
                    (calls.pack)(allocator, data.add(index * item), text.as_ptr(), text.len())
                }
                None => (calls.pack_null)(allocator, data.add(index * item)),
            }
        });
        (calls.release)(allocator);
        is_packed
    };
    if is_packed {
        Ok(array)
    } else {
        Err(OutOfMemoryError::new_err("cannot allocate the strings"))
    }
}
