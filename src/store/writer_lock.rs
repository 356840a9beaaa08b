//! The writer's lock within a process.
//!
//! It is a value that one holder at a time takes away and brings back. Unlike a mutex's guard, that
//! value can move to another thread, and so can a write transaction.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use crate::os::Wait;
use crate::os::sync::{Condvar, WaitMutex};

pub(crate) struct WriterLock<T> {
    slot: WaitMutex<Slot<T>>,
    returned: Condvar,
}

struct Slot<T> {
    value: Option<T>,
    /// Counted because waking nobody is still a system call.
    waiting: usize,
}

impl<T> WriterLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            slot: WaitMutex::new(Slot { value: Some(value), waiting: 0 }),
            returned: Condvar::new(),
        }
    }

    /// Nothing, if the time ran out.
    pub(crate) fn take(&self, wait: Wait) -> Option<T> {
        let mut slot = unpoisoned(self.slot.lock());
        slot.waiting += 1;
        while slot.value.is_none() {
            slot = match wait {
                Wait::Forever => unpoisoned(self.returned.wait(slot)),
                Wait::Until(deadline) => match deadline.saturating_duration_since(Instant::now()) {
                    Duration::ZERO => break,
                    left => unpoisoned(self.returned.wait_timeout(slot, left)).0,
                },
            };
        }
        slot.waiting -= 1;
        slot.value.take()
    }

    pub(crate) fn give_back(&self, value: T) {
        let mut slot = unpoisoned(self.slot.lock());
        slot.value = Some(value);
        let is_awaited = slot.waiting > 0;
        drop(slot);
        if is_awaited {
            self.returned.notify_one();
        }
    }
}

/// The slot is always whole, so a panic elsewhere does not matter to it.
fn unpoisoned<G>(locked: Result<G, PoisonError<G>>) -> G {
    locked.unwrap_or_else(PoisonError::into_inner)
}
