//! The deferred commits that forked children have made through a handle.
//!
//! Workers often end without closing anything. So closing the handle in their parent syncs for them,
//! and fails if their commits were lost. Only the holder of the writer's lock changes these words.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::rollback::Receipt;
use crate::format::Commit;
use crate::os::{Process, SharedWords};
use crate::{Error, Result};

/// The newest receipt's count of rollbacks. Then, for each depth of forking, the newest commit that
/// a deeper process has made and that is not known to be durable, or zero.
pub(super) struct ForkedCommits(Option<SharedWords<512>>);

impl ForkedCommits {
    pub(super) fn new(is_writable: bool) -> Result<Self> {
        let words = is_writable.then(SharedWords::new).transpose();
        words.map(Self).map_err(|error| Error::io("map a page of memory", error))
    }

    fn words(&self) -> &[AtomicU64] {
        self.0.as_ref().map_or(&[], |words| words.get())
    }

    /// Tells the ancestors of this process, if it has any.
    pub(super) fn record(&self, receipt: Receipt) {
        if let ([rollbacks, commits @ ..], depth @ 1..) = (self.words(), Process::current().depth())
        {
            rollbacks.store(receipt.rollbacks_before, Relaxed);
            commits.iter().take(depth).for_each(|word| word.store(receipt.commit.0, Relaxed));
        }
    }

    /// The newest receipt of any forked process.
    pub(super) fn receipt(&self) -> Option<Receipt> {
        let [rollbacks, commit] =
            self.words().first_chunk()?.each_ref().map(|word| word.load(Relaxed));
        (commit > 0).then_some(Receipt { commit: Commit(commit), rollbacks_before: rollbacks })
    }

    /// Whether a descendant of this process has a commit that may not be durable.
    pub(super) fn needs_a_sync(&self) -> bool {
        self.words().get(1 + Process::current().depth()).is_some_and(|word| word.load(Relaxed) > 0)
    }

    pub(super) fn forget_up_to(&self, durable: Commit) {
        if self.receipt().is_some_and(|newest| newest.commit <= durable) {
            self.words().iter().for_each(|word| word.store(0, Relaxed));
        }
    }
}
