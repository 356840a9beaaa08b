//! Syncing deferred commits, and trimming the file when a handle closes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::workspace::Workspace;
use super::writer::Writer;
use crate::format::features::Features;
use crate::format::root::Slot;
use crate::format::{DATA_START, Extent};
use crate::space::Checkpoint;
use crate::store::handle::Handle;
use crate::store::options::{Durability, Safeguard};
use crate::store::self_wait::Begun;
use crate::store::wait::Wait;
use crate::{Error, ErrorKind, Result};

/// Closes the handle when its last user goes: a store or a write transaction.
pub(in crate::store) struct Owner(pub(in crate::store) Arc<Handle>);

impl Drop for Owner {
    fn drop(&mut self) {
        // The wait is bounded because this very thread may be writing through another handle.
        let _ = close(&self.0, Wait::within(Duration::from_secs(1)));
    }
}

/// Nothing, if the time ran out.
pub(in crate::store) fn sync(handle: &Arc<Handle>, wait: Wait) -> Result<Option<()>> {
    let slots = handle.file.slots();
    let is_durable = slots.copies_agree() && slots.newest(&[]) == slots.get(Slot::A);
    let owes_a_sync = &handle.local().deferred;
    let has_unsynced = owes_a_sync.load(Relaxed) || handle.forked_commits.needs_a_sync();
    let is_settled = is_durable && !has_unsynced && !handle.poisoned.load(Relaxed);
    if handle.refusal.is_some() || is_settled {
        return Ok(Some(()));
    }
    let Some(mut writer) = Writer::acquire(handle, wait)? else { return Ok(None) };
    handle.local().wrote.store(true, Relaxed);
    writer.make_durable()?;
    if owes_a_sync.load(Relaxed) {
        // Someone else has synced this handle's commits, or failed to and rolled them back.
        // Linux reports a failure to each description, so ask on this one.
        writer.sync()?;
        owes_a_sync.store(false, Relaxed);
    }
    Ok(Some(()))
}

/// Nothing, if the time ran out.
pub(in crate::store) fn close(handle: &Arc<Handle>, wait: Wait) -> Result<Option<()>> {
    handle.release();
    let local = handle.local();
    let owes_a_sync = local.deferred.load(Relaxed) || handle.forked_commits.needs_a_sync();
    if !local.wrote.load(Relaxed) && !owes_a_sync {
        return Ok(Some(()));
    }
    if let Some(transaction) = Begun::on(&handle.file) {
        // The sync must wait for that transaction, but what is lost already can be said now.
        if let Some(state) = local.writer.take(Wait::Never) {
            let receipt = state.receipt;
            local.writer.give_back(state);
            let standing = handle.file.newest_in(&handle.file.slots())?.id.number;
            handle.ensure_commits_survive(receipt, standing)?;
        }
        transaction.drop_later(Owner(handle.clone()));
        return Ok(Some(()));
    }
    // An idle handle outlives its file's contents easily, and the header is read through a map.
    if handle.file.len()? < DATA_START {
        return Err(Error::corrupt("another program has cut the file short"));
    }
    if owes_a_sync && sync(handle, wait)?.is_none() {
        return Ok(None);
    }
    if !handle.trims_on_close || handle.poisoned.load(Relaxed) {
        return Ok(Some(()));
    }
    let trimmed = trim(handle);
    local.wrote.store(false, Relaxed);
    match trimmed {
        // Trimming may need a page for its log, and nothing is lost without it.
        Err(error) if error.kind() == ErrorKind::DiskFull && !handle.poisoned.load(Relaxed) => {
            Ok(Some(()))
        }
        result => result.map(Some),
    }
}

/// Closes a store that nobody else has open, and gives it features that this version may not know.
pub(in crate::store) fn close_needing(handle: &Arc<Handle>, features: Features) -> Result<()> {
    close(handle, Wait::Forever)?;
    if features == Features::NONE {
        return Ok(());
    }
    Writer::acquire(handle, Wait::Forever)?.map_or(Ok(()), |mut writer| writer.require(features))
}

/// One commit moves the log out of the way, and the next finds the old log free.
pub(in crate::store) const TRIM_COMMITS: usize = 2;

/// Cuts the file back to the end of its data and its reserve, unless someone is writing.
fn trim(handle: &Arc<Handle>) -> Result<()> {
    for commits_left in (0..=TRIM_COMMITS).rev() {
        let Some(work) = Workspace::begin(handle, Wait::Never)? else { break };
        if work.trim(commits_left > 0)? {
            break;
        }
    }
    Ok(())
}

impl Workspace {
    /// Cuts the file, or makes a commit after which more can be cut and returns false.
    pub(super) fn trim(mut self, may_commit: bool) -> Result<bool> {
        let (base, tuning) = (self.writer.base, self.writer.handle.tuning);
        let shortest = self.space.end_without_log() + self.missing_reserve();
        if may_commit && base.end.saturating_sub(shortest) > tuning.growth_bytes {
            self.commit(base.main, base.catalog, Durability::Durable, Checkpoint::Now)?;
            return Ok(false);
        }
        let len = if self.has_holes() { self.space.reserve() } else { 0 };
        let reserve = Extent { offset: self.space.end(), len };
        if self.pager.limit() > base.end.max(reserve.end()) {
            // An older root on the disk could name a greater end.
            self.writer.make_durable()?;
            if tuning.keeps(Safeguard::SyncBeforeCut) {
                self.writer.sync_both_copies()?;
            }
            // Windows refuses while any map reaches further, and then the file just stays longer.
            self.pager.unmap();
            self.pager.file.release_map();
            let _ = self.pager.file.data.truncate(base.end.max(reserve.end()));
            self.allocate(reserve)?;
        }
        Ok(true)
    }
}
