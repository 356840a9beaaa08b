//! An embedded key-value store for chunk blobs and arrays.

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!(
    "Chunkwell maps whole files and lends their numbers: it needs a 64-bit, little-endian target"
);

pub mod array;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "convert")]
pub mod convert;
mod error;
pub mod limits;
mod os;
pub mod sample;

pub use error::{Error, ErrorKind, Result};
