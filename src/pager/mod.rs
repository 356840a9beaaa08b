//! The pager turns pointers into checked bytes, and alone knows where bytes come from.
//!
//! Code above it says what it wants: a node, a borrowed or copied range of a blob, a batch, or a
//! prefetch. It never advises the kernel, guesses what is in memory or touches the map.
//!
//! - `origin` is any file that is read: positional reads and read-ahead. `batch` reads many ranges of one.
//! - `file` is an open store: its origin, root slots and maps.
//! - `pages` is the [`Pager`] of one commit or write transaction, and `blob` adds its values.

mod batch;
mod blob;
mod file;
mod generation;
#[cfg(all(test, chunkwell_loom))]
mod loom_tests;
mod origin;
mod pages;
mod read_ahead;
mod residency;
mod uncommitted;
mod verified;

pub(crate) use batch::{Access, Fetched, Need, WINDOW};
pub(crate) use blob::BlobReader;
#[cfg(feature = "convert")]
pub(crate) use blob::POSITIONAL_READ;
pub(crate) use file::StoreFile;
#[cfg(feature = "convert")]
pub(crate) use origin::Origin;
pub(crate) use pages::Pager;
pub(crate) use residency::Content;
pub(crate) use uncommitted::Uncommitted;
pub use verified::Verify;
