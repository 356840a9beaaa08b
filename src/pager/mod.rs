//! The pager turns pointers into checked bytes, and alone knows where bytes come from.
//!
//! Code above it says what it wants: a node, a borrowed or copied range of a blob, a batch, or a
//! prefetch. It never advises the kernel, guesses what is in memory or touches the map.
//!
//! - `origin` is any file that is read: positional reads and read-ahead. `batch` reads many ranges of one.
//! - `route` decides which reads go past the page cache, and `direct` and `stream` make those.
//! - `remote` fills the cache of a remote store before its map is touched, and `remote_batch` does
//!   so for many reads.
//! - `file` is an open store: its origin, root slots and maps.
//! - `pages` is the [`Pager`] of one commit or write transaction, `blob` borrows its values, and
//!   `copy` copies them.

mod across;
mod batch;
mod blob;
mod budget;
mod copy;
mod direct;
mod direct_blob;
mod file;
mod generation;
mod history;
#[cfg(all(test, chunkwell_loom))]
mod loom_tests;
mod need;
mod origin;
mod pages;
mod read_ahead;
mod remote;
mod remote_batch;
mod residency;
mod route;
mod stream;
mod uncommitted;
mod verified;

pub(crate) use across::read_across;
#[cfg(feature = "testing")]
pub use budget::Budget;
#[cfg(not(feature = "testing"))]
pub(crate) use budget::Budget;
pub(crate) use copy::BlobReader;
pub(crate) use copy::POSITIONAL_READ;
pub(crate) use file::StoreFile;
pub(crate) use need::{Access, Fetched, Need, WINDOW};
pub(crate) use origin::Origin;
pub(crate) use pages::Pager;
pub(crate) use residency::Content;
pub use route::Io;
pub(crate) use uncommitted::Uncommitted;
pub use verified::Verify;
