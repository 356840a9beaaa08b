//! What stays of a remote shard while it is closed, and how much a process's shards weigh together.
//!
//! The cache evicts only what nobody has open. So once the shards exceed it, each is open only while
//! it is being read, and reopening one costs no request for as long as its cache file is there.
#![cfg_attr(not(feature = "remote"), expect(dead_code, reason = "nothing is fetched"))]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The lengths of all shards, and the limit of the cache last used.
static ALL_BYTES: AtomicU64 = AtomicU64::new(0);
static LIMIT: AtomicU64 = AtomicU64::new(u64::MAX);

/// What tells one object from another at the same address.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Version {
    pub(super) len: u64,
    /// The `ETag`, or without one the time of the last change.
    pub(super) tag: String,
}

/// The version that a shard had when it was first opened, and the name of its cache file.
#[derive(Default)]
pub(crate) struct Shard(OnceLock<(Version, u128)>);

impl Shard {
    pub(super) fn known(&self) -> Option<(&Version, u128)> {
        self.0.get().map(|(version, id)| (version, *id))
    }

    /// Counts it among the shards. Its cache takes `limit` bytes of values.
    pub(super) fn open(&self, version: &Version, id: u128, limit: u64) {
        if self.0.set((version.clone(), id)).is_ok() {
            ALL_BYTES.fetch_add(version.len, Relaxed);
        }
        LIMIT.store(limit, Relaxed);
    }
}

impl Drop for Shard {
    fn drop(&mut self) {
        ALL_BYTES.fetch_sub(self.known().map_or(0, |(version, _)| version.len), Relaxed);
    }
}

/// Whether the remote shards that this process knows are larger than their cache.
#[inline]
pub(crate) fn shards_exceed_the_cache() -> bool {
    ALL_BYTES.load(Relaxed) > LIMIT.load(Relaxed)
}

/// How far a loader fetches ahead. Among shards that exceed the cache, going too far would evict
/// what has not been read yet.
pub(crate) fn bytes_to_prefetch() -> u64 {
    const MOST: u64 = 256 << 20;
    if shards_exceed_the_cache() { MOST.min(LIMIT.load(Relaxed) / 4) } else { MOST }
}
