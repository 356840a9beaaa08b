//! Writes a snapshot in another format. The destination appears whole or not at all.

use std::path::Path;
use std::str::FromStr;

use super::delegate::{LMDB, PARQUET};
use super::destination::{ensure_absent, ensure_room, folder_of, new_file};
use super::job::{Meter, Progress, Skipped, Summary};
use super::{lmdb, npy, zarr};
use crate::{Error, ErrorKind, Result, Snapshot};

const FORMATS: &str = "zarr, npy, mdb-dump, parquet or lmdb";

/// A format that [`export`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A Zarr v3 folder with arrays, groups and their attributes.
    Zarr,
    /// NumPy's file of one array.
    Npy,
    /// The text that LMDB's `mdb_load` reads, with every table.
    MdbDump,
    /// A Parquet file of one set of records. Only the Python package writes it.
    Parquet,
    /// An LMDB environment with every table: a folder, or one file if its name ends in `.mdb`.
    /// Only the Python package writes it.
    Lmdb,
}

/// Reads `zarr`, `npy`, `mdb-dump`, `parquet` or `lmdb`.
impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "zarr" => Ok(Self::Zarr),
            "npy" => Ok(Self::Npy),
            "mdb-dump" => Ok(Self::MdbDump),
            "parquet" => Ok(Self::Parquet),
            "lmdb" => Ok(Self::Lmdb),
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{text:?} is no format for export; use {FORMATS}"),
            )),
        }
    }
}

/// How [`export`] works.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// By default `.npy`, `.dump`, `.mdb-dump`, `.parquet`, `.lmdb` and `.mdb` name their formats;
    /// all else is Zarr.
    pub format: Option<Format>,
    /// The one array to write; for Zarr, also a group; for Parquet, the records; for LMDB, the one
    /// table, which becomes the main database.
    pub name: Option<String>,
}

/// Writes what `snapshot` holds to `destination`, which must not exist.
///
/// What the format has no place for, such as tables in Zarr, is listed in the summary; LMDB
/// refuses it. If the call fails, or `progress` returns an error, there is no destination.
///
/// ```
/// use chunkwell::array::ArraySpec;
/// use chunkwell::convert::{ExportOptions, export};
///
/// # let folder = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(folder.path().join("data.cw"))?;
/// # let out = folder.path().join("data.zarr");
/// let mut txn = store.write()?;
/// txn.create_array("labels", ArraySpec::new::<u8>(&[0]))?.append(&[3u8, 1, 4])?;
/// txn.commit()?;
///
/// export(&store.read()?, &out, &ExportOptions::default(), |progress| {
///     println!("{} of {} bytes", progress.done, progress.total);
///     Ok(())
/// })?;
/// assert!(out.join("labels/zarr.json").is_file());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn export(
    snapshot: &Snapshot,
    destination: impl AsRef<Path>,
    options: &ExportOptions,
    mut progress: impl FnMut(Progress) -> Result<()>,
) -> Result<Summary> {
    dispatch(snapshot, destination.as_ref(), options, &mut Meter::new(&mut progress))
}

fn dispatch(
    snapshot: &Snapshot,
    destination: &Path,
    options: &ExportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    ensure_absent(destination)?;
    let name = options.name.as_deref().map(|name| name.trim_matches('/'));
    match options.format.map_or_else(|| format_named_by(destination), Ok)? {
        Format::Zarr => zarr::export(snapshot, name.unwrap_or(""), destination, meter),
        Format::Npy => npy::export(snapshot, name, destination, meter),
        Format::Parquet => PARQUET.export(snapshot, name, destination, meter),
        Format::Lmdb => export_lmdb(snapshot, options.name.as_deref(), destination, meter),
        Format::MdbDump if name.is_some() => Err(Error::new(
            ErrorKind::InvalidInput,
            "mdb-dump holds every table and no array, so it takes no name",
        )),
        Format::MdbDump => export_dump(snapshot, destination, meter),
    }
}

fn format_named_by(destination: &Path) -> Result<Format> {
    match destination.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("npy") => Ok(Format::Npy),
        Some("parquet") => Ok(Format::Parquet),
        Some("dump" | "mdb-dump") => Ok(Format::MdbDump),
        Some("lmdb" | "mdb") => Ok(Format::Lmdb),
        Some(other @ ("npz" | "zip" | "h5" | "hdf5" | "nc")) => {
            let message = format!("export writes {FORMATS}, not .{other}");
            Err(Error::new(ErrorKind::Unsupported, message).in_file(destination))
        }
        _ => Ok(Format::Zarr),
    }
}

fn export_lmdb(
    snapshot: &Snapshot,
    table: Option<&str>,
    destination: &Path,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    // Before the walk of all keys, which may be long.
    LMDB.delegate(destination)?;
    let bytes = lmdb::exportable_bytes(snapshot, table, &mut || meter.poll())?;
    ensure_room(folder_of(destination), bytes)?;
    meter.expect(bytes);
    LMDB.export(snapshot, table, destination, meter)
}

pub(crate) fn left_out_of_dump(snapshot: &Snapshot) -> Result<Vec<Skipped>> {
    let skipped = |name: String, what: &str| Skipped {
        name: name.into(),
        reason: format!("{what}, and mdb-dump holds only tables"),
    };
    let arrays = snapshot.array_names()?.into_iter();
    let mut left_out: Vec<_> = arrays.map(|name| skipped(name, "it is an array")).collect();
    for group in [String::new()].into_iter().chain(snapshot.group_names()?) {
        if snapshot.attributes(&group)? != "{}" {
            left_out.push(skipped(format!("{group}/"), "it has attributes"));
        }
    }
    Ok(left_out)
}

fn export_dump(snapshot: &Snapshot, destination: &Path, meter: &mut Meter<'_>) -> Result<Summary> {
    let mut summary = Summary { skipped: left_out_of_dump(snapshot)?, ..Summary::default() };
    let mut tables = vec![snapshot.as_table()];
    for name in snapshot.table_names()? {
        tables.push(snapshot.table(&name)?);
    }
    for table in tables {
        for key in table.keys() {
            let key = key?;
            summary.entries += 1;
            summary.bytes += key.len() as u64 + table.value_len(key)?.unwrap_or(0);
            meter.poll()?;
        }
    }
    meter.expect(summary.bytes);
    new_file(destination, |out| {
        lmdb::write_dump(snapshot, out, &mut |bytes| meter.advance(bytes))?;
        meter.finish()
    })?;
    Ok(summary)
}
