//! Copies scattered rows of an uncompressed array, as a shuffled batch asks for them.
//!
//! Such rows rarely share a block, so this skips the plan, which would sort them to find out.

use parking_lot::Mutex;

use super::codec::Codec;
use super::directory::{Directory, block_keys};
use super::interrupt::Interrupt;
use super::layout::{Layout, in_block};
use crate::format::BlobPtr;
use crate::os::OutBuf;
use crate::pager::{Access, Need, POSITIONAL_READ};
use crate::{Result, Table, Value, workers};

/// A longer read is left to the plan, unless a directory spares it the lookups.
const MOST_ROWS: usize = 4096;
const MOST_BYTES: usize = 4 << 20;
/// Such a read goes in steps of this size, which threads share.
const STEP_BYTES: usize = 1 << 20;
/// The CPU is told of each row this many copies ahead.
const ROWS_AHEAD: usize = 2;

/// Returns false, with nothing read, unless these are few rows that each lie in a stored block.
pub(super) fn gather(
    layout: &Layout,
    table: Table<'_>,
    directory: Option<&Directory>,
    interrupt: Interrupt<'_>,
    rows: &[u64],
    out: &mut OutBuf<'_>,
) -> Result<bool> {
    let Some(first) = layout.place_row(0) else { return Ok(false) };
    let (row_bytes, block_rows) = (first.bytes.len(), layout.blocks[0]);
    if layout.codec != Codec::None
        || rows.len() > table.len() as usize / 4
        || out.len() != rows.len() * row_bytes
        || rows.iter().any(|&row| row >= layout.shape[0])
        || rows.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) < block_rows).count()
            > rows.len() / 8
    {
        return Ok(false);
    }
    let directory = directory.filter(|_| (1..POSITIONAL_READ).contains(&row_bytes));
    let blobs = directory.and_then(|it| it.get(layout, table, rows.len() as u64));
    let blobs = blobs.map(|listing| listing.blobs.as_slice());
    if rows.len() <= MOST_ROWS && out.len() < MOST_BYTES {
        return copy(layout, table, blobs, rows, out);
    }
    if blobs.is_none() {
        return Ok(false);
    }
    let (threads, step) =
        (Codec::None.threads_for(out.len()), MOST_ROWS.min(STEP_BYTES / row_bytes));
    let outs = out.part(0..out.len()).chunks(step * row_bytes).map(Mutex::new);
    let steps: Vec<_> = rows.chunks(step).zip(outs).collect();
    let run = |(): &mut (), at: usize| {
        let (rows, out) = &steps[at];
        copy(layout, table, blobs, rows, &mut out.lock()).map(drop)
    };
    workers::run_all(threads, steps.len(), run, || interrupt.check()).map(|()| true)
}

/// Returns false if a block is not stored as it is. Those of a directory all are.
fn copy(
    layout: &Layout,
    table: Table<'_>,
    blobs: Option<&[BlobPtr]>,
    rows: &[u64],
    out: &mut OutBuf<'_>,
) -> Result<bool> {
    let (block_rows, pager) = (layout.blocks[0], table.pager);
    let row_bytes = layout.block_bytes / block_rows as usize;
    let numbers = rows.iter().map(|row| row / block_rows);
    let keys = block_keys(layout, numbers.clone());
    let keys = keys.chunks_exact(layout.key_len());
    let blocks = match blobs {
        Some(blobs) => {
            let found = |(key, number)| Some(Value::of_blob(pager, key, blobs[number as usize]));
            keys.zip(numbers).map(found).collect()
        }
        None => table.find_many(&keys.collect::<Vec<_>>())?,
    };
    let start = |at: usize| rows[at] % block_rows * row_bytes as u64;
    let mut needs = Vec::<Need>::with_capacity(rows.len());
    for (at, block) in blocks.iter().enumerate() {
        match block {
            Some(block) if block.len() == layout.block_bytes as u64 => {
                needs.push(block.need(start(at)..start(at) + row_bytes as u64));
            }
            _ => return Ok(false),
        }
    }
    pager.read_many(&needs, Access::Copy, |at, fetched| {
        let Some(block) = &blocks[at] else { return Ok(()) };
        if let Some(&coming) = needs.get(at + ROWS_AHEAD) {
            pager.prefetch_start(coming);
        }
        let row = out.part(at * row_bytes..(at + 1) * row_bytes);
        block.copy(start(at), row, fetched).map_err(|error| in_block(error, block.key()))
    })?;
    Ok(true)
}
