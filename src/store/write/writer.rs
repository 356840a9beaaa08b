//! The right to write: this handle's writer lock and the file's, held together.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::format::Commit;
use crate::format::features::Features;
use crate::format::header::{SEARCH_LOCK, confirmations_after};
use crate::format::root::{Root, Slots};
use crate::os::Process;
use crate::pager::StoreFile;
use crate::store::file_lock::{FileLock, failed};
use crate::store::handle::{Handle, WriterState};
use crate::store::options::Safeguard;
use crate::store::pin::Pin;
use crate::store::pin_list::PinList;
use crate::store::self_wait::refuse_self_wait;
use crate::store::wait::Wait;
use crate::{Error, ErrorKind, Result};

pub(super) struct Writer {
    pub(super) handle: Arc<Handle>,
    pub(super) state: WriterState,
    /// The root slots, which nobody else changes now, and the commit that stands in them.
    pub(super) slots: Slots,
    pub(super) base: Root,
    /// Those of page 0 and of the base together.
    pub(super) features: Features,
    pub(super) process: Process,
}

impl Writer {
    /// Takes the locks and mends what an earlier writer left undone. Nothing, if the time ran out.
    pub(super) fn acquire(handle: &Arc<Handle>, wait: Wait) -> Result<Option<Self>> {
        if let Some((kind, reason)) = handle.refusal {
            return Err(Error::new(kind, reason));
        }
        if !matches!(wait, Wait::Never) {
            refuse_self_wait(&handle.file)?;
        }
        let Some(state) = handle.local().writer.take(wait) else { return Ok(None) };
        // From here on, dropping `writer` releases whatever has been taken. Its base is set below.
        let (slots, base, features) = (Slots([None; 4]), Root::first(0, 0), Features::NONE);
        let mut writer = Self {
            handle: handle.clone(),
            state,
            slots,
            base,
            features,
            process: Process::current(),
        };
        if handle.poisoned.load(Relaxed) {
            let message = "a sync failed or commits were lost, so this handle writes no more; check the disk and open the store again";
            return Err(Error::new(ErrorKind::Poisoned, message));
        }
        let file = &handle.file;
        if file.has_locks() {
            let lock = match &mut writer.state.lock {
                Some(lock) => lock,
                none => none.insert(FileLock::new(&file.data)?),
            };
            if !lock.acquire(file, wait)? {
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

    /// The commits whose space must not be reused, in order. Nothing, if the tags cannot be read,
    /// and any commit may be among them.
    pub(super) fn pinned(&mut self) -> Result<Option<Vec<Commit>>> {
        let knows_tags = !self.features.contains(Features::TAGS) || self.read_tags()?;
        let (readers, tuning) = (self.readers()?, &self.handle.tuning);
        if !knows_tags && tuning.keeps(Safeguard::NoReclaimingWithoutTags) {
            return Ok(None);
        }
        let tags = self.state.tags.commits();
        if tags.is_empty() || !tuning.keeps(Safeguard::TagsArePins) {
            return Ok(Some(readers));
        }
        // Only those that are no older than the oldest reader need sorting.
        let older = tags.partition_point(|&tag| tag < readers[0]);
        let mut pinned = [tags, &readers].concat();
        pinned[older..].sort();
        Ok(Some(pinned))
    }

    /// Brings the tags' pins up to date. Returns false if they cannot be read.
    fn read_tags(&mut self) -> Result<bool> {
        let tuning = &self.handle.tuning;
        let durable =
            self.slots.durable().filter(|_| tuning.keeps(Safeguard::TagsOfTheDurableCommit));
        let roots = [&self.base, durable.unwrap_or(&self.base)];
        if self.state.tags.is_of(roots) {
            return Ok(true);
        }
        if tuning.keeps(Safeguard::SearchAfterTagsChange) {
            // A tag that has gone may have readers that no search has seen.
            self.state.pins = PinList::default();
        }
        self.state.tags.read(&self.handle.file, roots)
    }

    /// The commits that snapshots hold, with the base and the durable one, in order.
    pub(super) fn readers(&mut self) -> Result<Vec<Commit>> {
        let (file, WriterState { lock, pins, .. }) = (&self.handle.file, &mut self.state);
        let (durable, base) = (self.base.base.number, self.base.id.number);
        let pinned = if let Some(lock) = lock {
            let locks = lock.locks(&file.data).map_err(failed)?;
            let search = |bytes| locks.locked_bytes(bytes, SEARCH_LOCK);
            pins.update(durable, base, |commits| Pin::claims_in(commits, search))?
        } else {
            let mut pinned = Pin::list(file)?;
            pinned.extend([durable, base]);
            pinned.sort();
            pinned
        };
        if pinned.last().is_some_and(|&last| last > base) {
            self.ensure_nobody_reads_after(base)?;
        }
        Ok(pinned)
    }

    /// Going on from `commit` reuses the space of later ones that have been lost.
    pub(super) fn ensure_nobody_reads_after(&self, commit: Commit) -> Result<()> {
        let is_read = match &self.state.lock {
            Some(lock) => !lock
                .locks(&self.file().data)
                .and_then(|locks| locks.locked_bytes(confirmations_after(commit), SEARCH_LOCK))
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
            state.lock = state.lock.filter(|lock| lock.release().is_ok());
            self.handle.local().writer.give_back(state);
        }
    }
}
