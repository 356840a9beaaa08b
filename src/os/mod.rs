//! Everything that talks to the operating system, and all of the crate's `unsafe` code.
//!
//! `unix` and `windows` offer the same functions under the name `sys`; the other modules are portable.
#![allow(unsafe_code)]

mod create;
mod disk;
mod file;
mod fork;
#[cfg(feature = "cli")]
mod interrupt;
mod lock;
mod map;
mod out_buf;
pub(crate) mod sync;

#[cfg(unix)]
#[path = "unix/mod.rs"]
mod sys;
#[cfg(windows)]
#[path = "windows.rs"]
mod sys;

pub(crate) use create::{create_whole, is_at, link_into_place, random, sibling};
#[cfg(feature = "testing")]
pub use disk::{Call, Disk, RealDisk};
#[cfg(not(feature = "testing"))]
pub(crate) use disk::{Disk, RealDisk};
pub(crate) use file::DataFile;
pub(crate) use fork::{PerProcess, Process};
#[cfg(feature = "cli")]
pub(crate) use interrupt::on_interrupt;
pub(crate) use lock::{ExclusiveLock, SharedLocks, Wait, means_no_locks};
pub(crate) use map::{Map, cpu_prefetch};
pub use out_buf::OutBuf;
pub(crate) use sys::{MAPS_PAST_THE_END, address_space_limit, is_out_of_descriptors};

/// What the system can say about one byte of a file.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux gives every answer"))]
pub(crate) enum Residency {
    InMemory,
    OnDisk,
    /// It cannot tell, but this thread has not waited for a disk lately.
    Unknown,
}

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
