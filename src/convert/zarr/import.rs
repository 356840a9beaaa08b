//! Copies a Zarr folder into a store.
//!
//! All metadata is read before anything is written.

use std::path::Path;

use super::chunk::{Decoded, Part, innermost};
use super::errors::MAX_DECODED_BYTES;
use super::listing::{Found, find_nodes};
use super::metadata::ArrayMetadata;
use crate::array::{ArrayMut, Codec};
use crate::convert::attributes::unite_attributes;
use crate::convert::dense::{SLAB_BYTES, ensure_ended};
use crate::convert::destination::{Target, folder_of};
use crate::convert::import_options::ImportOptions;
use crate::convert::job::{Meter, OnConflict, Summary};
use crate::convert::pipeline::{batches, cores, in_order};
use crate::{Error, ErrorKind, Result};

/// What a thread may decode ahead of the writer in one job, where the size is not known beforehand.
const MAX_JOB_BYTES: u64 = 32 << 20;

pub(in crate::convert) fn import(
    root: &Path,
    target: &mut Target<'_>,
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
    let store = target.path();
    target.add(needed, meter, |txn, meter| {
        for Found { name, node, files } in found {
            meter.poll()?;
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
        Ok(summary)
    })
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
                let (mut stream, target) =
                    (part.stream(leaf, leaf.layout.bytes())?, (&mut *array, &part.origin[..]));
                let share = |len| u128::from(len) * u128::from(part.stored_bytes());
                let advance =
                    &mut |len| meter.advance((share(len) / u128::from(leaf.layout.bytes())) as u64);
                leaf.layout.copy_stream(&mut stream, scratch, target, advance)?;
                ensure_ended(&mut stream)
            };
            copy().map_err(|error| part.attach_path(error))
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
                .and_then(|decoded| decoded.write(&leaf.layout, array, || meter.poll()))
                .map_err(|error| part.attach_path(error))?;
            meter.advance(part.stored_bytes())
        })
    })
}
