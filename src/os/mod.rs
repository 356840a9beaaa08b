//! Everything that talks to the operating system, and all of the crate's `unsafe` code.
//!
//! `unix` and `windows` offer the same functions under the name `sys`; the other modules are portable.
#![allow(unsafe_code)]

mod disk;
mod file;
mod fork;
#[cfg(feature = "cli")]
mod interrupt;
mod lock;
mod map;
mod memory;
#[cfg(not(target_os = "linux"))]
mod no_direct;
mod out_buf;
#[cfg(feature = "remote")]
mod private;
pub(crate) mod sync;
mod types;

#[cfg(unix)]
#[path = "unix/mod.rs"]
mod sys;
#[cfg(windows)]
#[path = "windows.rs"]
mod sys;

#[cfg(feature = "testing")]
pub use disk::{Call, Disk, RealDisk};
#[cfg(not(feature = "testing"))]
pub(crate) use disk::{Disk, RealDisk};
pub(crate) use file::{DataFile, DirectFile, is_at, write_all_at};
pub(crate) use fork::{PerProcess, Process};
#[cfg(feature = "cli")]
pub(crate) use interrupt::{exit_on_interrupt, on_interrupt, was_interrupted};
pub(crate) use lock::{Locks, SharedLocks, UninheritedLocks, means_no_locks};
pub(crate) use map::{Map, cpu_prefetch, huge_pages};
pub(crate) use memory::memory_limit;
#[cfg(not(target_os = "linux"))]
pub(crate) use no_direct::ReadQueue;
#[cfg(not(target_os = "linux"))]
use no_direct::{bypass_cache, is_cached};
pub use out_buf::OutBuf;
#[cfg(feature = "remote")]
pub(crate) use private::{create_private_file, create_private_folder, user};
#[cfg(target_os = "linux")]
pub(crate) use sys::direct::ReadQueue;
#[cfg(target_os = "linux")]
use sys::direct::{bypass_cache, is_cached};
pub(crate) use sys::{
    MAPS_PAST_THE_END, SharedWords, address_space_limit, descriptor_limit, disk_reads,
    is_out_of_descriptors,
};
pub(crate) use types::{FileSystem, Mode, Residency};

/// The bytes that this user can still write on the file system that holds `dir`.
///
/// Fails with `Unsupported` if it does not count them, as many FUSE file systems do not.
#[cfg(feature = "convert")]
pub(crate) fn free_space(dir: &std::path::Path) -> std::io::Result<u64> {
    let counts = fs2::statvfs(dir)?;
    // The system sets to zero whatever a file system leaves undefined.
    if counts.total_space() == 0 {
        return Err(std::io::ErrorKind::Unsupported.into());
    }
    Ok(counts.available_space())
}

/// Drops a file's unmapped pages from the page cache, so that the next read is cold.
#[cfg(feature = "cli")]
pub(crate) fn drop_from_cache(path: &std::path::Path) -> std::io::Result<()> {
    sys::drop_from_cache(&std::fs::File::open(path)?)
}

/// A number that no other call is likely to return, in this process, a fork of it or any other.
pub(crate) fn random() -> u64 {
    nonce() ^ u64::from(std::process::id())
}

/// As [`random`] without its system call, for processes that take turns.
pub(crate) fn nonce() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    // The hasher's keys come from the system and change with each call. A forked child inherits
    // them, which the clock makes up for.
    RandomState::new().hash_one(std::time::SystemTime::now())
}
