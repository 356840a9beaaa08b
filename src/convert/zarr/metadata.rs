//! The metadata of a Zarr array or group, in version 2 or 3, checked and in one form.

use serde_json::Value;

use super::codec::Chain;
use super::compression::ByteCodec;
use super::dtype::{parse_data_type, parse_fill, xarray_mask};
use super::errors::{invalid, unsupported};
use super::fields::Structure;
use super::members::{lengths, named};
use super::render::parse_index;
use crate::Result;
use crate::array::{ArraySpec, Codec, DType, MAX_RANK};
use crate::convert::dense::{Layout, axis_order};
use crate::convert::json::Object;
use crate::convert::npy::parse_typestr;

/// Where xarray keeps the names of the axes in version 2.
const DIMENSIONS_ATTRIBUTE: &str = "_ARRAY_DIMENSIONS";
const V3_MEMBERS: [&str; 11] = [
    "zarr_format",
    "node_type",
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "attributes",
    "dimension_names",
    "storage_transformers",
];

/// An array, or else a group.
pub(super) struct Node {
    pub(super) array: Option<ArrayMetadata>,
    pub(super) attributes: Object,
}

pub(super) struct ArrayMetadata {
    pub(super) shape: Vec<u64>,
    /// The shape of what one file holds.
    pub(super) chunks: Vec<u64>,
    pub(super) chain: Chain,
    /// The fields of each element, if the dtype has any.
    pub(super) structure: Option<Structure>,
    fill: Vec<u8>,
    dimension_names: Vec<Option<String>>,
    /// Whether a chunk's key starts with a part `c`.
    keys_are_prefixed: bool,
    /// What may stand between the parts of a key.
    separators: &'static [char],
}

impl Node {
    /// Reads a `zarr.json`.
    pub(super) fn from_v3(document: &Object) -> Result<Self> {
        ensure_version(document, 3)?;
        let attributes = match document.text("attributes") {
            None | Some("null") => Object::default(),
            Some(text) => Object::parse(text).map_err(|error| error.context("\"attributes\""))?,
        };
        let array = match document.value("node_type")? {
            kind if kind == "group" => None,
            kind if kind == "array" => Some(ArrayMetadata::from_v3(document)?),
            kind => return Err(invalid("node_type", &kind)),
        };
        Ok(Self { array, attributes })
    }

    /// Reads a `.zarray` with its `.zattrs`.
    pub(super) fn from_v2(document: &Object, mut attributes: Object) -> Result<Self> {
        ensure_version(document, 2)?;
        let mut array = ArrayMetadata::from_v2(document)?;
        let names = attributes.value(DIMENSIONS_ATTRIBUTE)?;
        if let Some(names) = dimension_names(&names, array.shape.len()) {
            array.dimension_names = names;
            attributes.remove(DIMENSIONS_ATTRIBUTE);
            let mask = xarray_mask(array.chain.leaf.layout.dtype, &document.value("fill_value")?);
            if let (Some(mask), None) = (mask, attributes.text("_FillValue")) {
                attributes.set("_FillValue", mask);
            }
        }
        Ok(Self { array: Some(array), attributes })
    }
}

impl ArrayMetadata {
    fn from_v3(document: &Object) -> Result<Self> {
        for name in document.names().filter(|name| !V3_MEMBERS.contains(&name.as_str())) {
            if document.value(&name)?["must_understand"] != false {
                return Err(unsupported(format_args!("the extension {name:?}")));
            }
        }
        if let Some(transformer) = document.value("storage_transformers")?.get(0) {
            let name = named("storage_transformers", transformer)?.0;
            return Err(unsupported(format_args!("the storage transformer {name:?}")));
        }
        let (shape, chunks) = match named("chunk_grid", &document.value("chunk_grid")?)? {
            ("regular", grid) => shapes(document, "chunk_shape", &grid["chunk_shape"])?,
            (name, _) => return Err(unsupported(format_args!("the chunk grid {name:?}"))),
        };
        let encoding = document.value("chunk_key_encoding")?;
        let (keys_are_prefixed, separators) = match named("chunk_key_encoding", &encoding)? {
            ("default", keys) => (true, separators(&keys["separator"], &['/'])?),
            ("v2", keys) => (false, separators(&keys["separator"], &['.'])?),
            (name, _) => return Err(unsupported(format_args!("the chunk key encoding {name:?}"))),
        };
        let data_type = document.value("data_type")?;
        let mut structure = Structure::parse(&data_type)?;
        let dtype =
            structure.as_ref().map_or_else(|| parse_data_type(&data_type), |it| Ok(it.dtype()))?;
        let dimension_names = match document.value("dimension_names")? {
            Value::Null => Vec::new(),
            names => dimension_names(&names, shape.len())
                .ok_or_else(|| invalid("dimension_names", &names))?,
        };
        let chain = Chain::from_v3(dtype, chunks.clone(), &document.value("codecs")?)?;
        let fill = fill_of(document, &chain.leaf.layout, structure.as_mut())?;
        Ok(Self {
            shape,
            chunks,
            chain,
            structure,
            fill,
            dimension_names,
            keys_are_prefixed,
            separators,
        })
    }

    fn from_v2(document: &Object) -> Result<Self> {
        let (shape, chunks) = shapes(document, "chunks", &document.value("chunks")?)?;
        let mut codecs = match document.value("filters")? {
            Value::Null => Vec::new(),
            Value::Array(filters) => filters,
            filters => return Err(invalid("filters", &filters)),
        };
        let declared = document.value("dtype")?;
        let mut structure = Structure::parse(&declared)?;
        let (dtype, big_endian) = match declared {
            _ if let Some(structure) = &structure => (structure.dtype(), false),
            dtype if dtype == "|O" && codecs.first().is_some_and(|it| it["id"] == "categorize") => {
                (DType::Text, false)
            }
            dtype if dtype == "|O" && !codecs.is_empty() => {
                (object_dtype(&codecs.remove(0))?, false)
            }
            dtype if dtype == "bfloat16" => (DType::BF16, false),
            Value::String(typestr) => parse_typestr(&typestr)?,
            dtype => return Err(invalid("dtype", &dtype)),
        };
        // Without it, compressed bytes would be taken for numbers.
        document.text("compressor").ok_or_else(|| invalid("compressor", &Value::Null))?;
        codecs.extend(Some(document.value("compressor")?).filter(|codec| !codec.is_null()));
        let order = match document.value("order")? {
            order if order == "C" || order == "F" => axis_order(shape.len(), order == "F"),
            order => return Err(invalid("order", &order)),
        };
        let layout = Layout { dtype, big_endian, shape: chunks.clone(), order };
        let chain = Chain::from_v2(layout, &codecs)?;
        Ok(Self {
            fill: fill_of(document, &chain.leaf.layout, structure.as_mut())?,
            chain,
            structure,
            shape,
            chunks,
            dimension_names: Vec::new(),
            keys_are_prefixed: false,
            // Nested folders of chunks are older than the member that declares them.
            separators: separators(&document.value("dimension_separator")?, &['.', '/'])?,
        })
    }

    /// Where the chunk with this key starts, if the key is that of a chunk inside the array.
    pub(super) fn origin_of(&self, key: &str) -> Option<Vec<u64>> {
        self.parse_key(key, self.keys_are_prefixed, self.separators)
    }

    /// Whether this would be the key of a chunk if the metadata declared another encoding of keys.
    pub(super) fn could_name_a_chunk(&self, key: &str) -> bool {
        self.parse_key(key, key.starts_with('c'), &['.', '/']).is_some()
    }

    fn parse_key(&self, key: &str, is_prefixed: bool, separators: &[char]) -> Option<Vec<u64>> {
        if self.shape.is_empty() {
            return (key == if is_prefixed { "c" } else { "0" }).then(Vec::new);
        }
        let mut parts = key.split(separators);
        if is_prefixed && parts.next()? != "c" {
            return None;
        }
        let start = |(len, chunk): (&u64, &u64)| {
            let index = parse_index(parts.next()?)?;
            index.checked_mul(*chunk).filter(|start| start < len)
        };
        let origin = self.shape.iter().zip(&self.chunks).map(start).collect();
        if parts.next().is_none() { origin } else { None }
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.chain.byte_codecs().any(ByteCodec::compresses)
    }

    /// The native array that takes this one's place at `path`, or one for each of its fields.
    pub(super) fn specs(&self, path: &str, codec: Codec) -> Result<Vec<(String, ArraySpec)>> {
        let Some(structure) = &self.structure else {
            let spec = self.spec(self.chain.leaf.layout.dtype, &[], &self.fill, codec);
            return Ok(vec![(path.to_owned(), spec)]);
        };
        let specs = structure.columns.iter().map(|column| {
            let fill = &structure.extract(column, &self.fill)?[..column.item_bytes()];
            Ok((column.path(path), self.spec(column.dtype, &column.shape, fill, codec)))
        });
        specs.collect()
    }

    /// Its chunks are the innermost ones. A field may have `more` axes.
    fn spec(&self, dtype: DType, more: &[u64], fill: &[u8], codec: Codec) -> ArraySpec {
        let shuffle = codec != Codec::None
            && dtype.item_size().is_some_and(|size| size > 1)
            && self.chain.byte_codecs().any(ByteCodec::shuffles);
        let mut spec = ArraySpec::with_dtype(dtype, &[&self.shape, more].concat())
            .chunks(&[&self.chain.leaf.layout.shape, more].concat())
            .codec(codec)
            .shuffle(shuffle);
        if !fill.is_empty() {
            let mut fill = fill.to_vec();
            fill.resize(dtype.item_size().unwrap_or(fill.len()), 0);
            spec = spec.fill_bytes(&fill);
        }
        if !self.dimension_names.is_empty() {
            let names = self.dimension_names.iter().cloned();
            spec = spec.dimension_names(names.chain(more.iter().map(|_| None)));
        }
        spec
    }
}

fn fill_of(document: &Object, leaf: &Layout, structure: Option<&mut Structure>) -> Result<Vec<u8>> {
    let fill = document.value("fill_value")?;
    let Some(structure) = structure else { return parse_fill(leaf.dtype, &fill) };
    let element = structure.settle(&fill, leaf.big_endian)?;
    structure.ensure_uniform(&element).map(|()| element)
}

fn ensure_version(document: &Object, version: u64) -> Result<()> {
    match document.value("zarr_format")? {
        found if found == version => Ok(()),
        found => Err(invalid("zarr_format", &found)),
    }
}

/// The array's shape and its chunks'.
fn shapes(document: &Object, member: &str, declared: &Value) -> Result<(Vec<u64>, Vec<u64>)> {
    let (shape, chunks) =
        (lengths("shape", &document.value("shape")?)?, lengths(member, declared)?);
    if shape.len() > MAX_RANK {
        return Err(unsupported(format_args!("an array of more than {MAX_RANK} axes")));
    }
    let fits = |(len, chunk): (&u64, &u64)| *chunk > 0 || *len == 0;
    if shape.len() != chunks.len() || !shape.iter().zip(&chunks).all(fits) {
        return Err(invalid(member, declared));
    }
    Ok((shape, chunks.into_iter().map(|len| len.max(1)).collect()))
}

fn separators(declared: &Value, default: &'static [char]) -> Result<&'static [char]> {
    match declared.as_str() {
        Some("/") => Ok(&['/']),
        Some(".") => Ok(&['.']),
        _ if declared.is_null() => Ok(default),
        _ => Err(invalid("separator", declared)),
    }
}

fn dimension_names(names: &Value, rank: usize) -> Option<Vec<Option<String>>> {
    let name = |name: &Value| match name {
        Value::Null => Some(None),
        _ => name.as_str().map(|name| Some(name.to_owned())),
    };
    names.as_array().filter(|names| names.len() == rank)?.iter().map(name).collect()
}

fn object_dtype(filter: &Value) -> Result<DType> {
    match filter["id"].as_str() {
        Some("vlen-utf8") => Ok(DType::Text),
        Some("vlen-bytes") => Ok(DType::Bytes),
        Some(name) => Err(unsupported(format_args!("the codec {name:?} for Python objects"))),
        None => Err(invalid("filters", filter)),
    }
}
