//! A pin keeps writers from reusing the space of one commit.
//!
//! A reader *claims* a commit with a shared lock and then checks that it is still the newest: any
//! writer that could harm it begins later, and sees the claim. It then *confirms* the commit with a
//! second lock. Whoever claims an old commit and sees someone's confirmation knows that it has been
//! claimed without a break, and may use it too. Both locks go when their description is closed.

use std::io;
use std::sync::{Arc, Weak};

use crate::format::Commit;
use crate::format::header::{
    ALL_CLAIMS, SEARCH_LOCK, claim_lock, claimed_commit, confirmation_lock,
};
use crate::format::root::{CommitId, Root};
use crate::os::sync::Mutex;
use crate::os::{DataFile, SharedLocks, means_no_locks};
use crate::pager::StoreFile;
use crate::{Error, Result};

pub(crate) enum Pin {
    Locked(SharedLocks),
    /// Known to this handle alone, for as long as the count is held.
    Unlocked(Arc<Commit>),
}

/// The commits that a handle has in use, if the file system cannot keep that list for it.
type UnlockedPins = Mutex<Vec<Weak<Commit>>>;

fn failed(error: io::Error) -> Error {
    Error::io("lock a commit for reading", error)
}

/// Decided once, at open: a lock that fails later must be an error and not a read without a pin.
pub(super) fn locks_work(data: &DataFile) -> Result<bool> {
    match SharedLocks::new(data).map_err(failed)?.lock(data, SEARCH_LOCK + 2) {
        Ok(()) => Ok(true),
        Err(error) if means_no_locks(&error) => Ok(false),
        Err(error) => Err(failed(error)),
    }
}

impl Pin {
    pub(crate) fn claim(file: &StoreFile, commit: Commit) -> Result<Self> {
        if file.has_locks() {
            let mut locks = SharedLocks::new(&file.data).map_err(failed)?;
            locks.lock(&file.data, claim_lock(commit)).map_err(failed)?;
            return Ok(Self::Locked(locks));
        }
        let pin = Arc::new(commit);
        let pins = file.shared::<UnlockedPins>();
        let mut pins = pins.lock();
        pins.retain(|pin| pin.strong_count() > 0);
        pins.push(Arc::downgrade(&pin));
        Ok(Self::Unlocked(pin))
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

    pub(crate) fn confirm(&mut self, file: &StoreFile, id: CommitId) -> Result<()> {
        match self {
            Self::Locked(locks) => locks.lock(&file.data, confirmation_lock(id)).map_err(failed),
            Self::Unlocked(_) => Ok(()),
        }
    }

    /// Whether another pin has confirmed the commit that this one claims.
    pub(crate) fn is_confirmed_by_another(&self, file: &StoreFile, id: CommitId) -> Result<bool> {
        match self {
            Self::Locked(locks) => {
                let byte = confirmation_lock(id);
                Ok(!locks
                    .others(&file.data, byte..byte + 1, SEARCH_LOCK)
                    .map_err(failed)?
                    .is_empty())
            }
            // Without locks there are no confirmations, and another claim proves nothing.
            Self::Unlocked(_count) => Ok(false),
        }
    }

    /// Every claimed commit, in order.
    pub(crate) fn list(file: &StoreFile) -> Result<Vec<Commit>> {
        if file.has_locks() {
            let claims = SharedLocks::new(&file.data)
                .and_then(|locks| locks.others(&file.data, ALL_CLAIMS, SEARCH_LOCK));
            return Ok(claims.map_err(failed)?.into_iter().map(claimed_commit).collect());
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
