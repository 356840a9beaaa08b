//! Decides which copying reads go past the page cache.
//!
//! An epoch reads each sample once. So a fixed share of the data hits the cache as often as its size
//! allows, where eviction would hit less and push everything else out. The share is the start of
//! each file, on which all workers agree without talking.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use super::budget::{Budget, CountedFile};
use super::need::Need;
use crate::os::{DataFile, FileSystem};

/// While nothing turns out to be in the cache, one read in this many asks.
const PROBE_PERIOD: u32 = 31;

/// How the calls that copy values read them. Those that borrow always use the page cache.
///
/// ```
/// use chunkwell::{Io, Store};
/// # let dir = tempfile::tempdir()?;
/// let store = Store::options().create(true).io(Io::Auto).open(dir.path().join("data.cw"))?;
/// assert_eq!(store.stats()?.io, Io::Cached); // It fits in memory.
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Io {
    /// Through the cache if all the stores that the process reads fit in its memory. If not, a
    /// fixed share of each is cached, as is what is read again soon, and the rest is read directly.
    #[default]
    Auto,
    /// Through the page cache.
    Cached,
    /// Past the page cache, where the system and the file system allow it.
    Direct,
}

impl std::fmt::Display for Io {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Cached => "cached",
            Self::Direct => "direct",
        })
    }
}

pub(super) struct Router {
    io: Io,
    pub(super) file: Arc<CountedFile>,
    is_refused: AtomicBool,
    reads_until_probe: AtomicU32,
}

impl Router {
    pub(super) fn new(data: &DataFile, io: Io, budget: &Arc<Budget>) -> std::io::Result<Self> {
        // A network file system has no other read-ahead, and opening the file again drops its pages.
        let is_remote = matches!(data.file_system(), FileSystem::Nfs | FileSystem::Fuse);
        let is_refused = !cfg!(target_os = "linux") || (is_remote && io == Io::Auto);
        Ok(Self {
            io,
            file: budget.count(data.id()?),
            is_refused: is_refused.into(),
            reads_until_probe: AtomicU32::new(0),
        })
    }

    /// Says how much of the file is being read.
    pub(super) fn set_len(&self, len: u64) {
        self.file.set_len(len);
        if self.is_on() {
            // Made now, so that workers that are forked later share it.
            self.file.budget.history();
        }
    }

    pub(super) fn refuse(&self) {
        self.is_refused.store(true, Relaxed);
    }

    /// Whether any read may be direct.
    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.is_wanted() && !self.is_refused.load(Relaxed)
    }

    #[inline]
    fn is_wanted(&self) -> bool {
        self.io == Io::Direct || (self.io == Io::Auto && !self.file.budget.fits())
    }

    #[inline]
    pub(super) fn may_be_direct(&self, need: Need) -> bool {
        self.is_on()
            && need.is_durable
            && (self.io == Io::Direct
                || need.extent.offset >= self.file.budget.share_of(self.file.len()))
    }

    /// Keeps the read that a prefetch is for from going to the disk again.
    #[inline]
    pub(super) fn note_prefetch(&self, need: Need) {
        if self.may_be_direct(need)
            && let Some(history) = self.file.budget.history()
        {
            history.note_prefetch(self.file.id, need.extent.offset);
        }
    }

    /// Decides for a read that is about to be made, and learns from it.
    pub(super) fn is_direct(&self, data: &DataFile, need: Need) -> bool {
        if !self.may_be_direct(need) {
            return false;
        }
        let (CountedFile { budget, id, .. }, extent) = (&*self.file, need.extent);
        let Some(history) = budget.history() else { return false };
        let window = budget.memory - budget.share_of(budget.memory);
        !history.take_prefetch(*id, extent.offset)
            && (self.io == Io::Direct
                || !(history.is_reread(*id, extent, window) || self.is_resident(data, need)))
    }

    fn is_resident(&self, data: &DataFile, need: Need) -> bool {
        let left = self.reads_until_probe.load(Relaxed);
        let is_probed = left == 0 || need.seen;
        let is_resident = is_probed && data.is_cached(need.extent.offset..need.extent.end());
        let left = if is_resident { 0 } else { left.checked_sub(1).unwrap_or(PROBE_PERIOD) };
        self.reads_until_probe.store(left, Relaxed);
        is_resident
    }

    /// The way in which most of the file is read, and why.
    pub(super) fn explain(&self) -> (Io, String) {
        let budget = &self.file.budget;
        let sizes = format!(
            "the stores being read have {} MB, and the memory is {} MB",
            budget.total() / 1_000_000,
            budget.memory / 1_000_000
        );
        match (self.io, self.is_wanted(), self.is_on()) {
            (_, true, false) => (Io::Cached, "direct reads are not available for this file".into()),
            (Io::Auto, false, _) => (Io::Cached, "the stores being read fit in memory".into()),
            (Io::Auto, ..) => {
                (Io::Direct, format!("{sizes}, so {}% of each is cached", budget.share_of(100)))
            }
            (io, ..) => (io, "the store was opened so".into()),
        }
    }
}
