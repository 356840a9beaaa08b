//! Locks on single bytes of the data file, each owned by an open file description.
//!
//! The kernel drops them when their process dies, and two descriptions in one process exclude each
//! other just as two processes do.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::file::retry;
use super::{DataFile, sys};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Shared,
    Exclusive,
}

/// How long to wait for a lock.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    Forever,
    Until(Instant),
}

/// Whether a failed lock call says that this file system has no locks at all.
pub(crate) fn means_no_locks(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::Unsupported || sys::means_no_locks(error)
}

/// Shared locks that last until this is dropped, here and in every child forked meanwhile.
pub(crate) struct SharedLocks {
    file: File,
    bytes: Vec<u64>,
}

impl SharedLocks {
    pub(crate) fn new(data: &DataFile) -> io::Result<Self> {
        Ok(Self { file: data.reopen(false)?, bytes: Vec::new() })
    }

    /// Waits, if it must, for a search on Windows to move on; nobody else locks these bytes exclusively.
    pub(crate) fn lock(&mut self, data: &DataFile, byte: u64) -> io::Result<()> {
        data.permit_lock()?;
        retry(|| sys::lock(&self.file, byte..byte + 1, Mode::Shared, true))?;
        self.bytes.push(byte);
        Ok(())
    }

    /// The bytes in `range` that others have locked, in order.
    pub(crate) fn others(
        &self,
        data: &DataFile,
        range: Range<u64>,
        turn: u64,
    ) -> io::Result<Vec<u64>> {
        data.permit_lock()?;
        sys::locked_bytes(&self.file, range, turn)
    }
}

impl Drop for SharedLocks {
    fn drop(&mut self) {
        // On Unix, closing releases the locks, while unlocking would take them from forked children
        // too. Windows promises no time for the release on close.
        if cfg!(windows) {
            for &byte in self.bytes.iter().rev() {
                let _ = sys::unlock(&self.file, byte..byte + 1);
            }
        }
    }
}

/// An exclusive lock on one byte, which a forked child neither shares nor keeps alive.
pub(crate) struct ExclusiveLock {
    file: sys::Uninherited,
    byte: u64,
}

impl ExclusiveLock {
    pub(crate) fn new(data: &DataFile, byte: u64) -> io::Result<Self> {
        Ok(Self { file: sys::Uninherited::open(|| data.reopen(true))?, byte })
    }

    /// Returns false if the time ran out.
    pub(crate) fn lock(&self, data: &DataFile, wait: Wait) -> io::Result<bool> {
        data.permit_lock()?;
        let file = self.file.get()?;
        let attempt =
            |block| retry(|| sys::lock(file, self.byte..self.byte + 1, Mode::Exclusive, block));
        let Wait::Until(deadline) = wait else { return attempt(true) };
        // No system has a lock call with a time limit, so poll.
        let mut pause = Duration::from_micros(50);
        while !attempt(false)? {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(false);
            }
            std::thread::sleep(pause.min(left));
            pause = (pause * 2).min(Duration::from_millis(2));
        }
        Ok(true)
    }

    pub(crate) fn unlock(&self) -> io::Result<()> {
        let file = self.file.get()?;
        retry(|| sys::unlock(file, self.byte..self.byte + 1))
    }

    /// The bytes in `range` that others have locked, in order.
    pub(crate) fn others(
        &self,
        data: &DataFile,
        range: Range<u64>,
        turn: u64,
    ) -> io::Result<Vec<u64>> {
        data.permit_lock()?;
        sys::locked_bytes(self.file.get()?, range, turn)
    }
}
