//! Folders of files as tables: a file's relative path is its key, and its contents its value.

mod listing;
mod pack;
mod unpack;

pub use pack::{PackOptions, pack};
pub use unpack::{UnpackOptions, unpack};
