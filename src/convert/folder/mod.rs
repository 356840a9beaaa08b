//! Folders of files as tables: a file's relative path is its key, and its contents its value.

mod listing;
mod options;
mod pack;
mod unpack;

pub use options::PackOptions;
pub use pack::pack;
pub use unpack::{UnpackOptions, unpack};
