//! Brings files of other formats into a store, in one transaction.

use std::path::Path;

use super::archive::open_zip;
use super::delegate::{ARROW, HDF5, PARQUET};
use super::destination::Target;
use super::import_options::ImportOptions;
use super::job::{Meter, Progress, Summary};
use super::merge::entry_count;
use super::sources::{self, Kind, Shards};
use super::{lmdb, npy, tar, zarr};
use crate::array::Codec;
use crate::{Error, ErrorKind, Result};

/// Copies LMDB, Zarr as a folder or zipped, an `.npy`, an `.npz` or a tar into `store`.
///
/// `source` may also be a folder of shards or a pattern, as for [`import_many`].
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
    progress: impl FnMut(Progress) -> Result<()>,
) -> Result<Summary> {
    import_many(&[source], store, options, progress)
}

/// As [`import`], for several sources in one transaction.
///
/// The sources keep their order, and shards of one format become one dataset. A source that does
/// not exist may be a pattern with `*`, `**`, `?`, `[ab]`, `{a,b}` or `{00..15}`. What fits a
/// pattern, or lies in a folder of shards, is sorted with numbers as numbers.
///
/// ```
/// use chunkwell::convert::{ImportOptions, import_many};
///
/// # let folder = tempfile::tempdir()?;
/// # let (folder, path) = (folder.path(), folder.path().join("data.cw"));
/// # let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (1,)}";
/// # let start = [0x93, b'N', b'U', b'M', b'P', b'Y', 1, 0, header.len() as u8, 0];
/// # for name in ["x.npy", "y.npy"] {
/// #     std::fs::write(folder.join(name), [&start, header.as_bytes(), &[7]].concat())?;
/// # }
/// import_many(&[folder.join("*.npy")], &path, &ImportOptions::default(), |_| Ok(()))?;
/// assert_eq!(chunkwell::Store::open(&path)?.read()?.array_names()?, ["x", "y"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn import_many(
    sources: &[impl AsRef<Path>],
    store: impl AsRef<Path>,
    options: &ImportOptions,
    mut progress: impl FnMut(Progress) -> Result<()>,
) -> Result<Summary> {
    let sources: Vec<_> = sources.iter().map(AsRef::as_ref).collect();
    import_all(&sources, store.as_ref(), options, &mut Meter::new(&mut progress))
}

fn import_all(
    sources: &[&Path],
    store: &Path,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let mut summary = Summary::default();
    let added = match &sources::find(sources, &mut summary, meter)?[..] {
        [] => Err(Error::new(ErrorKind::InvalidInput, "there is no source to import")),
        groups if options.samples && groups.iter().all(|it| it.kind != Kind::Tar) => {
            Err(Error::new(
                ErrorKind::InvalidInput,
                "samples is for tar archives, and no source is one",
            ))
        }
        [shards] => import_group(shards, &mut Target::new(store), options, meter),
        groups => Target::new(store).lend(0, meter, |txn, meter| {
            let mut all = Summary::default();
            for shards in groups {
                all.add(import_group(shards, &mut Target::sharing(store, txn), options, meter)?);
                meter.next_source();
            }
            Ok(all)
        }),
    };
    summary.add(added?);
    Ok(summary)
}

fn import_group(
    shards: &Shards,
    target: &mut Target<'_>,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let source = &*shards.paths[0];
    let outcome = match shards.kind {
        Kind::Zarr => {
            let files = zarr::Files::in_folder(zarr::root_of(source).unwrap_or(source));
            zarr::import(&files, target, options, meter)
        }
        Kind::Npy => npy::import_npy(source, target, options, meter),
        Kind::Zip => import_zip(source, target, options, meter),
        Kind::Lmdb => import_lmdb(source, target, options, meter),
        Kind::Tar => return tar::import((&shards.paths, &shards.name), target, options, meter),
        Kind::Hdf5 => return HDF5.import(shards, target, options, meter),
        Kind::Parquet => return PARQUET.import(shards, target, options, meter),
        Kind::Arrow => return ARROW.import(shards, target, options, meter),
    };
    outcome.map_err(|error| error.in_file(source))
}

fn import_zip(
    source: &Path,
    target: &mut Target<'_>,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let (archive, mut summary) = (open_zip(source)?, Summary::default());
    let added = match zarr::Files::in_zip(source, &archive, &mut summary)? {
        Some(files) => zarr::import(&files, target, options, meter),
        None => npy::import_npz(archive, target, options, meter),
    };
    summary.add(added?);
    Ok(summary)
}

fn import_lmdb(
    source: &Path,
    target: &mut Target<'_>,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    if options.codec.is_some_and(|codec| codec != Codec::None) {
        let message = "it is an LMDB file, and only arrays can have a codec";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let bytes = lmdb::payload_bytes(source)?;
    meter.expect(bytes);
    target.add(bytes, meter, |txn, meter| {
        let before = entry_count(txn)?;
        lmdb::import_into(source, txn, options.name.as_deref(), &mut |len| meter.advance(len))?;
        Ok(Summary { entries: entry_count(txn)? - before, bytes, ..Summary::default() })
    })
}
