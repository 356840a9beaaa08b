//! Copies a Zarr folder into a store.
//!
//! All metadata is read before anything is written. Chunks are found by listing the folder, so a
//! huge, nearly empty array costs only what it holds.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::V3_METADATA;
use super::chunk::{Elements, Part, innermost};
use super::metadata::{ArrayMetadata, Node};
use crate::array::{ArrayMut, Codec};
use crate::convert::attributes::unite_attributes;
use crate::convert::dense::{SLAB_BYTES, ensure_ended};
use crate::convert::destination::{add_to_store, folder_of};
use crate::convert::import::ImportOptions;
use crate::convert::job::{Meter, OnConflict, Summary};
use crate::convert::json::Object;
use crate::convert::paths::{join_names, key_of};
use crate::convert::pipeline::{batches, cores, in_order};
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
struct Found {
    name: String,
    node: Node,
    files: Vec<Part>,
}

pub(in crate::convert) fn import(
    root: &Path,
    store: &Path,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let mut summary = Summary::default();
    let found = find_nodes(root, options, &mut summary, meter)?;
    let mut needed = 0u64;
    for Found { node, files, .. } in &found {
        let Some(array) = &node.array else { continue };
        let bytes = files.iter().map(Part::stored_bytes).fold(0, u64::saturating_add);
        summary.arrays += 1;
        summary.bytes = summary.bytes.saturating_add(bytes);
        if options.codec_for(array.is_compressed()) == Codec::None {
            needed = needed.saturating_add(bytes);
        }
    }
    meter.expect(summary.bytes);
    add_to_store(store, needed, meter, |txn, meter| {
        for Found { name, node, files } in found {
            if let Some(source) = &node.array {
                let spec = source.spec(options.codec_for(source.is_compressed()));
                let mut array = txn.create_array(&name, spec)?;
                copy_chunks(source, files, &mut array, folder_of(store), meter)?;
            } else {
                txn.create_group(&name)?;
            }
            unite_attributes(txn, &name, &node.attributes, OnConflict::Fail).map_err(|error| {
                if error.kind() != ErrorKind::AlreadyExists {
                    return error;
                }
                let message = format!(
                    "the store's group \"/{}\" has other attributes; import under another name",
                    name.escape_debug()
                );
                Error::new(ErrorKind::AlreadyExists, message)
            })?;
        }
        Ok(())
    })?;
    Ok(summary)
}

/// Every group and array from `root` down. A folder without metadata may still hold some.
fn find_nodes(
    root: &Path,
    options: &ImportOptions,
    summary: &mut Summary,
    meter: &mut Meter<'_>,
) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    let mut walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        meter.poll()?;
        let entry = entry.map_err(walk_error)?;
        let folder = entry.path();
        if !entry.file_type().is_dir() {
            continue;
        }
        // Jupyter keeps copies of edited metadata there, without the chunks.
        if entry.depth() > 0 && entry.file_name() == ".ipynb_checkpoints" {
            walk.skip_current_dir();
            continue;
        }
        let Some(node) = read_node(folder).transpose() else { continue };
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
        let files =
            node.array.as_ref().map(|array| find_chunks(folder, array, meter)).transpose()?;
        found.push(Found { name, node, files: files.unwrap_or_default() });
    }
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
fn find_chunks(folder: &Path, array: &ArrayMetadata, meter: &mut Meter<'_>) -> Result<Vec<Part>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).max_depth(array.shape.len() + 1) {
        meter.poll()?;
        let entry = entry.map_err(walk_error)?;
        let key = key_of(entry.path().strip_prefix(folder).unwrap_or(folder));
        let Some(origin) = str::from_utf8(&key).ok().and_then(|key| array.origin_of(key)) else {
            continue;
        };
        if !entry.file_type().is_file() {
            return Err(Error::corrupt("a chunk must be a regular file").in_file(entry.path()));
        }
        let len = entry.metadata().map_err(walk_error)?.len();
        files.push(Part::whole_file(entry.into_path(), len, origin));
    }
    files.sort_unstable_by(|a, b| a.origin.cmp(&b.origin));
    if let Some(pair) = files.windows(2).find(|pair| pair[0].origin == pair[1].origin) {
        let message = "the chunk is there twice, with \".\" and \"/\"; set \"dimension_separator\"";
        return Err(pair[0].blame(Error::corrupt(message)));
    }
    Ok(files)
}

fn walk_error(error: walkdir::Error) -> Error {
    let path = error.path().map(PathBuf::from).unwrap_or_default();
    let looped = || io::Error::other("it is a link to a folder that holds it");
    Error::io("read it", error.into_io_error().unwrap_or_else(looped)).in_file(&path)
}

fn copy_chunks(
    source: &ArrayMetadata,
    files: Vec<Part>,
    array: &mut ArrayMut<'_>,
    scratch: &Path,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let leaf = &source.chain.leaf;
    let is_fixed = leaf.layout.dtype.item_size().is_some();
    let mut parts = innermost(source, files.into_iter());
    if is_fixed && leaf.layout.bytes() > SLAB_BYTES {
        return parts.try_for_each(|part| {
            let part = part?;
            let mut copy = || {
                let (mut stream, target) = (part.stream(leaf)?, (&mut *array, &part.origin[..]));
                let share = |len| u128::from(len) * u128::from(part.stored_bytes());
                let advance =
                    &mut |len| meter.advance((share(len) / u128::from(leaf.layout.bytes())) as u64);
                leaf.layout.copy_stream(&mut stream, scratch, target, advance)?;
                ensure_ended(&mut stream)
            };
            copy().map_err(|error| part.blame(error))
        });
    }
    let jobs = batches(parts, |part| leaf.layout.bytes().max(part.stored_bytes()));
    let decode = |batch: Vec<Part>| -> Result<Vec<_>> {
        let decode = |part: Part| match part.decode(source) {
            Ok(decoded) => Ok((part, decoded)),
            Err(error) => Err(part.blame(error)),
        };
        batch.into_iter().map(decode).collect()
    };
    in_order(cores(), jobs, decode, |batch| {
        batch.into_iter().try_for_each(|(part, (region, elements))| {
            match elements {
                Elements::Fixed(bytes) => array.write_raw(&region, &bytes),
                Elements::Variable(elements) => array.write_bytes(&region, &elements),
            }
            .map_err(|error| part.blame(error))?;
            meter.advance(part.stored_bytes())
        })
    })
}
