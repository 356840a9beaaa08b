//! What a user chooses for a remote store, and what a read is for.

use std::path::PathBuf;
use std::sync::Arc;

use super::shard::Shard;

/// It has no `Debug`, since its options hold secrets.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) storage_options: Vec<(String, String)>,
    pub(crate) cache_dir: Option<PathBuf>,
    pub(crate) cache_size: Option<u64>,
    /// Given for an object that is opened again and again.
    pub(crate) shard: Option<Arc<Shard>>,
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
