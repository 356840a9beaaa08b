//! The writer's lock within a process.
//!
//! It is a value that one holder at a time takes away and brings back. Unlike a mutex's guard, that
//! value can move to another thread, and so can a write transaction.

use std::sync::PoisonError;
use std::time::Instant;

use crate::os::Wait;
use crate::os::sync::{Condvar, WaitMutex};

pub(crate) struct Gate<T> {
    slot: WaitMutex<Option<T>>,
    returned: Condvar,
}

impl<T> Gate<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { slot: WaitMutex::new(Some(value)), returned: Condvar::new() }
    }

    /// Nothing, if the time ran out.
    pub(crate) fn take(&self, wait: Wait) -> Option<T> {
        let mut slot = unpoisoned(self.slot.lock());
        while slot.is_none() {
            slot = match wait {
                Wait::Forever => unpoisoned(self.returned.wait(slot)),
                Wait::Until(deadline) => {
                    let left = deadline.checked_duration_since(Instant::now());
                    let left = left.filter(|left| !left.is_zero())?;
                    unpoisoned(self.returned.wait_timeout(slot, left)).0
                }
            };
        }
        slot.take()
    }

    pub(crate) fn give_back(&self, value: T) {
        *unpoisoned(self.slot.lock()) = Some(value);
        self.returned.notify_one();
    }
}

/// The slot is always whole, so a panic elsewhere does not matter to it.
fn unpoisoned<G>(locked: Result<G, PoisonError<G>>) -> G {
    locked.unwrap_or_else(PoisonError::into_inner)
}
