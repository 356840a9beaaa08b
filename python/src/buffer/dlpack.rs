//! Changes the element type in a `__dlpack__` capsule, so that NumPy can pass on one it lacks.

use std::ffi::c_void;

use pyo3::ffi;
use pyo3::prelude::*;

/// The start of `DLTensor`, as `dlpack.h` has it. `DLManagedTensor` starts with one.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
}

/// The start of `DLManagedTensorVersioned`. Another major version may have other fields.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

/// Gives the type code `new` to an unconsumed tensor whose 16-bit elements have the code `old`.
/// Returns whether `capsule` held one.
#[pyfunction]
pub(crate) fn retype_tensor(capsule: &Bound<'_, PyAny>, old: u8, new: u8) -> bool {
    // SAFETY: The object is alive, and `PyCapsule_IsValid` takes any object and sets no error.
    let named = |name: &std::ffi::CStr| unsafe {
        (ffi::PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) != 0)
            .then(|| ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr()))
    };
    // SAFETY: By the protocol, a capsule of either name points to that struct, which belongs to
    // whoever holds the capsule. The version is read before anything whose place depends on it.
    unsafe {
        let tensor = match (named(c"dltensor"), named(c"dltensor_versioned")) {
            (Some(tensor), _) => tensor.cast::<Tensor>(),
            (_, Some(versioned)) if versioned.cast::<u32>().read() == 1 => {
                &raw mut (*versioned.cast::<Versioned>()).tensor
            }
            _ => return false,
        };
        let matches = ((*tensor).code, (*tensor).bits) == (old, 16);
        if matches {
            (*tensor).code = new;
        }
        matches
    }
}
