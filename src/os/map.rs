//! A read-only, shared map of a file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use memmap2::{MmapMut, MmapOptions, MmapRaw};

use super::sys;

pub(crate) struct Map(MmapRaw);

impl Map {
    pub(super) fn new(file: &File, len: u64) -> io::Result<Self> {
        let map = Self::without_advice(file, len)?;
        // Read-around would fetch 128 KiB or more for each fault. It is only a hint, so it may fail.
        #[cfg(unix)]
        let _ = map.0.advise(memmap2::Advice::Random);
        Ok(map)
    }

    #[cfg(feature = "remote")]
    pub(super) fn of_part(file: &File, range: Range<u64>) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        options.offset(range.start).len((range.end - range.start) as usize);
        options.map_raw_read_only(file).map(Self).map_err(explain)
    }

    pub(super) fn without_advice(file: &File, len: u64) -> io::Result<Self> {
        MmapOptions::new().len(len as usize).map_raw_read_only(file).map(Self).map_err(explain)
    }

    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.0.len() as u64
    }

    /// The whole map, for a file that nobody writes while it is mapped.
    #[cfg(feature = "convert")]
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        self.get(0, self.len()).unwrap_or_default()
    }

    /// Borrows a range, or nothing if it leaves the map.
    ///
    /// Callers ask only for bytes within the file that stay unwritten while they are borrowed: an
    /// extent of a pinned commit, or of the write transaction that the borrow holds still. In the
    /// cache of a remote store, a range is not read before it has been filled.
    #[inline]
    pub(crate) fn get(&self, offset: u64, len: u64) -> Option<&[u8]> {
        if offset.checked_add(len)? > self.len() {
            return None;
        }
        // SAFETY: the range is inside the mapping, which lives as long as `self`. Writers never
        // touch a pinned extent. No mapped store can defend against other programs that do.
        Some(unsafe {
            std::slice::from_raw_parts(self.0.as_ptr().add(offset as usize), len as usize)
        })
    }

    /// Reads a word that another process may be writing at this moment.
    #[inline]
    pub(crate) fn live_word(&self, offset: u64) -> u64 {
        assert!(offset.is_multiple_of(8) && offset < self.len().saturating_sub(7));
        // SAFETY: the word is aligned and inside the mapping. The read is volatile and no reference
        // to the word exists, so the compiler assumes nothing about its staying the same.
        #[expect(clippy::cast_ptr_alignment, reason = "a map starts on a page")]
        let word = unsafe { self.0.as_ptr().add(offset as usize).cast::<u64>().read_volatile() };
        fence(Ordering::Acquire);
        word
    }

    /// Takes the map's pages out of the process's resident size. They come back when touched.
    pub(crate) fn shed(&self) {
        #[cfg(unix)]
        // SAFETY: the map is shared and read-only, so a page that is touched again has the file's
        // bytes, which are the ones that any borrower has seen.
        let _ = unsafe { self.0.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
    }

    /// Waits for a range and maps all its pages in one call, where the system can.
    ///
    /// A read error that would have raised a signal on first touch is returned here instead.
    pub(crate) fn populate(&self, range: Range<u64>) -> io::Result<()> {
        let end = range.end.min(self.len());
        if range.start >= end {
            return Ok(());
        }
        sys::populate(&self.0, range.start as usize, (end - range.start) as usize)
    }
}

/// Zeroed memory in huge pages, where the system gives them. They are quicker to get and to fill.
pub(crate) fn huge_pages(len: usize) -> io::Result<MmapMut> {
    let memory = MmapMut::map_anon(len)?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}

fn explain(error: io::Error) -> io::Error {
    if cfg!(unix) && error.raw_os_error() == Some(libc::ENODEV) {
        return io::Error::other(
            "this file system cannot map files, as FUSE cannot when it is mounted with \
             `direct_io`; mount it without, or copy the file to another",
        );
    }
    error
}

/// Starts loading every cache line of `bytes`. Pages that are not mapped in are left alone.
#[inline]
pub(crate) fn cpu_prefetch(bytes: &[u8]) {
    for line in bytes.chunks(64) {
        let address = line.as_ptr();
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 processor has SSE.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch reads nothing and cannot fault.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
        let _ = address;
    }
}
