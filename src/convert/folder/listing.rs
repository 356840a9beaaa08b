//! Finds the files to pack. Whatever is below the folder and chosen is listed, or skipped with
//! a reason.

use std::path::Path;
use std::{fs, io};

use walkdir::{DirEntry, WalkDir};

use super::choice::Choice;
use super::options::PackOptions;
use crate::convert::job::{Meter, Summary};
use crate::convert::paths::{key_of, path_of};
use crate::limits::MAX_KEY_LEN;
use crate::{Error, Result, os};

const LINK: &str = "it is a symbolic link, and follow-links is off";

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
    let name_of = |path: &Path| key_of(within(folder, path));
    let store = crate::Store::options().read_only(true).open(store).ok();
    let store = store.and_then(|store| same_file::Handle::from_path(store.path()).ok());
    let (mut files, choice) = (Vec::new(), Choice::new(options)?);
    let mut is_unused = vec![true; options.include.len()];
    let mut is_chosen = |path: &Path, is_folder: bool| {
        let relative = within(folder, path);
        let patterns = choice.includes(relative).filter(|_| !choice.excludes(relative, is_folder));
        patterns.map(|patterns| patterns.for_each(|pattern| is_unused[pattern] = false)).is_some()
    };
    let walk = WalkDir::new(folder).min_depth(1).follow_links(options.follow_links).into_iter();
    let is_entered = |entry: &DirEntry| {
        !entry.file_type().is_dir() || !choice.excludes(within(folder, entry.path()), true)
    };
    for entry in walk.filter_entry(is_entered) {
        meter.poll()?;
        match entry {
            // A link to a folder may hide files that would be included.
            Ok(entry) if entry.file_type().is_symlink() && entry.path().is_dir() => {
                if !choice.excludes(within(folder, entry.path()), true) {
                    summary.skip(name_of(entry.path()), LINK);
                }
            }
            Ok(entry) if !is_chosen(entry.path(), entry.file_type().is_dir()) => {}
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
                if !choice.excludes(within(folder, &path), true) {
                    summary.skip(name_of(&path), reason);
                }
            }
        }
    }
    for (pattern, _) in options.include.iter().zip(is_unused).filter(|(_, is_unused)| *is_unused) {
        summary.warnings.push(format!("the pattern {pattern:?} includes nothing"));
    }
    files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(files)
}

fn within<'a>(folder: &Path, path: &'a Path) -> &'a Path {
    path.strip_prefix(folder).unwrap_or(path)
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
        return Err(LINK.into());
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
