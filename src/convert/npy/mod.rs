//! NumPy's `.npy` file and its `.npz` archive. Nothing is ever unpickled or evaluated.

mod export;
mod header;
mod import;
mod literal;

pub(super) use export::export;
pub(super) use header::{MAGIC, parse_typestr};
#[cfg(feature = "testing")]
pub(super) use import::read_in_memory;
pub(super) use import::{import_npy, import_npz};

/// The attribute that keeps the fields of an array of records, as NumPy writes them.
const FIELDS_ATTRIBUTE: &str = "numpy_descr";
