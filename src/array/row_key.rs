//! The key of a packed array's block. It says which rows the block holds and how, so that a read
//! knows where each long row goes before it asks the disk. `docs/format.md` has the fields.

use std::ops::Range;

use super::row::{Length, RowType};
use crate::{Error, Result};

/// The length of a key that has neither a decoded size nor lengths.
pub(super) const SHORTEST_KEY: usize = 11;

const LONG: u8 = 1;
const COMPRESSED: u8 = 2;
const WIDE: u8 = 4;

#[derive(Clone, Copy)]
pub(super) struct RowKey<'a> {
    pub(super) first: u64,
    pub(super) count: u16,
    pub(super) form: Form<'a>,
    /// The block's size before compression, if it is compressed.
    pub(super) decoded_len: Option<u32>,
}

#[derive(Clone, Copy)]
pub(super) enum Form<'a> {
    /// The elements of one row and nothing else. The key has its lengths.
    Long(&'a [Length]),
    /// Rows, and then a table whose entries have so many bytes.
    Shared(usize),
}

impl<'a> RowKey<'a> {
    /// Parses the key of a block in an array of `rows` rows.
    #[inline]
    pub(super) fn parse(key: &'a [u8], row_type: &RowType, rows: u64) -> Result<Self> {
        let parse = || {
            let (&first, rest) = key.split_first_chunk()?;
            let (&[high, low, flags], mut rest) = rest.split_first_chunk()?;
            let (first, count) = (u64::from_be_bytes(first), u16::from_be_bytes([high, low]));
            let mut decoded_len = None;
            if flags & COMPRESSED != 0 {
                decoded_len = Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?));
            }
            let form = match (flags & !COMPRESSED, rest.as_chunks()) {
                (0, ([], [])) => Form::Shared(2),
                (WIDE, ([], [])) => Form::Shared(4),
                (LONG, (lengths, []))
                    if count == 1 && lengths.len() == row_type.lengths_per_row() =>
                {
                    Form::Long(lengths)
                }
                _ => return None,
            };
            let is_inside = count > 0 && first < rows && u64::from(count) <= rows - first;
            is_inside.then_some(Self { first, count, form, decoded_len })
        };
        parse()
            .ok_or_else(|| Error::corrupt("a block's key is malformed or lies outside the array"))
    }

    pub(super) fn encode(self) -> Vec<u8> {
        let (flags, lengths) = match self.form {
            Form::Long(lengths) => (LONG, lengths),
            Form::Shared(width) => (if width == 2 { 0 } else { WIDE }, &[][..]),
        };
        let mut key = Vec::with_capacity(16 + size_of_val(lengths));
        key.extend(self.first.to_be_bytes());
        key.extend(self.count.to_be_bytes());
        key.push(flags | self.decoded_len.map_or(0, |_| COMPRESSED));
        key.extend(self.decoded_len.iter().flat_map(|len| len.to_le_bytes()));
        key.extend(lengths.as_flattened());
        key
    }

    #[inline]
    pub(super) fn rows(self) -> Range<u64> {
        self.first..self.first + u64::from(self.count)
    }
}

/// Sorts after the blocks that start before `row`, and before all others.
#[inline]
pub(super) fn boundary(row: u64) -> [u8; 8] {
    row.to_be_bytes()
}
