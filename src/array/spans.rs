//! Copies runs of rows from many arrays to their places in one buffer, as one batch.

use std::ops::Range;

use super::batch::BATCH_BLOCKS;
use super::codec::Codec;
use super::errors::in_array;
use super::grid::{self, COORDINATE_BYTES};
use super::handle::{Array, ArrayRef};
use super::layout::in_block;
use super::selection::{Select, Selection};
use crate::os::OutBuf;
use crate::pager::{Need, read_across};
use crate::{Result, Table, Value};

/// Rows of an array, and the offset in the buffer where they belong.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) row: u64,
    pub(crate) rows: u64,
    pub(crate) at: usize,
}

/// The part of a span that lies in one block.
struct Piece<'a> {
    array: &'a Array,
    span: Span,
    /// Where the block's key is among all, and which of its bytes are wanted.
    key: Range<usize>,
    bytes: Range<u64>,
}

/// The spans of a batch, which must lie within their arrays. Those have rows of a fixed width.
pub(crate) struct Spans<'a> {
    /// An error from it stops a long read.
    pub(crate) check: &'a (dyn Fn() -> Result<()> + Sync),
    arrays: Vec<(&'a Array, Range<usize>)>,
    all: Vec<Span>,
}

impl<'a> Spans<'a> {
    pub(crate) fn new(check: &'a (dyn Fn() -> Result<()> + Sync)) -> Self {
        Self { check, arrays: Vec::new(), all: Vec::new() }
    }

    #[inline]
    pub(crate) fn add(&mut self, array: &'a Array, spans: impl Iterator<Item = Span>) {
        let start = self.all.len();
        self.all.extend(spans);
        self.arrays.push((array, start..self.all.len()));
    }

    pub(crate) fn read(&self, out: &mut OutBuf<'_>) -> Result<()> {
        let mut pieces = Vec::with_capacity(self.all.len());
        let mut keys = Vec::with_capacity(self.all.len() * 2 * COORDINATE_BYTES);
        let mut others = Vec::new();
        for (array, run) in &self.arrays {
            let (start, spans, layout) = (pieces.len(), &self.all[run.clone()], array.layout());
            let has_whole_rows = layout.shape[1..].iter().eq(&layout.blocks[1..]);
            if has_whole_rows {
                cut(array, spans, &mut keys, &mut pieces);
            }
            if !has_whole_rows || layout.codec != Codec::None {
                let keys: Vec<_> = pieces.drain(start..).map(|piece| &keys[piece.key]).collect();
                // These are read one after another, so the disk is told of them all first.
                if spans.iter().any(|span| span.rows > 1) {
                    array.table.prefetch(&keys)?;
                }
                others.push((*array, spans));
            }
        }
        let lookups =
            pieces.iter().map(|piece| (piece.array.table.as_table(), &keys[piece.key.clone()]));
        let mut blocks = Table::find_across(lookups)?;
        let need = |(piece, block): (&Piece<'_>, &mut Option<Value<'_>>)| {
            block.take_if(|block| block.len() != piece.array.layout().block_bytes as u64);
            block.map_or(Need::NOTHING, |block| block.need(piece.bytes.clone()))
        };
        let needs: Vec<_> = pieces.iter().zip(&mut blocks).map(need).collect();
        read_across(
            &needs,
            |at| pieces[at].array.table.as_table().pager,
            |at, fetched| {
                if at % BATCH_BLOCKS == BATCH_BLOCKS - 1 {
                    (self.check)()?;
                }
                let Piece { array, span, bytes, .. } = &pieces[at];
                let Some(block) = &blocks[at] else {
                    return read_planned(&array.as_array_ref(), &[*span], out);
                };
                let to = out.part(span.at..span.at + (bytes.end - bytes.start) as usize);
                block.copy(bytes.start, to, fetched).map_err(|error| {
                    in_array(in_block(error, block.key()), array.name(), array.snapshot().path())
                })
            },
        )?;
        others.into_iter().try_for_each(|(array, spans)| {
            read_planned(&array.as_array_ref().with_interrupt(self.check), spans, out)
        })
    }
}

/// Cuts spans at the edges of blocks, which hold whole rows, and adds the blocks' keys.
#[inline]
fn cut<'a>(array: &'a Array, spans: &[Span], keys: &mut Vec<u8>, pieces: &mut Vec<Piece<'a>>) {
    let layout = array.layout();
    let (block_rows, key_len) = (layout.blocks[0], layout.key_len());
    let row_bytes = layout.block_bytes as u64 / block_rows;
    for &Span { mut row, rows: mut left, mut at } in spans {
        while left > 0 {
            let (block, within) = (row / block_rows, row % block_rows);
            let (rows, key) = (left.min(block_rows - within), keys.len()..keys.len() + key_len);
            keys.resize(key.end, 0);
            grid::set_coordinate(&mut keys[key.start..][..COORDINATE_BYTES], 0, block);
            let bytes = within * row_bytes..(within + rows) * row_bytes;
            pieces.push(Piece { array, span: Span { row, rows, at }, key, bytes });
            (row, left, at) = (row + rows, left - rows, at + (rows * row_bytes) as usize);
        }
    }
}

/// For blocks that are compressed, unwritten or narrower than a row.
fn read_planned(array: &ArrayRef<'_>, spans: &[Span], out: &mut OutBuf<'_>) -> Result<()> {
    let row_bytes = array.row_bytes().unwrap_or(0);
    if spans.iter().all(|span| span.rows == 1) && row_bytes > 0 {
        let rows: Vec<_> = spans.iter().map(|span| span.row).collect();
        let bytes = array.read_raw(Selection::axes(&[Select::List(&rows)]))?;
        for (span, row) in spans.iter().zip(bytes.chunks_exact(row_bytes)) {
            out.part(span.at..span.at + row_bytes).copy_from(row);
        }
        return Ok(());
    }
    spans.iter().try_for_each(|&Span { row, rows, at }| {
        let out = out.part(at..at + rows as usize * row_bytes);
        array.read_out(Selection::axes(&[Select::Range(row..row + rows)]), out)
    })
}
