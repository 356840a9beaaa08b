//! The free and held extents of one commit, and a transaction's changes to them.

use super::free::{FreeSet, freed_twice};
use super::held::{Held, HeldSet};
use crate::Result;
use crate::format::space_log::Change;
use crate::format::{BlobPtr, Commit, Extent, page_ceil};

/// The space as of one commit, and what the open transaction has done to it.
#[derive(Default)]
pub(crate) struct Space {
    pub(super) free: FreeSet,
    pub(super) held: HeldSet,
    /// The log segments that describe that commit, oldest first, and the bytes that they take.
    pub(super) log: Vec<BlobPtr>,
    pub(super) log_bytes: u64,
    /// Set when the log on disk is of no use, so that the next commit must start a new one.
    pub(super) log_is_lost: bool,
    /// The transaction's allocations and frees, which are already applied, in order.
    pub(super) journal: Vec<Change>,
    /// Committed extents that the transaction has dropped, with their births.
    pub(super) dropped: Vec<(Extent, Commit)>,
}

impl Space {
    /// The page from which everything is free.
    pub(crate) fn end(&self) -> u64 {
        page_ceil(self.free.tail())
    }

    /// The free bytes before [`Self::end`].
    pub(crate) fn free_bytes(&self) -> u64 {
        self.free.bytes() + self.end() - self.free.tail()
    }

    pub(crate) fn held_bytes(&self) -> u64 {
        self.held.bytes()
    }

    pub(crate) fn held(&self) -> impl Iterator<Item = Held> {
        self.held.iter()
    }

    /// Every extent that is free or held. The last of the free ones ends at [`Self::end`].
    pub(crate) fn unused(&self) -> impl Iterator<Item = Extent> {
        let last = Extent::between(self.free.tail(), self.end());
        self.free.iter().chain([last]).chain(self.held().map(|held| held.extent))
    }

    /// Frees what none of the `pinned` commits, which are in order, can see.
    pub(crate) fn reclaim(&mut self, pinned: &[Commit]) -> Result<()> {
        self.held.release_unpinned(pinned, |extent| self.free.release(extent))
    }

    /// Where to put `len` bytes of whole pages, at the start of a run that may grow to `wish` bytes.
    pub(crate) fn find(&self, len: u64, wish: u64) -> u64 {
        self.free.find_hole(len, wish).unwrap_or_else(|| self.end())
    }

    /// Whether a run should go on into `pages`, rather than move to a place with room for `len` bytes.
    pub(crate) fn can_extend(&self, pages: Extent, len: u64) -> bool {
        if pages.offset >= self.free.tail() {
            self.free.find_hole(len, len).is_none()
        } else {
            self.free.contains(pages)
        }
    }

    pub(crate) fn allocate(&mut self, pages: Extent) -> Result<()> {
        self.free.allocate(pages)?;
        match self.journal.last_mut() {
            Some(Change::Allocate(last)) if last.end() == pages.offset => last.len += pages.len,
            _ => self.journal.push(Change::Allocate(pages)),
        }
        Ok(())
    }

    /// Frees at once what this transaction took and does not need.
    pub(crate) fn free(&mut self, extent: Extent) -> Result<()> {
        if extent.len > 0 {
            self.free.release(extent)?;
            self.journal.push(Change::Free(extent));
        }
        Ok(())
    }

    /// Notes that the coming commit does without an extent that an earlier one wrote.
    pub(crate) fn drop_committed(&mut self, extent: Extent, birth: Commit) {
        match self.dropped.last_mut() {
            Some((last, born)) if last.end() == extent.offset && *born == birth => {
                last.len += extent.len;
            }
            _ => self.dropped.push((extent, birth)),
        }
    }

    /// Undoes the transaction.
    pub(crate) fn roll_back(&mut self) -> Result<()> {
        self.dropped = Vec::new();
        std::mem::take(&mut self.journal).into_iter().rev().try_for_each(|change| match change {
            Change::Allocate(extent) => self.free.release(extent),
            Change::Free(extent) => self.free.allocate(extent),
            Change::Hold { extent, .. } => {
                self.held.remove_overlapping(extent);
                Ok(())
            }
        })
    }

    pub(super) fn apply(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Allocate(extent) => {
                // The writer that took it saw no pin on it, and a commit that has lost its last
                // pin, be that a reader or a tag, never gets another.
                while let Some(released) = self.held.remove_overlapping(extent) {
                    self.free.release(released)?;
                }
                self.free.allocate(extent)
            }
            Change::Free(extent) if !self.held.overlaps(extent) => self.free.release(extent),
            Change::Hold { extent, birth, death }
                if !self.held.overlaps(extent) && !self.free.overlaps(extent) =>
            {
                self.held.insert(extent, birth, death);
                Ok(())
            }
            Change::Free(extent) | Change::Hold { extent, .. } => Err(freed_twice(extent)),
        }
    }
}
