//! The writer's lock among the threads that share a handle.
//!
//! It is a value that one holder at a time takes away and brings back. Unlike a mutex's guard, that
//! value can move to another thread, and so can a write transaction. Waiters are served in order. A
//! newcomer may pass them, which saves a thread switch, until the first has waited too long.

use std::collections::VecDeque;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::wait::Wait;
use crate::os::sync::{Condvar, WaitMutex};

/// Loom needs every run to take the same branches, so there the clock decides nothing.
const STARVED_AFTER: Duration = Duration::from_millis(if cfg!(chunkwell_loom) { 0 } else { 4 });

pub(super) struct WriterLock<T> {
    slot: WaitMutex<Slot<T>>,
}

struct Slot<T> {
    value: Option<T>,
    queue: VecDeque<Arc<Waiter>>,
}

struct Waiter {
    since: Instant,
    wake: Condvar,
}

impl<T> WriterLock<T> {
    pub(super) fn new(value: T) -> Self {
        Self { slot: WaitMutex::new(Slot { value: Some(value), queue: VecDeque::new() }) }
    }

    /// Nothing, if the time ran out.
    pub(super) fn take(&self, wait: Wait) -> Option<T> {
        let mut slot = unpoisoned(self.slot.lock());
        let may_pass = |first: &Arc<Waiter>| first.since.elapsed() < STARVED_AFTER;
        if slot.value.is_some() && slot.queue.front().is_none_or(may_pass) {
            return slot.value.take();
        }
        let since = wait.since().unwrap_or_else(Instant::now);
        let waiter = Arc::new(Waiter { since, wake: Condvar::new() });
        let place = slot.queue.partition_point(|other| other.since <= since);
        slot.queue.insert(place, waiter.clone());
        let value = loop {
            if slot.value.is_some() && Arc::ptr_eq(&slot.queue[0], &waiter) {
                break slot.value.take();
            }
            slot = match wait.left() {
                None => unpoisoned(waiter.wake.wait(slot)),
                Some(Duration::ZERO) => break None,
                Some(left) => unpoisoned(waiter.wake.wait_timeout(slot, left)).0,
            };
        };
        // The first waiter leaves only when the value is taken, so the next is woken on its return.
        slot.queue.retain(|other| !Arc::ptr_eq(other, &waiter));
        value
    }

    pub(super) fn give_back(&self, value: T) {
        let mut slot = unpoisoned(self.slot.lock());
        slot.value = Some(value);
        let first = slot.queue.front().cloned();
        drop(slot);
        if let Some(first) = first {
            first.wake.notify_one();
        }
    }
}

/// The slot is always whole, so a panic elsewhere does not matter to it.
fn unpoisoned<G>(locked: Result<G, PoisonError<G>>) -> G {
    locked.unwrap_or_else(PoisonError::into_inner)
}
