//! The cache of remote stores: a folder with a sparse file for each object, and a limit on them all.

mod file;
mod folder;
mod ledger;

pub(super) use file::{CacheFile, UNIT};
pub use folder::{Cache, CachedObject};
