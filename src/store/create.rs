//! Making a file appear whole or not at all, and never in place of another.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::os::{Disk, is_at, means_no_locks, random, write_all_at};

/// Whoever has the lock on a name needs it for two system calls.
const NAMING_TIMEOUT: Duration = Duration::from_secs(30);

/// Creates `path` holding `contents`. Fails with `AlreadyExists` if someone else got there first.
pub(super) fn create_whole(disk: &dyn Disk, path: &Path, contents: &[u8]) -> io::Result<()> {
    let temporary = sibling(path, &format!("{:016x}.new", random()));
    let file = File::create_new(&temporary)?;
    let written = write_all_at(disk, &file, contents, 0).and_then(|()| disk.sync(&file));
    drop(file);
    written.and_then(|()| link_into_place(disk, &temporary, path)).inspect_err(|_| {
        let _ = fs::remove_file(&temporary);
    })
}

/// Gives a synced file its final name, durably, unless that name is taken.
pub(crate) fn link_into_place(disk: &dyn Disk, temporary: &Path, path: &Path) -> io::Result<()> {
    match disk.link(temporary, path) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            rename_under_lock(temporary, path)
        }
        result => result,
    }?;
    let _ = fs::remove_file(temporary);
    std::path::absolute(path)?.parent().map_or(Ok(()), |dir| disk.sync_dir(dir))
}

/// Looks for `path` and renames in two steps, under a lock that keeps Chunkwell's own calls apart.
fn rename_under_lock(temporary: &Path, path: &Path) -> io::Result<()> {
    let (lock, began) = (sibling(path, "naming"), Instant::now());
    let _lock = loop {
        match LockFile::try_take(&lock)? {
            Some(lock) => break lock,
            None if began.elapsed() < NAMING_TIMEOUT => thread::sleep(Duration::from_millis(1)),
            None => return Err(io::Error::other("another process is stuck creating it")),
        }
    };
    match path.symlink_metadata() {
        Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => fs::rename(temporary, path),
        Err(error) => Err(error),
    }
}

/// An empty file that is locked, where the file system has locks, and is removed with this value.
pub(super) struct LockFile {
    path: PathBuf,
    _file: File,
}

impl LockFile {
    /// Nothing, if someone else has the lock. A file that a killed process has left is taken over.
    pub(super) fn try_take(path: &Path) -> io::Result<Option<Self>> {
        loop {
            let file = File::options().write(true).create(true).truncate(false).open(path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) if !means_no_locks(&error) => return Err(error),
                _ => {}
            }
            // The last holder may have removed the file between our opening and our locking it.
            if is_at(&file, path)? {
                return Ok(Some(Self { path: path.to_owned(), _file: file }));
            }
        }
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// A hidden name beside `path` that is short enough however long the name of `path` is.
pub(super) fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    let hash = xxhash_rust::xxh3::xxh3_64(name.as_encoded_bytes());
    path.with_file_name(format!(".chunkwell-{hash:016x}.{suffix}"))
}
