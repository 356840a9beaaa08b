//! Tells the formats apart by their contents, and brings one into a store in one transaction.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::destination::add_to_store;
use super::job::{Meter, Progress, Summary};
use super::merge::entry_count;
use super::{lmdb, npy, zarr};
use crate::array::Codec;
use crate::{Error, ErrorKind, Result};

/// How [`import`] works.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The name of a single array, the group that takes a hierarchy or an `.npz`, or the table
    /// that takes LMDB's main database. By default a single array is named after its file.
    pub name: Option<String>,
    /// The codec of the new arrays. By default it is zstd if the source is compressed, else none.
    pub codec: Option<Codec>,
    /// Leaves out the arrays of a hierarchy or an `.npz` whose dtype or codec is not supported,
    /// and lists them in the summary, where one would fail the whole import.
    pub skip_unsupported: bool,
}

impl ImportOptions {
    pub(super) fn codec_for(&self, source_is_compressed: bool) -> Codec {
        self.codec.unwrap_or(if source_is_compressed { Codec::Zstd(3) } else { Codec::None })
    }

    /// The name of the one array that `source` holds.
    pub(super) fn array_name(&self, source: &Path) -> String {
        self.name.clone().unwrap_or_else(|| {
            // A path such as "." has no name until it is resolved.
            let resolved = source.canonicalize().unwrap_or_default();
            let source = if source.file_name().is_some() { source } else { &resolved };
            let is_suffix = |suffix| ["npy", "zarr", "zr"].iter().any(|known| suffix == *known);
            let name = match source.extension() {
                Some(suffix) if is_suffix(suffix.to_ascii_lowercase()) => source.file_stem(),
                _ => source.file_name(),
            };
            name.map_or("array".into(), |name| name.to_string_lossy().into_owned())
        })
    }

    /// The outcome of examining one array among several: nothing, if it is to be skipped.
    pub(super) fn screen<T>(
        &self,
        name: &str,
        outcome: Result<T>,
        summary: &mut Summary,
    ) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                if !self.skip_unsupported {
                    let remedy = "turn skip-unsupported on to import the other arrays";
                    return Err(error.leading_to(ErrorKind::Unsupported, remedy));
                }
                summary.skip(name, error.message());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

/// Copies an LMDB file or folder, a Zarr folder, an `.npy` or an `.npz` into `store`.
///
/// The store is created if need be, and nothing in it is replaced. If the call fails, or
/// `progress` returns an error, the store is as it was.
pub fn import(
    source: impl AsRef<Path>,
    store: impl AsRef<Path>,
    options: &ImportOptions,
    mut progress: impl FnMut(Progress) -> Result<()>,
) -> Result<Summary> {
    let source = source.as_ref();
    dispatch(source, store.as_ref(), options, &mut Meter::new(&mut progress))
        .map_err(|error| error.in_file(source))
}

fn dispatch(
    source: &Path,
    store: &Path,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let unreadable = |error| Error::io("read it", error);
    let metadata = source.metadata().map_err(unreadable)?;
    let unknown = |problem: &str| Err(Error::new(ErrorKind::Unsupported, problem));
    let mut start = Vec::new();
    if metadata.is_file() {
        File::open(source)
            .and_then(|file| file.take(8).read_to_end(&mut start))
            .map_err(unreadable)?;
    } else if !metadata.is_dir() {
        return unknown("it is a pipe or device; save it to a file first");
    }
    if let Some(root) = zarr::root_of(source) {
        zarr::import(root, store, options, meter)
    } else if start.starts_with(npy::MAGIC) {
        npy::import_npy(source, store, options, meter)
    } else if start.starts_with(b"PK") {
        npy::import_npz(source, store, options, meter)
    } else if lmdb::is_lmdb(source) {
        import_lmdb(source, store, options, meter)
    } else if metadata.is_dir() {
        unknown(
            "the folder has no zarr.json, .zarray, .zgroup or LMDB data.mdb; `pack` stores plain files",
        )
    } else if start.starts_with(b"\x89HDF") {
        unknown("it is an HDF5 or netCDF file; save it as Zarr first")
    } else if start.starts_with(b"\x89Chunkwe") {
        unknown(
            "it is a store already; `merge` joins stores, and `unpack` writes the Zarr folder that one may hold",
        )
    } else {
        unknown("it is not an LMDB, Zarr, .npy or .npz file")
    }
}

fn import_lmdb(
    source: &Path,
    store: &Path,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    if options.codec.is_some_and(|codec| codec != Codec::None) {
        let message = "it is an LMDB file, and only arrays can have a codec";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let bytes = lmdb::payload_bytes(source)?;
    meter.expect(bytes);
    add_to_store(store, bytes, meter, |txn, meter| {
        let before = entry_count(txn)?;
        lmdb::import_into(source, txn, options.name.as_deref(), &mut |len| meter.advance(len))?;
        Ok(Summary { entries: entry_count(txn)? - before, bytes, ..Summary::default() })
    })
}
