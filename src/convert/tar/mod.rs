//! Tar archives, plain or compressed: as keys, or as the samples of a WebDataset.
//!
//! An archive is read once, from front to back. No name in it is ever used as a path.

mod extensions;
mod import;
mod index;
mod input;
mod keys;
mod members;
mod reader;
mod samples;
mod sparse;

pub(super) use import::import;
#[cfg(feature = "testing")]
pub(super) use members::read_in_memory;
pub(super) use reader::is_tar;
