//! Packs a folder into a table, in one transaction.
//!
//! Threads read small files ahead of the writer; the writer streams large ones itself.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::listing::{Listed, is_shortage, list};
use super::options::PackOptions;
use crate::convert::destination::add_to_store;
use crate::convert::job::{Meter, OnConflict, Progress, Summary};
use crate::convert::paths::path_of;
use crate::convert::pipeline::{batches, in_order};
use crate::convert::values::{equals, put_stream, table_for};
use crate::{Error, ErrorKind, Result, TableMut, Value};

/// Readers mostly wait for the disk, so their number does not follow the cores.
const READERS: usize = 8;
const MAX_READ_AHEAD_BYTES: u64 = 4 << 20;

/// Stores each file below `folder` under its relative path, creating the store if need be.
///
/// Links, special files, empty folders and whatever cannot be read are listed in the summary.
/// If the call fails, or `progress` returns an error, the store is as it was.
///
/// ```
/// use chunkwell::convert::{PackOptions, pack};
///
/// # let folder = tempfile::tempdir()?;
/// # let (photos, path) = (folder.path().join("photos"), folder.path().join("photos.cw"));
/// std::fs::create_dir_all(photos.join("cat"))?;
/// std::fs::write(photos.join("cat/1.jpg"), "meow")?;
///
/// let mut options = PackOptions::default();
/// options.prefix = b"train/".to_vec();
/// let summary = pack(&photos, &path, &options, |_| Ok(()))?;
/// assert!(summary.skipped.is_empty());
/// assert!(chunkwell::Store::open(&path)?.read()?.contains("train/cat/1.jpg")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
    let mut summary = add_to_store(store, total, meter, |txn, meter| {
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
                    Err(error) if is_shortage(&error) => {
                        let path = folder.join(path_of(&file.name).unwrap_or_default());
                        return Err(Error::io("read the file", error).in_file(&path));
                    }
                    Err(error) => {
                        summary.skip(&*file.name, format_args!("it cannot be read: {error}"));
                    }
                }
            }
            meter.poll()?;
            enforce_strict(&summary)
        })?;
        Ok(summary)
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
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(listed.len as usize)?;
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
            if !on_conflict.admits(table, key, |present| {
                Ok(present.len() == bytes.len() as u64 && present.bytes()? == bytes)
            })? {
                return Ok(None);
            }
            table.put(key, &bytes)?;
            Ok(Some(bytes.len() as u64))
        }
        Contents::Large(mut file, path) => {
            let failed = |error| Error::io("read the file", error).in_file(&path);
            let len = file.metadata().map_err(failed)?.len();
            let is_same = |present: Value<'_>| {
                let mut buffer = Vec::new();
                equals(present, len, meter, |_, piece| {
                    buffer.resize(piece.len(), 0);
                    file.read_exact(&mut buffer).map_err(failed)?;
                    Ok(buffer == piece)
                })
            };
            if !on_conflict.admits(table, key, is_same)? {
                return meter.advance(len).map(|()| None);
            }
            put_stream(table, key, (&mut file, len), meter, &failed)?;
            Ok(Some(len))
        }
    }
}
