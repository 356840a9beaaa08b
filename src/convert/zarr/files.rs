//! The files of a Zarr store, in a folder or in a zip archive.
//!
//! A member of an archive goes by the archive's path and then its own name. That path is for
//! messages and for comparing: it is never opened.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::{Bound, Range};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;
use zip::read::{ZipArchiveMetadata, ZipReadOptions};
use zip::{CompressionMethod, ZipArchive};

use super::compression::Stream;
use super::render::V3_METADATA;
use crate::convert::archive::zip_error;
use crate::convert::dense::{cut_short, read_error};
use crate::convert::destination::folder_of;
use crate::convert::job::Summary;
use crate::convert::litter::is_litter;
use crate::{Error, Result};

pub(super) const METADATA_FILES: [&str; 3] = [V3_METADATA, ".zarray", ".zgroup"];
pub(super) const V2_ATTRIBUTES: &str = ".zattrs";

/// The Zarr folder that `path` is, or whose metadata file it is.
pub(in crate::convert) fn root_of(path: &Path) -> Option<&Path> {
    if is_metadata(path) && path.is_file() {
        return Some(folder_of(path));
    }
    METADATA_FILES.iter().any(|name| path.join(name).is_file()).then_some(path)
}

fn is_metadata(path: &Path) -> bool {
    METADATA_FILES.iter().any(|name| path.ends_with(name))
}

/// A Zarr store.
pub(in crate::convert) struct Files {
    /// The folder or archive.
    pub(super) base: PathBuf,
    /// The folder of the outermost array or group.
    pub(super) root: PathBuf,
    /// Of an archive: its members, and the folders that hold metadata.
    members: Option<BTreeMap<PathBuf, Node>>,
}

#[derive(Clone)]
pub(super) enum Node {
    Folder,
    File(Arc<StoredFile>),
    /// A link in an archive, a device or a pipe.
    Special,
}

pub(super) struct StoredFile {
    pub(super) path: PathBuf,
    pub(super) len: u64,
    /// Its archive, and its place in that one's directory.
    member: Option<(Arc<Archive>, usize)>,
}

struct Archive {
    path: PathBuf,
    directory: Arc<ZipArchiveMetadata>,
}

type Walk<'a> = Box<dyn Iterator<Item = Result<(PathBuf, Node)>> + 'a>;

impl Files {
    pub(in crate::convert) fn in_folder(root: &Path) -> Self {
        Self { base: root.to_owned(), root: root.to_owned(), members: None }
    }

    /// The store in an archive, if it holds one. Of members with one name the last counts, which is
    /// how zarr-python replaces a file there.
    pub(in crate::convert) fn in_zip<R>(
        path: &Path,
        zip: &ZipArchive<R>,
        summary: &mut Summary,
    ) -> Result<Option<Self>>
    where
        R: Read + Seek,
    {
        let archive = Arc::new(Archive { path: path.to_owned(), directory: zip.metadata() });
        let (mut members, mut root, mut outside) = (BTreeMap::new(), None::<PathBuf>, Vec::new());
        for index in 0..zip.len() {
            let entry = zip.by_index_data(index).map_err(zip_error)?;
            // Some programs on Windows write backslashes, which no key of Zarr's has.
            let name = entry.name().map_err(zip_error)?.replace('\\', "/");
            let relative = Path::new(name.trim_start_matches('/'));
            // Other folders may be arrays, whatever their names.
            let is_copy = name.split('/').any(|it| matches!(it, "__MACOSX" | ".ipynb_checkpoints"));
            let last = name.rsplit('/').next().unwrap_or_default();
            if matches!(last, "" | ".") || is_copy || is_litter(last.as_bytes()) {
                continue;
            }
            let parts = relative.components().filter(|part| *part != Component::CurDir);
            if !parts.clone().all(|part| matches!(part, Component::Normal(_))) {
                outside.push(name);
                continue;
            }
            let path: PathBuf = path.components().chain(parts).collect();
            let folder = folder_of(&path);
            if is_metadata(&path) {
                let root = root.get_or_insert_with(|| folder.to_owned());
                while !folder.starts_with(&*root) && root.pop() {}
            }
            if is_metadata(&path) || path.ends_with(V2_ATTRIBUTES) {
                members.insert(folder.to_owned(), Node::Folder);
            }
            let member = Some((Arc::clone(&archive), index));
            let file = Arc::new(StoredFile { path: path.clone(), len: entry.size(), member });
            members.insert(path, if entry.is_symlink() { Node::Special } else { Node::File(file) });
        }
        let Some(root) = root else { return Ok(None) };
        for name in outside {
            summary.skip(name, "its name leads outside the archive");
        }
        Ok(Some(Self { base: path.to_owned(), root, members: Some(members) }))
    }

    /// The root's path, less the suffix of an archive that has it at its top.
    pub(super) fn named_root(&self) -> PathBuf {
        let is_archive = self.members.is_some() && self.root == self.base;
        let has_suffix = self.root.extension().is_some_and(|it| it.eq_ignore_ascii_case("zip"));
        if is_archive && has_suffix { self.root.with_extension("") } else { self.root.clone() }
    }

    /// `folder` and what lies below it: on a disk, no more than `depth` levels.
    pub(super) fn walk<'a>(&'a self, folder: &'a Path, depth: usize) -> Walk<'a> {
        let Some(members) = &self.members else {
            let walk = WalkDir::new(folder).follow_links(true).max_depth(depth);
            return Box::new(walk.into_iter().map(|entry| {
                let entry = entry.map_err(walk_error)?;
                let metadata = entry.metadata().map_err(walk_error)?;
                let node =
                    node_at(entry.path(), (metadata.is_dir(), metadata.is_file()), metadata.len());
                Ok((entry.into_path(), node))
            }));
        };
        let below = members.range::<Path, _>((Bound::Included(folder), Bound::Unbounded));
        let below = below.take_while(move |(path, _)| path.starts_with(folder));
        Box::new(below.map(|(path, node)| Ok((path.clone(), node.clone()))))
    }

    /// Calls `visit` for everything in the store, in order of names. It says of a folder whether to
    /// enter it.
    pub(super) fn explore(&self, mut visit: impl FnMut(&Path, bool) -> Result<bool>) -> Result<()> {
        let Some(members) = &self.members else {
            let mut walk =
                WalkDir::new(&self.base).follow_links(true).sort_by_file_name().into_iter();
            while let Some(entry) = walk.next() {
                let entry = entry.map_err(walk_error)?;
                let is_folder = entry.file_type().is_dir();
                if !visit(entry.path(), is_folder)? && is_folder {
                    walk.skip_current_dir();
                }
            }
            return Ok(());
        };
        let mut closed = None;
        for (path, node) in members {
            let is_folder = matches!(node, Node::Folder);
            if closed.is_none_or(|closed| !path.starts_with(closed)) {
                closed = (!visit(path, is_folder)? && is_folder).then_some(path);
            }
        }
        Ok(())
    }

    /// The file at `path`, if there is one. A link that cannot be followed is an error.
    pub(super) fn file(&self, path: &Path) -> Result<Option<Arc<StoredFile>>> {
        let node = match &self.members {
            Some(members) => match members.get(path) {
                Some(Node::Special) => {
                    let message = "it is a link, and those in an archive are not followed";
                    return Err(Error::corrupt(message).in_file(path));
                }
                node => node.cloned(),
            },
            None => match path.metadata() {
                Ok(metadata) => {
                    Some(node_at(path, (metadata.is_dir(), metadata.is_file()), metadata.len()))
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => None,
                Err(error) => return Err(Error::io("read it", error).in_file(path)),
            },
        };
        Ok(if let Some(Node::File(file)) = node { Some(file) } else { None })
    }
}

fn node_at(path: &Path, is_folder_or_file: (bool, bool), len: u64) -> Node {
    match is_folder_or_file {
        (true, _) => Node::Folder,
        (_, true) => Node::File(StoredFile::at(path, len)),
        _ => Node::Special,
    }
}

fn walk_error(error: walkdir::Error) -> Error {
    let path = error.path().map(PathBuf::from).unwrap_or_default();
    let looped = || io::Error::other("it is a link to a folder that holds it");
    Error::io("read it", error.into_io_error().unwrap_or_else(looped)).in_file(&path)
}

impl StoredFile {
    pub(super) fn at(path: &Path, len: u64) -> Arc<Self> {
        Arc::new(Self { path: path.to_owned(), len, member: None })
    }

    /// Gives `take` the bytes in `range`. That is all of a member, unless it `is_seekable`.
    /// A whole member is verified when it has been read to its end.
    pub(super) fn read<T>(
        &self,
        range: &Range<u64>,
        take: impl FnOnce(Stream<'_>) -> Result<T>,
    ) -> Result<T> {
        let path = self.member.as_ref().map_or(&self.path, |(archive, _)| &archive.path);
        let (mut file, mut start) = (File::open(path).map_err(read_error)?, range.start);
        if let Some((archive, index)) = &self.member {
            let mut buffered = BufReader::with_capacity(512, &file);
            let entry = archive.directory.entry(*index).map_err(zip_error)?;
            let member =
                entry.with_reader(&mut buffered, ZipReadOptions::new()).map_err(zip_error)?;
            if *range == (0..self.len) {
                return take(Box::new(member));
            }
            start = start.saturating_add(member.data_start().unwrap_or(u64::MAX));
        }
        file.seek(SeekFrom::Start(start)).map_err(read_error)?;
        take(Box::new(file.take(range.end - range.start)))
    }

    pub(super) fn is_seekable(&self) -> bool {
        self.member.as_ref().is_none_or(|(archive, index)| {
            let entry = archive.directory.entry(*index);
            entry.is_ok_and(|entry| entry.compression() == CompressionMethod::Stored)
        })
    }

    /// Checks a member against its archive's checksum, which reading it in parts does not.
    pub(super) fn verify(&self) -> Result<()> {
        if self.member.is_none() {
            return Ok(());
        }
        let count =
            |mut member: Stream<'_>| io::copy(&mut member, &mut io::sink()).map_err(read_error);
        if self.read(&(0..self.len), count)? == self.len { Ok(()) } else { Err(cut_short()) }
    }
}
