//! The deferred commits that forked children have made through a handle.
//!
//! Workers often end without closing anything, so closing the handle in their parent syncs for them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::format::Commit;
use crate::os::{Process, SharedWords};
use crate::{Error, Result};

const MAX_FORK_DEPTH: usize = 512;

/// For each depth of forking, the newest deferred commit that a deeper process has made.
pub(super) struct ForkedCommits(Option<SharedWords<MAX_FORK_DEPTH>>);

impl ForkedCommits {
    pub(super) fn new(is_writable: bool) -> Result<Self> {
        let words = is_writable.then(SharedWords::new).transpose();
        words.map(Self).map_err(|error| Error::io("map a page of memory", error))
    }

    fn words(&self) -> &[AtomicU64] {
        self.0.as_ref().map_or(&[], |words| words.get())
    }

    /// Tells the ancestors of this process.
    pub(super) fn record(&self, commit: Commit) {
        for word in self.words().iter().take(Process::current().depth()) {
            word.fetch_max(commit.0, Relaxed);
        }
    }

    /// The newest one that a descendant of this process has made.
    pub(super) fn newest(&self) -> Option<Commit> {
        let number = self.words().get(Process::current().depth())?.load(Relaxed);
        (number > 0).then_some(Commit(number))
    }
}
