//! The seam between a store and its disk.
//!
//! Every call that changes the file, or can fail, goes through [`Disk`]. A simulated disk lets the
//! real file play the page cache, so maps and locks stay real, and keeps its own record of what
//! is durable.
#![cfg_attr(not(feature = "testing"), allow(unreachable_pub))]

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use super::sys;

/// A call that a [`Disk`] may fail but does not carry out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Mapping the file.
    Map,
    /// Opening the file again, for a lock.
    Reopen,
    /// Taking or looking for a lock.
    Lock,
    /// Opening the file for direct reads.
    OpenDirect,
}

/// The system calls under a store. Each method defaults to the real call.
pub trait Disk: Send + Sync {
    /// Reads some bytes at `offset`.
    fn read_at(&self, file: &File, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        sys::read_at(file, bytes, offset)
    }

    /// Writes some bytes at `offset`.
    fn write_at(&self, file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
        sys::write_at(file, bytes, offset)
    }

    /// The file's length.
    fn file_len(&self, mut file: &File) -> io::Result<u64> {
        // Not `fstat`: on Linux it makes the next write journal a fine-grained timestamp.
        file.seek(SeekFrom::End(0))
    }

    /// Lengthens the file from `from` to `to` bytes, reserving the blocks where it can.
    fn extend(&self, file: &File, from: u64, to: u64) -> io::Result<()> {
        sys::extend(file, from, to)
    }

    /// Shortens the file.
    fn truncate(&self, file: &File, len: u64) -> io::Result<()> {
        file.set_len(len)
    }

    /// Gives back the blocks of a range, which then reads as zeros. Fails with `Unsupported` if the
    /// file system has no holes.
    fn punch(&self, file: &File, offset: u64, len: u64) -> io::Result<()> {
        sys::punch(file, offset, len)
    }

    /// Reserves blocks for the holes in a range of the file, where it can.
    fn allocate(&self, file: &File, offset: u64, len: u64) -> io::Result<()> {
        sys::allocate(file, offset, len)
    }

    /// The disk space that the file takes.
    fn disk_use(&self, file: &File) -> io::Result<u64> {
        sys::disk_use(file)
    }

    /// Returns once the file's bytes and length are on the disk.
    fn sync(&self, file: &File) -> io::Result<()> {
        // `fdatasync` on Linux, `F_FULLFSYNC` on macOS, `FlushFileBuffers` on Windows.
        sys::sync(file)
    }

    /// Moves a finished file to `to`, unless that name is taken. `from` may remain as a second name.
    /// Fails with `Unsupported` if the file system cannot do that in one step.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        sys::link(from, to)
    }

    /// Returns once the directory's entries are on the disk.
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        sys::sync_dir(dir)
    }

    /// Whether reads may go past [`read_at`](Self::read_at), which needs initialised memory.
    fn is_real(&self) -> bool {
        false
    }

    /// Decides whether `call` goes ahead.
    fn permit(&self, _call: Call) -> io::Result<()> {
        Ok(())
    }
}

/// The operating system itself.
#[derive(Debug)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn is_real(&self) -> bool {
        true
    }
}
