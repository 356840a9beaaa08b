//! Everything about an array but its data. A `Layout` has passed every check, whether it came
//! from a user or from a file, so arithmetic on its shape and blocks cannot overflow.

use std::ops::Range;
use std::sync::OnceLock;

use super::codec::Codec;
use super::dtype::DType;
use super::element::{Element, serves};
use super::errors::{invalid, too_large};
use super::grid::{self, COORDINATE_BYTES};
use super::memory::{repeat_into, zeroed};
use super::row::RowType;
use super::row_key::RowKey;
use crate::{Error, ErrorKind, Result};

/// The most axes that an array may have.
pub const MAX_RANK: usize = 32;

/// The most bytes in a decoded block, and so in a fixed-width element or a fill value.
pub const MAX_BLOCK_BYTES: usize = 64 << 20;

const MAX_ELEMENTS: u64 = i64::MAX as u64;
const MAX_DIMENSION_NAME_BYTES: usize = 1024;

#[derive(Clone)]
pub(super) struct Layout {
    pub(super) name: String,
    pub(super) dtype: DType,
    pub(super) shape: Vec<u64>,
    pub(super) chunks: Vec<u64>,
    pub(super) blocks: Vec<u64>,
    pub(super) codec: Codec,
    pub(super) shuffle: bool,
    pub(super) fill: Vec<u8>,
    pub(super) dimension_names: Vec<Option<String>>,
    /// Bytes in an element. It is 1 for variable lengths, where offsets then count elements.
    pub(super) item: usize,
    pub(super) block_bytes: usize,
    /// Present if blocks hold whole rows of any length. `blocks` is then the shape of one row.
    pub(super) packing: Option<Packing>,
    /// A block of fill, in words so that it is aligned for every dtype.
    fill_block: OnceLock<Vec<u128>>,
}

#[derive(Clone)]
pub(super) struct Packing {
    pub(super) row_type: RowType,
    /// A bit for each axis along which rows differ. The shape has 0 there.
    pub(super) ragged: u32,
    pub(super) nullable: bool,
}

/// Where a row lies, in an array whose blocks hold whole rows.
pub(super) struct RowPlace {
    key: [u8; MAX_RANK * COORDINATE_BYTES],
    key_len: usize,
    pub(super) bytes: Range<usize>,
}

impl RowPlace {
    pub(super) fn key(&self) -> &[u8] {
        &self.key[..self.key_len]
    }
}

impl Layout {
    pub(super) fn new(
        name: &str,
        dtype: DType,
        [shape, chunks, blocks]: [Vec<u64>; 3],
        fill: Vec<u8>,
    ) -> Result<Self> {
        check_dtype(dtype)?;
        check_shape(&shape)?;
        check_grid("chunks", &chunks, &shape)?;
        check_grid("blocks", &blocks, &shape)?;
        let item = dtype.item_size().unwrap_or(1);
        let block_bytes = grid::bytes_in(&blocks, item) as usize;
        if block_bytes > MAX_BLOCK_BYTES || fill.len() > MAX_BLOCK_BYTES {
            return Err(too_large(format!(
                "a block, here of shape {blocks:?}, and the fill value may each hold at most \
                 {MAX_BLOCK_BYTES} bytes"
            )));
        }
        if dtype.item_size().is_none() && block_bytes != 1 {
            return Err(invalid(format!("the blocks of a {dtype} array hold one element each")));
        }
        if dtype.item_size().is_some() && fill.len() != item {
            let len = fill.len();
            return Err(invalid(format!("the fill value has {len} bytes, but {dtype} has {item}")));
        }
        Ok(Self {
            name: name.to_owned(),
            dtype,
            shape,
            chunks,
            blocks,
            codec: Codec::None,
            shuffle: false,
            fill,
            dimension_names: Vec::new(),
            item,
            block_bytes,
            packing: None,
            fill_block: OnceLock::new(),
        })
    }

    pub(super) fn set_codec(&mut self, codec: Codec, shuffle: bool) {
        self.codec = codec;
        self.shuffle = shuffle && codec != Codec::None && self.item > 1;
    }

    /// The same array, stored in other blocks.
    pub(super) fn with_blocks(&self, blocks: Vec<u64>) -> Result<Self> {
        let grids = [self.shape.clone(), self.chunks.clone(), blocks];
        let new = Self::new(&self.name, self.dtype, grids, self.fill.clone())?;
        let dimension_names = self.dimension_names.clone();
        Ok(Self { codec: self.codec, shuffle: self.shuffle, dimension_names, ..new })
    }

    pub(super) fn set_dimension_names(&mut self, names: Vec<Option<String>>) -> Result<()> {
        let (count, rank) = (names.len(), self.shape.len());
        if count != 0 && count != rank {
            return Err(invalid(format!("{count} dimension names were given for {rank} axes")));
        }
        if names.iter().flatten().any(|name| name.len() > MAX_DIMENSION_NAME_BYTES) {
            let limit = MAX_DIMENSION_NAME_BYTES;
            return Err(too_large(format!("a dimension name may have at most {limit} bytes")));
        }
        self.dimension_names = names;
        Ok(())
    }

    pub(super) fn is_variable(&self) -> bool {
        matches!(self.dtype, DType::Text | DType::Bytes | DType::Json)
    }

    pub(super) fn key_len(&self) -> usize {
        self.shape.len() * COORDINATE_BYTES
    }

    /// Whether a block, or a variable-length element, equals the fill value byte for byte.
    pub(super) fn is_fill(&self, block: &[u8]) -> bool {
        if self.is_variable() {
            return block == self.fill;
        }
        block.starts_with(&self.fill) && block[self.item..] == block[..block.len() - self.item]
    }

    /// What a block that is not stored holds.
    pub(super) fn fill_block(&self) -> Result<&[u8]> {
        let words = if let Some(words) = self.fill_block.get() {
            words
        } else {
            let mut words = zeroed::<u128>(self.block_bytes.div_ceil(size_of::<u128>()))?;
            repeat_into(&mut bytemuck::cast_slice_mut(&mut words)[..self.block_bytes], &self.fill);
            self.fill_block.get_or_init(|| words)
        };
        Ok(&bytemuck::cast_slice(words)[..self.block_bytes])
    }

    /// Whether `bytes` were borrowed from [`fill_block`](Self::fill_block).
    #[inline]
    pub(super) fn is_in_fill_block(&self, bytes: &[u8]) -> bool {
        self.fill_block.get().is_some_and(|it| it.as_ptr_range().contains(&bytes.as_ptr().cast()))
    }

    /// A new block of fill.
    pub(super) fn new_block(&self) -> Result<Vec<u8>> {
        let mut block = zeroed(self.block_bytes)?;
        if self.fill.iter().any(|&byte| byte != 0) {
            repeat_into(&mut block, &self.fill);
        }
        Ok(block)
    }

    pub(super) fn row_bytes(&self) -> Option<usize> {
        let elements: u64 = self.shape.iter().skip(1).product();
        self.dtype.item_size().filter(|_| self.packing.is_none())?.checked_mul(elements as usize)
    }

    /// Where `row` lies, if it exists and is one run of bytes in one block.
    #[inline]
    pub(super) fn place_row(&self, row: u64) -> Option<RowPlace> {
        let ((&rows, shape), (&block_rows, blocks)) =
            (self.shape.split_first()?, self.blocks.split_first()?);
        if row >= rows || self.is_variable() || self.packing.is_some() || !shape.iter().eq(blocks) {
            return None;
        }
        let len = grid::bytes_in(blocks, self.item) as usize;
        let start = (row % block_rows) as usize * len;
        let mut key = [0; MAX_RANK * COORDINATE_BYTES];
        grid::set_coordinate(&mut key, 0, row / block_rows);
        Some(RowPlace { key, key_len: self.key_len(), bytes: start..start + len })
    }

    /// The elements that a stored key stands for, clipped to the shape.
    pub(super) fn region(&self, key: &[u8]) -> Result<Vec<Range<u64>>> {
        if let Some(packing) = &self.packing {
            return Ok(
                self.whole_rows(RowKey::parse(key, &packing.row_type, self.shape[0])?.rows())
            );
        }
        let axes = grid::coordinates(key).zip(self.blocks.iter().zip(&self.shape));
        axes.map(|(coordinate, (&block, &len))| {
            let start = coordinate.checked_mul(block).filter(|&start| start < len)?;
            Some(start..len.min(start + block))
        })
        .collect::<Option<Vec<_>>>()
        .filter(|_| key.len() == self.key_len())
        .ok_or_else(|| Error::corrupt("a stored block lies outside the array's shape"))
    }

    pub(super) fn region_bytes(&self, region: &[Range<u64>]) -> u64 {
        region.iter().map(|range| range.end - range.start).product::<u64>() * self.item as u64
    }

    /// Refuses a Rust type that is not the array's.
    pub(super) fn expect<T: Element>(&self) -> Result<()> {
        if serves(T::DTYPE, self.dtype) { Ok(()) } else { Err(self.mismatch(T::DTYPE)) }
    }

    pub(super) fn expect_fixed(&self) -> Result<()> {
        match self.packing {
            _ if self.is_variable() => Err(self.mismatch("of a fixed width")),
            Some(_) => Err(self.only_by_rows()),
            None => Ok(()),
        }
    }

    #[cold]
    pub(super) fn only_by_rows(&self) -> Error {
        let kind = match &self.packing {
            Some(packing) if packing.ragged != 0 => "differ in length",
            Some(packing) if packing.nullable => "may be null",
            _ => "are packed",
        };
        let calls = "use take_rows, read_rows, view_row, append_rows or write_rows";
        Error::new(ErrorKind::TypeMismatch, format!("its rows {kind}; {calls}"))
    }

    pub(super) fn expect_variable(&self) -> Result<()> {
        if self.is_variable() { Ok(()) } else { Err(self.mismatch("of variable length")) }
    }

    #[cold]
    pub(super) fn mismatch(&self, wanted: impl std::fmt::Display) -> Error {
        let message = format!("its elements are {}, not {wanted}", self.dtype);
        Error::new(ErrorKind::TypeMismatch, message)
    }

    /// Refuses a buffer of `given` bytes for a selection of `needed` bytes.
    pub(super) fn expect_len(&self, given: usize, needed: usize) -> Result<()> {
        if given == needed {
            return Ok(());
        }
        let item = self.item;
        Err(invalid(if given.is_multiple_of(item) {
            let (given, needed) = (given / item, needed / item);
            format!("the selection has {needed} elements, but the buffer has {given}")
        } else {
            format!("the selection has {needed} bytes, but the buffer has {given}")
        }))
    }
}

/// Says which block an error is about.
#[cold]
pub(super) fn in_block(error: Error, key: &[u8]) -> Error {
    error.context(format_args!("block {:?}", grid::coordinates(key).collect::<Vec<_>>()))
}

pub(super) fn check_dtype(dtype: DType) -> Result<()> {
    if !dtype.is_valid() {
        return Err(invalid(format!("the dtype {dtype} needs a width or a unit, and not zero")));
    }
    if dtype.item_size().is_some_and(|item| item > MAX_BLOCK_BYTES) {
        return Err(too_large(format!("{dtype} is wider than {MAX_BLOCK_BYTES} bytes, the limit")));
    }
    Ok(())
}

pub(super) fn check_shape(shape: &[u64]) -> Result<()> {
    if shape.len() > MAX_RANK {
        let rank = shape.len();
        return Err(too_large(format!("the shape has {rank} axes, and the limit is {MAX_RANK}")));
    }
    // Empty axes count as 1, so that the product of any of the axes fits.
    if shape.iter().fold(1, |count: u64, &len| count.saturating_mul(len.max(1))) > MAX_ELEMENTS {
        return Err(too_large(format!("the shape {shape:?} overflows 2^63 - 1 elements")));
    }
    Ok(())
}

pub(super) fn check_grid(what: &str, grid: &[u64], shape: &[u64]) -> Result<()> {
    if grid.len() != shape.len() {
        let (given, rank) = (grid.len(), shape.len());
        return Err(invalid(format!("the {what} have {given} axes, but the shape has {rank}")));
    }
    if grid.iter().any(|len| !(1..=MAX_ELEMENTS).contains(len)) {
        return Err(invalid(format!("the {what} {grid:?} need lengths from 1 to 2^63 - 1")));
    }
    Ok(())
}
