//! A native array or group as Zarr v3 metadata and chunks, for export and for the view.

use serde_json::{Value, json};

use super::dtype::{render_data_type, render_fill};
use crate::array::memory::{collected, repeat_into, with_capacity, zeroed};
use crate::array::{Array, DType};
use crate::convert::dense::{axis_order, refuse_packed, strides};
use crate::convert::grid::{cell_counts, clipped, for_each_offset, lengths, origin_of, slab_shape};
use crate::convert::json::Object;
use crate::{Error, ErrorKind, Result};

pub(super) const V3_METADATA: &str = "zarr.json";
/// Zarr reads and writes a chunk whole, so a larger one is presented as several.
const MAX_CHUNK_BYTES: u64 = 128 << 20;
/// What an element of variable length is taken to need, for that limit.
const VARIABLE_ITEM_BYTES: u64 = 64;

pub(super) fn group_metadata(attributes: &str) -> String {
    format!("{{\"zarr_format\": 3, \"node_type\": \"group\", \"attributes\": {attributes}}}\n")
}

/// Reads one part of a chunk's key. Each number has a single spelling.
pub(super) fn parse_index(part: &str) -> Option<u64> {
    let is_canonical = part == "0" || part.starts_with(|c| matches!(c, '1'..='9'));
    part.parse().ok().filter(|_| is_canonical)
}

pub(super) fn chunk_key(position: &[u64]) -> String {
    let parts = position.iter().map(u64::to_string);
    ["c".to_owned()].into_iter().chain(parts).collect::<Vec<_>>().join("/")
}

/// An array as Zarr sees it.
pub(super) struct Rendered {
    pub(super) array: Array,
    pub(super) chunks: Vec<u64>,
    /// The level of zstd for the chunks, if they are compressed.
    zstd_level: Option<i32>,
}

impl Rendered {
    pub(super) fn new(array: Array, zstd_level: Option<i32>) -> Result<Self> {
        if !matches!(array.dtype(), DType::Text | DType::Bytes) {
            refuse_packed(&array, "Zarr")?;
        }
        let item = array.dtype().item_size().map_or(VARIABLE_ITEM_BYTES, |size| size as u64);
        let mut chunks = array.chunks().to_vec();
        if slab_shape(&chunks, item, MAX_CHUNK_BYTES) != chunks {
            chunks
                .iter_mut()
                .zip(array.shape())
                .for_each(|(chunk, len)| *chunk = (*chunk).min(*len));
            chunks = slab_shape(&chunks, item, MAX_CHUNK_BYTES);
        }
        Ok(Self { array, chunks, zstd_level })
    }

    /// The number of chunks along each axis.
    pub(super) fn grid(&self) -> Vec<u64> {
        cell_counts(self.array.shape(), &self.chunks)
    }

    /// The bytes of one chunk's elements, or their number if their length varies.
    pub(super) fn chunk_bytes(&self) -> u64 {
        self.chunks.iter().product::<u64>() * self.array.dtype().item_size().unwrap_or(1) as u64
    }

    pub(super) fn metadata(&self, dimension_names: &[Option<String>]) -> Result<String> {
        let dtype = self.array.dtype();
        let mut codecs = vec![match dtype {
            DType::Text => json!({"name": "vlen-utf8", "configuration": {}}),
            DType::Bytes => json!({"name": "vlen-bytes", "configuration": {}}),
            _ => json!({"name": "bytes", "configuration": {"endian": "little"}}),
        }];
        let zstd =
            |level| json!({"name": "zstd", "configuration": {"level": level, "checksum": true}});
        codecs.extend(self.zstd_level.map(zstd));
        let mut document = Object::default();
        document.set("zarr_format", 3);
        document.set("node_type", json!("array"));
        document.set("shape", json!(self.array.shape()));
        document.set("data_type", render_data_type(dtype));
        let grid = json!({"name": "regular", "configuration": {"chunk_shape": self.chunks}});
        document.set("chunk_grid", grid);
        let keys = json!({"name": "default", "configuration": {"separator": "/"}});
        document.set("chunk_key_encoding", keys);
        document.set("fill_value", render_fill(dtype, self.array.fill_bytes()));
        document.set("codecs", Value::from(codecs));
        if !dimension_names.is_empty() {
            document.set("dimension_names", json!(dimension_names));
        }
        document.set("attributes", self.array.attributes()?);
        Ok(format!("{document}\n"))
    }

    /// The encoded chunk at `position` in the grid. One at the edge is padded to the full shape.
    pub(super) fn chunk(&self, position: &[u64]) -> Result<Vec<u8>> {
        let region = clipped(&origin_of(position, &self.chunks), &self.chunks, self.array.shape());
        let (inside, count) = (lengths(&region), self.chunks.iter().product::<u64>() as usize);
        let strides = strides(&self.chunks, &axis_order(inside.len(), false));
        let bytes = match (self.array.dtype().item_size(), inside.split_last()) {
            (Some(item), Some((&row, outer))) if inside != self.chunks => {
                let data = self.array.read_raw(&region)?;
                let mut rows = data.chunks_exact(row as usize * item);
                let mut padded = zeroed(count * item)?;
                repeat_into(&mut padded, self.array.fill_bytes());
                for_each_offset(outer, &strides, |offset| {
                    let row = rows.next().unwrap_or_default();
                    padded[offset as usize * item..][..row.len()].copy_from_slice(row);
                });
                padded
            }
            (Some(_), _) => self.array.read_raw(&region)?,
            (None, _) => {
                let elements = self.array.read_bytes(&region)?;
                let (mut elements, mut padded) = (
                    elements.iter(),
                    collected(count, std::iter::repeat_n(self.array.fill_bytes(), count))?,
                );
                for_each_offset(&inside, &strides, |offset| {
                    padded[offset as usize] = elements.next().map_or(&[], Vec::as_slice);
                });
                join_variable(&padded)?
            }
        };
        let Some(level) = self.zstd_level else { return Ok(bytes) };
        let mut packed = with_capacity::<u8>(zstd::zstd_safe::compress_bound(bytes.len()))?;
        let mut compress = || {
            let mut compressor = zstd::bulk::Compressor::new(level)?;
            compressor.include_checksum(true)?;
            compressor.compress_to_buffer(&bytes, &mut packed)
        };
        compress().map_err(|error| Error::io("compress a chunk", error))?;
        Ok(packed)
    }
}

/// The number of elements, then each one's length and bytes; numbers take four bytes.
fn join_variable(elements: &[&[u8]]) -> Result<Vec<u8>> {
    let number = |len: usize| {
        let too_long = |_| Error::new(ErrorKind::TooLarge, "Zarr limits an element to 4 GiB");
        u32::try_from(len).map(u32::to_le_bytes).map_err(too_long)
    };
    let mut bytes = with_capacity(elements.iter().fold(4, |sum, element| sum + 4 + element.len()))?;
    bytes.extend(number(elements.len())?);
    for element in elements {
        bytes.extend(number(element.len())?);
        bytes.extend_from_slice(element);
    }
    Ok(bytes)
}
