//! Packs a folder into a table or into records, in one transaction.
//!
//! Threads read small files ahead of the writer; the writer streams large ones itself.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::labels::Labels;
use super::listing::{Listed, is_shortage, list};
use super::options::PackOptions;
use crate::convert::destination::add_to_store;
use crate::convert::job::{Meter, OnConflict, Progress, Summary};
use crate::convert::litter::is_litter;
use crate::convert::paths::path_of;
use crate::convert::pipeline::{batches, in_order};
use crate::convert::values::{equals_stream, put_stream, table_for};
use crate::error::Printable;
use crate::{Error, ErrorKind, Result, TableMut, Value, WriteTxn};

/// Readers mostly wait for the disk, so their number does not follow the cores.
const READERS: usize = 8;
const MAX_READ_AHEAD_BYTES: u64 = 4 << 20;

/// Stores each file below `folder` under its relative path, creating the store if need be.
///
/// Links, special files, empty folders and whatever cannot be read are listed in the summary.
/// What a desktop has left, such as `.DS_Store`, is packed with a warning, but never labelled.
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
    let misuse = match options {
        PackOptions { labels: false, name: Some(_), .. } => {
            Some("a name is for records; turn labels on, or give a table")
        }
        PackOptions { labels: true, table: Some(_), .. } => {
            Some("labels make records and no table; give a name in its place")
        }
        PackOptions {
            labels: true, on_conflict: OnConflict::Keep | OnConflict::Replace, ..
        } => Some("labels make new records, so on-conflict has no keys to choose between"),
        _ => None,
    };
    misuse.map_or(Ok(()), |message| Err(Error::new(ErrorKind::InvalidInput, message)))?;
    let mut summary = Summary::default();
    let mut files = list(folder, store, options, &mut summary, meter)?;
    let labels = options
        .labels
        .then(|| Labels::new(folder, &mut files, options, &mut summary))
        .transpose()?;
    summary.warnings.extend(litter_among(&files));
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
        match &labels {
            Some(labels) => labels.create(txn)?,
            None => _ = table_for(txn, options.table.as_deref())?,
        }
        let jobs = batches(files.iter().map(Ok), |file| file.len);
        let read =
            |batch: Vec<_>| Ok(batch.into_iter().map(|file| (file, load(folder, file))).collect());
        in_order(READERS, jobs, read, |batch| {
            let batch = readable(folder, batch, &mut summary)?;
            let written = match &labels {
                Some(labels) => append(txn, labels, batch, options, &mut summary, meter),
                None => put_all(txn, batch, options, &mut summary, meter),
            };
            written.map_err(|error| error.in_file(store))?;
            meter.poll()?;
            enforce_strict(&summary)
        })?;
        if let Some(Labels { path, .. }) = labels {
            let len = txn.records(&path)?.len();
            summary.records.push((path, len));
        }
        Ok(summary)
    })?;
    summary.skipped.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(summary)
}

/// The first release packed such files, and programs may count on getting every file back.
fn litter_among(files: &[Listed]) -> Option<String> {
    let mut litter = files.iter().filter(|file| is_litter(&file.name));
    let first = litter.by_ref().take(3).map(|file| format!("\"{}\"", Printable(&file.name)));
    let first = first.reduce(|list, name| format!("{list}, {name}"))?;
    let more = Some(litter.count()).filter(|&count| count > 0);
    let more = more.map(|count| format!(" and {count} more")).unwrap_or_default();
    Some(format!(
        "packed what a desktop or an editor left: {first}{more}; exclude leaves files out by name"
    ))
}

type Batch<'a, T> = Vec<(&'a Listed, T)>;

/// The files that could be opened. The others are skipped.
fn readable<'a>(
    folder: &Path,
    batch: Batch<'a, io::Result<Contents>>,
    summary: &mut Summary,
) -> Result<Batch<'a, Contents>> {
    let mut opened = Vec::new();
    for (file, contents) in batch {
        match contents {
            Ok(contents) => opened.push((file, contents)),
            Err(error) if is_shortage(&error) => {
                let path = folder.join(path_of(&file.name).unwrap_or_default());
                return Err(Error::io("read the file", error).in_file(&path));
            }
            Err(error) => summary.skip(&*file.name, format_args!("it cannot be read: {error}")),
        }
    }
    Ok(opened)
}

fn put_all(
    txn: &mut WriteTxn,
    batch: Batch<'_, Contents>,
    options: &PackOptions,
    summary: &mut Summary,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let mut table = table_for(txn, options.table.as_deref())?;
    for (file, contents) in batch {
        let key = [&options.prefix[..], &file.name].concat();
        if let Some(len) = put(&mut table, &key, contents, options.on_conflict, meter)? {
            summary.entries += 1;
            summary.bytes += len;
        }
    }
    Ok(())
}

fn append(
    txn: &mut WriteTxn,
    labels: &Labels,
    batch: Batch<'_, Contents>,
    options: &PackOptions,
    summary: &mut Summary,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let mut files = Vec::new();
    for (listed, contents) in batch {
        let bytes = match contents {
            Contents::Read(bytes) => bytes,
            Contents::Large(file, path) => read_whole(file, listed.len)
                .map_err(|error| Error::io("read the file", error).in_file(&path))?,
        };
        summary.bytes += bytes.len() as u64;
        meter.advance(bytes.len() as u64)?;
        files.push((listed, bytes));
    }
    labels.append(txn, &options.prefix, &files)
}

enum Contents {
    Read(Vec<u8>),
    Large(File, PathBuf),
}

fn load(folder: &Path, listed: &Listed) -> io::Result<Contents> {
    let path = folder.join(path_of(&listed.name).map_err(io::Error::other)?);
    let file = File::open(&path)?;
    if listed.len > MAX_READ_AHEAD_BYTES {
        return Ok(Contents::Large(file, path));
    }
    read_whole(file, listed.len).map(Contents::Read)
}

fn read_whole(mut file: File, expected: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(expected as usize)?;
    file.read_to_end(&mut bytes).map(|_| bytes)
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
            let is_same =
                |present: Value<'_>| equals_stream(present, (&mut file, len), meter, &failed);
            if !on_conflict.admits(table, key, is_same)? {
                return meter.advance(len).map(|()| None);
            }
            put_stream(table, key, (&mut file, len), meter, &failed)?;
            Ok(Some(len))
        }
    }
}
