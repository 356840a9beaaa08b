//! What an import reads: files told apart by their contents, and folders and patterns of shards.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::job::{Meter, Summary};
use super::paths::key_of;
use super::paths::last_name;
use super::pattern::{base_of, expand, sort_naturally};
use super::{lmdb, npy, tar, zarr};
use crate::error::Printable;
use crate::{Error, ErrorKind, Result};

/// A format that can be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Zarr,
    Npy,
    Zip,
    Tar,
    Lmdb,
    Hdf5,
    Parquet,
    /// Arrow's file or stream, or a folder that Hugging Face's `save_to_disk` wrote.
    Arrow,
}

impl Kind {
    /// Whether several such files are the parts of one dataset.
    fn is_shard(self) -> bool {
        matches!(self, Self::Tar | Self::Parquet | Self::Arrow)
    }
}

/// Sources that are imported together: the shards of a dataset, or else one file or folder.
pub(super) struct Shards {
    pub(super) kind: Kind,
    pub(super) paths: Vec<PathBuf>,
    /// Each path from the folder or pattern through which it was found.
    pub(super) within: Vec<PathBuf>,
    /// What to call records if the user gives no name.
    pub(super) name: String,
}

struct Found {
    kind: Kind,
    path: PathBuf,
    within: PathBuf,
    /// The name of the folder that was given, or else of the file without its suffix.
    name: String,
}

/// Examines `sources`, which keep their order. Shards of one format join the first of them.
pub(super) fn find(
    sources: &[&Path],
    summary: &mut Summary,
    meter: &mut Meter<'_>,
) -> Result<Vec<Shards>> {
    let mut groups: Vec<Shards> = Vec::new();
    for &source in sources {
        let base = base_of(source).filter(|_| source.symlink_metadata().is_err());
        let paths = if base.is_some() { expand(source, meter) } else { Ok(vec![source.into()]) };
        for path in paths.map_err(|error| error.in_file(source))? {
            meter.poll()?;
            let base = base.as_deref().or(path.parent()).unwrap_or(&path);
            for found in examine(&path, base, summary, meter).map_err(|it| it.in_file(&path))? {
                let Found { kind, path, within, name } = found;
                if let Some(group) = groups.iter_mut().find(|it| it.kind == kind && kind.is_shard())
                {
                    group.name = common_name(&group.name, &name);
                    group.paths.push(path);
                    group.within.push(within);
                } else {
                    groups.push(Shards { kind, paths: vec![path], within: vec![within], name });
                }
            }
        }
    }
    for group in groups.iter_mut().filter(|it| matches!(&*it.name, "" | "." | "..")) {
        group.name = "data".into();
    }
    Ok(groups)
}

fn examine(
    path: &Path,
    base: &Path,
    summary: &mut Summary,
    meter: &mut Meter<'_>,
) -> Result<Vec<Found>> {
    let within = path.strip_prefix(base).unwrap_or(path).to_owned();
    match kind_of(path)? {
        Ok(kind) => Ok(vec![Found { kind, path: path.into(), within, name: name_of(path) }]),
        Err(_) if path.is_dir() => shards_in(path, summary, meter),
        Err(problem) => Err(Error::new(ErrorKind::Unsupported, problem)),
    }
}

/// The format of a file or folder, or why it has none.
fn kind_of(path: &Path) -> Result<Result<Kind, &'static str>> {
    let unreadable = |error| Error::io("read it", error).in_file(path);
    let metadata = path.metadata().map_err(unreadable)?;
    // Far enough for the signature of HDF5 behind a MATLAB header.
    let (mut start, mut is_tar) = (Vec::with_capacity(4104), false);
    if metadata.is_file() {
        let file = File::open(path).map_err(unreadable)?;
        (&file).take(4104).read_to_end(&mut start).map_err(unreadable)?;
        is_tar = tar::is_tar(&start, metadata.len(), start.chain(file));
    } else if !metadata.is_dir() {
        return Ok(Err("it is a pipe or device; save it to a file first"));
    }
    let has = |at: usize, magic: &[u8]| start.get(at..).is_some_and(|it| it.starts_with(magic));
    let holds = |name: &str| path.join(name).is_file();
    Ok(match () {
        () if zarr::root_of(path).is_some() => Ok(Kind::Zarr),
        // It starts with the name of a member, which may look like any signature.
        () if is_tar => Ok(Kind::Tar),
        () if has(0, npy::MAGIC) => Ok(Kind::Npy),
        () if has(0, b"PK") => Ok(Kind::Zip),
        () if has(0, b"PAR1") || has(0, b"PARE") => Ok(Kind::Parquet),
        () if has(0, b"ARROW1\0\0") || is_arrow_stream(&start) => Ok(Kind::Arrow),
        () if holds("dataset_dict.json") => Ok(Kind::Arrow),
        () if holds("state.json") && holds("dataset_info.json") => Ok(Kind::Arrow),
        () if lmdb::is_lmdb(path) => Ok(Kind::Lmdb),
        () if [0, 512, 1024, 2048, 4096].iter().any(|&at| has(at, b"\x89HDF\r\n\x1a\n")) => {
            Ok(Kind::Hdf5)
        }
        () if has(0, b"\x89Chunkwe") => Err(
            "it is a store already; `merge` joins stores, and `unpack` writes the Zarr folder that one may hold",
        ),
        () if has(0, b"BZh") || has(0, b"\xfd7zXZ\0") => {
            Err("it is compressed with bzip2 or xz; decompress it first")
        }
        () if has(0, b"\x1f\x8b") => Err("it is gzipped, but holds no tar; decompress it first"),
        () if has(0, b"version https://git-lfs") => {
            Err("it is a Git LFS pointer, not the file itself; run `git lfs pull`")
        }
        () => Err("it is not an LMDB, Zarr, .npy or .npz file, nor tar, Parquet, Arrow or HDF5"),
    })
}

/// A stream has no signature. It opens with a length, after a marker in all but the oldest, and
/// then with a flatbuffer whose root has a short table of fields right before it.
fn is_arrow_stream(start: &[u8]) -> bool {
    let rest = start.strip_prefix(&[0xff; 4]).unwrap_or(start);
    let word = |at: usize| Some(u32::from_le_bytes(*rest.get(at..)?.first_chunk()?) as usize);
    let (Some(len), Some(root)) = (word(0), word(4)) else { return false };
    let is_aligned = (start.len() - rest.len() + 4 + len).is_multiple_of(8);
    let has_table =
        rest.len() < start.len() || word(4 + root).is_some_and(|it| (8..=16).contains(&it));
    is_aligned && (4..len.min(64)).contains(&root) && has_table
}

/// The shards below `folder`, in natural order. Other files are listed as skipped.
fn shards_in(folder: &Path, summary: &mut Summary, meter: &mut Meter<'_>) -> Result<Vec<Found>> {
    let within = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
    let (mut paths, mut walk) = (Vec::new(), WalkDir::new(folder).follow_links(true).into_iter());
    while let Some(entry) = walk.next() {
        meter.poll()?;
        let entry = entry.map_err(|error| {
            let path = error.path().unwrap_or(folder).to_owned();
            Error::io("read it", error.into()).in_file(&path)
        })?;
        // Spark and Dask start the names of their own notes with "_". Some are Parquet files.
        let name = entry.file_name().to_string_lossy();
        let is_note = name.starts_with('.') || name.starts_with('_') && !name.contains('=');
        if entry.depth() > 0 && is_note {
            summary.skip(key_of(&within(entry.path())), "its name starts with \".\" or \"_\"");
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
        } else if entry.depth() > 0 && entry.file_name() == "state.json" {
            if kind_of(entry.path().parent().unwrap_or(folder))? == Ok(Kind::Arrow) {
                let message = "it belongs to a saved dataset; import that folder by itself";
                return Err(Error::new(ErrorKind::Unsupported, message).in_file(entry.path()));
            }
            paths.push(entry.into_path());
        } else if !entry.file_type().is_dir() {
            paths.push(entry.into_path());
        }
    }
    sort_naturally(&mut paths);
    let (name, mut found, mut others) = (name_of(folder), Vec::new(), Vec::new());
    for path in paths {
        meter.poll()?;
        match kind_of(&path)? {
            Ok(kind) if kind.is_shard() => {
                found.push(Found { kind, within: within(&path), path, name: name.clone() });
            }
            kind => others.push((path, kind.err().unwrap_or("it is not in the shards' format"))),
        }
    }
    for (path, problem) in others {
        // A shard that is empty or was never downloaded must not pass for a stray file.
        let suffix = path.extension().filter(|suffix| {
            *suffix == "parquet" || found.iter().any(|it| it.path.extension() == Some(suffix))
        });
        if suffix.is_some() {
            return Err(Error::new(ErrorKind::Unsupported, problem).in_file(&path));
        }
        summary.skip(key_of(&within(&path)), "it is not a shard");
    }
    let message = match found.iter().find(|it| it.kind != found[0].kind) {
        None if !found.is_empty() => return Ok(found),
        None => "the folder has no zarr.json, .zarray, .zgroup or LMDB data.mdb, and no tar, \
                 Parquet or Arrow shards; `pack` stores plain files"
            .into(),
        Some(other) => format!(
            "\"{}\" and \"{}\" have different formats; give a pattern that fits one of them",
            Printable(&key_of(&found[0].within)),
            Printable(&key_of(&other.within))
        ),
    };
    Err(Error::new(ErrorKind::Unsupported, message))
}

/// The name of a folder, or of a file without its suffix and without `-00000-of-00003`.
fn name_of(path: &Path) -> String {
    let whole = last_name(path);
    let stem = Path::new(&whole).file_stem().filter(|_| !path.is_dir());
    let name = stem.and_then(|stem| stem.to_str()).unwrap_or(&whole);
    let name = name.strip_suffix(".tar").unwrap_or(name);
    match name.split_once("-of-") {
        Some((start, _)) if start.ends_with(|c: char| c.is_ascii_digit()) => without_number(start),
        _ => name.into(),
    }
}

/// What the names of two shards share: "train" for `train-08` and `train-11`.
fn common_name(a: &str, b: &str) -> String {
    if a == b {
        return a.into();
    }
    without_number(
        &a.chars().zip(b.chars()).map_while(|(a, b)| (a == b).then_some(a)).collect::<String>(),
    )
}

fn without_number(name: &str) -> String {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
        .trim_end_matches(['-', '_', '.', ' '])
        .into()
}
