//! What the clones of a [`Store`](crate::Store) share.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::cached::Cached;
use super::file_lock::FileLock;
use super::forked_commits::ForkedCommits;
use super::options::{Durability, Options, Tuning};
use super::pin_list::PinList;
use super::read::Snapshot;
use super::rollback::Receipt;
use super::tag_pins::TagPins;
use super::writer_lock::WriterLock;
use crate::format::Commit;
use crate::os::PerProcess;
use crate::pager::StoreFile;
use crate::space::Space;
use crate::{Error, ErrorKind, Result};

pub(super) struct Handle {
    pub(super) file: Arc<StoreFile>,
    pub(super) durability: Durability,
    pub(super) tuning: Tuning,
    pub(super) trims_on_close: bool,
    pub(super) detects_self_waits: bool,
    /// Why this handle may not write.
    pub(super) refusal: Option<(ErrorKind, &'static str)>,
    /// Set for good when a sync fails.
    pub(super) poisoned: AtomicBool,
    pub(super) forked_commits: ForkedCommits,
    /// The tag that the store was opened at, and its commit.
    pub(super) at_tag: OnceLock<(String, Snapshot)>,
    local: PerProcess<Local>,
}

/// The part that a forked child starts afresh.
pub(super) struct Local {
    snapshot: Cached<Snapshot>,
    pub(super) writer: WriterLock<WriterState>,
    /// Whether this handle has written since the last close, and whether it left a commit unsynced.
    pub(super) wrote: AtomicBool,
    pub(super) deferred: AtomicBool,
}

/// What a handle keeps from one write transaction to the next.
#[derive(Default)]
pub(super) struct WriterState {
    pub(super) lock: Option<FileLock>,
    pub(super) pins: PinList,
    pub(super) tags: TagPins,
    /// As of some earlier commit, or missing while a transaction has it or has lost it.
    pub(super) space: Option<Space>,
    pub(super) spare_buffer: Vec<u8>,
    pub(super) name_is_synced: bool,
    pub(super) has_recovered: bool,
    pub(super) receipt: Option<Receipt>,
    /// Whether the disk has been full since the store last grew.
    pub(super) is_short_of_space: bool,
}

impl Local {
    fn new(snapshot: Cached<Snapshot>) -> Self {
        Self {
            snapshot,
            writer: WriterLock::new(WriterState::default()),
            wrote: AtomicBool::new(false),
            deferred: AtomicBool::new(false),
        }
    }
}

impl Handle {
    pub(super) fn new(
        file: Arc<StoreFile>,
        options: &Options,
        refusal: Option<(ErrorKind, &'static str)>,
    ) -> Result<Self> {
        Ok(Self {
            forked_commits: ForkedCommits::new(refusal.is_none())?,
            detects_self_waits: options.detect_self_waits,
            file,
            durability: options.durability,
            tuning: options.tuning,
            trims_on_close: options.trim_on_close,
            refusal,
            poisoned: AtomicBool::new(false),
            at_tag: OnceLock::new(),
            local: PerProcess::new(Local::new(Cached::new())),
        })
    }

    #[inline]
    pub(super) fn local(&self) -> &Local {
        self.local.get(|parent| Local::new(parent.snapshot.inherit(|newest| newest.adopt().ok())))
    }

    #[inline]
    pub(super) fn newest(&self) -> Result<Snapshot> {
        self.local()
            .snapshot
            .get(Snapshot::is_newest, || self.file.named(Snapshot::newest(&self.file)))
    }

    /// Fails for good if deferred commits of this handle are gone, given its `receipt` and that
    /// `standing` is the newest. Going on would let a later sync claim that they are safe.
    pub(super) fn ensure_commits_survive(
        &self,
        receipt: Option<Receipt>,
        standing: Commit,
    ) -> Result<()> {
        let receipts = receipt.into_iter().chain(self.forked_commits.receipt());
        let lost_to = receipts.filter_map(|receipt| receipt.lost_to(&self.file, standing)).min();
        let Some(Commit(kept)) = lost_to else { return Ok(()) };
        self.poisoned.store(true, Relaxed);
        Err(Error::corrupt(format!(
            "the deferred commits after number {kept} are lost or damaged, and some were this \
             handle's; check the disk, and open the store again to go on without them"
        )))
    }

    pub(super) fn release(&self) {
        self.local().snapshot.clear();
    }
}
