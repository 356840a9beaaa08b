//! Zarr: versions 2 and 3 are read from a folder, and version 3 is written and served.
//!
//! Whatever the reader does not understand it refuses by name; it never guesses at bytes.

mod blosc;
mod chunk;
mod codec;
mod compression;
mod dtype;
mod export;
mod import;
mod metadata;
mod render;
mod view;

#[cfg(feature = "testing")]
pub(super) use chunk::read_in_memory;
pub(super) use export::export;
pub(super) use import::{import, root_of};
pub use view::ZarrView;

use crate::{Error, ErrorKind};

const V3_METADATA: &str = "zarr.json";

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} is not supported"))
}

fn invalid(member: &str, value: &serde_json::Value) -> Error {
    if value.is_null() {
        return Error::corrupt(format!("the metadata has no {member:?}"));
    }
    let text: String = value.to_string().chars().take(80).collect();
    let text = crate::error::Printable(text.as_bytes());
    Error::corrupt(format!("the metadata's {member:?} cannot be {text}"))
}
