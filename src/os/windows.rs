//! The system calls of Windows.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::path::Path;
use std::sync::atomic::AtomicU64;

use windows_sys::Win32::Foundation::{
    ERROR_CALL_NOT_IMPLEMENTED, ERROR_INVALID_FUNCTION, ERROR_LOCK_VIOLATION, ERROR_NOT_SUPPORTED,
    GENERIC_READ, GENERIC_WRITE, INVALID_HANDLE_VALUE,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE,
    FILE_STANDARD_INFO, FileStandardInfo, GetFileInformationByHandle, GetFileInformationByHandleEx,
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, MOVEFILE_WRITE_THROUGH,
    MoveFileExW, ReOpenFile, UnlockFileEx,
};
use windows_sys::Win32::System::IO::OVERLAPPED;
use windows_sys::Win32::System::Memory::{PrefetchVirtualMemory, WIN32_MEMORY_RANGE_ENTRY};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::{FileSystem, Mode, Residency};

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn has_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code.cast_signed())
}

fn is_unsupported(error: &io::Error) -> bool {
    [ERROR_CALL_NOT_IMPLEMENTED, ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED]
        .into_iter()
        .any(|code| has_code(error, code))
}

pub(super) fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(bytes, offset)
}

pub(super) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.seek_write(bytes, offset)
}

pub(super) fn extend(file: &File, _from: u64, to: u64) -> io::Result<()> {
    match fs2::FileExt::allocate(file, to) {
        // Not every file system can reserve blocks, and Wine cannot.
        Err(error) if is_unsupported(&error) => file.set_len(to),
        result => result,
    }
}

/// Only a file that is marked as sparse has holes, and a store is not.
pub(super) fn punch(_file: &File, _offset: u64, _len: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[expect(clippy::unnecessary_wraps, reason = "it can fail on Linux")]
pub(super) fn allocate(_file: &File, _offset: u64, _len: u64) -> io::Result<()> {
    Ok(())
}

pub(super) fn disk_use(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.len())
}

pub(crate) const MAPS_PAST_THE_END: bool = false;

pub(crate) fn address_space_limit() -> Option<u64> {
    None
}

pub(crate) fn descriptor_limit() -> Option<u64> {
    None
}

pub(super) fn sync(file: &File) -> io::Result<()> {
    file.sync_data()
}

/// Windows sets no limit that a program could meet.
pub(crate) fn is_out_of_descriptors(_error: &io::Error) -> bool {
    false
}

pub(super) fn link(from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (verbatim(from)?, verbatim(to)?);
    // Without the flag that allows it, a move never replaces a file.
    // SAFETY: both strings end in a zero and outlive the call.
    check(unsafe { MoveFileExW(from.as_ptr(), to.as_ptr(), MOVEFILE_WRITE_THROUGH) })
}

/// A file's path as a wide string that starts with `\\?\`, which lifts the limit of 260 characters.
fn verbatim(path: &Path) -> io::Result<Vec<u16>> {
    let mut path = std::path::absolute(path)?;
    // The canonical form has that prefix, but only what exists has a canonical form.
    if let (Some(Ok(folder)), Some(name)) =
        (path.parent().map(Path::canonicalize), path.file_name())
    {
        path = folder.join(name);
    }
    Ok(path.as_os_str().encode_wide().chain([0]).collect())
}

/// The move in `link` is written through, and Windows offers nothing more.
#[expect(clippy::unnecessary_wraps, reason = "it can fail on Unix")]
pub(super) fn sync_dir(_dir: &Path) -> io::Result<()> {
    Ok(())
}

pub(super) fn reopen(file: &File, _path: &Path, writable: bool) -> io::Result<File> {
    let access = if writable { GENERIC_READ | GENERIC_WRITE } else { GENERIC_READ };
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // SAFETY: the handle is open.
    let handle = unsafe { ReOpenFile(file.as_raw_handle(), access, sharing, 0) };
    if handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the handle is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_handle(handle) })
}

/// A range as the lock calls take it: its start, and the low and high halves of its length.
fn lock_range(range: &Range<u64>) -> (OVERLAPPED, u32, u32) {
    let mut start = OVERLAPPED::default();
    start.Anonymous.Anonymous.Offset = range.start as u32;
    start.Anonymous.Anonymous.OffsetHigh = (range.start >> 32) as u32;
    let len = range.end - range.start;
    (start, len as u32, (len >> 32) as u32)
}

/// Returns false if someone else holds the range.
pub(super) fn try_lock(file: &File, range: Range<u64>, mode: Mode) -> io::Result<bool> {
    let exclusive = if mode == Mode::Exclusive { LOCKFILE_EXCLUSIVE_LOCK } else { 0 };
    let flags = exclusive | LOCKFILE_FAIL_IMMEDIATELY;
    let (mut start, low, high) = lock_range(&range);
    // SAFETY: the handle is synchronous, so the call is done with `start` when it returns.
    match check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, low, high, &raw mut start) }) {
        Err(error) if has_code(&error, ERROR_LOCK_VIOLATION) => Ok(false),
        result => result.map(|()| true),
    }
}

/// Windows cannot be asked, so this attempts to lock the range.
pub(super) fn is_locked(file: &File, range: Range<u64>) -> io::Result<bool> {
    Ok(!try_lock(file, range.clone(), Mode::Exclusive)? || unlock(file, range).map(|()| false)?)
}

pub(super) fn kernel_has_locks_of(_file: &File) -> bool {
    true
}

pub(super) fn unlock(file: &File, range: Range<u64>) -> io::Result<()> {
    let (mut start, low, high) = lock_range(&range);
    // SAFETY: the handle is synchronous, so the call is done with `start` when it returns.
    check(unsafe { UnlockFileEx(file.as_raw_handle(), 0, low, high, &raw mut start) })
}

/// The bytes in `range` that other handles have locked, in order.
///
/// This bisects with attempts to lock. Searchers take turns by locking
/// the byte `turn`, or one would mistake another's attempt for a real lock.
pub(super) fn locked_bytes(file: &File, range: Range<u64>, turn: u64) -> io::Result<Vec<u64>> {
    // The pauses add up to ten seconds, which only another program's lock outlasts.
    let mut pauses = (0..1000).map(|step| std::time::Duration::from_micros(20 * step));
    while !try_lock(file, turn..turn + 1, Mode::Exclusive)? {
        let stuck = || io::Error::other("another program has locked a wide range of the file");
        std::thread::sleep(pauses.next().ok_or_else(stuck)?);
    }
    let mut found = Vec::new();
    let searched = bisect(file, range, &mut found);
    unlock(file, turn..turn + 1)?;
    searched.map(|()| found)
}

fn bisect(file: &File, range: Range<u64>, found: &mut Vec<u64>) -> io::Result<()> {
    if range.is_empty() || !is_locked(file, range.clone())? {
        return Ok(());
    }
    if range.end - range.start == 1 {
        found.push(range.start);
        return Ok(());
    }
    let middle = range.start.midpoint(range.end);
    bisect(file, range.start..middle, found)?;
    bisect(file, middle..range.end, found)
}

pub(super) fn means_no_locks(error: &io::Error) -> bool {
    is_unsupported(error)
}

/// Windows has no `fork`.
pub(super) fn watch_forks() {}

#[inline]
pub(super) fn fork_depth() -> u64 {
    0
}

/// Without `fork`, every copy is the last.
pub(super) struct Sharers;

#[expect(clippy::unnecessary_wraps, clippy::unused_self, reason = "as on Unix")]
impl Sharers {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub(super) fn leave(self) -> bool {
        true
    }
}

/// Without `fork`, these are ordinary words.
pub(crate) struct SharedWords<const N: usize>([AtomicU64; N]);

impl<const N: usize> SharedWords<N> {
    #[expect(clippy::unnecessary_wraps, reason = "it can fail on Unix")]
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self([const { AtomicU64::new(0) }; N]))
    }

    pub(crate) fn get(&self) -> &[AtomicU64; N] {
        &self.0
    }
}

/// A file that no child process gets, which on Windows is any that the standard library opens.
pub(super) struct Uninherited(File);

impl Uninherited {
    pub(super) fn open(open: impl FnOnce() -> io::Result<File>) -> io::Result<Self> {
        open().map(Self)
    }

    #[expect(clippy::unnecessary_wraps, reason = "it can fail on Unix")]
    pub(super) fn get(&self) -> io::Result<&File> {
        Ok(&self.0)
    }
}

// Windows takes no hints about a range of a file. `populate` fetches a value in one request instead.
pub(super) fn turn_off_read_ahead(_file: &File) {}
pub(super) fn will_need(_file: &File, _offset: u64, _len: u64) {}
pub(super) fn start_write_back(_file: &File, _offset: u64, _len: u64) {}

pub(super) fn read_huge_page(_file: &File, _offset: u64, _len: u64) -> bool {
    false
}

pub(crate) fn disk_reads() -> i64 {
    0
}

pub(super) fn is_resident(_file: &File, _offset: u64) -> Residency {
    Residency::Unknown
}

#[cfg(feature = "cli")]
pub(super) fn drop_from_cache(_file: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[expect(clippy::unnecessary_wraps, reason = "it can fail on Linux")]
pub(super) fn populate(map: &memmap2::MmapRaw, offset: usize, len: usize) -> io::Result<()> {
    let range = WIN32_MEMORY_RANGE_ENTRY {
        VirtualAddress: map.as_mut_ptr().wrapping_add(offset).cast(),
        NumberOfBytes: len,
    };
    // SAFETY: the call reads one entry, and only hints at the memory that it names.
    unsafe { PrefetchVirtualMemory(GetCurrentProcess(), 1, &raw const range, 0) };
    Ok(())
}

/// How many names the file has, leaving out one that goes when the file is closed.
pub(super) fn link_count(file: &File) -> io::Result<u64> {
    let (mut info, len) = (FILE_STANDARD_INFO::default(), size_of::<FILE_STANDARD_INFO>() as u32);
    // SAFETY: the call writes at most `len` bytes, which `info` has.
    check(unsafe {
        GetFileInformationByHandleEx(
            file.as_raw_handle(),
            FileStandardInfo,
            (&raw mut info).cast(),
            len,
        )
    })?;
    Ok(info.NumberOfLinks.into())
}

pub(super) fn id_of(file: &File) -> io::Result<(u64, u64)> {
    let mut facts = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the call writes one structure.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &raw mut facts) })?;
    let index = u64::from(facts.nFileIndexHigh) << 32 | u64::from(facts.nFileIndexLow);
    Ok((facts.dwVolumeSerialNumber.into(), index))
}

pub(super) fn id_at(path: &Path) -> io::Result<(u64, u64)> {
    id_of(&File::options().access_mode(0).open(path)?)
}

pub(super) fn file_system(_file: &File) -> FileSystem {
    FileSystem::Other
}
