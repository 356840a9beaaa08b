//! The commit protocol: the order of root writes and syncs.
//!
//! At every moment one of the root copies A and B is whole on the disk, and so is all that it
//! leads to. A sync that fails is never repeated, since the kernel may have dropped the pages.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::writer::Writer;
use crate::format::header::{SYNC_FLAGS, SYNCING_DEFERRED_COMMITS};
use crate::format::root::{Root, Slot};
use crate::store::rollback::Receipt;
use crate::{Error, ErrorKind, Result};

fn outcome_unknown(error: Error) -> Error {
    error.leading_to(
        ErrorKind::OutcomeUnknown,
        "the commit may or may not have taken effect, so read the store to find out",
    )
}

impl Writer {
    /// Makes `root`, whose data is written, visible to all without a sync.
    pub(super) fn publish_deferred(&mut self, root: Root) -> Result<()> {
        self.handle.local().deferred.store(true, Relaxed);
        self.write_root(self.slots.spare(self.base.id), root).map_err(outcome_unknown)?;
        self.base = root;
        let receipt = Receipt::new(self.file(), root.id.number);
        self.handle.forked_commits.record(receipt);
        self.state.receipt = Some(receipt);
        Ok(())
    }

    /// Makes `root`, whose data is written, the durable commit.
    pub(super) fn publish_durable(&mut self, root: Root) -> Result<()> {
        if !self.state.name_is_synced {
            self.file().data.sync_name().map_err(|error| {
                // A folder that could not be opened has not failed a sync.
                if crate::os::is_out_of_descriptors(&error) {
                    Error::io("open the store's folder to sync it", error)
                } else {
                    self.poisoned_by(error)
                }
            })?;
            self.state.name_is_synced = true;
        }
        self.sync_both_copies()?;
        let root = root.made_durable();
        self.write_root(Slot::A, root).and_then(|()| self.sync()).map_err(outcome_unknown)?;
        self.base = root;
        self.handle.local().deferred.store(false, Relaxed);
        self.handle.forked_commits.forget_up_to(root.id.number);
        // The commit stands whether or not this works, and the next writer would repair the copy.
        let _ = self.write_root(Slot::B, root);
        Ok(())
    }

    /// Makes the base durable, if it is not.
    pub(super) fn make_durable(&mut self) -> Result<()> {
        if self.base.is_deferred() { self.publish_durable(self.base) } else { Ok(()) }
    }

    /// Syncs all that has been written, and makes sure that copy B is on the disk as well as A.
    pub(super) fn sync_both_copies(&mut self) -> Result<()> {
        // B was written without a sync. Someone's failed sync since then may have dropped that write.
        if let Some(&durable) = self.slots.get(Slot::A) {
            self.write_root(Slot::B, durable)?;
        }
        self.sync()
    }

    pub(super) fn write_root(&mut self, slot: Slot, root: Root) -> Result<()> {
        self.slots.0[slot as usize] = None;
        self.file()
            .data
            .write_all_at(&root.encode(), slot.offset())
            .map_err(|error| Error::io("write the root", error))?;
        self.slots.0[slot as usize] = Some(root);
        Ok(())
    }

    /// Syncs the file. If that fails with deferred commits at stake, the next writer will know.
    pub(super) fn sync(&self) -> Result<()> {
        let before = self.file().sync_flags();
        let during = before | self.slots.deferred().next().map_or(0, |_| SYNCING_DEFERRED_COMMITS);
        if during != before {
            self.write_flags(during)?;
        }
        if let Err(error) = self.file().data.sync() {
            // The flags' own page may now look clean too, and would be lost if the cache let go of it.
            let _ = self.write_flags(during);
            return Err(self.poisoned_by(error));
        }
        if during == before { Ok(()) } else { self.write_flags(before) }
    }

    pub(super) fn write_flags(&self, flags: u64) -> Result<()> {
        self.file()
            .data
            .write_all_at(&flags.to_le_bytes(), SYNC_FLAGS)
            .map_err(|error| Error::io("write the header", error))
    }

    fn poisoned_by(&self, error: io::Error) -> Error {
        self.handle.poisoned.store(true, Relaxed);
        let error = Error::io("sync the store", error);
        let kind = error.kind();
        error.leading_to(kind, "this handle writes no more, so open the store again")
    }
}
