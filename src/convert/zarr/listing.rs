//! Finds the arrays, groups and chunks of a Zarr folder, and the files that are none of those.
//!
//! Chunks are found by listing the folder, so a huge, nearly empty array costs only what it holds.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::chunk::Part;
use super::metadata::{ArrayMetadata, Node};
use super::render::V3_METADATA;
use crate::convert::destination::folder_of;
use crate::convert::import_options::ImportOptions;
use crate::convert::job::{Meter, Summary};
use crate::convert::json::Object;
use crate::convert::paths::{join_names, key_of};
use crate::{Error, ErrorKind, Result};

const METADATA_FILES: [&str; 3] = [V3_METADATA, ".zarray", ".zgroup"];
const MAX_METADATA_BYTES: u64 = 256 << 20;

/// The Zarr folder that `path` is, or whose metadata file it is.
pub(in crate::convert) fn root_of(path: &Path) -> Option<&Path> {
    if METADATA_FILES.iter().any(|name| path.ends_with(name)) && path.is_file() {
        return Some(folder_of(path));
    }
    METADATA_FILES.iter().any(|name| path.join(name).is_file()).then_some(path)
}

/// A node with its place in the store and, for an array, the files of its chunks.
pub(super) struct Found {
    pub(super) name: String,
    pub(super) node: Node,
    pub(super) files: Vec<Part>,
}

/// Files that an import leaves out. One entry of the summary stands for them all.
#[derive(Default)]
struct Strays {
    first: Option<PathBuf>,
    others: u64,
}

impl Strays {
    /// Metadata is no stray, and nor is what a desktop or a tool hides in a folder.
    fn notice(&mut self, entry: &DirEntry) {
        let name = entry.file_name();
        if name != V3_METADATA && !name.as_encoded_bytes().starts_with(b".") {
            self.add(entry.path());
        }
    }

    fn add(&mut self, path: &Path) {
        self.others += u64::from(self.first.is_some());
        self.first.get_or_insert_with(|| path.to_owned());
    }

    fn report(self, root: &Path, reason: &str, summary: &mut Summary) {
        let Some(first) = self.first else { return };
        let name = key_of(first.strip_prefix(root).unwrap_or(&first));
        match self.others {
            0 => summary.skip(name, reason),
            others => summary.skip(name, format_args!("{reason} (and {others} more like it)")),
        }
    }
}

/// Every group and array from `root` down. A folder without metadata may still hold some.
pub(super) fn find_nodes(
    root: &Path,
    options: &ImportOptions,
    summary: &mut Summary,
    meter: &mut Meter<'_>,
) -> Result<Vec<Found>> {
    let (mut found, mut strays) = (Vec::new(), Strays::default());
    let mut walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        meter.poll()?;
        let entry = entry.map_err(walk_error)?;
        let folder = entry.path();
        if !entry.file_type().is_dir() {
            strays.notice(&entry);
            continue;
        }
        // Jupyter keeps copies of edited metadata there, without the chunks.
        if entry.depth() > 0 && entry.file_name() == ".ipynb_checkpoints" {
            walk.skip_current_dir();
            continue;
        }
        let Some(node) = read_node(folder).transpose() else {
            let attributes = folder.join(".zattrs");
            if attributes.exists() {
                strays.add(&attributes);
            }
            continue;
        };
        let relative = String::from_utf8(key_of(folder.strip_prefix(root).unwrap_or(folder)))
            .map_err(|_| Error::corrupt("the name of a node must be UTF-8").in_file(folder))?;
        let node = match entry.depth() {
            0 => Some(node?),
            _ => options.screen(&relative, node, summary)?,
        };
        if node.as_ref().is_none_or(|node| node.array.is_some()) {
            walk.skip_current_dir();
        }
        let Some(node) = node else { continue };
        let name = match node.array {
            Some(_) if entry.depth() == 0 => options.array_name(root),
            _ => join_names(options.name.as_deref().unwrap_or(""), &relative),
        };
        let mut files = Vec::new();
        if let Some(array) = &node.array {
            let mut others = Strays::default();
            files = find_chunks(folder, array, &mut others, meter)?;
            others.report(
                root,
                "it is no chunk that the array's shape and separator allow",
                summary,
            );
        }
        found.push(Found { name, node, files });
    }
    strays.report(root, "no metadata file makes it part of an array or group", summary);
    Ok(found)
}

fn read_node(folder: &Path) -> Result<Option<Node>> {
    for name in METADATA_FILES {
        let path = folder.join(name);
        let Some(document) = read_document(&path)? else { continue };
        let attributes =
            || Ok::<_, Error>(read_document(&folder.join(".zattrs"))?.unwrap_or_default());
        let node = match name {
            V3_METADATA => Node::from_v3(&document),
            ".zarray" => Node::from_v2(&document, attributes()?),
            _ => Ok(Node { array: None, attributes: attributes()? }),
        };
        return node.map(Some).map_err(|error| error.in_file(&path));
    }
    Ok(None)
}

fn read_document(path: &Path) -> Result<Option<Object>> {
    let unreadable = |error| Error::io("read it", error).in_file(path);
    match path.metadata() {
        Ok(metadata) if metadata.len() > MAX_METADATA_BYTES => {
            let message = "a metadata file is limited to 256 MiB";
            return Err(Error::new(ErrorKind::TooLarge, message).in_file(path));
        }
        Ok(metadata) if metadata.is_file() => {}
        Err(error) if error.kind() != io::ErrorKind::NotFound || path.is_symlink() => {
            return Err(unreadable(error));
        }
        _ => return Ok(None),
    }
    let mut bytes = Vec::new();
    File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(unreadable)?;
    Object::decode(&bytes).map(Some).map_err(|error| error.in_file(path))
}

/// The files of an array's chunks, in C order. One that cannot be examined is an error, since
/// leaving it out would pass the fill value off as data.
fn find_chunks(
    folder: &Path,
    array: &ArrayMetadata,
    strays: &mut Strays,
    meter: &mut Meter<'_>,
) -> Result<Vec<Part>> {
    let (mut files, mut misnamed, depth) = (Vec::new(), None, array.shape.len() + 1);
    for entry in WalkDir::new(folder).follow_links(true).min_depth(1).max_depth(depth) {
        meter.poll()?;
        let entry = entry.map_err(walk_error)?;
        let key = key_of(entry.path().strip_prefix(folder).unwrap_or(folder));
        let key = str::from_utf8(&key).unwrap_or_default();
        let Some(origin) = array.origin_of(key) else {
            let is_folder = entry.file_type().is_dir();
            if !is_folder || entry.depth() == depth {
                strays.notice(&entry);
            }
            if !is_folder && array.could_name_a_chunk(key) {
                misnamed = Some(entry.into_path());
            }
            continue;
        };
        if !entry.file_type().is_file() {
            return Err(Error::corrupt("a chunk must be a regular file").in_file(entry.path()));
        }
        let len = entry.metadata().map_err(walk_error)?.len();
        files.push(Part::whole_file(entry.into_path(), len, origin));
    }
    if let Some(path) = misnamed.filter(|_| files.is_empty()) {
        let message = "the chunks are named with another separator or prefix than the metadata \
                       declares; correct \"dimension_separator\" or \"chunk_key_encoding\"";
        return Err(Error::corrupt(message).in_file(&path));
    }
    files.sort_unstable_by(|a, b| a.origin.cmp(&b.origin));
    if let Some(pair) = files.windows(2).find(|pair| pair[0].origin == pair[1].origin) {
        let message = "the chunk is there twice, with \".\" and \"/\"; set \"dimension_separator\"";
        return Err(pair[0].attach_path(Error::corrupt(message)));
    }
    Ok(files)
}

fn walk_error(error: walkdir::Error) -> Error {
    let path = error.path().map(PathBuf::from).unwrap_or_default();
    let looped = || io::Error::other("it is a link to a folder that holds it");
    Error::io("read it", error.into_io_error().unwrap_or_else(looped)).in_file(&path)
}
