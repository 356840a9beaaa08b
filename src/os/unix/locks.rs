//! Open file description locks.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use super::errno::{check, has_code};
use crate::os::Mode;

fn request(
    file: &File,
    command: libc::c_int,
    kind: impl Into<i32>,
    range: &Range<u64>,
) -> io::Result<libc::flock> {
    // SAFETY: `flock` is plain numbers, and these locks require that its process id is zero.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind.into() as libc::c_short;
    lock.l_whence = libc::SEEK_SET as libc::c_short;
    lock.l_start = range.start.cast_signed();
    lock.l_len = (range.end - range.start).cast_signed();
    // SAFETY: each of the lock commands reads, and at most writes, one `flock`.
    check(unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) })?;
    Ok(lock)
}

/// Returns false if someone else holds the range.
pub(in crate::os) fn try_lock(file: &File, range: Range<u64>, mode: Mode) -> io::Result<bool> {
    let kind = if mode == Mode::Shared { libc::F_RDLCK } else { libc::F_WRLCK };
    match request(file, libc::F_OFD_SETLK, kind, &range) {
        Err(error) if has_code(&error, &[libc::EAGAIN, libc::EACCES]) => Ok(false),
        result => result.map(|_| true),
    }
}

pub(in crate::os) fn unlock(file: &File, range: Range<u64>) -> io::Result<()> {
    request(file, libc::F_OFD_SETLK, libc::F_UNLCK, &range).map(drop)
}

/// Any one lock that another description has in `range`.
fn conflict(file: &File, range: &Range<u64>) -> io::Result<Option<libc::flock>> {
    let lock = request(file, libc::F_OFD_GETLK, libc::F_WRLCK, range)?;
    Ok(Some(lock).filter(|lock| lock.l_type != libc::F_UNLCK as libc::c_short))
}

pub(in crate::os) fn is_locked(file: &File, range: Range<u64>) -> io::Result<bool> {
    Ok(conflict(file, &range)?.is_some())
}

/// Whether Linux lists a lock of this description. It lists none that a FUSE server keeps.
pub(in crate::os) fn kernel_has_locks_of(file: &File) -> bool {
    std::fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))
        .is_ok_and(|info| info.lines().any(|line| line.starts_with("lock:")))
}

/// The bytes in `range` that other descriptions have locked, in order. Only Windows needs `_turn`.
pub(in crate::os) fn locked_bytes(
    file: &File,
    range: Range<u64>,
    _turn: u64,
) -> io::Result<Vec<u64>> {
    let mut found = Vec::new();
    let mut unsearched = vec![range];
    while let Some(range) = unsearched.pop() {
        if range.is_empty() {
            continue;
        }
        let Some(conflict) = conflict(file, &range)? else { continue };
        let byte = conflict.l_start.cast_unsigned();
        if conflict.l_len != 1 || !range.contains(&byte) {
            return Err(io::Error::other("another program has locked a wide range of the file"));
        }
        // The kernel names any one conflict, so more may lie on either side.
        found.push(byte);
        unsearched.extend([range.start..byte, byte + 1..range.end]);
    }
    found.sort_unstable();
    Ok(found)
}

pub(in crate::os) fn means_no_locks(error: &io::Error) -> bool {
    has_code(error, &[libc::ENOLCK, libc::ENOTSUP, libc::EOPNOTSUPP, libc::ENOSYS, libc::EINVAL])
}
