//! Folders of files as tables: a file's relative path is its key, and its contents its value.
//! Folders of classes also become records.

mod choice;
mod labels;
mod listing;
mod options;
mod pack;
mod unpack;

pub use options::PackOptions;
pub use pack::pack;
pub use unpack::{UnpackOptions, unpack};
