//! Finds the arrays, groups and chunks of a Zarr store, and the files that are none of those.
//!
//! Chunks are found by listing the files, so a huge, nearly empty array costs only what it holds.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::chunk::Part;
use super::files::{self, Files, METADATA_FILES, V2_ATTRIBUTES};
use super::metadata::{ArrayMetadata, Node};
use super::render::V3_METADATA;
use crate::convert::dense::read_error;
use crate::convert::import_options::ImportOptions;
use crate::convert::job::{Meter, Summary};
use crate::convert::json::Object;
use crate::convert::paths::{join_names, key_of};
use crate::{Error, ErrorKind, Result};

const MAX_METADATA_BYTES: u64 = 256 << 20;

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
    fn notice(&mut self, path: &Path) {
        let name = path.file_name().unwrap_or_default();
        if name != V3_METADATA && !name.as_encoded_bytes().starts_with(b".") {
            self.add(path);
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

/// Every group and array of `store`. A folder without metadata may still hold some.
pub(super) fn find_nodes(
    store: &Files,
    options: &ImportOptions,
    summary: &mut Summary,
    meter: &mut Meter<'_>,
) -> Result<Vec<Found>> {
    let (mut found, mut strays, root) = (Vec::new(), Strays::default(), &*store.root);
    store.explore(|path, is_folder| {
        meter.poll()?;
        if !is_folder {
            strays.notice(path);
            return Ok(false);
        }
        // Jupyter keeps copies of edited metadata there, without the chunks.
        if path != root && path.ends_with(".ipynb_checkpoints") {
            return Ok(false);
        }
        let Some(node) = read_node(store, path).transpose() else {
            let attributes = path.join(V2_ATTRIBUTES);
            if matches!(store.file(&attributes), Ok(Some(_))) {
                strays.add(&attributes);
            }
            return Ok(true);
        };
        let relative = String::from_utf8(key_of(path.strip_prefix(root).unwrap_or(path)))
            .map_err(|_| Error::corrupt("the name of a node must be UTF-8").in_file(path))?;
        let node =
            if path == root { Some(node?) } else { options.screen(&relative, node, summary)? };
        let Some(node) = node else { return Ok(false) };
        let name = match node.array {
            Some(_) if path == root => options.array_name(&store.named_root()),
            _ => join_names(options.name.as_deref().unwrap_or(""), &relative),
        };
        let (mut files, mut others) = (Vec::new(), Strays::default());
        if let Some(array) = &node.array {
            files = find_chunks(store, path, array, &mut others, meter)?;
        }
        let reason = "it is no chunk that the array's shape and separator allow";
        others.report(&store.base, reason, summary);
        let is_group = node.array.is_none();
        found.push(Found { name, node, files });
        Ok(is_group)
    })?;
    strays.report(&store.base, "no metadata file makes it part of an array or group", summary);
    Ok(found)
}

fn read_node(store: &Files, folder: &Path) -> Result<Option<Node>> {
    for name in METADATA_FILES {
        let path = folder.join(name);
        let Some(document) = read_document(store, &path)? else { continue };
        let attributes = || {
            Ok::<_, Error>(read_document(store, &folder.join(V2_ATTRIBUTES))?.unwrap_or_default())
        };
        let node = match name {
            V3_METADATA => Node::from_v3(&document),
            ".zarray" => Node::from_v2(&document, attributes()?),
            _ => Ok(Node { array: None, attributes: attributes()? }),
        };
        return node.map(Some).map_err(|error| error.in_file(&path));
    }
    Ok(None)
}

fn read_document(store: &Files, path: &Path) -> Result<Option<Object>> {
    let Some(file) = store.file(path)? else { return Ok(None) };
    let mut bytes = Vec::new();
    if file.len <= MAX_METADATA_BYTES {
        let read = file.read(&(0..file.len), |source| {
            source.take(file.len + 1).read_to_end(&mut bytes).map_err(read_error)
        });
        read.map_err(|error| error.in_file(path))?;
        return Object::decode(&bytes).map(Some).map_err(|error| error.in_file(path));
    }
    Err(Error::new(ErrorKind::TooLarge, "a metadata file is limited to 256 MiB").in_file(path))
}

/// The files of an array's chunks, in C order. One that cannot be examined is an error, since
/// leaving it out would pass the fill value off as data.
fn find_chunks(
    store: &Files,
    folder: &Path,
    array: &ArrayMetadata,
    strays: &mut Strays,
    meter: &mut Meter<'_>,
) -> Result<Vec<Part>> {
    let (mut files, mut misnamed, depth) = (Vec::new(), None, array.shape.len() + 1);
    for entry in store.walk(folder, depth) {
        meter.poll()?;
        let (path, node) = entry?;
        let relative = path.strip_prefix(folder).unwrap_or(&path);
        let key = key_of(relative);
        let key = str::from_utf8(&key).unwrap_or_default();
        match (array.origin_of(key), node) {
            (Some(origin), files::Node::File(file)) => files.push(Part::whole_file(file, origin)),
            (Some(_), _) => {
                return Err(Error::corrupt("a chunk must be a regular file").in_file(&path));
            }
            (None, files::Node::Folder) if relative.iter().count() < depth => {}
            (None, node) => {
                strays.notice(&path);
                if !matches!(node, files::Node::Folder) && array.could_name_a_chunk(key) {
                    misnamed = Some(path);
                }
            }
        }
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
