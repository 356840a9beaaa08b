//! Chooses the shapes of chunks and blocks, and names a block by its place in the grid.
//! The choice is made at creation, and again while a small array grows. Readers follow whatever
//! the descriptor says.

use super::codec::Codec;
use super::region::{cell_counts, fit, slab_shape};

const CHUNK_BYTES: u64 = 1 << 20;
/// Reading one element decodes this much, and changing one rewrites it.
const BLOCK_BYTES: u64 = 16 << 10;
const SMALL_CHUNK_BYTES: u64 = 128 << 10;
/// Below this, a block's key and pointer would be a large part of its cost.
const SMALLEST_BLOCK_BYTES: u64 = 1 << 10;
/// An uncompressed row up to this size stays in one block, so that it can be viewed.
const WHOLE_ROW_BYTES: u64 = 1 << 20;
/// The length assumed for an empty axis other than the first.
const GROWING_AXIS: u64 = 64;

/// Bytes in the key for each axis.
pub(super) const COORDINATE_BYTES: usize = 8;

/// Chunks of about a MiB, of whole rows where rows are smaller than that.
pub(super) fn automatic_chunks(shape: &[u64], item: usize) -> Vec<u64> {
    let expected = |(axis, &len)| match (axis, len) {
        (0, 0) => u64::MAX,
        (_, 0) => GROWING_AXIS,
        _ => len,
    };
    let extent: Vec<u64> = shape.iter().enumerate().map(expected).collect();
    slab_shape(&extent, item as u64, CHUNK_BYTES)
}

/// Blocks that follow the chunks, but store little padding where those are larger than the array.
/// An empty axis is expected to grow, and so is the first while blocks hold whole rows.
pub(super) fn automatic_blocks(
    shape: &[u64],
    chunks: &[u64],
    item: usize,
    codec: Codec,
) -> Vec<u64> {
    let Some(&rows) = shape.first() else { return Vec::new() };
    let mut chunks = chunks.to_vec();
    for (chunk, &len) in chunks.iter_mut().zip(shape).skip(1).filter(|(_, len)| **len > 0) {
        *chunk = len.min(*chunk);
    }
    let blocks = split_or_join(shape, &chunks, item, codec, u64::MAX);
    let most_rows = rows.next_power_of_two();
    if shape.contains(&0) || blocks[0] <= most_rows || blocks[1..] == shape[1..] {
        return blocks;
    }
    chunks[0] = chunks[0].min(most_rows);
    split_or_join(shape, &chunks, item, codec, most_rows)
}

/// Whether [`automatic_blocks`] may choose otherwise for `grown`. It is cheap, for every append.
#[inline]
pub(super) fn may_outgrow(shape: &[u64], grown: &[u64], blocks: &[u64]) -> bool {
    let (Some((&rows, row)), Some((&new_rows, new_row))) =
        (shape.split_first(), grown.split_first())
    else {
        return false;
    };
    row != new_row || (rows > 0 && new_rows > rows.next_power_of_two() && blocks[1..] != *row)
}

/// Splits the leading axes of a large chunk, or joins tiny chunks up to `most_rows` rows.
fn split_or_join(
    shape: &[u64],
    chunks: &[u64],
    item: usize,
    codec: Codec,
    most_rows: u64,
) -> Vec<u64> {
    let row = &chunks[1..];
    let row_bytes = bytes_in(row, item);
    let whole_rows = codec == Codec::None && row == &shape[1..] && row_bytes <= WHOLE_ROW_BYTES;
    let target = match codec {
        _ if whole_rows => BLOCK_BYTES.max(row_bytes),
        // Smaller blocks decode sooner but compress less, which a small chunk has already accepted.
        Codec::Zstd(_) if bytes_in(chunks, item) <= SMALL_CHUNK_BYTES => BLOCK_BYTES / 2,
        _ => BLOCK_BYTES,
    };
    let mut blocks = fit(chunks, target / item as u64, even_part);
    for axis in (0..blocks.len()).rev() {
        let joined = blocks[axis] * (SMALLEST_BLOCK_BYTES / bytes_in(&blocks, item)).max(1);
        blocks[axis] =
            joined.min(if axis == 0 { most_rows } else { shape[axis] }).max(blocks[axis]);
    }
    blocks
}

/// Prefers a divisor of `len`, so that whoever writes whole chunks writes whole blocks.
fn even_part(len: u64, room: u64) -> u64 {
    let divisor = (room.div_ceil(2)..=room).rev().find(|&part| len.is_multiple_of(part));
    divisor.unwrap_or_else(|| len.div_ceil(len.div_ceil(room)))
}

/// The bytes in a box, or `u64::MAX` if they are more.
pub(super) fn bytes_in(extent: &[u64], item: usize) -> u64 {
    extent.iter().fold(item as u64, |bytes, &len| bytes.saturating_mul(len))
}

/// The bytes in all the blocks of an array, padding included.
pub(super) fn padded_bytes(shape: &[u64], blocks: &[u64], item: usize) -> u64 {
    bytes_in(&cell_counts(shape, blocks), 1).saturating_mul(bytes_in(blocks, item))
}

/// Sets a block's position along one axis in its key.
pub(super) fn set_coordinate(key: &mut [u8], axis: usize, coordinate: u64) {
    key.as_chunks_mut::<COORDINATE_BYTES>().0[axis] = coordinate.to_be_bytes();
}

/// A block's position along each axis.
pub(super) fn coordinates(key: &[u8]) -> impl Iterator<Item = u64> {
    key.as_chunks::<COORDINATE_BYTES>().0.iter().map(|bytes| u64::from_be_bytes(*bytes))
}
