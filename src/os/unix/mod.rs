//! The system calls of Linux and macOS.

mod blocks;
#[cfg(target_os = "linux")]
pub(super) mod direct;
mod errno;
mod hints;
mod locks;
mod shared;
mod uninherited;

use std::ffi::CString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

pub(super) use blocks::{allocate, disk_use, punch};
pub(crate) use hints::disk_reads;
#[cfg(feature = "cli")]
pub(super) use hints::drop_from_cache;
pub(super) use hints::{
    is_resident, populate, read_huge_page, start_write_back, turn_off_read_ahead, will_need,
};
pub(super) use locks::{
    is_locked, kernel_has_locks_of, locked_bytes, means_no_locks, try_lock, unlock,
};
pub(crate) use shared::SharedWords;
pub(super) use shared::Sharers;
pub(super) use uninherited::{Uninherited, fork_depth, watch_forks};

use self::errno::{check, has_code};
use super::FileSystem;

pub(super) fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(bytes, offset)
}

pub(super) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.write_at(bytes, offset)
}

#[cfg(target_os = "linux")]
pub(super) fn extend(file: &File, from: u64, to: u64) -> io::Result<()> {
    // Not `posix_fallocate`, which writes zeros where the file system cannot reserve blocks.
    match blocks::fallocate(file, 0, from, to - from) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => file.set_len(to),
        result => result,
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn extend(file: &File, _from: u64, to: u64) -> io::Result<()> {
    file.set_len(to)
}

pub(crate) const MAPS_PAST_THE_END: bool = true;

/// What `ulimit -v` allows, in bytes.
pub(crate) fn address_space_limit() -> Option<u64> {
    // SAFETY: the call writes one `rlimit`, which `limit` is.
    soft_limit(|limit| unsafe { libc::getrlimit(libc::RLIMIT_AS, limit) })
}

/// What `ulimit -n` allows.
pub(crate) fn descriptor_limit() -> Option<u64> {
    // SAFETY: as above.
    soft_limit(|limit| unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, limit) })
}

/// The type that names a resource differs between C libraries, so the caller makes the call.
fn soft_limit(get: impl FnOnce(&mut libc::rlimit) -> libc::c_int) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    get(&mut limit);
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur)
}

/// Fails with `Unsupported` where the file system has no call that refuses a name that is taken.
pub(super) fn link(from: &Path, to: &Path) -> io::Result<()> {
    const REFUSALS: &[libc::c_int] = &[
        libc::EPERM,
        libc::ENOTSUP,
        libc::EOPNOTSUPP,
        libc::ENOSYS,
        libc::EINVAL,
        libc::EMLINK,
        libc::EACCES,
    ];
    let Err(error) = fs::hard_link(from, to) else { return Ok(()) };
    if !has_code(&error, REFUSALS) {
        // An NFS server may make the link and lose its reply, and then refuse the repeated request.
        let both = from.symlink_metadata().and_then(|from| Ok((from, to.symlink_metadata()?)));
        let is_linked = both.is_ok_and(|(from, to)| from.nlink() > 1 && id(&from) == id(&to));
        return if is_linked { Ok(()) } else { Err(error) };
    }
    // FAT and many network and FUSE file systems have no hard links.
    match rename_unless_taken(from, to) {
        Err(error) if has_code(&error, REFUSALS) => Err(io::ErrorKind::Unsupported.into()),
        result => result,
    }
}

fn rename_unless_taken(from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) =
        (CString::new(from.as_os_str().as_bytes())?, CString::new(to.as_os_str().as_bytes())?);
    #[cfg(target_os = "linux")]
    // SAFETY: both strings end in a zero and outlive the call.
    let result = unsafe {
        let here = libc::AT_FDCWD;
        libc::syscall(
            libc::SYS_renameat2,
            here,
            from.as_ptr(),
            here,
            to.as_ptr(),
            libc::RENAME_NOREPLACE,
        ) as libc::c_int
    };
    #[cfg(target_os = "macos")]
    // SAFETY: both strings end in a zero and outlive the call.
    let result = unsafe { libc::renamex_np(from.as_ptr(), to.as_ptr(), libc::RENAME_EXCL) };
    check(result)
}

/// Makes `flush`, which is one of the standard library's two syncs, work on every volume.
fn sync_by(file: &File, flush: fn(&File) -> io::Result<()>) -> io::Result<()> {
    match flush(file) {
        // On macOS both are `F_FULLFSYNC`, which SMB, WebDAV and others refuse, each with its own
        // code. Any other failure stands, as the pages may be gone.
        #[cfg(target_os = "macos")]
        Err(error) if has_code(&error, &[libc::ENOTSUP, libc::EINVAL, libc::ENOTTY]) => {
            // SAFETY: the call takes an open descriptor.
            check(unsafe { libc::fsync(std::os::fd::AsRawFd::as_raw_fd(file)) })
        }
        result => result,
    }
}

pub(super) fn sync(file: &File) -> io::Result<()> {
    sync_by(file, File::sync_data)
}

pub(super) fn sync_dir(dir: &Path) -> io::Result<()> {
    match File::open(dir).and_then(|dir| sync_by(&dir, File::sync_all)) {
        // Some file systems cannot sync a directory, and nobody can sync one that they may not list.
        Err(error) if has_code(&error, &[libc::EINVAL, libc::ENOTSUP, libc::EACCES]) => Ok(()),
        result => result,
    }
}

/// Whether a call failed because the process or the system has too many files open.
pub(crate) fn is_out_of_descriptors(error: &io::Error) -> bool {
    has_code(error, &[libc::EMFILE, libc::ENFILE])
}

pub(super) fn reopen(file: &File, path: &Path, writable: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(writable);
    // This finds the file even after a rename. The same name on macOS would only duplicate the descriptor.
    #[cfg(target_os = "linux")]
    match options.open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file))) {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
            ) => {}
        result => return result,
    }
    let again = options.open(path)?;
    if id_of(file)? != id_of(&again)? {
        return Err(io::Error::other("another file has taken the store's place; open it again"));
    }
    Ok(again)
}

/// How many names the file has.
pub(super) fn link_count(file: &File) -> io::Result<u64> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if let Some(status) = blocks::statx(file, libc::STATX_NLINK) {
        return Ok(status.stx_nlink.into());
    }
    Ok(file.metadata()?.nlink())
}

fn id(file: &fs::Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

pub(super) fn id_of(file: &File) -> io::Result<(u64, u64)> {
    Ok(id(&file.metadata()?))
}

pub(super) fn id_at(path: &Path) -> io::Result<(u64, u64)> {
    Ok(id(&path.metadata()?))
}

#[cfg(target_os = "linux")]
#[allow(clippy::cast_sign_loss, reason = "magic numbers are 32 bits, in a type that varies")]
pub(super) fn file_system(file: &File) -> FileSystem {
    const ZFS: u32 = 0x2fc1_2fc1;
    const LOCAL: [u32; 7] = [
        libc::EXT4_SUPER_MAGIC as u32,
        libc::XFS_SUPER_MAGIC as u32,
        libc::BTRFS_SUPER_MAGIC as u32,
        libc::F2FS_SUPER_MAGIC as u32,
        libc::BCACHEFS_SUPER_MAGIC as u32,
        libc::TMPFS_MAGIC as u32,
        ZFS,
    ];
    // SAFETY: `statfs` is plain numbers.
    let mut facts: libc::statfs = unsafe { std::mem::zeroed() };
    // SAFETY: the call writes one `statfs`. If it fails, the type stays zero.
    unsafe { libc::fstatfs(std::os::fd::AsRawFd::as_raw_fd(file), &raw mut facts) };
    match facts.f_type as u32 {
        magic if LOCAL.contains(&magic) => FileSystem::Local,
        magic if magic == libc::NFS_SUPER_MAGIC as u32 => FileSystem::Nfs,
        magic if magic == libc::FUSE_SUPER_MAGIC as u32 => FileSystem::Fuse,
        _ => FileSystem::Other,
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn file_system(_file: &File) -> FileSystem {
    FileSystem::Other
}
