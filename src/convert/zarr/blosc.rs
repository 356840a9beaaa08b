//! Blosc 1's container, read in safe code. The compressors within it come from their own crates,
//! but for `BloscLZ`, which exists nowhere else.
//!
//! No crate will do for the container. `blosc-src` and `blosc` need `unsafe` to decode. `blosc-rs`
//! is safe to call, but needs the whole declared length allocated before it reads a block, lacks
//! Snappy, and builds only with `CMake` and libclang. `blusc` misreads Blosc 1's bit shuffle.
//!
//! After a 16-byte header comes the offset of each block. A block is one stream, or one for each
//! byte of an element, and a stream is its length followed by its bytes.

use std::io::{self, Read};

use super::errors::{ensure_within, unsupported};
use crate::array::memory::{copied, reserve};
use crate::array::shuffle;
use crate::{Error, Result};

const HEADER_BYTES: usize = 16;
const BYTE_SHUFFLE: u8 = 0x01;
const STORED: u8 = 0x02;
const BIT_SHUFFLE: u8 = 0x04;
const ONE_STREAM: u8 = 0x10;
/// One byte of LZ4 or `BloscLZ` adds at most this much to a match, and one of Snappy less.
const MAX_RATIO: usize = 255;

pub(super) fn decode(frame: &[u8], limit: u64) -> Result<Vec<u8>> {
    let &[version, _, flags, item, ..] = frame else { return Err(damaged()) };
    let len = length_at(frame, 4)?;
    match version {
        1 | 2 if flags >> 5 <= 4 && flags & 0x08 == 0 => {}
        3..=5 => return Err(unsupported("the codec \"blosc2\"")),
        _ => return Err(damaged()),
    }
    ensure_within(len as u64, limit)?;
    decode_blocks(frame, flags, item.into(), len)
}

fn damaged() -> Error {
    Error::corrupt("the blosc data is damaged or cut short")
}

fn bytes_at(bytes: &[u8], at: usize, len: usize) -> Result<&[u8]> {
    bytes.get(at..at + len).ok_or_else(damaged)
}

fn length_at(bytes: &[u8], at: usize) -> Result<usize> {
    Ok(bytes_at(bytes, at, 4)?.iter().rfold(0, |len, &byte| len << 8 | usize::from(byte)))
}

fn decode_blocks(frame: &[u8], flags: u8, item: usize, len: usize) -> Result<Vec<u8>> {
    let full_block = length_at(frame, 8)?;
    let frame = bytes_at(frame, 0, length_at(frame, 12)?)?;
    if flags & STORED != 0 || len == 0 {
        return copied(bytes_at(frame, HEADER_BYTES, len)?);
    }
    if full_block == 0 || item == 0 {
        return Err(damaged());
    }
    let (mut out, mut block) = (Vec::new(), Vec::new());
    let mut zstd = None;
    for number in 0..len.div_ceil(full_block) {
        let block_len = full_block.min(len - out.len());
        // Old frames lack the flag, and never split small blocks or large elements.
        let is_split = flags & ONE_STREAM == 0
            && block_len == full_block
            && item <= 16
            && block_len / item >= 128;
        let streams = if is_split { item } else { 1 };
        let mut at = length_at(frame, HEADER_BYTES + 4 * number)?;
        block.clear();
        for _ in 0..streams {
            let stream = bytes_at(frame, at + 4, length_at(frame, at)?)?;
            append_stream(flags >> 5, stream, block_len / streams, &mut block, &mut zstd)?;
            at += 4 + stream.len();
        }
        if block.len() != block_len {
            return Err(damaged());
        }
        if flags & BIT_SHUFFLE != 0 && (flags & BYTE_SHUFFLE == 0 || item == 1) {
            unshuffle_bits(&block, item, &mut out)?;
        } else {
            unshuffle(&block, if flags & BYTE_SHUFFLE == 0 { 1 } else { item }, &mut out)?;
        }
    }
    Ok(out)
}

/// Appends the `len` bytes that a stream must decode to.
fn append_stream(
    compressor: u8,
    stream: &[u8],
    len: usize,
    out: &mut Vec<u8>,
    zstd: &mut Option<zstd::zstd_safe::DCtx<'static>>,
) -> Result<()> {
    let start = out.len();
    reserve(out, len.min(stream.len() * MAX_RATIO))?;
    let mut drain = |source: &mut dyn Read| match source.take(len as u64 + 1).read_to_end(out) {
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
            Err(Error::io("decode the chunk", error))
        }
        outcome => Ok(outcome.is_ok()),
    };
    let is_sound = match compressor {
        _ if stream.len() == len => drain(&mut &*stream)?,
        0 => append_blosclz(stream, len, out).is_some(),
        1 => append_lz4(stream, len, out)?,
        2 => {
            out.resize(start + len.min(stream.len() * MAX_RATIO), 0);
            snap::raw::Decoder::new().decompress(stream, &mut out[start..]).ok() == Some(len)
        }
        3 => drain(&mut flate2::bufread::ZlibDecoder::new(stream))?,
        _ => {
            let context = zstd.get_or_insert_with(zstd::zstd_safe::DCtx::create);
            drain(&mut zstd::Decoder::with_context(stream, context))?
        }
    };
    if is_sound && out.len() == start + len { Ok(()) } else { Err(damaged()) }
}

/// Appends what an LZ4 block decodes to, and says whether that is `len` bytes.
pub(super) fn append_lz4(block: &[u8], len: usize, out: &mut Vec<u8>) -> Result<bool> {
    let (start, room) = (out.len(), len.min(block.len() * MAX_RATIO));
    reserve(out, room)?;
    out.resize(start + room, 0);
    Ok(lz4_flex::block::decompress_into(block, &mut out[start..]).ok() == Some(len))
}

/// A control byte below 32 announces literals. In any other, the top three bits are a match's
/// length and the rest the high part of its distance; all ones in either means that more follows.
fn append_blosclz(stream: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    const NEAR: usize = 0x1fff;
    let start = out.len();
    let mut input = stream.iter();
    let next = |input: &mut std::slice::Iter<'_, u8>| input.next().copied().map(usize::from);
    // The top bits of the first byte mark the version.
    let mut control = next(&mut input).map(|first| first & 31);
    while let Some(code) = control {
        if code < 32 {
            let (literals, rest) = input.as_slice().split_at_checked(code + 1)?;
            out.extend_from_slice(literals);
            input = rest.iter();
        } else {
            let mut left = (code >> 5) + 2;
            let mut is_open = code >> 5 == 7;
            while is_open {
                let more = next(&mut input)?;
                (left, is_open) = (left + more, more == 255);
            }
            let mut distance = (code & 31) << 8 | next(&mut input)?;
            if distance == NEAR {
                distance += next(&mut input)? << 8 | next(&mut input)?;
            }
            let from = start + (out.len() - start).checked_sub(distance + 1)?;
            if out.len() + left > start + len {
                return None;
            }
            while left > 0 {
                let piece = left.min(out.len() - from);
                out.extend_from_within(from..from + piece);
                left -= piece;
            }
        }
        control = next(&mut input);
    }
    Some(())
}

/// Appends elements whose first bytes were stored together, then their second bytes, and so on.
pub(super) fn unshuffle(planes: &[u8], item: usize, out: &mut Vec<u8>) -> Result<()> {
    reserve(out, planes.len())?;
    let start = out.len();
    // Bytes after the last whole element are stored as they are.
    out.extend_from_slice(planes);
    if item > 1 && planes.len() >= item {
        let whole = planes.len() - planes.len() % item;
        shuffle::unshuffle(&planes[..whole], &mut out[start..][..whole], item);
    }
    Ok(())
}

/// The same for single bits. Blosc 1 leaves a block alone unless its elements come in eights.
fn unshuffle_bits(rows: &[u8], item: usize, out: &mut Vec<u8>) -> Result<()> {
    let count = rows.len() / item;
    if count == 0 || !count.is_multiple_of(8) {
        return unshuffle(rows, 1, out);
    }
    let mut planes = copied(rows)?;
    for (plane, rows) in planes.chunks_exact_mut(count).zip(rows.chunks_exact(count)).take(item) {
        for (group, bytes) in plane.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let square = std::array::from_fn(|bit| rows[bit * count / 8 + group]);
            *bytes = transpose_bits(u64::from_le_bytes(square)).to_le_bytes();
        }
    }
    unshuffle(&planes, item, out)
}

/// Transposes a square of 8 by 8 bits by swapping ever larger corners.
fn transpose_bits(square: u64) -> u64 {
    [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0x0000_0000_f0f0_f0f0)]
        .into_iter()
        .fold(square, |square, (shift, corner)| {
            let difference = (square ^ square >> shift) & corner;
            square ^ difference ^ difference << shift
        })
}
