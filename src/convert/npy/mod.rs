//! NumPy's `.npy` file and its `.npz` archive. Nothing is ever unpickled or evaluated.

mod export;
mod header;
mod import;
mod keys;
mod literal;

pub(super) use export::export;
pub(super) use header::{MAGIC, parse_typestr};
#[cfg(feature = "testing")]
pub(super) use import::read_in_memory;
pub(super) use import::{import_npy, import_npz};
#[cfg(feature = "testing")]
pub(super) use keys::array_paths;

/// The attribute that keeps the fields of an array of records, as NumPy writes them.
const FIELDS_ATTRIBUTE: &str = "numpy_descr";
/// The attribute that keeps the key of an array in an `.npz`, where its path is spelled otherwise.
const KEY_ATTRIBUTE: &str = "npz_key";
