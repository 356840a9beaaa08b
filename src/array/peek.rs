//! Reads the start of a row, however long the row is. Only a compressed block is read whole.

use super::coder::{Coder, ELEMENT_HEADER_BYTES, element_parts};
use super::handle::Array;
use super::layout::in_block;
use super::ragged::Ragged;
use super::read::Reader;
use super::row::Row;
use super::row_key::{Form, RowKey};
use super::selection::{Select, Selection};
use crate::Result;

/// The first bytes of an element or value, and the length of all of it.
pub(crate) struct Excerpt {
    pub(crate) bytes: Vec<u8>,
    pub(crate) len: u64,
}

impl Excerpt {
    fn of(whole: &[u8], limit: u64) -> Self {
        Self { bytes: whole[..whole.len().min(limit as usize)].to_vec(), len: whole.len() as u64 }
    }
}

/// The shape of a row, and its first elements in C order.
pub(crate) struct RowExcerpt {
    pub(crate) shape: Vec<u64>,
    pub(crate) elements: Vec<Excerpt>,
}

impl Array {
    /// Up to `count` elements of `row`, or `None` for a null. Those of variable length are cut to
    /// `limit` bytes. An array without axes has its one element as row 0.
    pub(crate) fn peek(&self, row: u64, count: u64, limit: u64) -> Result<Option<RowExcerpt>> {
        self.reader().call(|reader| match reader.layout.packing {
            Some(_) => reader.peek_packed(row, count, limit),
            None => reader.peek_grid(row, count, limit).map(Some),
        })
    }
}

impl Reader<'_> {
    fn peek_packed(self, row: u64, count: u64, limit: u64) -> Result<Option<RowExcerpt>> {
        let (row_type, item) = (self.layout.row_type(), self.layout.dtype.item_size());
        let (mut rows, mut unread) = (Ragged::of(row_type.clone()), Vec::new());
        self.read_rows(Selection::axes(&[Select::List(&[row])]), &mut rows, Some(&mut unread))?;
        let wanted = item.map_or(limit, |item| count * item as u64);
        let (start, shape) = match unread.first() {
            None if rows.is_null(0) => return Ok(None),
            None => (Excerpt::of(rows.row(0).bytes, wanted), rows.shape_of(0)),
            Some((_, value)) => {
                let lengths = match RowKey::parse(value.key(), row_type, row + 1)?.form {
                    Form::Long(lengths) => lengths,
                    Form::Shared(_) => &[],
                };
                // The length of a single ragged axis follows from the bytes.
                let sole = [(value.len() / row_type.unit.max(1)).to_le_bytes()];
                let lengths = if lengths.is_empty() { &sole } else { lengths };
                let start = Excerpt { bytes: value.part(0..wanted)?.to_vec(), len: value.len() };
                (start, row_type.shape_of(Row::stored(&[], lengths)))
            }
        };
        let elements = match item {
            Some(item) => split(&start.bytes, item),
            None => vec![start],
        };
        Ok(Some(RowExcerpt { shape, elements }))
    }

    fn peek_grid(self, row: u64, count: u64, limit: u64) -> Result<RowExcerpt> {
        let shape = self.layout.shape.get(1..).unwrap_or_default().to_vec();
        let count = shape.iter().fold(1, |all: u64, &len| all.saturating_mul(len)).min(count);
        // For each axis, the coordinate of each element.
        let (mut axes, mut stride) = (Vec::<Vec<u64>>::new(), 1_u64);
        for &len in shape.iter().rev() {
            axes.insert(0, (0..count).map(|at| at / stride % len).collect());
            stride = stride.saturating_mul(len);
        }
        if !self.layout.shape.is_empty() {
            axes.insert(0, vec![row; count as usize]);
        }
        let elements = if let Some(item) = self.layout.dtype.item_size() {
            let points: Vec<_> = axes.iter().map(|axis| Select::Points(axis)).collect();
            split(&self.read_vec::<u8>(Selection::axes(&points))?, item)
        } else {
            let element = |at: usize| {
                let key: Vec<_> = axes.iter().flat_map(|axis| axis[at].to_be_bytes()).collect();
                self.peek_element(&key, limit).map_err(|error| in_block(error, &key))
            };
            (0..count as usize).map(element).collect::<Result<_>>()?
        };
        Ok(RowExcerpt { shape, elements })
    }

    fn peek_element(self, key: &[u8], limit: u64) -> Result<Excerpt> {
        let Some(value) = self.source.table.find(key)? else {
            return Ok(Excerpt::of(&self.layout.fill, limit));
        };
        let header = value.part(0..ELEMENT_HEADER_BYTES)?;
        if let (None, rest) = element_parts(self.layout, header)? {
            let start = (header.len() - rest.len()) as u64;
            let bytes = value.part(start..start + limit)?.to_vec();
            return Ok(Excerpt { bytes, len: value.len() - start });
        }
        Ok(Excerpt::of(&Coder::default().decode_owned(self.layout, value.bytes()?)?, limit))
    }
}

fn split(bytes: &[u8], item: usize) -> Vec<Excerpt> {
    bytes.chunks_exact(item).map(|element| Excerpt::of(element, u64::MAX)).collect()
}
