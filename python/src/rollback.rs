//! Tells the program of a rollback that its handle has found.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use chunkwell::{ErrorKind, Store};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::errors::{report_unraisable, warn};

/// Each warns once for a handle, and a write only if opening did not.
#[derive(Clone, Copy)]
pub(crate) enum Occasion {
    Open,
    /// Also a sync.
    Write,
    Check,
    Copy,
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
        let bit = match occasion {
            Occasion::Open | Occasion::Write => 1,
            Occasion::Check => 2,
            Occasion::Copy => 4,
        };
        store.rolled_back() && self.0.fetch_or(bit, Relaxed) & bit == 0
    }
}

/// Makes the sync of a store that is dropped unclosed, and prints the error if its commits are gone.
pub(crate) fn report_if_lost(store: &Store) {
    if let Err(error) = store.sync_timeout(Duration::ZERO)
        && error.kind() == ErrorKind::Corruption
    {
        // The package's own classes may have gone already, if the interpreter is ending.
        let error = PyOSError::new_err(error.to_string());
        Python::try_attach(|py| report_unraisable(py, || Err(error)));
    }
}

#[cold]
fn warn_of(py: Python<'_>, store: &Store, occasion: Occasion) -> PyResult<()> {
    let consequence = match occasion {
        Occasion::Open => {
            "the store has gone back to an earlier commit. Until it is next written, \
             `chunkwell copy --salvage` saves what is intact in them"
        }
        Occasion::Write => "the store goes on from an earlier commit",
        Occasion::Check => "the check covers only the commits before them",
        Occasion::Copy => "the copy leaves them out",
    };
    let path = store.path().as_os_str().into_pyobject(py)?.repr()?;
    let message = format!("{path}: commits that had not been synced are damaged, so {consequence}");
    warn(py, "RollbackWarning", &message)
}
