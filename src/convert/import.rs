//! Tells the formats apart by their contents, and brings one into a store in one transaction.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::destination::add_to_store;
use super::import_options::ImportOptions;
use super::job::{Meter, Progress, Summary};
use super::merge::entry_count;
use super::{lmdb, npy, zarr};
use crate::array::Codec;
use crate::{Error, ErrorKind, Result};

/// Copies an LMDB file or folder, a Zarr folder, an `.npy` or an `.npz` into `store`.
///
/// The store is created if need be, and nothing in it is replaced. If the call fails, or
/// `progress` returns an error, the store is as it was.
///
/// ```
/// use chunkwell::array::Codec;
/// use chunkwell::convert::{ImportOptions, import};
///
/// # let folder = tempfile::tempdir()?;
/// # let (source, path) = (folder.path().join("labels.npy"), folder.path().join("data.cw"));
/// # let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (3,)}";
/// # let start = [0x93, b'N', b'U', b'M', b'P', b'Y', 1, 0, header.len() as u8, 0];
/// # std::fs::write(&source, [&start, header.as_bytes(), &[3, 1, 4]].concat())?;
/// let mut options = ImportOptions::default();
/// options.name = Some("train/y".into());
/// options.codec = Some(Codec::Lz4);
/// import(&source, &path, &options, |_| Ok(()))?;
///
/// let labels = chunkwell::Store::open(&path)?.read()?.array("train/y")?;
/// assert_eq!(labels.read::<u8>(..)?, [3, 1, 4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
