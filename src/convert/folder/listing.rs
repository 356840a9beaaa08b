//! Finds the files to pack. Whatever is below the folder is listed, or skipped with a reason.

use std::path::Path;
use std::{fs, io};

use walkdir::{DirEntry, WalkDir};

use super::options::PackOptions;
use crate::convert::job::{Meter, Summary};
use crate::convert::paths::{key_of, path_of};
use crate::limits::MAX_KEY_LEN;
use crate::{Error, Result, os};

/// A regular file below the folder.
pub(super) struct Listed {
    /// Its relative path, as a key.
    pub(super) name: Box<[u8]>,
    pub(super) len: u64,
}

/// Lists the files below `folder` in key order, which packs the tree densely.
pub(super) fn list(
    folder: &Path,
    store: &Path,
    options: &PackOptions,
    summary: &mut Summary,
    meter: &mut Meter<'_>,
) -> Result<Vec<Listed>> {
    fs::read_dir(folder).map_err(|error| Error::io("list the folder", error).in_file(folder))?;
    let name_of = |path: &Path| key_of(path.strip_prefix(folder).unwrap_or(path));
    let store = crate::Store::options().read_only(true).open(store).ok();
    let store = store.and_then(|store| same_file::Handle::from_path(store.path()).ok());
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1).follow_links(options.follow_links) {
        meter.poll()?;
        match entry {
            Ok(entry) => {
                let name = name_of(entry.path());
                match examine(&entry, &name, store.as_ref(), options) {
                    Ok(Some(len)) => files.push(Listed { name: name.into(), len }),
                    Ok(None) => {}
                    Err(reason) => summary.skip(name, reason),
                }
            }
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                let reason = reason_for(&error);
                if let Some(error) = error.into_io_error().filter(is_shortage) {
                    return Err(Error::io("list the folder", error).in_file(&path));
                }
                summary.skip(name_of(&path), reason);
            }
        }
    }
    files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

/// The length of a file to pack, nothing for a folder to enter, or the reason to skip the entry.
fn examine(
    entry: &DirEntry,
    name: &[u8],
    store: Option<&same_file::Handle>,
    options: &PackOptions,
) -> Result<Option<u64>, String> {
    let kind = entry.file_type();
    if kind.is_dir() {
        let is_empty = fs::read_dir(entry.path()).is_ok_and(|mut within| within.next().is_none());
        return if is_empty { Err("it is an empty folder".into()) } else { Ok(None) };
    }
    if kind.is_symlink() {
        return Err("it is a symbolic link, and follow-links is off".into());
    }
    if !kind.is_file() {
        return Err("it is a device, pipe or socket".into());
    }
    let key_len = options.prefix.len() + name.len();
    if key_len > MAX_KEY_LEN {
        return Err(format!("its key would have {key_len} bytes, and the limit is {MAX_KEY_LEN}"));
    }
    path_of(name)?;
    let len = entry.metadata().map_err(|error| reason_for(&error))?.len();
    let is_store = store.is_some_and(|store| {
        store.as_file().metadata().is_ok_and(|metadata| metadata.len() == len)
            && same_file::Handle::from_path(entry.path()).is_ok_and(|file| file == *store)
    });
    if is_store { Err("it is the store being written".into()) } else { Ok(Some(len)) }
}

/// Whether the process has run short of something, which is no reason to skip a sound file.
pub(super) fn is_shortage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory || os::is_out_of_descriptors(error)
}

fn reason_for(error: &walkdir::Error) -> String {
    error.io_error().map_or_else(
        || "it is a link to a folder that holds it".into(),
        |error| format!("it cannot be read: {error}"),
    )
}
