//! The writer's lock between handles, and the queue that makes it fair.
//!
//! One byte alone excludes other writers. The kernel gives it to whoever asks first once it is free,
//! which is nearly always the writer that has just released it. So a waiter shows its place with a
//! *ticket*: a shared lock on a byte that encodes when it began to wait. Writers let earlier tickets
//! go first. The byte also encodes the current period of the clock, so the ticket of a stopped
//! process expires. Tickets affect only the order, never safety.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use super::wait::{FOREIGN_LOCK_LIMIT, Wait, foreign_lock, poll_interval};
use crate::format::header::{UNUSED_LOCK, WRITER_LOCK, tickets_before};
use crate::os::{DataFile, Locks, Mode, UninheritedLocks};
use crate::pager::StoreFile;
use crate::{Error, Result};

/// For this long a writer may take the lock again without a look at the queue, which keeps short
/// transactions from paying for a handover each.
const TIME_SLICE: Duration = Duration::from_millis(2);
/// Shorter waits take no ticket.
const TICKET_AFTER: Duration = Duration::from_millis(4);
/// A commit this long after a waiter has become the first suggests a writer that ignores tickets.
const OVERTAKEN_AFTER: Duration = Duration::from_millis(5);
const LONGEST_SPIN: Duration = Duration::from_secs(1);
/// Even a spinning waiter sleeps briefly after these, or it would never run in a gap that the
/// writer leaves on the same core.
const SPIN_ATTEMPTS: usize = 32;
const PERIOD_MS: u64 = 64;

pub(super) struct FileLock {
    description: UninheritedLocks,
    slice_end: Instant,
    /// These two carry over from one step of a wait to the next.
    spin_end: Instant,
    foreign_since: Option<Instant>,
}

pub(super) fn failed(error: io::Error) -> Error {
    Error::io("lock the store for writing", error)
}

impl FileLock {
    pub(super) fn new(data: &DataFile) -> Result<Self> {
        let (description, now) = (UninheritedLocks::new(data).map_err(failed)?, Instant::now());
        Ok(Self { description, slice_end: now, spin_end: now, foreign_since: None })
    }

    pub(super) fn locks(&self, data: &DataFile) -> io::Result<Locks<'_>> {
        data.permit_lock().and_then(|()| self.description.get())
    }

    /// Returns false if the time ran out.
    pub(super) fn acquire(&mut self, file: &StoreFile, wait: Wait) -> Result<bool> {
        let locks =
            file.data.permit_lock().and_then(|()| self.description.get()).map_err(failed)?;
        let try_lock = || locks.try_lock(WRITER_LOCK, Mode::Exclusive).map_err(failed);
        let mut now = Instant::now();
        if now < self.slice_end && try_lock()? {
            return Ok(true);
        }
        let since = wait.since().unwrap_or(now);
        let mut place = Place::new(locks, now - since);
        let (mut first_since, mut stamp) = (None, None);
        loop {
            let is_first = place.is_first().map_err(failed)?;
            let spins = is_first && now < self.spin_end;
            for _ in 0..if spins { SPIN_ATTEMPTS } else { usize::from(is_first) } {
                if try_lock()? {
                    (self.slice_end, self.spin_end) = (now + TIME_SLICE, now);
                    return Ok(true);
                }
            }
            let (left, waited) = (wait.left().unwrap_or(Duration::MAX), now - since);
            if left.is_zero() {
                return Ok(false);
            }
            if waited >= TICKET_AFTER {
                place.show().map_err(failed)?;
                let is_foreign = locks.is_locked(UNUSED_LOCK..UNUSED_LOCK + 1).map_err(failed)?;
                let seen = self.foreign_since.filter(|&seen| seen >= since).unwrap_or(now);
                self.foreign_since = is_foreign.then_some(seen);
                if is_foreign && !wait.has_limit() && now - seen > FOREIGN_LOCK_LIMIT {
                    return Err(foreign_lock());
                }
            }
            // A writer of version 0.1 ignores tickets and frees the lock only for microseconds,
            // which a waiter that polls slowly would miss.
            first_since = is_first.then(|| first_since.unwrap_or(now));
            let latest = file.stamp();
            let has_committed = stamp.replace(latest).is_some_and(|before| before != latest);
            if has_committed && first_since.is_some_and(|first| now - first > OVERTAKEN_AFTER) {
                self.spin_end = now + waited.min(LONGEST_SPIN);
            }
            let pause = if spins { Duration::from_micros(1) } else { poll_interval(waited) };
            std::thread::sleep(pause.min(left));
            now = Instant::now();
        }
    }

    pub(super) fn release(&self) -> io::Result<()> {
        self.description.get()?.unlock(WRITER_LOCK)
    }
}

/// A waiter's place in the queue.
struct Place<'a> {
    locks: Locks<'a>,
    arrival_ms: u64,
    ticket: Option<u64>,
}

/// The time on the one clock that all processes share.
fn clock_ms(ago: Duration) -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(ago).as_millis() as u64
}

impl<'a> Place<'a> {
    fn new(locks: Locks<'a>, waited: Duration) -> Self {
        Self { locks, arrival_ms: clock_ms(waited), ticket: None }
    }

    fn is_first(&self) -> io::Result<bool> {
        let period = clock_ms(Duration::ZERO) / PERIOD_MS;
        let has_earlier = |period| self.locks.is_locked(tickets_before(period, self.arrival_ms));
        Ok(!has_earlier(period.wrapping_sub(1))? && !has_earlier(period)?)
    }

    /// Takes a ticket, or renews it for the current period.
    fn show(&mut self) -> io::Result<()> {
        let ticket = tickets_before(clock_ms(Duration::ZERO) / PERIOD_MS, self.arrival_ms).end;
        if self.ticket != Some(ticket) && self.locks.try_lock(ticket, Mode::Shared)? {
            self.ticket.replace(ticket).map_or(Ok(()), |old| self.locks.unlock(old))?;
        }
        Ok(())
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        // A ticket that stays behind expires.
        let _ = self.ticket.map(|ticket| self.locks.unlock(ticket));
    }
}
