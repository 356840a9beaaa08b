//! Bytes that cross between Python and Rust. This module holds all of the binding's `unsafe`.
//!
//! Memory that Python borrows is read-only and outlives every view of it. Memory that another Python
//! thread can change is copied before anything depends on its contents.

#![expect(unsafe_code, reason = "the buffer protocol and NumPy's C API deal in raw pointers")]

mod allocator;
mod arrow;
mod dlpack;
mod input;
mod ndarray;
mod objects;
mod output;
mod pooled;
mod shared;
mod strings;

pub(crate) use arrow::{Incoming, attach_in_callback, is_python_thread, stream_capsule};
pub(crate) use dlpack::retype_tensor;
pub(crate) use input::{Input, Key};
pub(crate) use ndarray::{array_of_words, borrow_array, fill_array, new_array};
pub(crate) use objects::{copy_bytes, new_list, new_pair};
pub(crate) use output::{borrowed_view, new_bytes, new_bytes_many};
pub(crate) use pooled::{ArrayMemory, own_array};
pub(crate) use shared::{SharedArray, copy_integers};
pub(crate) use strings::string_array;
