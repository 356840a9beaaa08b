//! The memory that a process may use, beside the size of all the files that it reads.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use super::history::History;
use crate::os::sync::{Mutex, once, take_inherited};
use crate::os::{self, PerProcess};

/// Files fit if they take at most so many percent of the memory. If they do not, the page cache
/// gets a smaller share, which leaves room for trees, rereads and the program itself.
const FITTING_PERCENT: u64 = 90;
const CACHED_PERCENT: u64 = 70;

type FileId = (u64, u64);

/// The memory that the files of some handles share. A process has one, unless a test makes more.
#[cfg_attr(not(feature = "testing"), allow(unreachable_pub))]
pub struct Budget {
    pub(super) memory: u64,
    fitting_bytes: u64,
    total: AtomicU64,
    files: PerProcess<Mutex<HashMap<FileId, Weak<CountedFile>>>>,
    history: OnceLock<Option<History>>,
}

impl Budget {
    /// As if the machine had so many bytes of memory.
    #[cfg_attr(not(feature = "testing"), allow(unreachable_pub))]
    pub fn new(memory: u64) -> Arc<Self> {
        Arc::new(Self {
            memory,
            fitting_bytes: memory / 100 * FITTING_PERCENT,
            total: AtomicU64::new(0),
            files: PerProcess::new(Mutex::default()),
            history: OnceLock::new(),
        })
    }

    pub(crate) fn of_process() -> &'static Arc<Self> {
        static BUDGET: OnceLock<Arc<Budget>> = OnceLock::new();
        once(&BUDGET, || Self::new(os::memory_limit().unwrap_or(u64::MAX)))
    }

    pub(super) fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    #[inline]
    pub(super) fn fits(&self) -> bool {
        self.total() <= self.fitting_bytes
    }

    /// The cached share of `len` bytes.
    pub(super) fn share_of(&self, len: u64) -> u64 {
        let room = u128::from(self.memory / 100 * CACHED_PERCENT);
        (u128::from(len) * room / u128::from(self.total().max(1))).min(len.into()) as u64
    }

    /// Nothing, if there is no memory for it.
    pub(super) fn history(&self) -> Option<&History> {
        once(&self.history, || History::new(self.memory)).as_ref()
    }

    fn files(&self) -> &Mutex<HashMap<FileId, Weak<CountedFile>>> {
        self.files.get(|parent| Mutex::new(take_inherited(parent)))
    }

    /// A file counts once, however many handles have it open.
    pub(super) fn count(self: &Arc<Self>, id: FileId) -> Arc<CountedFile> {
        let mut files = self.files().lock();
        files.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let file = Arc::new(CountedFile { budget: self.clone(), id, len: AtomicU64::new(0) });
            files.insert(id, Arc::downgrade(&file));
            file
        })
    }
}

impl std::fmt::Debug for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Budget").field("memory", &self.memory).finish_non_exhaustive()
    }
}

/// A file's part of the total, for as long as it is open.
pub(super) struct CountedFile {
    pub(super) budget: Arc<Budget>,
    pub(super) id: FileId,
    len: AtomicU64,
}

impl CountedFile {
    pub(super) fn len(&self) -> u64 {
        self.len.load(Relaxed)
    }

    pub(super) fn set_len(&self, len: u64) {
        self.budget.total.fetch_add(len.wrapping_sub(self.len.swap(len, Relaxed)), Relaxed);
    }
}

impl Drop for CountedFile {
    fn drop(&mut self) {
        self.set_len(0);
        let mut files = self.budget.files().lock();
        if files.get(&self.id).is_some_and(|file| file.strong_count() == 0) {
            files.remove(&self.id);
        }
    }
}
