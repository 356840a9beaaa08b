//! What the system calls of every platform take and give.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Shared,
    Exclusive,
}

/// The kinds of file system whose locks or caches behave differently.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux tells them apart"))]
pub(crate) enum FileSystem {
    /// A map keeps the description that it was made from open, with its locks.
    Local,
    /// Taking a lock drops the file's cached pages.
    Nfs,
    /// Opening the file may drop its cached pages, and the server may be the one that keeps locks.
    Fuse,
    /// Such as overlayfs, where a map holds a description of the file underneath.
    Other,
}

/// What the system can say about one byte of a file.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux gives every answer"))]
pub(crate) enum Residency {
    InMemory,
    OnDisk,
    Unknown,
}
