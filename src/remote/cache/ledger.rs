//! The lock of the cache's folder, and the count of the bytes in it.
//!
//! The count is never too low, and is made exact again whenever it says that the cache is full.
//! Files are made, opened and evicted only under the lock.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::os::{self, DataFile, Mode, RealDisk, UninheritedLocks};

const NAME: &str = "chunkwell.ledger";
/// Past the end of the file, since Windows lets nobody else read what is locked.
const LOCK: u64 = 1 << 60;
/// Nobody holds the lock for long, unless it has been stopped.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Ledger {
    data: DataFile,
    locks: UninheritedLocks,
}

impl Ledger {
    pub(super) fn lock(folder: &Path) -> io::Result<Self> {
        let path = folder.join(NAME);
        if !path.exists() {
            os::create_private_file(&path)?;
        }
        let data = DataFile::open(&path, true, Arc::new(RealDisk))?;
        let (locks, since) = (UninheritedLocks::new(&data)?, Instant::now());
        while !locks.get()?.try_lock(LOCK, Mode::Exclusive)? {
            if since.elapsed() > LONGEST_WAIT {
                return Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "another process keeps it locked",
                ));
            }
            std::thread::sleep((since.elapsed() / 8).max(Duration::from_micros(50)));
        }
        Ok(Self { data, locks })
    }

    /// The count, unless it has been lost. It is stored beside its complement.
    pub(super) fn bytes(&self) -> Option<u64> {
        let mut words = [0_u64; 2];
        self.data.read_exact_at(bytemuck::bytes_of_mut(&mut words), 0).ok()?;
        (words[0] == !words[1]).then_some(words[0])
    }

    pub(super) fn set_bytes(&self, bytes: u64) -> io::Result<()> {
        self.data.write_all_at(bytemuck::bytes_of(&[bytes, !bytes]), 0)
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // Closing releases it too, but Windows promises no time for that.
        let _ = self.locks.get().and_then(|locks| locks.unlock(LOCK));
    }
}
