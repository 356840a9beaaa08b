//! The errors that several parts of the array layer make.

use std::fmt::Display;
use std::path::Path;

use crate::error::Printable;
use crate::{Error, ErrorKind};

#[cold]
pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

#[cold]
pub(super) fn too_large(message: String) -> Error {
    Error::new(ErrorKind::TooLarge, message)
}

#[cold]
pub(super) fn out_of_memory(bytes: impl Display) -> Error {
    let message = format!("cannot allocate {bytes} bytes; work on a smaller part at a time");
    Error::new(ErrorKind::OutOfMemory, message)
}

/// Says which array, in which file, an error is about.
#[cold]
pub(super) fn in_array(error: Error, name: &str, file: &Path) -> Error {
    if error.kind() == ErrorKind::Interrupted {
        return error;
    }
    error.context(format_args!("array \"{}\"", Printable(name.as_bytes()))).in_file(file)
}
