//! What a writer mends before it writes anything, after a crash, a kill or a failed sync.
//!
//! Each step can itself be cut short, and then leaves a state that these steps mend again.

use super::writer::Writer;
use crate::format::blob::pieces;
use crate::format::header::{SYNCING_DEFERRED_COMMITS, SYNCING_RESTORED_ROOT};
use crate::format::root::{CommitId, Root, Slot};
use crate::format::{Commit, Extent};
use crate::store::options::Safeguard;
use crate::store::read::walk::verify_deferred;
use crate::store::rollback;
use crate::{Error, ErrorKind, Result, os};

impl Writer {
    pub(super) fn recover(&mut self) -> Result<()> {
        self.slots = self.file().slots();
        self.base = self.file().newest_in(&self.slots)?;
        let first_page_lags = self.read_features()?;
        self.ensure_own_commits_survive(self.base.id.number)?;
        let flags = self.file().sync_flags();
        let mut is_lost =
            self.slots.newest(&[]).is_some_and(|unquestioned| unquestioned.id != self.base.id);
        // A write-back that failed before this handle existed has been reported to others, if at all.
        let may_be_dropped = flags & SYNCING_DEFERRED_COMMITS != 0 || !self.state.has_recovered;
        if may_be_dropped && self.base.is_deferred() {
            is_lost |= !self.rewrite_deferred()?;
        }
        let durable = self.slots.durable().copied().unwrap_or(self.base);
        if is_lost {
            self.ensure_own_commits_survive(durable.id.number)?;
        } else if rollback::has_lost_a_root(self.file(), &self.slots, &self.base) {
            rollback::record(self.file(), self.base.id.number)?;
        }
        self.state.receipt.take_if(|receipt| receipt.commit <= durable.id.number);
        self.handle.forked_commits.forget_up_to(durable.id.number);
        self.repair_copies(durable, flags & SYNCING_RESTORED_ROOT != 0)?;
        if is_lost {
            self.roll_back(durable)?;
        }
        if flags != 0 {
            self.write_flags(0)?;
        }
        // A torn slot does no harm, but keeps readers off their fast path.
        for slot in [Slot::C, Slot::D] {
            if self.slots.get(slot).is_none() {
                self.write_root(slot, durable)?;
            }
        }
        if first_page_lags && self.handle.tuning.keeps(Safeguard::MendingTheFirstPage) {
            self.write_first_page()?;
        }
        self.state.has_recovered = true;
        Ok(())
    }

    /// Commits `durable` again under a number above every slot, so that later commits never count.
    fn roll_back(&mut self, durable: Root) -> Result<()> {
        self.ensure_nobody_reads_after(durable.id.number)?;
        rollback::record(self.file(), durable.id.number)?;
        self.publish_durable(Root { id: self.next_id()?, ..durable })
    }

    fn ensure_own_commits_survive(&self, standing: Commit) -> Result<()> {
        self.handle.ensure_commits_survive(self.state.receipt, standing)
    }

    /// Makes dirty all that deferred commits have written. Returns false if some of it is gone.
    fn rewrite_deferred(&self) -> Result<bool> {
        // A page can leave the cache until it is dirty, so only the second pass proves anything.
        let outcome = verify_deferred(self.file(), &self.base, |extent| self.rewrite(extent))
            .and_then(|()| verify_deferred(self.file(), &self.base, |_| Ok(())));
        match outcome {
            Err(error) if error.kind() == ErrorKind::Corruption => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    pub(super) fn next_id(&self) -> Result<CommitId> {
        let number = self.slots.next_number();
        if number >= Commit::LIMIT {
            return Err(Error::new(
                ErrorKind::TooLarge,
                "the store has used up its commit numbers; `chunkwell copy` resets them",
            ));
        }
        Ok(CommitId { number, nonce: os::nonce() })
    }

    /// Writes bytes over themselves, so that the next sync writes them whatever the last one did.
    fn rewrite(&self, extent: Extent) -> Result<()> {
        let data = &self.file().data;
        let mut buffer = Vec::new();
        for piece in pieces(extent.offset..extent.end(), 1 << 20) {
            buffer.resize((piece.end - piece.start) as usize, 0);
            data.read_exact_at(&mut buffer, piece.start)
                .and_then(|()| data.write_all_at(&buffer, piece.start))
                .map_err(|error| Error::io("write unsynced commits again", error))?;
        }
        Ok(())
    }

    /// Makes both copies hold `durable` on the disk, never writing the only slot that may have it.
    fn repair_copies(&mut self, durable: Root, a_is_in_doubt: bool) -> Result<()> {
        let (a, b) = (self.slots.get(Slot::A).copied(), self.slots.get(Slot::B).copied());
        if b == Some(durable) {
            return if a == b && !a_is_in_doubt { Ok(()) } else { self.restore_a(durable) };
        }
        // Nobody writes B, or builds on a root, before A has been synced.
        let a_is_safe = a == Some(durable) && (b.is_none() || self.slots.deferred().count() > 0);
        if !a_is_safe {
            // Either A never reached the disk, and B is all there is, or its commit was acknowledged
            // and B never followed. Nothing tells which, so neither is written without a third copy.
            let is_spare =
                |&slot: &Slot| self.slots.get(slot).is_none_or(|root| root.base != durable.id);
            if let Some(spare) = [Slot::C, Slot::D].into_iter().find(is_spare) {
                self.write_root(spare, durable)?;
            }
            self.sync()?;
            self.write_root(Slot::A, durable)?;
            self.sync()?;
        }
        self.write_root(Slot::B, durable)?;
        self.sync()
    }

    /// Equal copies normally prove that A is on the disk. The flag says when they do not.
    fn restore_a(&mut self, durable: Root) -> Result<()> {
        let flags = self.file().sync_flags();
        self.write_flags(flags | SYNCING_RESTORED_ROOT)?;
        self.write_root(Slot::A, durable)?;
        self.sync()?;
        self.write_flags(flags & !SYNCING_RESTORED_ROOT)
    }
}
