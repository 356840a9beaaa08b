//! What a writer mends before it writes anything, after a crash, a kill or a failed sync.
//!
//! Each step can itself be cut short, and then leaves a state that these steps mend again.

use super::writer::Writer;
use crate::format::Extent;
use crate::format::blob::pieces;
use crate::format::header::{SYNCING_DEFERRED_COMMITS, SYNCING_RESTORED_ROOT};
use crate::format::root::{CommitId, Root, Slot};
use crate::store::upkeep::verify_deferred;
use crate::{Error, ErrorKind, Result, os};

impl Writer {
    pub(super) fn recover(&mut self) -> Result<()> {
        self.slots = self.file().slots();
        self.base = self.file().newest_in(&self.slots)?;
        let flags = self.file().sync_flags();
        let mut is_lost =
            self.slots.newest(&[]).is_some_and(|unquestioned| unquestioned.id != self.base.id);
        if flags & SYNCING_DEFERRED_COMMITS != 0 && self.base.is_deferred() {
            match verify_deferred(self.file(), &self.base, |extent| self.rewrite(extent)) {
                Err(error) if error.kind() == ErrorKind::Corruption => is_lost = true,
                result => result?,
            }
        }
        let durable = self.slots.durable().copied().unwrap_or(self.base);
        self.repair_copies(durable, flags & SYNCING_RESTORED_ROOT != 0)?;
        if is_lost {
            // A new number above every slot keeps the lost commits from ever counting again.
            self.ensure_nobody_reads_after(durable.id.number)?;
            self.publish_durable(Root { id: self.next_id()?, ..durable })?;
        }
        if flags != 0 {
            self.write_flags(0)?;
        }
        Ok(())
    }

    pub(super) fn next_id(&self) -> Result<CommitId> {
        let number = self.slots.next_number();
        if number >= crate::format::Commit::LIMIT {
            return Err(Error::new(
                ErrorKind::TooLarge,
                "the store has used up its commit numbers; `chunkwell copy` resets them",
            ));
        }
        Ok(CommitId { number, nonce: os::random() })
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

    /// Makes both copies hold `durable` on the disk, never writing one unless the other is safe there.
    fn repair_copies(&mut self, durable: Root, a_is_in_doubt: bool) -> Result<()> {
        let (a, b) = (self.slots.get(Slot::A).copied(), self.slots.get(Slot::B).copied());
        if a == Some(durable) && b == a {
            return if a_is_in_doubt { self.restore_a(durable) } else { Ok(()) };
        }
        let newer = if a == Some(durable) { Slot::A } else { Slot::B };
        if a.is_some() && b.is_some() {
            // Whoever wrote the newer copy may not have lived to sync it.
            self.write_root(newer, durable)?;
            self.sync()?;
        }
        if newer == Slot::B {
            return self.restore_a(durable);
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
