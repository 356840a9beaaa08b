//! Keeps the resident size of a Dask worker flat while it reads arrays.
//!
//! Dask counts mapped pages as a worker's own memory, although the system can take them back, and
//! pauses for good a worker that has too many.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use chunkwell::Snapshot;
use pyo3::prelude::*;

const SHED_AFTER_BYTES: usize = 1 << 20;
/// A short read maps more pages than it returns.
const LEAST_BYTES: usize = 64 << 10;

/// Counted for the process, because a worker may unpickle a store for every task.
static UNSHED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Notes that `bytes` have been copied out of `snapshot`.
pub(crate) fn note_read(py: Python<'_>, snapshot: &Snapshot, bytes: usize) {
    let bytes = bytes.max(LEAST_BYTES);
    if UNSHED_BYTES.fetch_add(bytes, Relaxed) + bytes >= SHED_AFTER_BYTES {
        UNSHED_BYTES.store(0, Relaxed);
        py.detach(|| snapshot.shed_pages());
    }
}
