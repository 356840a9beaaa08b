//! Tells the program of a rollback that its handle has found.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use chunkwell::Store;
use pyo3::prelude::*;

use crate::errors::warn;

/// Each warns once for a handle.
#[derive(Clone, Copy)]
pub(crate) enum Occasion {
    /// Opening, or the write or sync that found the rollback.
    Found = 1,
    Check = 2,
    Copy = 4,
}

/// The occasions on which a handle has warned.
#[derive(Default)]
pub(crate) struct RollbackWarnings(AtomicU8);

impl RollbackWarnings {
    /// Warns if the store has been rolled back. The program's filters may make that an error.
    #[inline]
    pub(crate) fn give(&self, py: Python<'_>, store: &Store, occasion: Occasion) -> PyResult<()> {
        if self.claim(store, occasion) { warn_of(py, store, occasion) } else { Ok(()) }
    }

    /// Whether a warning is due. From now on it counts as given.
    #[inline]
    pub(crate) fn claim(&self, store: &Store, occasion: Occasion) -> bool {
        store.rolled_back() && self.0.fetch_or(occasion as u8, Relaxed) & occasion as u8 == 0
    }
}

#[cold]
fn warn_of(py: Python<'_>, store: &Store, occasion: Occasion) -> PyResult<()> {
    let consequence = match occasion {
        Occasion::Found => "the store has gone back to an earlier commit",
        Occasion::Check => "the check covers only the commits before them",
        Occasion::Copy => "the copy leaves them out",
    };
    let path = store.path().as_os_str().into_pyobject(py)?.repr()?;
    let message = format!(
        "{path}: commits that had not been synced are damaged, so {consequence}. Until the store \
         is next written, `chunkwell copy --salvage` saves what is intact in them"
    );
    warn(py, "RollbackWarning", &message)
}
