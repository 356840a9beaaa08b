//! Copies scattered rows of an uncompressed array, as a shuffled batch asks for them.
//!
//! Such rows rarely share a block, so this skips the plan, which would sort them to find out.

use super::codec::Codec;
use super::grid::{self, COORDINATE_BYTES};
use super::layout::{Layout, in_block};
use crate::os::OutBuf;
use crate::pager::{Access, Need};
use crate::{Result, Table};

/// A longer read needs the plan's threads and its chances to be stopped.
const MOST_ROWS: usize = 4096;
const MOST_BYTES: usize = 4 << 20;

/// Returns false, with nothing read, unless these are few rows that each lie in a stored block.
pub(super) fn gather(
    layout: &Layout,
    table: Table<'_>,
    rows: &[u64],
    out: &mut OutBuf<'_>,
) -> Result<bool> {
    let Some(first) = layout.place_row(0) else { return Ok(false) };
    let (row_bytes, block_rows, key_len) = (first.bytes.len(), layout.blocks[0], layout.key_len());
    if layout.codec != Codec::None
        || rows.len() > MOST_ROWS.min(table.len() as usize / 4)
        || out.len() != rows.len() * row_bytes
        || out.len() >= MOST_BYTES
        || rows.iter().any(|&row| row >= layout.shape[0])
        || rows.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) < block_rows).count()
            > rows.len() / 8
    {
        return Ok(false);
    }
    let mut keys = vec![0; rows.len() * key_len];
    for (key, row) in keys.chunks_exact_mut(key_len).zip(rows) {
        grid::set_coordinate(&mut key[..COORDINATE_BYTES], 0, row / block_rows);
    }
    let blocks = table.find_many(&keys.chunks_exact(key_len).collect::<Vec<_>>())?;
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
    table.pager.read_many(&needs, Access::Copy, |at, fetched| {
        let Some(block) = &blocks[at] else { return Ok(()) };
        let row = out.part(at * row_bytes..(at + 1) * row_bytes);
        block.copy(start(at), row, fetched).map_err(|error| in_block(error, block.key()))
    })?;
    Ok(true)
}
