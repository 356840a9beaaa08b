//! Which parts of a file have blocks on the disk.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use super::errno::{check, has_code};

#[cfg(target_os = "linux")]
pub(super) fn fallocate(file: &File, mode: libc::c_int, offset: u64, len: u64) -> io::Result<()> {
    let (offset, len) = (offset.cast_signed(), len.cast_signed());
    // SAFETY: the call takes an open descriptor and numbers.
    match check(unsafe { libc::fallocate(file.as_raw_fd(), mode, offset, len) }) {
        Err(error) if has_code(&error, &[libc::EOPNOTSUPP, libc::ENOSYS]) => {
            Err(io::ErrorKind::Unsupported.into())
        }
        result => result,
    }
}

#[cfg(target_os = "linux")]
pub(in crate::os) fn punch(file: &File, offset: u64, len: u64) -> io::Result<()> {
    fallocate(file, libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE, offset, len)
}

#[cfg(target_os = "macos")]
pub(in crate::os) fn punch(file: &File, offset: u64, len: u64) -> io::Result<()> {
    let (fp_offset, fp_length) = (offset.cast_signed(), len.cast_signed());
    let range = libc::fpunchhole_t { fp_flags: 0, reserved: 0, fp_offset, fp_length };
    // SAFETY: the call reads one `fpunchhole_t`.
    match check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_PUNCHHOLE, &raw const range) }) {
        // The last comes from a volume whose blocks are larger than a page.
        Err(error) if has_code(&error, &[libc::ENOTSUP, libc::ENOTTY, libc::EINVAL]) => {
            Err(io::ErrorKind::Unsupported.into())
        }
        result => result,
    }
}

#[cfg(target_os = "linux")]
pub(in crate::os) fn allocate(file: &File, offset: u64, len: u64) -> io::Result<()> {
    match fallocate(file, libc::FALLOC_FL_KEEP_SIZE, offset, len) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(()),
        result => result,
    }
}

/// APFS copies on write, so blocks that are set aside would not serve a later write.
#[cfg(target_os = "macos")]
#[expect(clippy::unnecessary_wraps, reason = "it can fail on Linux")]
pub(in crate::os) fn allocate(_file: &File, _offset: u64, _len: u64) -> io::Result<()> {
    Ok(())
}

pub(in crate::os) fn disk_use(file: &File) -> io::Result<u64> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if let Some(status) = statx(file, libc::STATX_BLOCKS) {
        return Ok(status.stx_blocks * 512);
    }
    Ok(file.metadata()?.blocks() * 512)
}

/// Asking for the times too, as `fstat` does, makes Linux journal a fine-grained one at the next write.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(super) fn statx(file: &File, fields: libc::c_uint) -> Option<libc::statx> {
    // SAFETY: `statx` is plain numbers.
    let mut status: libc::statx = unsafe { std::mem::zeroed() };
    let (fd, flags) = (file.as_raw_fd(), libc::AT_EMPTY_PATH);
    // SAFETY: the call reads an empty string and writes one `statx`.
    let result =
        unsafe { libc::syscall(libc::SYS_statx, fd, c"".as_ptr(), flags, fields, &raw mut status) };
    (result == 0).then_some(status)
}
