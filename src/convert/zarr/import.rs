//! Copies a Zarr store into a store.
//!
//! All metadata is read before anything is written.

use std::ops::Range;
use std::path::Path;

use super::chunk::{Decoded, Part, innermost};
use super::errors::MAX_DECODED_BYTES;
use super::files::Files;
use super::listing::{Found, find_nodes};
use super::metadata::ArrayMetadata;
use crate::array::{Codec, Schema};
use crate::convert::attributes::unite_attributes;
use crate::convert::dense::{SLAB_BYTES, Sink, ensure_ended};
use crate::convert::destination::{Target, folder_of};
use crate::convert::import_options::ImportOptions;
use crate::convert::job::{Meter, OnConflict, Summary};
use crate::convert::pipeline::{batches, cores, in_order};
use crate::{Error, ErrorKind, Result, WriteTxn};

/// What a thread may decode ahead of the writer in one job, where the size is not known beforehand.
const MAX_JOB_BYTES: u64 = 32 << 20;

pub(in crate::convert) fn import(
    source: &Files,
    target: &mut Target<'_>,
    options: &ImportOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    let mut summary = Summary::default();
    let found = find_nodes(source, options, &mut summary, meter)?;
    let mut needed = 0u64;
    for Found { node, files, .. } in &found {
        let Some(array) = &node.array else { continue };
        let bytes = files.iter().map(Part::stored_bytes).fold(0, u64::saturating_add);
        summary.arrays += array.structure.as_ref().map_or(1, |it| it.columns.len() as u64);
        summary.bytes = summary.bytes.saturating_add(bytes);
        if options.codec_for(array.is_compressed()) == Codec::None {
            needed = needed.saturating_add(bytes);
        }
    }
    meter.expect(summary.bytes);
    let store = target.path();
    target.add(needed, meter, |txn, meter| {
        for Found { name, node, files } in found {
            meter.poll()?;
            if let Some(source) = &node.array {
                let mut arrays = Arrays::create(txn, &name, source, options)?;
                copy_chunks(source, files, &mut arrays, folder_of(store), meter)?;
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
        Ok(summary)
    })
}

/// What takes the elements of a Zarr array: one array, or one for each field.
struct Arrays<'a> {
    txn: &'a mut WriteTxn,
    source: &'a ArrayMetadata,
    paths: Vec<String>,
}

impl<'a> Arrays<'a> {
    fn create(
        txn: &'a mut WriteTxn,
        path: &str,
        source: &'a ArrayMetadata,
        options: &ImportOptions,
    ) -> Result<Self> {
        let codec = options.codec_for(source.is_compressed());
        let row_shape = source.shape.get(1..);
        let fields = source.structure.as_ref().zip(row_shape).map(|(it, shape)| it.fields(shape));
        let are_records = fields.is_some();
        if let Some(fields) = fields {
            txn.create_records(path, &Schema::new(fields).codec(codec))?;
        }
        let mut paths = Vec::new();
        for (path, spec) in source.specs(path, codec)? {
            // The records keep the order and the names; the chunks and fill value are Zarr's.
            if are_records {
                txn.drop_array(&path)?;
            }
            txn.create_array(&path, spec)?;
            paths.push(path);
        }
        Ok(Self { txn, source, paths })
    }
}

impl Sink for Arrays<'_> {
    fn extent(&self) -> &[u64] {
        &self.source.shape
    }

    fn put(&mut self, region: &[Range<u64>], bytes: &[u8]) -> Result<()> {
        let Some(structure) = &self.source.structure else {
            return self.txn.array(&self.paths[0])?.write_raw(region, bytes);
        };
        // A field's own axes are left out of the region, which selects them whole.
        structure.columns.iter().zip(&self.paths).try_for_each(|(column, path)| {
            self.txn.array(path)?.write_raw(region, &structure.extract(column, bytes)?)
        })
    }
}

fn copy_chunks(
    source: &ArrayMetadata,
    files: Vec<Part>,
    arrays: &mut Arrays<'_>,
    scratch: &Path,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let leaf = &source.chain.leaf;
    let is_fixed = leaf.layout.dtype.item_size().is_some();
    let mut parts = innermost(source, files.into_iter());
    if is_fixed && leaf.layout.bytes() > SLAB_BYTES {
        return parts.try_for_each(|part| {
            let part = part?;
            let copied = part.stream(leaf, leaf.layout.bytes(), |stream| {
                let target = (&mut *arrays, &part.origin[..]);
                let share = |len| u128::from(len) * u128::from(part.stored_bytes());
                let advance =
                    &mut |len| meter.advance((share(len) / u128::from(leaf.layout.bytes())) as u64);
                leaf.layout.copy_stream(stream, scratch, target, advance)?;
                ensure_ended(stream)
            });
            copied.map_err(|error| part.attach_path(error))
        });
    }
    let jobs = batches(parts, |part| leaf.layout.bytes().max(part.stored_bytes()));
    // Strings may expand without bound. A chunk that does not fit is left to the writer, which
    // takes one at a time, and so is one that fails.
    let decode = |batch: Vec<Part>| {
        let mut room = Some(MAX_JOB_BYTES);
        let decode = |part: Part| {
            let decoded = room.and_then(|room| part.decode(source, room).ok());
            room = room
                .zip(decoded.as_ref())
                .and_then(|(room, decoded)| room.checked_sub(decoded.bytes.len() as u64));
            (part, decoded)
        };
        Ok(batch.into_iter().map(decode).collect())
    };
    in_order(cores(), jobs, decode, |batch: Vec<(Part, Option<Decoded>)>| {
        batch.into_iter().try_for_each(|(part, decoded)| {
            decoded
                .map_or_else(|| part.decode(source, MAX_DECODED_BYTES), Ok)
                .and_then(|decoded| {
                    if is_fixed {
                        return arrays.put(&decoded.region, &decoded.bytes);
                    }
                    let mut array = arrays.txn.array(&arrays.paths[0])?;
                    decoded.write_strings(&leaf.layout, &mut array, || meter.poll())
                })
                .map_err(|error| part.attach_path(error))?;
            meter.advance(part.stored_bytes())
        })
    })
}
