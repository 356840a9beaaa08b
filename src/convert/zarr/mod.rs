//! Zarr: versions 2 and 3 are read from a folder, and version 3 is written and served.
//!
//! Whatever the reader does not understand it refuses by name; it never guesses at bytes.

mod blosc;
mod chunk;
mod codec;
mod compression;
mod dtype;
mod errors;
mod export;
mod import;
mod listing;
mod members;
mod metadata;
mod render;
mod view;

#[cfg(feature = "testing")]
pub(super) use chunk::read_in_memory;
pub(super) use export::export;
pub(super) use import::import;
pub(super) use listing::root_of;
pub use view::ZarrView;
