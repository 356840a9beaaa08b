//! An array's chain of codecs, flattened: levels of shards around one kind of innermost chunk.
//!
//! Transposes are folded into an order of axes, so every shape here is in the array's own order.

use serde_json::Value;

use super::compression::ByteCodec;
use super::errors::{invalid, unsupported};
use super::filter::Filter;
use super::members::{lengths, named};
use crate::Result;
use crate::array::DType;
use crate::convert::dense::{Layout, axis_order};
use crate::convert::grid::cell_counts;

const MAX_CODECS: usize = 16;
const MAX_SHARD_LEVELS: usize = 8;

/// Elements turned into bytes, which `codecs` then changed in this order.
#[derive(Debug)]
pub(super) struct Encoding {
    pub(super) layout: Layout,
    pub(super) codecs: Vec<ByteCodec>,
}

/// A chunk made of smaller ones, with an index of their offsets and lengths.
#[derive(Debug)]
pub(super) struct Sharding {
    /// The shape of the chunks within.
    pub(super) inner: Vec<u64>,
    /// The index: a box of `u64` with the grid's axes and a last one of length 2.
    pub(super) index: Encoding,
    pub(super) index_at_start: bool,
    /// What was applied to the shard as a whole.
    pub(super) codecs: Vec<ByteCodec>,
}

#[derive(Debug)]
pub(super) struct Chain {
    /// From the outermost inwards.
    pub(super) shards: Vec<Sharding>,
    pub(super) leaf: Encoding,
}

impl Chain {
    /// Reads version 2's `filters` and `compressor`, after any that only frames strings.
    pub(super) fn from_v2(layout: Layout, codecs: &[Value]) -> Result<Self> {
        let mut parsed = Vec::new();
        for codec in short_list(codecs)? {
            match codec["id"].as_str().ok_or_else(|| invalid("id", &codec["id"]))? {
                // Rounding cannot be undone, and leaves numbers of the same type.
                "bitround" => {}
                name => parsed.push(match Filter::parse(name, codec, None)? {
                    Some(filter) => ByteCodec::Filter(filter),
                    None => ByteCodec::parse(name, codec)?,
                }),
            }
        }
        Ok(Self {
            shards: Vec::new(),
            leaf: Encoding { layout: layout.validated()?, codecs: parsed },
        })
    }

    /// Reads version 3's `codecs` for chunks of this dtype and shape.
    pub(super) fn from_v3(dtype: DType, shape: Vec<u64>, codecs: &Value) -> Result<Self> {
        let order = axis_order(shape.len(), false);
        Self::parse(Layout { dtype, big_endian: false, shape, order }, codecs, 0)
    }

    fn parse(mut layout: Layout, codecs: &Value, level: usize) -> Result<Self> {
        let list = short_list(codecs.as_array().ok_or_else(|| invalid("codecs", codecs))?)?;
        let is_fixed = layout.dtype.item_size().is_some();
        for (position, codec) in list.iter().enumerate() {
            let (name, configuration) = named("codecs", codec)?;
            let byte_codecs = || -> Result<Vec<ByteCodec>> {
                let parse =
                    |codec| named("codecs", codec).and_then(|(n, c)| ByteCodec::parse(n, c));
                list[position + 1..].iter().map(parse).collect()
            };
            if let Some(short) = name.strip_prefix("numcodecs.")
                && let Some(filter) = Filter::parse(short, configuration, Some(layout.dtype))?
            {
                return Self::parse_filtered(layout, (name, filter), &list[position + 1..]);
            }
            match name {
                "bitround" | "numcodecs.bitround" => continue,
                "transpose" => {
                    layout.order = transposed(&layout.order, &configuration["order"])?;
                    continue;
                }
                "sharding_indexed" if level < MAX_SHARD_LEVELS => {
                    return Self::parse_sharding(layout, configuration, byte_codecs()?, level);
                }
                "bytes" | "endian" if is_fixed => {
                    layout.big_endian = match &configuration["endian"] {
                        endian if endian.is_null() || endian == "little" => false,
                        endian if endian == "big" => true,
                        endian => return Err(invalid("endian", endian)),
                    };
                }
                "vlen-utf8" | "vlen-bytes" if !is_fixed => {}
                _ => {
                    return Err(unsupported(format_args!(
                        "the codec {name:?} for {}",
                        layout.dtype
                    )));
                }
            }
            let leaf = Encoding { layout: layout.validated()?, codecs: byte_codecs()? };
            return Ok(Self { shards: Vec::new(), leaf });
        }
        Err(invalid("codecs", codecs))
    }

    /// What a filter puts out is an array of its own, which the `later` codecs encode.
    fn parse_filtered(
        layout: Layout,
        (name, filter): (&str, Filter),
        later: &[Value],
    ) -> Result<Self> {
        let layout = layout.validated()?;
        let refused =
            || unsupported(format_args!("the codec {name:?} as set for {}", layout.dtype));
        let (dtype, shape) = match filter {
            Filter::Numbers { encoded, decoded, .. }
                if layout.dtype.item_size() == Some(decoded.size)
                    && !(encoded.big_endian || decoded.big_endian) =>
            {
                (encoded.dtype, layout.order.iter().map(|&axis| layout.shape[axis]).collect())
            }
            Filter::PackBits if layout.dtype == DType::Bool => {
                (DType::U8, vec![1 + layout.element_count().div_ceil(8)])
            }
            _ => return Err(refused()),
        };
        let Self { shards, leaf } = Self::from_v3(dtype, shape, &later.into())?;
        if !shards.is_empty() {
            return Err(unsupported(format_args!("the codec {name:?} around a shard")));
        }
        let codecs = [vec![ByteCodec::Filter(filter), ByteCodec::Layout(leaf.layout)], leaf.codecs];
        Ok(Self { shards, leaf: Encoding { layout, codecs: codecs.concat() } })
    }

    fn parse_sharding(
        outer: Layout,
        configuration: &Value,
        codecs: Vec<ByteCodec>,
        level: usize,
    ) -> Result<Self> {
        let declared = &configuration["chunk_shape"];
        let (stored, rank) = (lengths("chunk_shape", declared)?, outer.shape.len());
        let mut inner = vec![0; rank];
        outer.order.iter().zip(&stored).for_each(|(&axis, &len)| inner[axis] = len);
        let divides = |(inner, outer): (&u64, &u64)| *inner > 0 && outer.is_multiple_of(*inner);
        if stored.len() != rank || !inner.iter().zip(&outer.shape).all(divides) {
            return Err(invalid("chunk_shape", declared));
        }
        let index_layout = Layout {
            dtype: DType::U64,
            big_endian: false,
            shape: [&cell_counts(&outer.shape, &inner)[..], &[2]].concat(),
            order: [&outer.order[..], &[rank]].concat(),
        };
        let index_codecs = &configuration["index_codecs"];
        let index = Self::parse(index_layout, index_codecs, MAX_SHARD_LEVELS)?.leaf;
        if !index.codecs.iter().all(|codec| matches!(codec, ByteCodec::Checksum(_))) {
            return Err(invalid("index_codecs", index_codecs));
        }
        let index_at_start = match &configuration["index_location"] {
            place if place.is_null() || place == "end" => false,
            place if place == "start" => true,
            place => return Err(invalid("index_location", place)),
        };
        let layout = Layout { shape: inner.clone(), ..outer };
        let mut chain = Self::parse(layout, &configuration["codecs"], level + 1)?;
        chain.shards.insert(0, Sharding { inner, index, index_at_start, codecs });
        Ok(chain)
    }

    pub(super) fn byte_codecs(&self) -> impl Iterator<Item = &ByteCodec> {
        self.shards.iter().flat_map(|shard| &shard.codecs).chain(&self.leaf.codecs)
    }
}

fn short_list(codecs: &[Value]) -> Result<&[Value]> {
    if codecs.len() > MAX_CODECS {
        return Err(unsupported(format_args!("a chain of more than {MAX_CODECS} codecs")));
    }
    Ok(codecs)
}

/// The order of the axes after one more transpose. Early writers gave "C" or "F".
fn transposed(order: &[usize], permutation: &Value) -> Result<Vec<usize>> {
    let axes = match permutation.as_str() {
        Some(name @ ("C" | "F")) => axis_order(order.len(), name == "F"),
        _ => lengths("order", permutation)?.into_iter().map(|axis| axis as usize).collect(),
    };
    if axes.len() != order.len() || !(0..order.len()).all(|axis| axes.contains(&axis)) {
        return Err(invalid("order", permutation));
    }
    Ok(axes.into_iter().map(|axis| order[axis]).collect())
}
