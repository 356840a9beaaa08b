//! Zarr: versions 2 and 3 are read from a folder or a zip archive, and version 3 is written and served.
//!
//! Whatever the reader does not understand it refuses by name; it never guesses at bytes.

mod blosc;
mod checksum;
mod chunk;
mod codec;
mod compression;
mod dtype;
mod errors;
mod export;
mod fields;
mod files;
mod filter;
mod import;
mod listing;
mod members;
mod metadata;
mod number;
mod render;
mod view;

#[cfg(feature = "testing")]
pub(super) use chunk::read_in_memory;
pub(super) use export::export;
pub(super) use files::{Files, root_of};
pub(super) use import::import;
pub use view::ZarrView;
