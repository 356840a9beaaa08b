//! Chunked N-dimensional arrays, changed in the same transactions as keys and values.
//!
//! An array is stored as a regular grid of small *blocks*, whatever its chunks are, so the cost of
//! a read, write or append follows the bytes it touches.
//!
//! ```
//! use chunkwell::Store;
//! use chunkwell::array::{ArraySpec, Codec};
//!
//! # let dir = tempfile::tempdir().unwrap();
//! let store = Store::open_or_create(dir.path().join("data.cw"))?;
//! let mut txn = store.write()?;
//! let spec = ArraySpec::new::<f32>(&[0, 2]).codec(Codec::Lz4);
//! txn.create_array("train/x", spec)?.append(&[0.0f32, 0.5, 1.0, 1.5, 2.0, 2.5])?;
//! txn.commit()?;
//!
//! let x = store.read()?.array("train/x")?;
//! assert_eq!(x.read::<f32>(&[1..3, 0..1])?, [1.0, 2.0]);
//! assert_eq!(x.take::<f32>(&[2, 0])?, [2.0, 2.5, 0.0, 0.5]);
//! # Ok::<(), chunkwell::Error>(())
//! ```

mod attributes;
mod cache;
mod codec;
mod concat;
mod descriptor;
mod dtype;
mod element;
mod grid;
mod handle;
mod handle_mut;
mod hierarchy;
mod layout;
pub(crate) mod non_finite;
mod output;
mod pending;
mod plan;
mod read;
mod resize;
mod scan;
mod selection;
mod spec;
#[cfg(test)]
mod tests;
mod variable;
mod write;

pub use codec::Codec;
pub use dtype::{DType, TimeUnit};
pub use element::Element;
pub use half::{bf16, f16};
pub use handle::{Array, ArrayRef};
pub use handle_mut::ArrayMut;
pub use hierarchy::NodeKind;
pub use num_complex::Complex;
pub use scan::{Block, Scan, Storage};
pub use selection::{Select, Selection};
pub use spec::ArraySpec;

use crate::{Error, ErrorKind};

/// The most axes that an array may have.
pub const MAX_RANK: usize = 32;

/// The most bytes in a decoded block, and so in a fixed-width element or a fill value.
pub const MAX_BLOCK_BYTES: usize = 64 << 20;

#[cold]
fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

#[cold]
fn out_of_memory(bytes: impl std::fmt::Display) -> Error {
    let message = format!("cannot allocate {bytes} bytes; work on a smaller part at a time");
    Error::new(ErrorKind::OutOfMemory, message)
}
