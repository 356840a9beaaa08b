//! What a user asks of a new array. Nothing is checked until the array is created.

use super::codec::Codec;
use super::dtype::DType;
use super::element::{Element, serves};
use super::errors::invalid;
use super::grid;
use super::layout::{self, Layout};
use super::memory::zeroed;
use super::packing::packed_blocks;
use crate::{Error, ErrorKind, Result};

/// The size assumed for a variable-length element when choosing chunks.
const TYPICAL_ELEMENT_BYTES: usize = 256;

/// Describes an array for [`WriteTxn::create_array`](crate::WriteTxn::create_array).
///
/// ```
/// use chunkwell::array::{ArraySpec, Codec};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let spec = ArraySpec::new::<f32>(&[1000, 64]).codec(Codec::Lz4).fill_value(f32::NAN);
/// let x = txn.create_array("x", spec.dimension_names([Some("time"), None]))?;
/// assert!(x.read::<f32>(&[7..8, 0..1])?[0].is_nan());
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ArraySpec {
    dtype: DType,
    shape: Vec<u64>,
    chunks: Chunks,
    blocks: Option<Vec<u64>>,
    codec: Codec,
    shuffle: bool,
    fill: Option<Vec<u8>>,
    fill_dtype: Option<DType>,
    dimension_names: Vec<Option<String>>,
    /// The axes along which rows differ.
    ragged: Vec<usize>,
    packed: bool,
    nullable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Chunks {
    Automatic,
    Single,
    Given(Vec<u64>),
}

impl ArraySpec {
    /// An uncompressed array of `T`, filled with zeros, with automatic chunks.
    pub fn new<T: Element>(shape: &[u64]) -> Self {
        Self::with_dtype(T::DTYPE, shape)
    }

    /// As [`new`](Self::new), for any dtype.
    pub fn with_dtype(dtype: DType, shape: &[u64]) -> Self {
        Self {
            dtype,
            shape: shape.to_vec(),
            chunks: Chunks::Automatic,
            blocks: None,
            codec: Codec::None,
            shuffle: false,
            fill: None,
            fill_dtype: None,
            dimension_names: Vec::new(),
            ragged: Vec::new(),
            packed: false,
            nullable: false,
        }
    }

    /// A packed array of `rows` empty rows, which differ in length where `row_shape` has `None`.
    /// Its shape has 0 on those axes. See [`Ragged`](super::Ragged) for an example.
    pub fn ragged(dtype: DType, rows: u64, row_shape: &[Option<u64>]) -> Self {
        let lengths = row_shape.iter().map(|len| len.unwrap_or(0));
        let shape: Vec<_> = std::iter::once(rows).chain(lengths).collect();
        let ragged = (1..shape.len()).filter(|axis| row_shape[axis - 1].is_none()).collect();
        Self { ragged, packed: true, ..Self::with_dtype(dtype, &shape) }
    }

    /// Keeps neighbouring rows in shared blocks. Short text and bytes then take 2 bytes each beside
    /// their own, and compress together. Version 0.1 cannot read such an array.
    pub fn packed(self, packed: bool) -> Self {
        Self { packed, ..self }
    }

    /// Lets whole rows be null. Such an array is packed.
    pub fn nullable(self, nullable: bool) -> Self {
        Self { nullable, ..self }
    }

    /// Replaces the shape.
    pub fn shape(mut self, shape: &[u64]) -> Self {
        self.shape = shape.to_vec();
        self
    }

    /// The shape of the parts that are usually read together. Zarr and Dask see these chunks.
    pub fn chunks(mut self, chunks: &[u64]) -> Self {
        self.chunks = Chunks::Given(chunks.to_vec());
        self
    }

    /// Makes the whole initial shape one chunk.
    pub fn single_chunk(mut self) -> Self {
        self.chunks = Chunks::Single;
        self
    }

    /// The shape of the stored blocks, which is otherwise derived from the chunks.
    pub fn blocks(mut self, blocks: &[u64]) -> Self {
        self.blocks = Some(blocks.to_vec());
        self
    }

    /// How blocks are compressed.
    pub fn codec(mut self, codec: Codec) -> Self {
        self.codec = codec;
        self
    }

    /// Groups the bytes of a block by significance before compressing, which suits smooth numbers.
    /// It has no effect without a codec, or on one-byte or variable-length elements.
    pub fn shuffle(mut self, shuffle: bool) -> Self {
        self.shuffle = shuffle;
        self
    }

    /// The value of every element that was never written.
    pub fn fill_value<T: Element>(self, value: T) -> Self {
        Self { fill_dtype: Some(T::DTYPE), ..self.fill_bytes(bytemuck::bytes_of(&value)) }
    }

    /// The fill value as the little-endian bytes of one element.
    pub fn fill_bytes(self, bytes: &[u8]) -> Self {
        Self { fill: Some(bytes.to_vec()), fill_dtype: None, ..self }
    }

    /// A name, or `None`, for each axis.
    pub fn dimension_names<S: Into<String>>(
        mut self,
        names: impl IntoIterator<Item = Option<S>>,
    ) -> Self {
        self.dimension_names = names.into_iter().map(|name| name.map(Into::into)).collect();
        self
    }

    /// The spec of an array like an existing one.
    pub(super) fn like(layout: &Layout) -> Self {
        let spec = match layout.packing {
            Some(_) => Self::ragged(layout.dtype, layout.shape[0], &layout.row_shape()),
            None => Self::with_dtype(layout.dtype, &layout.shape).blocks(&layout.blocks),
        };
        spec.nullable(layout.is_nullable())
            .chunks(&layout.chunks)
            .codec(layout.codec)
            .shuffle(layout.shuffle)
            .fill_bytes(&layout.fill)
            .dimension_names(layout.dimension_names.iter().cloned())
    }

    /// Checks the spec and makes the choices that it leaves open.
    pub(super) fn into_layout(self, name: &str) -> Result<Layout> {
        let Self { dtype, shape, codec, .. } = self;
        codec.ensure_usable()?;
        layout::check_dtype(dtype)?;
        layout::check_shape(&shape)?;
        if let Some(given) = self.fill_dtype.filter(|&given| !serves(given, dtype)) {
            let message = format!("the fill value is {given}, but the elements are {dtype}");
            return Err(Error::new(ErrorKind::TypeMismatch, message));
        }
        let item = dtype.item_size();
        let automatic = || grid::automatic_chunks(&shape, item.unwrap_or(TYPICAL_ELEMENT_BYTES));
        let chunks = match self.chunks {
            Chunks::Automatic => automatic(),
            Chunks::Single => (shape.iter().zip(automatic()))
                .map(|(&len, automatic)| if len == 0 { automatic } else { len })
                .collect(),
            Chunks::Given(chunks) => chunks,
        };
        layout::check_grid("chunks", &chunks, &shape)?;
        let is_packed =
            self.packed || self.nullable || !self.ragged.is_empty() || dtype == DType::Json;
        let blocks = self.blocks.unwrap_or_else(|| match item {
            _ if is_packed => packed_blocks(&shape),
            Some(item) => grid::automatic_blocks(&shape, &chunks, item, codec),
            None => vec![1; shape.len()],
        });
        let fill = match self.fill {
            None if dtype == DType::Json => b"null".to_vec(),
            fill => fill.map_or_else(|| zeroed(item.unwrap_or(0)), Ok)?,
        };
        if dtype.is_text() && str::from_utf8(&fill).is_err() {
            return Err(invalid("the fill value of a text array must be UTF-8"));
        }
        let mut layout = Layout::new(name, dtype, [shape, chunks, blocks], fill)?;
        layout.set_codec(codec, self.shuffle);
        layout.set_dimension_names(self.dimension_names)?;
        if is_packed {
            let bit = |&axis: &usize| 1_u32.checked_shl(axis as u32).unwrap_or(1);
            layout.set_packing(self.ragged.iter().map(bit).fold(0, |a, b| a | b), self.nullable)?;
        }
        Ok(layout)
    }
}
