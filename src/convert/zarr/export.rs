//! Writes arrays and groups as a Zarr v3 folder. Chunks that hold only the fill value are left out.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use super::render::{Rendered, V3_METADATA, chunk_key, group_metadata};
use crate::array::Codec;
use crate::convert::destination::{ensure_room, folder_of, new_folder};
use crate::convert::grid::positions;
use crate::convert::job::{Meter, Summary};
use crate::convert::paths::path_of;
use crate::convert::pipeline::{batches, cores, in_order};
use crate::{Error, ErrorKind, Result, Snapshot};

/// The chunks in the hands of all threads together stay near this size.
const WORKING_BYTES: u64 = 256 << 20;

/// Writes the node `top` and all below it, with `top` as the root of the folder.
pub(in crate::convert) fn export(
    snapshot: &Snapshot,
    top: &str,
    destination: &Path,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let missing = |message| Err(Error::new(ErrorKind::NotFound, message).in_file(snapshot.path()));
    if snapshot.node_kind(top)?.is_none() {
        return missing(format!("there is no array or group {top:?}"));
    }
    let mut summary = Summary::default();
    let (mut groups, mut arrays) = (snapshot.group_names()?, snapshot.array_names()?);
    if top.is_empty() {
        skip_tables(snapshot, &mut summary)?;
        if groups.is_empty() && arrays.is_empty() && !summary.skipped.is_empty() {
            let remedy =
                "`unpack` writes its keys as files, and the formats lmdb and mdb-dump are for LMDB";
            return missing(format!("the store has no array; {remedy}"));
        }
        groups.insert(0, String::new());
    }
    groups.retain(|name| below(top, name).is_some());
    arrays.retain(|name| below(top, name).is_some());

    let (mut plans, mut needed) = (Vec::new(), 0u64);
    for name in &arrays {
        meter.poll()?;
        let array = snapshot.array(name)?;
        let level = match array.codec() {
            Codec::None => None,
            Codec::Lz4 => Some(1),
            Codec::Zstd(level) => Some(level),
        };
        let rendered = Rendered::new(array, level)?;
        let stored = stored_chunks(&rendered, meter)?;
        let bytes = rendered.chunk_bytes().saturating_mul(stored.len() as u64);
        summary.bytes = summary.bytes.saturating_add(bytes);
        needed = needed.saturating_add(if level.is_none() { bytes } else { 0 });
        plans.push((folder_for(top, name)?, rendered, stored));
    }
    summary.arrays = plans.len() as u64;
    ensure_room(folder_of(destination), needed)?;
    meter.expect(summary.bytes);
    new_folder(destination, |root| {
        for name in &groups {
            meter.poll()?;
            let metadata = group_metadata(&snapshot.attributes(name)?);
            write_file(&root.join(folder_for(top, name)?).join(V3_METADATA), metadata.as_bytes())?;
        }
        for (folder, rendered, stored) in &plans {
            meter.poll()?;
            write_array(&root.join(folder), rendered, stored, meter)?;
        }
        meter.finish()
    })?;
    Ok(summary)
}

fn skip_tables(snapshot: &Snapshot, summary: &mut Summary) -> Result<()> {
    if !snapshot.is_empty() {
        summary.skip("main table", "Zarr holds only arrays");
    }
    for name in snapshot.table_names()? {
        summary.skip(name, "it is a table, and Zarr holds only arrays");
    }
    Ok(())
}

/// The path of `name` from `top`, if it is `top` or lies below it.
fn below<'a>(top: &str, name: &'a str) -> Option<&'a str> {
    let rest = name.strip_prefix(top)?;
    if top.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

fn folder_for(top: &str, name: &str) -> Result<PathBuf> {
    let folder = match below(top, name).unwrap_or(name) {
        "" => Ok(PathBuf::new()),
        relative if relative.split('/').any(|part| part == V3_METADATA) => {
            Err("Zarr keeps that name for metadata")
        }
        relative => path_of(relative.as_bytes()),
    };
    folder.map_err(|reason| {
        let message = format!("{name:?} cannot be a folder, because {reason}; rename it");
        Error::new(ErrorKind::InvalidInput, message)
    })
}

/// The chunks that some stored block reaches into.
fn stored_chunks(rendered: &Rendered, meter: &mut Meter<'_>) -> Result<BTreeSet<Vec<u64>>> {
    let mut stored = BTreeSet::new();
    for region in rendered.array.stored_regions() {
        let region = region?;
        let reach = region.iter().zip(&rendered.chunks);
        stored.extend(positions(
            reach.map(|(at, len)| at.start / len..at.end.div_ceil(*len)).collect(),
        ));
        meter.poll()?;
    }
    Ok(stored)
}

fn write_array(
    folder: &Path,
    rendered: &Rendered,
    stored: &BTreeSet<Vec<u64>>,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let metadata = rendered.metadata(rendered.array.dimension_names())?;
    write_file(&folder.join(V3_METADATA), metadata.as_bytes())?;
    let bytes = rendered.chunk_bytes();
    let write = |batch: Vec<&Vec<u64>>| {
        for position in &batch {
            write_file(&folder.join(chunk_key(position)), &rendered.chunk(position)?)?;
        }
        Ok(batch.len() as u64 * bytes)
    };
    let threads = cores().min((WORKING_BYTES / bytes).max(1) as usize);
    in_order(threads, batches(stored.iter().map(Ok), |_| bytes), write, |done| meter.advance(done))
}

/// Never replaces a file, so two names that the file system takes for one are an error.
fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let file = File::create_new(path).or_else(|_| {
        fs::create_dir_all(folder_of(path))?;
        File::create_new(path)
    });
    file.and_then(|mut file| file.write_all(bytes))
        .map_err(|error| Error::io("write the file", error).in_file(path))
}
