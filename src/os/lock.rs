//! Locks on single bytes of the data file, each owned by an open file description. No call waits.
//!
//! The kernel drops them when their process dies, and two descriptions in one process exclude each
//! other just as two processes do.

use std::fs::File;
use std::io;
use std::ops::Range;

use super::file::retry;
use super::{DataFile, FileSystem, Map, Mode, sys};

/// Whether a failed lock call says that this file system has no locks at all.
pub(crate) fn means_no_locks(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::Unsupported || sys::means_no_locks(error)
}

/// The lock calls of one description.
#[derive(Clone, Copy)]
pub(crate) struct Locks<'a>(&'a File);

impl Locks<'_> {
    /// Returns false if another description's lock is in the way.
    pub(crate) fn try_lock(self, byte: u64, mode: Mode) -> io::Result<bool> {
        retry(|| sys::try_lock(self.0, byte..byte + 1, mode))
    }

    pub(crate) fn unlock(self, byte: u64) -> io::Result<()> {
        retry(|| sys::unlock(self.0, byte..byte + 1))
    }

    /// Takes an exclusive lock on a range. Returns false if another description's is in the way.
    #[cfg(feature = "remote")]
    pub(crate) fn try_lock_range(self, range: Range<u64>) -> io::Result<bool> {
        retry(|| sys::try_lock(self.0, range.clone(), Mode::Exclusive))
    }

    #[cfg(feature = "remote")]
    pub(crate) fn unlock_range(self, range: Range<u64>) -> io::Result<()> {
        retry(|| sys::unlock(self.0, range.clone()))
    }

    /// Whether others have a lock in `range`. On Windows, another such question counts as one.
    pub(crate) fn is_locked(self, range: Range<u64>) -> io::Result<bool> {
        Ok(!range.is_empty() && retry(|| sys::is_locked(self.0, range.clone()))?)
    }

    /// The bytes in `range` that others have locked, in order. Windows locks `turn` meanwhile.
    pub(crate) fn locked_bytes(self, range: Range<u64>, turn: u64) -> io::Result<Vec<u64>> {
        retry(|| sys::locked_bytes(self.0, range.clone(), turn))
    }
}

impl DataFile {
    /// Takes a shared lock and releases it. Returns false if another lock is in the way.
    pub(crate) fn test_lock(&self, byte: u64) -> io::Result<bool> {
        self.permit_lock()?;
        let locks = Locks(self.description());
        Ok(locks.try_lock(byte, Mode::Shared)? && locks.unlock(byte).map(|()| true)?)
    }

    /// As [`Locks::locked_bytes`], for a caller that has no description of its own.
    pub(crate) fn locked_bytes(&self, range: Range<u64>, turn: u64) -> io::Result<Vec<u64>> {
        self.permit_lock()?;
        // A search on Windows takes locks, so threads cannot share a handle for it.
        let own = cfg!(windows).then(|| self.reopen(false)).transpose()?;
        Locks(own.as_ref().unwrap_or(self.description())).locked_bytes(range, turn)
    }
}

/// Shared locks that last until this is dropped, here and in every child forked meanwhile.
pub(crate) struct SharedLocks {
    description: Description,
    bytes: Vec<u64>,
    /// Closing is the rule, since unlocking takes the locks from forked children too. But Windows
    /// promises no time for the release on close, and a FUSE server is never told of it.
    must_unlock: bool,
    sharers: Option<sys::Sharers>,
}

/// What keeps a description open.
enum Description {
    Descriptor(File),
    Mapped { _map: Map },
}

impl SharedLocks {
    pub(crate) fn new(data: &DataFile) -> io::Result<Self> {
        let description = Description::Descriptor(data.reopen(false)?);
        Ok(Self { description, bytes: Vec::new(), must_unlock: cfg!(windows), sharers: None })
    }

    /// Returns false if an exclusive lock is in the way.
    pub(crate) fn try_lock(&mut self, data: &DataFile, byte: u64) -> io::Result<bool> {
        let Description::Descriptor(file) = &self.description else {
            return Err(io::Error::other("the descriptor is closed"));
        };
        data.permit_lock()?;
        if !Locks(file).try_lock(byte, Mode::Shared)? {
            return Ok(false);
        }
        self.bytes.push(byte);
        if data.file_system() == FileSystem::Fuse && self.bytes.len() == 1 {
            self.must_unlock = !sys::kernel_has_locks_of(file);
            self.sharers = self.must_unlock.then(sys::Sharers::new).transpose()?;
        }
        Ok(true)
    }

    pub(crate) fn has_descriptor(&self) -> bool {
        matches!(self.description, Description::Descriptor(_))
    }

    /// Trades the descriptor for a map, where that keeps the locks. No more can be taken then.
    pub(crate) fn close_descriptor(&mut self, data: &DataFile) {
        if data.file_system() == FileSystem::Local
            && let Description::Descriptor(file) = &self.description
            && let Ok(map) = Map::without_advice(file, 1)
        {
            self.description = Description::Mapped { _map: map };
        }
    }
}

impl Drop for SharedLocks {
    fn drop(&mut self) {
        if self.must_unlock
            && self.sharers.take().is_none_or(sys::Sharers::leave)
            && let Description::Descriptor(file) = &self.description
        {
            for &byte in self.bytes.iter().rev() {
                let _ = Locks(file).unlock(byte);
            }
        }
    }
}

/// A description whose locks a forked child neither shares nor keeps alive.
pub(crate) struct UninheritedLocks(sys::Uninherited);

impl UninheritedLocks {
    pub(crate) fn new(data: &DataFile) -> io::Result<Self> {
        sys::Uninherited::open(|| data.reopen(true)).map(Self)
    }

    /// Fails in a forked child.
    pub(crate) fn get(&self) -> io::Result<Locks<'_>> {
        self.0.get().map(Locks)
    }
}
