//! Hints to the page cache, and questions about it. A hint that fails changes only the speed.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use crate::os::Residency;

pub(in crate::os) use platform::*;

/// A count that rises when this thread reads from a disk. On macOS it is the whole process's.
pub(crate) fn disk_reads() -> i64 {
    #[cfg(target_os = "linux")]
    let whose = libc::RUSAGE_THREAD;
    #[cfg(not(target_os = "linux"))]
    let whose = libc::RUSAGE_SELF;
    // SAFETY: `rusage` is plain numbers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the call writes one `rusage`.
    unsafe { libc::getrusage(whose, &raw mut usage) };
    usage.ru_majflt + usage.ru_inblock
}

#[cfg(target_os = "linux")]
mod platform {
    use super::{AsRawFd, File, Residency, io};

    fn advise(file: &File, offset: u64, len: u64, advice: libc::c_int) -> libc::c_int {
        // SAFETY: the call takes an open descriptor and numbers.
        unsafe {
            libc::posix_fadvise(file.as_raw_fd(), offset.cast_signed(), len.cast_signed(), advice)
        }
    }

    pub(in crate::os) fn turn_off_read_ahead(file: &File) {
        advise(file, 0, 0, libc::POSIX_FADV_RANDOM);
    }

    pub(in crate::os) fn will_need(file: &File, offset: u64, len: u64) {
        advise(file, offset, len, libc::POSIX_FADV_WILLNEED);
    }

    /// Reads an aligned range as one huge page and starts on the next. Says whether it all came.
    ///
    /// `will_need` fills the cache a small page at a time, which takes several times the CPU.
    pub(in crate::os) fn read_huge_page(file: &File, offset: u64, len: u64) -> bool {
        if !writes_back_single_blocks() {
            return false;
        }
        let mut options = memmap2::MmapOptions::new();
        let Ok(map) = options.offset(offset).len(len as usize).map_raw_read_only(file) else {
            return false;
        };
        if map.advise(memmap2::Advice::HugePage).is_err() {
            return false;
        }
        if populate(&map, 0, 1).is_err() {
            // While the huge page is cached, one bad sector makes all of it unreadable.
            advise(file, offset, len, libc::POSIX_FADV_DONTNEED);
            return false;
        }
        // Some file systems read only a little around the fault, so the last page tells.
        matches!(is_resident(file, offset + len - 1), Residency::InMemory)
    }

    /// Before Linux 6.6, XFS writes a huge page back whole, and with it data that is committed.
    fn writes_back_single_blocks() -> bool {
        // SAFETY: `utsname` is plain bytes.
        let mut name: libc::utsname = unsafe { std::mem::zeroed() };
        // SAFETY: the call writes one `utsname`.
        unsafe { libc::uname(&raw mut name) };
        version(bytemuck::cast_slice(&name.release)) >= Some((6, 6))
    }

    fn version(release: &[u8]) -> Option<(u32, u32)> {
        let mut numbers = release
            .split(|byte| !byte.is_ascii_digit())
            .map(|digits| str::from_utf8(digits).ok()?.parse().ok());
        numbers.next()?.zip(numbers.next()?)
    }

    #[test]
    fn a_kernel_release_gives_its_version() {
        assert_eq!(version(b"6.10.2-arch1\0\0"), Some((6, 10)));
        assert_eq!(version(b"5.14-rc1"), Some((5, 14)));
        assert_eq!(version(b"\0\0"), None);
    }

    #[cfg(feature = "cli")]
    pub(in crate::os) fn drop_from_cache(file: &File) -> io::Result<()> {
        file.sync_data()?;
        match advise(file, 0, 0, libc::POSIX_FADV_DONTNEED) {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    pub(in crate::os) fn start_write_back(file: &File, offset: u64, len: u64) {
        // This flag does not wait, so it does not swallow an error that the sync must report.
        let flags = libc::SYNC_FILE_RANGE_WRITE;
        // SAFETY: the call takes an open descriptor and numbers.
        unsafe {
            libc::sync_file_range(file.as_raw_fd(), offset.cast_signed(), len.cast_signed(), flags)
        };
    }

    /// Tries to read one byte without waiting. `mincore` and `cachestat` are of no use here: they
    /// mislead or refuse a user who cannot write the file.
    pub(in crate::os) fn is_resident(file: &File, offset: u64) -> Residency {
        let mut byte = 0_u8;
        let target = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        // The system call itself, because glibc has had a function for it only since 2.26. It takes
        // the offset in two words, and on a 64-bit system all of it lies in the first.
        let (descriptor, flags) = (file.as_raw_fd(), libc::RWF_NOWAIT);
        // SAFETY: `target` describes one writable byte that outlives the call.
        let read = unsafe {
            libc::syscall(
                libc::SYS_preadv2,
                libc::c_long::from(descriptor),
                &raw const target,
                1_u64,
                offset,
                0_u64,
                libc::c_long::from(flags),
            )
        };
        match read {
            1 => Residency::InMemory,
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock => {
                Residency::OnDisk
            }
            _ => Residency::Unknown,
        }
    }

    pub(in crate::os) fn populate(
        map: &memmap2::MmapRaw,
        offset: usize,
        len: usize,
    ) -> io::Result<()> {
        match map.advise_range(memmap2::Advice::PopulateRead, offset, len) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EFAULT | libc::EHWPOISON)) => {
                Err(io::Error::from_raw_os_error(libc::EIO))
            }
            // Before Linux 5.14 the advice is unknown, and the pages are faulted in as they are touched.
            _ => Ok(()),
        }
    }
}

#[cfg(target_os = "macos")]
mod platform {
    use super::{AsRawFd, File, Residency, io};

    pub(in crate::os) fn turn_off_read_ahead(file: &File) {
        // SAFETY: the call takes an open descriptor and numbers.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_RDAHEAD, 0) };
    }

    pub(in crate::os) fn will_need(file: &File, offset: u64, len: u64) {
        let range =
            libc::radvisory { ra_offset: offset.cast_signed(), ra_count: len as libc::c_int };
        // SAFETY: the call reads one `radvisory`.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_RDADVISE, &raw const range) };
    }

    pub(in crate::os) fn read_huge_page(_file: &File, _offset: u64, _len: u64) -> bool {
        false
    }

    #[cfg(feature = "cli")]
    pub(in crate::os) fn drop_from_cache(_file: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(in crate::os) fn start_write_back(_file: &File, _offset: u64, _len: u64) {}

    pub(in crate::os) fn is_resident(_file: &File, _offset: u64) -> Residency {
        Residency::Unknown
    }

    #[expect(clippy::unnecessary_wraps, reason = "it can fail on Linux")]
    pub(in crate::os) fn populate(
        _map: &memmap2::MmapRaw,
        _offset: usize,
        _len: usize,
    ) -> io::Result<()> {
        Ok(())
    }
}
