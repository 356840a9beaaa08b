//! What a user chooses for a remote store, and what a read is for.

use std::path::PathBuf;

/// It has no `Debug`, since its options hold secrets.
#[derive(Clone, Default)]
#[cfg_attr(not(feature = "remote"), expect(dead_code, reason = "nothing is fetched"))]
pub(crate) struct Settings {
    pub(crate) storage_options: Vec<(String, String)>,
    pub(crate) cache_dir: Option<PathBuf>,
    pub(crate) cache_size: Option<u64>,
}

/// Why bytes are fetched, which decides how many, and how much of the cache they may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Nodes and checksums, without which nothing can be read. A part of the cache is kept for them.
    Index,
    /// Few values.
    Values,
    /// So many values that others near them are likely to be wanted too.
    Batch,
}
