//! Chooses the shapes of chunks and blocks, and names a block by its place in the grid.
//! The choice is made once, at creation; readers follow whatever the descriptor says.

use super::Codec;

const CHUNK_BYTES: u64 = 1 << 20;
/// Reading one element decodes this much, and changing one rewrites it.
const BLOCK_BYTES: u64 = 16 << 10;
const SMALL_CHUNK_BYTES: u64 = 128 << 10;
/// Below this, a block's key and pointer would be a large part of its cost.
const SMALLEST_BLOCK_BYTES: u64 = 1 << 10;
/// An uncompressed row up to this size stays in one block, so that it can be lent as a view.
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
    fit(&extent, CHUNK_BYTES / item as u64, |_, room| room)
}

/// Blocks made by splitting the leading axes of a large chunk, or by joining tiny chunks.
pub(super) fn automatic_blocks(
    shape: &[u64],
    chunks: &[u64],
    item: usize,
    codec: Codec,
) -> Vec<u64> {
    let Some(row) = chunks.get(1..) else { return Vec::new() };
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
        blocks[axis] = if axis == 0 { joined } else { joined.min(shape[axis]).max(blocks[axis]) };
    }
    blocks
}

/// A box of at most `room` elements, but at least one, that keeps the last axes of `extent` whole.
/// `part` is given the length of the axis that must be cut and the most that fits.
pub(super) fn fit(extent: &[u64], mut room: u64, part: impl Fn(u64, u64) -> u64) -> Vec<u64> {
    let mut fitted = vec![1; extent.len()];
    for (fitted, &len) in fitted.iter_mut().zip(extent).rev() {
        if len > room {
            *fitted = part(len, room.max(1));
            break;
        }
        *fitted = len.max(1);
        room /= *fitted;
    }
    fitted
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

/// Sets a block's position along one axis in its key.
pub(super) fn set_coordinate(key: &mut [u8], axis: usize, coordinate: u64) {
    key.as_chunks_mut::<COORDINATE_BYTES>().0[axis] = coordinate.to_be_bytes();
}

/// A block's position along each axis.
pub(super) fn coordinates(key: &[u8]) -> impl Iterator<Item = u64> {
    key.as_chunks::<COORDINATE_BYTES>().0.iter().map(|bytes| u64::from_be_bytes(*bytes))
}
