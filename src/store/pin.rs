//! A pin keeps writers from reusing the space of one commit.
//!
//! A reader *claims* a commit with a shared lock and then checks that it is still the newest: any
//! writer that could harm it begins later, and sees the claim. It then *confirms* the commit with a
//! second lock. Whoever claims an old commit and sees someone's confirmation knows that it has been
//! claimed without a break, and may use it too. Both locks go when their description is closed.
//!
//! A tag stands in for an unbroken claim: its commit may be used by whoever claims it and then
//! finds the tag in the newest commit.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::wait::{FOREIGN_LOCK_LIMIT, foreign_lock, poll_interval};
use crate::format::Commit;
use crate::format::header::{SEARCH_LOCK, claim_lock, claimed_commit, confirmation_lock};
use crate::format::root::{CommitId, Root};
use crate::os::SharedLocks;
use crate::os::sync::Mutex;
use crate::pager::StoreFile;
use crate::{Error, Result};

pub(crate) enum Pin {
    Locked(SharedLocks, Option<SpareDescriptor>),
    /// Known to this handle alone, for as long as the count is held.
    Unlocked {
        _count: Arc<Commit>,
    },
}

/// The commits that a handle has in use, if the file system cannot keep that list for it.
type UnlockedPins = Mutex<Vec<Weak<Commit>>>;

/// One of the few descriptors that a process lets its pins keep open.
pub(crate) struct SpareDescriptor(());

static SPARE_DESCRIPTORS: AtomicUsize = AtomicUsize::new(8);

impl SpareDescriptor {
    fn take() -> Option<Self> {
        let taken = SPARE_DESCRIPTORS.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        taken.ok().map(|_| Self(()))
    }
}

impl Drop for SpareDescriptor {
    fn drop(&mut self) {
        SPARE_DESCRIPTORS.fetch_add(1, Relaxed);
    }
}

pub(super) fn failed(error: io::Error) -> Error {
    Error::io("lock a commit for reading", error)
}

/// Only another program can be in the way, or for a moment a search on Windows.
fn lock(locks: &mut SharedLocks, file: &StoreFile, byte: u64) -> Result<()> {
    let mut since = None;
    while !locks.try_lock(&file.data, byte).map_err(failed)? {
        let waited = since.get_or_insert_with(Instant::now).elapsed();
        if waited > FOREIGN_LOCK_LIMIT {
            return Err(foreign_lock());
        }
        std::thread::sleep(poll_interval(waited));
    }
    Ok(())
}

impl Pin {
    pub(crate) fn claim(file: &StoreFile, commit: Commit) -> Result<Self> {
        if file.has_locks() {
            let mut locks = SharedLocks::new(&file.data).map_err(failed)?;
            lock(&mut locks, file, claim_lock(commit))?;
            return Ok(Self::Locked(locks, None));
        }
        let pin = Arc::new(commit);
        let pins = file.shared::<UnlockedPins>();
        let mut pins = pins.lock();
        if pins.len() == pins.capacity() {
            pins.retain(|pin| pin.strong_count() > 0);
            let standing = pins.len();
            pins.reserve(standing);
        }
        pins.push(Arc::downgrade(&pin));
        Ok(Self::Unlocked { _count: pin })
    }

    pub(crate) fn claim_newest(file: &StoreFile) -> Result<(Root, Self)> {
        let mut root = file.newest_in(&file.slots())?;
        loop {
            let pin = Self::claim(file, root.id.number)?;
            let claimed = root.id;
            root = file.newest_in(&file.slots())?;
            if root.id == claimed {
                return Ok((root, pin));
            }
        }
    }

    /// Takes the second lock, and closes the descriptor where the locks can do without it.
    pub(crate) fn confirm(&mut self, file: &StoreFile, root: &Root) -> Result<()> {
        let Self::Locked(locks, spare) = self else { return Ok(()) };
        lock(locks, file, confirmation_lock(root.id))?;
        // Deferred commits can follow each other so quickly that a map for each would show.
        *spare = root.is_deferred().then(SpareDescriptor::take).flatten();
        if spare.is_none() {
            locks.close_descriptor(&file.data);
        }
        Ok(())
    }

    /// Whether it keeps a descriptor open, other than one of the few spare ones.
    pub(crate) fn costs_a_descriptor(&self) -> bool {
        matches!(self, Self::Locked(locks, None) if locks.has_descriptor())
    }

    /// Whether a pin has confirmed the commit. Without locks there are no confirmations.
    pub(crate) fn is_confirmed(file: &StoreFile, id: CommitId) -> Result<bool> {
        let byte = confirmation_lock(id);
        Ok(file.has_locks()
            && !file.data.locked_bytes(byte..byte + 1, SEARCH_LOCK).map_err(failed)?.is_empty())
    }

    /// The claimed commits in a range, in order. `search` finds the locked bytes in a range.
    pub(super) fn claims_in(
        commits: Range<Commit>,
        search: impl FnOnce(Range<u64>) -> io::Result<Vec<u64>>,
    ) -> Result<Vec<Commit>> {
        let claims = search(claim_lock(commits.start)..claim_lock(commits.end));
        let claims = claims.map_err(|error| Error::io("look for readers", error))?;
        Ok(claims.into_iter().map(claimed_commit).collect())
    }

    /// Every claimed commit, in order.
    pub(crate) fn list(file: &StoreFile) -> Result<Vec<Commit>> {
        if file.has_locks() {
            let search = |bytes| file.data.locked_bytes(bytes, SEARCH_LOCK);
            return Self::claims_in(Commit(0)..Commit::LIMIT, search);
        }
        let mut pins: Vec<_> = file
            .shared::<UnlockedPins>()
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .map(|pin| *pin)
            .collect();
        pins.sort_unstable();
        pins.dedup();
        Ok(pins)
    }
}
