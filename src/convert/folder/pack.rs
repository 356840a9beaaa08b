//! Packs a folder into a table, in one transaction.
//!
//! Threads read small files ahead of the writer; the writer streams large ones itself.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::listing::{Listed, list};
use crate::convert::destination::add_to_store;
use crate::convert::job::{Meter, OnConflict, Progress, Summary};
use crate::convert::paths::path_of;
use crate::convert::pipeline::{batches, in_order};
use crate::convert::values::table_for;
use crate::{Error, ErrorKind, Result, TableMut};

/// Readers mostly wait for the disk, so their number does not follow the cores.
const READERS: usize = 8;
const MAX_READ_AHEAD_BYTES: u64 = 4 << 20;

/// How [`pack`] works.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PackOptions {
    /// The table to write, in place of the main one.
    pub table: Option<String>,
    /// Bytes to put before each key.
    pub prefix: Vec<u8>,
    /// Packs what symbolic links point to, where they would be skipped.
    pub follow_links: bool,
    /// Fails and writes nothing if anything would be skipped.
    pub strict: bool,
    /// What to do about a key that the store has already, with other contents.
    pub on_conflict: OnConflict,
}

/// Stores each file below `folder` under its relative path, creating the store if need be.
///
/// Links, special files, empty folders and whatever cannot be read are listed in the summary.
/// If the call fails, or `progress` returns an error, the store is as it was.
pub fn pack(
    folder: impl AsRef<Path>,
    store: impl AsRef<Path>,
    options: &PackOptions,
    mut progress: impl FnMut(Progress) -> Result<()>,
) -> Result<Summary> {
    pack_folder(folder.as_ref(), store.as_ref(), options, &mut Meter::new(&mut progress))
}

fn pack_folder(
    folder: &Path,
    store: &Path,
    options: &PackOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let mut summary = Summary::default();
    let files = list(folder, store, options, &mut summary, meter)?;
    let enforce_strict = |summary: &Summary| match summary.skipped.first() {
        Some(skipped) if options.strict => {
            let message = format!("strict is on, so nothing was packed; it would skip {skipped}");
            Err(Error::new(ErrorKind::InvalidInput, message).in_file(folder))
        }
        _ => Ok(()),
    };
    enforce_strict(&summary)?;
    let total = files.iter().fold(0u64, |sum, file| sum.saturating_add(file.len));
    meter.expect(total);
    add_to_store(store, total, meter, |txn, meter| {
        let mut table = table_for(txn, options.table.as_deref())?;
        let jobs = batches(files.iter().map(Ok), |file| file.len);
        let read =
            |batch: Vec<_>| Ok(batch.into_iter().map(|file| (file, load(folder, file))).collect());
        in_order(READERS, jobs, read, |batch: Vec<(&Listed, io::Result<Contents>)>| {
            for (file, contents) in batch {
                match contents {
                    Ok(contents) => {
                        let key = [&options.prefix[..], &file.name].concat();
                        let written = put(&mut table, &key, contents, options.on_conflict, meter);
                        if let Some(len) = written.map_err(|error| error.in_file(store))? {
                            summary.entries += 1;
                            summary.bytes += len;
                        }
                    }
                    Err(error) => {
                        summary.skip(&*file.name, format_args!("it cannot be read: {error}"));
                    }
                }
            }
            enforce_strict(&summary)
        })
    })?;
    summary.skipped.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(summary)
}

enum Contents {
    Read(Vec<u8>),
    Large(File, PathBuf),
}

fn load(folder: &Path, listed: &Listed) -> io::Result<Contents> {
    let path = folder.join(path_of(&listed.name).map_err(io::Error::other)?);
    let mut file = File::open(&path)?;
    if listed.len > MAX_READ_AHEAD_BYTES {
        return Ok(Contents::Large(file, path));
    }
    let mut bytes = Vec::with_capacity(listed.len as usize);
    file.read_to_end(&mut bytes)?;
    Ok(Contents::Read(bytes))
}

/// Puts one file and gives its length, unless the rule for conflicts keeps what is there.
fn put(
    table: &mut TableMut<'_>,
    key: &[u8],
    contents: Contents,
    on_conflict: OnConflict,
    meter: &mut Meter<'_>,
) -> Result<Option<u64>> {
    match contents {
        Contents::Read(bytes) => {
            meter.advance(bytes.len() as u64)?;
            if !on_conflict.admits(table, key, |present| Ok(present == bytes))? {
                return Ok(None);
            }
            table.put(key, &bytes)?;
            Ok(Some(bytes.len() as u64))
        }
        Contents::Large(file, path) => {
            let failed = |error| Error::io("read the file", error).in_file(&path);
            let len = file.metadata().map_err(failed)?.len();
            let is_same = |present: &[u8]| {
                Ok(present.len() as u64 == len && starts_with(&file, present).map_err(failed)?)
            };
            if !on_conflict.admits(table, key, is_same)? {
                return meter.advance(len).map(|()| None);
            }
            let mut source = Watched { file: &file, path: &path, meter, failure: None };
            let outcome = table.put_reader(key, len, &mut source);
            source.failure.map_or(outcome, Err)?;
            Ok(Some(len))
        }
    }
}

fn starts_with(mut file: &File, bytes: &[u8]) -> io::Result<bool> {
    let mut buffer = vec![0; 1 << 20];
    for piece in bytes.chunks(buffer.len()) {
        file.read_exact(&mut buffer[..piece.len()])?;
        if buffer[..piece.len()] != *piece {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Reads a large file with progress, and keeps the true cause if that has to stop.
struct Watched<'a, 'm> {
    file: &'a File,
    path: &'a Path,
    meter: &'a mut Meter<'m>,
    failure: Option<Error>,
}

impl Read for Watched<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let unreadable = |error| Error::io("read the file", error).in_file(self.path);
        let outcome = match self.file.read(buffer) {
            Ok(0) if !buffer.is_empty() => Err(unreadable(io::Error::other("it became shorter"))),
            Ok(len) => self.meter.advance(len as u64).map(|()| len),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Err(error),
            Err(error) => Err(unreadable(error)),
        };
        outcome.map_err(|failure| {
            self.failure = Some(failure);
            io::ErrorKind::Other.into()
        })
    }
}
