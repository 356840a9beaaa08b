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
use crate::pager::read_across;
use crate::{Result, Value};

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
    start: u64,
    to: Range<usize>,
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
        let mut blocks = Vec::<Value<'_>>::with_capacity(self.all.len());
        let (mut files, mut others) = (Vec::with_capacity(self.arrays.len()), Vec::new());
        let mut keys = Vec::new();
        for (array, run) in &self.arrays {
            let (start, spans, layout) = (pieces.len(), &self.all[run.clone()], array.layout());
            keys.clear();
            cut(array, spans, &mut keys, &mut pieces);
            let table = array.table.as_table();
            let keys: Vec<_> = keys.chunks_exact(layout.key_len()).collect();
            if layout.codec == Codec::None {
                let is_raw = |block: &Value<'_>| block.len() == layout.block_bytes as u64;
                blocks.extend(table.find_many(&keys)?.into_iter().flatten().filter(is_raw));
            } else if spans.iter().any(|span| span.rows > 1) {
                table.prefetch(&keys)?;
            }
            if blocks.len() == pieces.len() && !keys.is_empty() {
                files.push((table.pager, start..pieces.len()));
            } else {
                pieces.truncate(start);
                blocks.truncate(start);
                others.push((array, spans));
            }
        }
        let need = |(piece, block): (&Piece<'_>, &Value<'_>)| {
            block.need(piece.start..piece.start + piece.to.len() as u64)
        };
        let needs: Vec<_> = pieces.iter().zip(&blocks).map(need).collect();
        read_across(&files, &needs, |at, fetched| {
            if at % BATCH_BLOCKS == BATCH_BLOCKS - 1 {
                (self.check)()?;
            }
            let (Piece { array, start, to }, block) = (&pieces[at], blocks[at]);
            block.copy(*start, out.part(to.clone()), fetched).map_err(|error| {
                in_array(in_block(error, block.key()), array.name(), array.snapshot().path())
            })
        })?;
        others.into_iter().try_for_each(|(array, spans)| {
            read_planned(&array.as_array_ref().with_interrupt(self.check), spans, out)
        })
    }
}

/// Cuts spans at the edges of blocks, and adds the blocks' keys, if blocks hold whole rows.
#[inline]
fn cut<'a>(array: &'a Array, spans: &[Span], keys: &mut Vec<u8>, pieces: &mut Vec<Piece<'a>>) {
    let layout = array.layout();
    if layout.shape[1..] != layout.blocks[1..] {
        return;
    }
    let (block_rows, key_len) = (layout.blocks[0], layout.key_len());
    let row_bytes = layout.block_bytes as u64 / block_rows;
    for &Span { mut row, mut rows, mut at } in spans {
        while rows > 0 {
            let (block, within) = (row / block_rows, row % block_rows);
            let taken = rows.min(block_rows - within);
            let (key, to) = (keys.len(), at..at + (taken * row_bytes) as usize);
            keys.resize(key + key_len, 0);
            grid::set_coordinate(&mut keys[key..key + COORDINATE_BYTES], 0, block);
            (row, rows, at) = (row + taken, rows - taken, to.end);
            pieces.push(Piece { array, start: within * row_bytes, to });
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
