//! The writer's lock within a process.
//!
//! It is a value that one holder at a time takes away and brings back. Unlike a mutex's guard, that
//! value can move to another thread, and so can a write transaction.

use std::time::Instant;

use crate::os::Wait;
use crate::os::sync::{Condvar, Mutex};

pub(crate) struct Gate<T> {
    slot: Mutex<Option<T>>,
    returned: Condvar,
}

impl<T> Gate<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { slot: Mutex::new(Some(value)), returned: Condvar::default() }
    }

    /// Nothing, if the time ran out.
    pub(super) fn take(&self, wait: Wait) -> Option<T> {
        let mut slot = self.slot.lock();
        while slot.is_none() {
            slot = match wait {
                Wait::Forever => self.returned.wait(slot, None),
                Wait::Until(deadline) if Instant::now() < deadline => {
                    self.returned.wait(slot, Some(deadline))
                }
                Wait::Until(_) => break,
            };
        }
        slot.take()
    }

    pub(super) fn give_back(&self, value: T) {
        *self.slot.lock() = Some(value);
        self.returned.notify_one();
    }
}
