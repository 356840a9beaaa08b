//! Keeps two fetches of one range apart: among threads by a set, and among processes by a lock on
//! the cache file for each run of units. Only whoever has claimed a missing unit writes it.
//!
//! The kernel drops the locks of a process that is killed, and a forked child has none of them.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::cache::CacheFile;
use crate::os::UninheritedLocks;

/// The lock of unit 0. It is past the end of the file, since Windows lets nobody read what is locked.
const FIRST_LOCK: u64 = 1 << 61;

/// The units of one file that this process is fetching.
#[derive(Default)]
pub(super) struct Claims {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    units: HashSet<u64>,
    /// Open only while there are claims, so that an idle store holds no descriptor for it.
    locks: Option<UninheritedLocks>,
}

/// A run of missing units, which are this value's to fetch until it is dropped.
pub(super) struct Claim {
    claims: Arc<Claims>,
    pub(super) units: Range<u64>,
}

fn lock_of(units: &Range<u64>) -> Range<u64> {
    FIRST_LOCK + units.start..FIRST_LOCK + units.end
}

impl Claims {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Claims the runs among `units` that are missing and that nobody is fetching. No run crosses
    /// a multiple of `longest`.
    pub(super) fn claim(
        self: &Arc<Self>,
        file: &CacheFile,
        units: Range<u64>,
        longest: u64,
        claimed: &mut Vec<Claim>,
    ) -> io::Result<()> {
        let (mut state, mut next) = (self.state(), units.start);
        while next < units.end {
            let is_free = |unit: &u64| !file.has(*unit) && !state.units.contains(unit);
            let Some(start) = (next..units.end).find(is_free) else { break };
            let most = units.end.min((start / longest + 1).saturating_mul(longest));
            next = (start..most).find(|unit| !is_free(unit)).unwrap_or(most);
            let run = start..next.max(start + 1);
            let locks = match &mut state.locks {
                Some(locks) => locks.get()?,
                none => none.insert(UninheritedLocks::new(&file.data)?).get()?,
            };
            if !locks.try_lock_range(lock_of(&run))? {
                continue;
            }
            if run.clone().any(|unit| file.has(unit)) {
                // Another process has finished some of them since we looked.
                locks.unlock_range(lock_of(&run))?;
                next = start;
                continue;
            }
            state.units.extend(run.clone());
            claimed.push(Claim { claims: Arc::clone(self), units: run });
        }
        state.close_if_idle();
        Ok(())
    }

    /// Waits while this process is fetching `unit`, for at most `limit`. Returns whether it was.
    pub(super) fn wait_for(&self, unit: u64, limit: Duration) -> bool {
        let state = self.state();
        let is_ours = state.units.contains(&unit);
        drop(self.ended.wait_timeout_while(state, limit, |state| state.units.contains(&unit)));
        is_ours
    }
}

impl State {
    fn close_if_idle(&mut self) {
        self.locks.take_if(|_| self.units.is_empty());
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = self.claims.state();
        let locks = state.locks.as_ref().and_then(|locks| locks.get().ok());
        // A lock that stays goes with the descriptor.
        let _ = locks.map(|locks| locks.unlock_range(lock_of(&self.units)));
        for unit in self.units.clone() {
            state.units.remove(&unit);
        }
        state.close_if_idle();
        self.claims.ended.notify_all();
    }
}
