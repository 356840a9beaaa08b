//! The right to write: this handle's writer lock and the file's, held together.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::format::Commit;
use crate::format::header::{
    ALL_CLAIMS, SEARCH_LOCK, WRITER_LOCK, claimed_commit, confirmations_after,
};
use crate::format::root::{Root, Slots};
use crate::os::{ExclusiveLock, Process, Wait};
use crate::pager::StoreFile;
use crate::store::handle::{Handle, WriterState};
use crate::store::pin::Pin;
use crate::{Error, ErrorKind, Result};

pub(super) struct Writer {
    pub(super) handle: Arc<Handle>,
    pub(super) state: WriterState,
    /// The root slots, which nobody else changes now, and the commit that stands in them.
    pub(super) slots: Slots,
    pub(super) base: Root,
    pub(super) process: Process,
}

fn failed(error: std::io::Error) -> Error {
    Error::io("lock the store for writing", error)
}

pub(in crate::store) fn busy() -> Error {
    Error::new(
        ErrorKind::Busy,
        "another write transaction is still in progress; wait for it to end",
    )
}

impl Writer {
    /// Takes the locks and mends what an earlier writer left undone. Nothing, if the time ran out.
    pub(super) fn acquire(handle: &Arc<Handle>, wait: Wait) -> Result<Option<Self>> {
        if let Some((kind, reason)) = handle.refusal {
            return Err(Error::new(kind, reason));
        }
        let Some(state) = handle.local().writer.take(wait) else { return Ok(None) };
        // From here on, dropping `writer` releases whatever has been taken. Its base is set below.
        let (slots, base) = (Slots([None; 4]), Root::first(0, 0));
        let mut writer =
            Self { handle: handle.clone(), state, slots, base, process: Process::current() };
        if handle.poisoned.load(Relaxed) {
            let message = "a sync failed or commits were lost, so this handle writes no more; check the disk and open the store again";
            return Err(Error::new(ErrorKind::Poisoned, message));
        }
        let file = &handle.file;
        if file.has_locks() {
            let lock = match &mut writer.state.lock {
                Some(lock) => lock,
                none => none.insert(ExclusiveLock::new(&file.data, WRITER_LOCK).map_err(failed)?),
            };
            if !lock.lock(&file.data, wait).map_err(failed)? {
                return Ok(None);
            }
        }
        // The handle's own cached snapshot would hold space back for nobody.
        handle.release();
        writer.recover()?;
        Ok(Some(writer))
    }

    pub(super) fn file(&self) -> &Arc<StoreFile> {
        &self.handle.file
    }

    /// The commits whose space must not be reused, in order.
    pub(super) fn pinned(&self) -> Result<Vec<Commit>> {
        let mut pinned = match &self.state.lock {
            Some(lock) => {
                let claims =
                    lock.others(&self.file().data, ALL_CLAIMS, SEARCH_LOCK).map_err(failed)?;
                claims.into_iter().map(claimed_commit).collect()
            }
            None => Pin::list(self.file())?,
        };
        if pinned.last().is_some_and(|&last| last > self.base.id.number) {
            self.ensure_nobody_reads_after(self.base.id.number)?;
        }
        pinned.extend([self.base.base.number, self.base.id.number]);
        pinned.sort_unstable();
        Ok(pinned)
    }

    /// Going on from `commit` reuses the space of later ones that have been lost.
    pub(super) fn ensure_nobody_reads_after(&self, commit: Commit) -> Result<()> {
        let is_read = match &self.state.lock {
            Some(lock) => !lock
                .others(&self.file().data, confirmations_after(commit), SEARCH_LOCK)
                .map_err(failed)?
                .is_empty(),
            None => Pin::list(self.file())?.last().is_some_and(|&last| last > commit),
        };
        if is_read {
            let message = format!(
                "the commits after number {} are damaged, but a snapshot of one is still open; \
                 close the other handles on the store and try again",
                commit.0
            );
            return Err(Error::corrupt(message));
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // In a forked child, both locks are still the parent's.
        if self.process.is_current() {
            let mut state = std::mem::take(&mut self.state);
            // If unlocking fails, closing the description does it.
            state.lock = state.lock.filter(|lock| lock.unlock().is_ok());
            self.handle.local().writer.give_back(state);
        }
    }
}
