//! What a process shares with the children that it forks.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

/// Tells which process is the last to drop its copy: a pipe hangs up when no writing end is left.
pub(in crate::os) struct Sharers(PipeReader, PipeWriter);

impl Sharers {
    pub(in crate::os) fn new() -> io::Result<Self> {
        io::pipe().map(|(reader, writer)| Self(reader, writer))
    }

    /// Returns whether this was the last copy.
    pub(in crate::os) fn leave(self) -> bool {
        drop(self.1);
        let mut pipe = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the call reads and writes one `pollfd`.
        unsafe { libc::poll(&raw mut pipe, 1, 0) == 1 }
    }
}

/// Words, zero at first, that stay the same memory across `fork`.
pub(crate) struct SharedWords<const N: usize>(NonNull<[AtomicU64; N]>);

// SAFETY: it owns its mapping, which holds only atomics.
unsafe impl<const N: usize> Send for SharedWords<N> {}
// SAFETY: as above.
unsafe impl<const N: usize> Sync for SharedWords<N> {}

impl<const N: usize> SharedWords<N> {
    pub(crate) fn new() -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_ANON;
        // SAFETY: the system chooses the address, so no memory in use is replaced.
        let address = unsafe { libc::mmap(ptr::null_mut(), N * 8, access, flags, -1, 0) };
        let words = NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED);
        words.map(Self).ok_or_else(io::Error::last_os_error)
    }

    pub(crate) fn get(&self) -> &[AtomicU64; N] {
        // SAFETY: the mapping is aligned, starts as zeros and lives as long as `self`.
        unsafe { self.0.as_ref() }
    }
}

impl<const N: usize> Drop for SharedWords<N> {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and `&mut self` rules out borrows of it.
        unsafe { libc::munmap(self.0.as_ptr().cast(), N * 8) };
    }
}
