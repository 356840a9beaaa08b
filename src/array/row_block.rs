//! The blocks of a packed array: short rows share one, and a long row has its own.
//!
//! A shared block is the rows' elements, so that they are aligned, then any lengths of ragged axes,
//! then a table with each row's end. Its bytes are never trusted. `docs/format.md` has the layout.

use std::borrow::Cow;
use std::ops::Range;

use super::codec::Codec;
use super::coder::Coder;
use super::layout::{Layout, MAX_BLOCK_BYTES};
use super::memory::{copied, joined};
use super::ragged::Ragged;
use super::row::{Length, Row, RowType};
use super::row_key::{Form, RowKey};
use crate::{Error, Result, TableMut, workers};

/// A narrow entry of the table holds an end below this, beside the bit that marks a null.
const NARROW_BYTES: usize = 1 << 15;

/// The size at which a shared block is full. Reading one row reads or decodes this much.
pub(super) fn full_bytes(layout: &Layout) -> usize {
    match layout.codec {
        Codec::None => 4 << 10,
        // Text compresses markedly better in longer runs.
        Codec::Zstd(_) if layout.is_variable() => 32 << 10,
        _ => 16 << 10,
    }
}

/// The size of a shared block of so many rows and bytes of elements.
pub(super) fn shared_bytes(row_type: &RowType, rows: usize, elements: usize) -> usize {
    elements + rows * (size_of::<u16>() + row_type.lengths_per_row() * size_of::<Length>())
}

/// The rows of a shared block, decoded.
pub(super) struct SharedRows<'a> {
    elements: &'a [u8],
    lengths: &'a [Length],
    table: &'a [u8],
    width: usize,
}

impl<'a> SharedRows<'a> {
    #[inline]
    pub(super) fn parse(block: &'a [u8], count: u16, width: usize, of: &RowType) -> Result<Self> {
        let count = usize::from(count);
        let parse = || {
            let (rest, table) = block.split_at(block.len().checked_sub(count * width)?);
            let lengths = count * of.lengths_per_row() * size_of::<Length>();
            let (elements, lengths) = rest.split_at(rest.len().checked_sub(lengths)?);
            Some(Self { elements, lengths: lengths.as_chunks().0, table, width })
        };
        parse().ok_or_else(damaged)
    }

    /// The bytes that hold what [`row`](Self::row) reads first.
    #[inline]
    pub(super) fn entry_bytes(&self, index: usize) -> &'a [u8] {
        &self.table[index * self.width..][..self.width]
    }

    #[inline]
    pub(super) fn row(&self, index: usize, of: &RowType) -> Result<Row<'a>> {
        let entry = |index| read_entry(self.entry_bytes(index)) as usize;
        let (start, end) = (index.checked_sub(1).map_or(0, entry) >> 1, entry(index));
        let bytes = self.elements.get(start..end >> 1).ok_or_else(damaged)?;
        let lengths = &self.lengths[index * of.lengths_per_row()..][..of.lengths_per_row()];
        match end & 1 {
            0 if of.fits(bytes.len() as u64, lengths) => Ok(Row::stored(bytes, lengths)),
            1 if bytes.is_empty() => Ok(Row::NULL),
            _ => Err(damaged()),
        }
    }
}

#[cold]
pub(super) fn damaged() -> Error {
    Error::corrupt("its rows do not fit in it")
}

#[inline]
fn read_entry(entry: &[u8]) -> u32 {
    match *entry {
        [low, high] => u16::from_le_bytes([low, high]).into(),
        _ => bytemuck::pod_read_unaligned(entry),
    }
}

/// Turns the table of a block that was compressed, which has lengths, back into one of ends.
pub(super) fn sum_lengths(block: &mut [u8], count: u16, width: usize) {
    let (start, mut end) = (block.len().saturating_sub(usize::from(count) * width), 0_u32);
    for entry in block[start..].chunks_exact_mut(width) {
        end = (end & !1).wrapping_add(read_entry(entry));
        entry.copy_from_slice(&end.to_le_bytes()[..width]);
    }
}

/// The block that a transaction changed last. It is not in the tree.
pub(super) struct OpenBlock {
    pub(super) first: u64,
    pub(super) rows: Ragged,
    /// Where the next stored block starts.
    pub(super) limit: u64,
}

impl OpenBlock {
    pub(super) fn empty(row_type: &RowType, first: u64, limit: u64) -> Self {
        Self { first, rows: Ragged::of(row_type.clone()), limit }
    }

    #[inline]
    pub(super) fn range(&self) -> Range<u64> {
        self.first..self.first + self.rows.len() as u64
    }

    /// Whether `row` is in it, or may be added to it.
    pub(super) fn takes(&self, row: u64) -> bool {
        (self.first..=self.range().end).contains(&row) && row < self.limit
    }

    pub(super) fn bytes(&self) -> usize {
        shared_bytes(&self.rows.row_type, self.rows.len(), self.rows.bytes().len())
    }

    /// Keeps the rows before `row`, and returns those after it.
    pub(super) fn split_around(&mut self, row: u64) -> Result<Self> {
        let index = (row - self.first) as usize;
        let mut after = Self::empty(&self.rows.row_type, row + 1, self.limit);
        (index + 1..self.rows.len())
            .try_for_each(|at| after.rows.push_checked(self.rows.row(at)))?;
        self.rows.truncate(index);
        Ok(after)
    }
}

/// A block that is ready to be encoded and stored.
pub(super) enum Finished<'a> {
    Long(u64, Row<'a>),
    Shared(OpenBlock),
}

impl<'a> Finished<'a> {
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Long(_, row) => row.bytes.len(),
            Self::Shared(block) => block.bytes(),
        }
    }

    fn encode(&self, layout: &Layout, coder: &mut Coder) -> Result<(Vec<u8>, Cow<'a, [u8]>)> {
        let compresses = layout.codec != Codec::None && self.bytes() <= MAX_BLOCK_BYTES;
        let (first, count, form, mut plain): (_, _, _, Cow<'a, [u8]>) = match self {
            Self::Long(first, row) => {
                let lengths = &row.lengths[..layout.row_type().lengths_per_row()];
                (*first, 1, Form::Long(lengths), row.bytes.into())
            }
            Self::Shared(OpenBlock { first, rows, .. }) => {
                let width = if rows.bytes().len() < NARROW_BYTES { 2 } else { 4 };
                let count = u16::try_from(rows.len()).expect("a block is full before that");
                (*first, count, Form::Shared(width), with_table_of_lengths(rows, width)?.into())
            }
        };
        let key = RowKey { first, count, form, decoded_len: None };
        if compresses && let Some(smaller) = coder.compress(layout, &plain)? {
            let key = RowKey { decoded_len: Some(plain.len() as u32), ..key };
            return Ok((key.encode(), copied(smaller)?.into()));
        }
        if let Form::Shared(width) = form {
            sum_lengths(plain.to_mut(), count, width);
        }
        Ok((key.encode(), plain))
    }
}

/// A shared block as it is compressed. Lengths repeat, where ends do not.
fn with_table_of_lengths(rows: &Ragged, width: usize) -> Result<Vec<u8>> {
    let mut table = Vec::with_capacity(rows.len() * width);
    for row in rows.iter() {
        let entry = (row.bytes.len() as u32) << 1 | u32::from(row.is_null());
        table.extend_from_slice(&entry.to_le_bytes()[..width]);
    }
    joined(&[rows.bytes(), rows.lengths().as_flattened(), &table])
}

/// Encodes blocks, on every core if there is a codec, and stores them.
pub(super) fn store(
    table: &mut TableMut<'_>,
    layout: &Layout,
    blocks: &[Finished<'_>],
) -> Result<()> {
    let threads = match layout.codec {
        Codec::None => 1,
        codec => codec.threads_for(blocks.iter().map(Finished::bytes).sum()),
    };
    let jobs: Vec<_> = blocks.chunks(blocks.len().div_ceil(threads * 8).max(1)).collect();
    let encode = |coder: &mut Coder, job: usize| {
        jobs[job].iter().map(|block| block.encode(layout, coder)).collect::<Result<Vec<_>>>()
    };
    workers::run_in_order(threads, jobs.len(), encode, |encoded| {
        encoded.iter().try_for_each(|(key, value)| table.put_aligned(key, value))
    })
}
