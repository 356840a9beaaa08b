//! Making a file appear whole or not at all, and never in place of another.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Disk;
use super::file::write_all_at;

/// Creates `path` holding `contents`. Fails with `AlreadyExists` if someone else got there first.
pub(crate) fn create_whole(disk: &dyn Disk, path: &Path, contents: &[u8]) -> io::Result<()> {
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
    disk.link(temporary, path)?;
    let _ = fs::remove_file(temporary);
    std::path::absolute(path)?.parent().map_or(Ok(()), |dir| disk.sync_dir(dir))
}

/// A hidden name beside `path` that is short enough however long the name of `path` is.
pub(crate) fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    let hash = xxhash_rust::xxh3::xxh3_64(name.as_encoded_bytes());
    path.with_file_name(format!(".chunkwell-{hash:016x}.{suffix}"))
}

/// A number that no other call is likely to return, in this process, a fork of it or any other.
pub(crate) fn random() -> u64 {
    // The hasher's keys come from the system and change with each call. A forked child inherits
    // them, which the clock and the process id make up for.
    RandomState::new().hash_one((SystemTime::now(), std::process::id()))
}

/// Whether `path` still names this open file.
pub(crate) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    match path.metadata() {
        Ok(named) => Ok(super::sys::is_same_file(&file.metadata()?, &named)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}
