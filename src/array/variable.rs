//! Reads variable-length elements. Each is a block of its own, so a short label sits in a leaf of
//! the tree, an encoded image is an extent, and neither costs more than its own bytes.

use super::batch::{BATCH_BLOCKS, decode_many, element_lens};
use super::dtype::DType;
use super::grid;
use super::memory::{collected, copied, with_capacity};
use super::plan::Piece;
use super::read::Reader;
use super::selection::Selection;
use crate::{Error, Result, Value};

/// What must still be free for a long read to go on.
const HEADROOM_BYTES: usize = 1 << 20;
/// A read can be stopped after each element of this size, and not only between batches.
const LONG_ELEMENT_BYTES: usize = 1 << 20;
/// About what an element takes in memory beside its bytes.
const ELEMENT_OVERHEAD_BYTES: usize = 32;

impl Reader<'_> {
    /// Where the rows from `start` on must end to hold about `bytes`, but at least one row.
    pub(super) fn end_within(self, start: u64, bytes: u64) -> Result<u64> {
        let layout = self.layout;
        if layout.packing.is_some() {
            return self.packed_end_within(start, bytes);
        }
        let (&rows, row) = layout.shape.split_first().unwrap_or((&1, &[]));
        let least = layout.fill.len() + usize::from(layout.is_variable()) * ELEMENT_OVERHEAD_BYTES;
        let count = bytes / grid::bytes_in(row, least).max(size_of::<usize>() as u64);
        let end = start.saturating_add(count.max(1)).min(rows);
        if !layout.is_variable() {
            return Ok(end);
        }
        let (from, to, mut total) = (start.to_be_bytes(), end.to_be_bytes(), 0u64);
        let (mut stored, mut size) = (self.source.table.range(&from[..]..&to[..]).found(), 1);
        loop {
            let values = stored.by_ref().take(size).collect::<Result<Vec<_>>>()?;
            for (value, len) in values.iter().zip(element_lens(layout, &values)?) {
                total = total.saturating_add(len);
                if total > bytes {
                    return Ok(layout.region(value.key())?[0].start.max(start + 1));
                }
            }
            if values.len() < size {
                return Ok(end);
            }
            // Batches start small, so that few headers are read beyond the end.
            size = BATCH_BLOCKS.min(size * 2);
            self.source.interrupt.check()?;
        }
    }

    pub(super) fn read_text(self, selection: Selection<'_>) -> Result<Vec<String>> {
        if !self.layout.dtype.is_text() {
            return Err(self.layout.mismatch(DType::Text));
        }
        let elements = self.read_elements(selection)?;
        let mut texts = with_capacity(elements.len())?;
        for bytes in elements {
            let text = String::from_utf8(bytes);
            texts.push(text.map_err(|_| Error::corrupt("an element is not UTF-8"))?);
        }
        Ok(texts)
    }

    pub(super) fn read_elements(self, selection: Selection<'_>) -> Result<Vec<Vec<u8>>> {
        self.layout.expect_variable()?;
        if self.layout.packing.is_some() {
            return self.read_packed_elements(selection);
        }
        let plan = self.plan(selection)?;
        let mut elements = collected(plan.bytes, std::iter::repeat_n(Vec::new(), plan.bytes))?;
        for number in 0..plan.batch_count(BATCH_BLOCKS) {
            if number > 0 {
                self.source.interrupt.check()?;
                // Many small elements could leave no memory even for making the error.
                std::hint::black_box(with_capacity::<u8>(HEADROOM_BYTES)?);
            }
            let batch = plan.batch(number, BATCH_BLOCKS);
            self.read_element_batch(&batch.pieces().collect::<Vec<_>>(), &mut elements)?;
        }
        Ok(elements)
    }

    fn read_element_batch(self, pieces: &[Piece<'_>], elements: &mut [Vec<u8>]) -> Result<()> {
        let layout = self.layout;
        let keys: Vec<&[u8]> = pieces.iter().map(|piece| piece.key).collect();
        let found = self.source.table.find_many(&keys)?;
        let mut stored = Vec::with_capacity(pieces.len());
        for (piece, value) in pieces.iter().zip(&found) {
            match value {
                Some(_) => stored.push(piece),
                None => place(piece, copied(&layout.fill)?, elements)?,
            }
        }
        let values: Vec<Value<'_>> = found.into_iter().flatten().collect();
        decode_many(layout, &values, |at, element| {
            if element.len() >= LONG_ELEMENT_BYTES {
                self.source.interrupt.check()?;
            }
            place(stored[at], element, elements)
        })
    }
}

/// An element that is selected more than once is copied to all its places but the last.
fn place(piece: &Piece<'_>, element: Vec<u8>, elements: &mut [Vec<u8>]) -> Result<()> {
    let (mut last, mut outcome) = (None, Ok(()));
    piece.for_each_run(|_, position, _| {
        if let Some(earlier) = last.replace(position)
            && outcome.is_ok()
        {
            outcome = copied(&element).map(|copy| elements[earlier] = copy);
        }
    });
    if let Some(last) = last {
        elements[last] = element;
    }
    outcome
}
