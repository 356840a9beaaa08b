//! Turns decoded blocks into stored values and back. Decoding never trusts the stored bytes:
//! it writes into a buffer of the expected size, and any other size is damage.

use std::borrow::Cow;

use super::codec::Codec;
use super::layout::{Layout, MAX_BLOCK_BYTES};
use super::memory::{copied, joined, scratch, zeroed};
use super::shuffle::{shuffle, unshuffle};
use crate::{Error, Result};

/// The first byte of a variable-length element in an array that has a codec.
const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;
/// That byte and a compressed element's length.
pub(super) const ELEMENT_HEADER_BYTES: u64 = 5;
/// Shorter elements do not repay a codec's own header.
const SHORTEST_COMPRESSED: usize = 64;

/// One thread's codec state and scratch space.
#[derive(Default)]
pub(super) struct Coder {
    zstd: zstandard::Contexts,
    shuffled: Vec<u8>,
    compressed: Vec<u8>,
}

impl Coder {
    /// The value to store for a block or a variable-length element; `None` if it is all fill.
    pub(super) fn encode<'a>(
        &mut self,
        layout: &Layout,
        block: Cow<'a, [u8]>,
    ) -> Result<Option<Cow<'a, [u8]>>> {
        if layout.is_fill(&block) {
            return Ok(None);
        }
        if layout.codec == Codec::None {
            return Ok(Some(block));
        }
        if !layout.is_variable() {
            let smaller = self.compress(layout, &block)?;
            return Ok(Some(smaller.map(copied).transpose()?.map_or(block, Cow::Owned)));
        }
        if (SHORTEST_COMPRESSED..=MAX_BLOCK_BYTES).contains(&block.len())
            && let Some(smaller) = self.compress(layout, &block)?
        {
            let len = (block.len() as u32).to_le_bytes();
            return Ok(Some(joined(&[&[COMPRESSED], &len, smaller])?.into()));
        }
        Ok(Some(joined(&[&[PLAIN], &block])?.into()))
    }

    /// `plain` compressed, if that makes it smaller.
    pub(super) fn compress(&mut self, layout: &Layout, plain: &[u8]) -> Result<Option<&[u8]>> {
        let plain = if layout.shuffle {
            let planes = scratch(&mut self.shuffled, plain.len())?;
            transpose_items(shuffle, plain, planes, layout.item);
            planes
        } else {
            plain
        };
        let len = if let Codec::Zstd(level) = layout.codec {
            self.zstd.compress(level, plain, &mut self.compressed)?
        } else {
            let bound = lz4_flex::block::get_maximum_output_size(plain.len());
            let to = scratch(&mut self.compressed, bound)?;
            lz4_flex::block::compress_into(plain, to).unwrap_or(plain.len())
        };
        Ok((len < plain.len()).then(|| &self.compressed[..len]))
    }

    /// Decodes a block of fixed-width elements, or of packed rows, into `block`, which has its size.
    pub(super) fn decode(
        &mut self,
        layout: &Layout,
        stored: &[u8],
        block: &mut [u8],
    ) -> Result<()> {
        if stored.len() == block.len() {
            block.copy_from_slice(stored);
        } else if layout.shuffle {
            let planes = scratch(&mut self.shuffled, block.len())?;
            decompress(&mut self.zstd, layout.codec, stored, planes)?;
            transpose_items(unshuffle, planes, block, layout.item);
        } else {
            decompress(&mut self.zstd, layout.codec, stored, block)?;
        }
        Ok(())
    }

    /// Decodes a block or a variable-length element into memory of its own.
    pub(super) fn decode_owned(&mut self, layout: &Layout, stored: &[u8]) -> Result<Vec<u8>> {
        if !layout.is_variable() {
            if stored.len() == layout.block_bytes {
                return copied(stored);
            }
            let mut block = zeroed(layout.block_bytes)?;
            self.decode(layout, stored, &mut block)?;
            return Ok(block);
        }
        let (len, payload) = element_parts(layout, stored)?;
        let Some(len) = len else { return copied(payload) };
        let mut element = zeroed(len)?;
        decompress(&mut self.zstd, layout.codec, payload, &mut element)?;
        Ok(element)
    }
}

/// Shuffles or unshuffles the whole items, and copies what a packed block has beyond them.
fn transpose_items(
    transpose: fn(&[u8], &mut [u8], usize),
    from: &[u8],
    to: &mut [u8],
    item: usize,
) {
    let whole = from.len() / item * item;
    if whole > 0 {
        transpose(&from[..whole], &mut to[..whole], item);
    }
    to[whole..].copy_from_slice(&from[whole..]);
}

/// The decoded length of a variable-length element of `stored_len` bytes that starts with `header`.
pub(super) fn element_len(layout: &Layout, header: &[u8], stored_len: u64) -> Result<u64> {
    let (len, rest) = element_parts(layout, header)?;
    Ok(len.map_or(stored_len - (header.len() - rest.len()) as u64, |len| len as u64))
}

/// Splits a stored variable-length element into its decoded length, if it is compressed, and the rest.
pub(super) fn element_parts<'a>(
    layout: &Layout,
    stored: &'a [u8],
) -> Result<(Option<usize>, &'a [u8])> {
    match *stored {
        _ if layout.codec == Codec::None => Ok((None, stored)),
        [PLAIN, ref rest @ ..] => Ok((None, rest)),
        [COMPRESSED, a, b, c, d, ref rest @ ..]
            if u32::from_le_bytes([a, b, c, d]) as usize <= MAX_BLOCK_BYTES =>
        {
            Ok((Some(u32::from_le_bytes([a, b, c, d]) as usize), rest))
        }
        _ => Err(Error::corrupt("an element has a damaged header")),
    }
}

fn decompress(
    zstd: &mut zstandard::Contexts,
    codec: Codec,
    stored: &[u8],
    plain: &mut [u8],
) -> Result<()> {
    let len = match codec {
        Codec::None => None,
        Codec::Lz4 => lz4_flex::block::decompress_into(stored, plain).ok(),
        Codec::Zstd(_) => zstd.decompress(stored, plain)?,
    };
    if len == Some(plain.len()) {
        return Ok(());
    }
    let (stored, plain) = (stored.len(), plain.len());
    Err(Error::corrupt(format!("{stored} stored bytes do not decode to the {plain} expected")))
}

#[cfg(feature = "zstd")]
mod zstandard {
    use zstd::bulk::{Compressor, Decompressor};

    use crate::array::errors::out_of_memory;
    use crate::{Error, Result};

    /// Made on first use, since most threads need only one of the two.
    #[derive(Default)]
    pub(super) struct Contexts {
        compressor: Option<Compressor<'static>>,
        decompressor: Option<Decompressor<'static>>,
    }

    impl Contexts {
        pub(super) fn compress(
            &mut self,
            level: i32,
            plain: &[u8],
            to: &mut Vec<u8>,
        ) -> Result<usize> {
            let failed = |source| Error::io("compress a block", source);
            let compressor = self.compressor.get_or_insert_default();
            compressor.set_compression_level(level).map_err(failed)?;
            to.clear();
            let bound = zstd::compress_bound(plain.len());
            to.try_reserve(bound).map_err(|_| out_of_memory(bound))?;
            compressor.compress_to_buffer(plain, to).map_err(failed)
        }

        /// The decoded length, or `None` if `stored` is not a frame that fits in `plain`.
        #[expect(clippy::unnecessary_wraps, reason = "it fails in a build without zstd")]
        pub(super) fn decompress(
            &mut self,
            stored: &[u8],
            plain: &mut [u8],
        ) -> Result<Option<usize>> {
            Ok(self.decompressor.get_or_insert_default().decompress_to_buffer(stored, plain).ok())
        }
    }
}

#[cfg(not(feature = "zstd"))]
mod zstandard {
    use crate::Result;
    use crate::array::codec::zstd_is_not_built;

    #[derive(Default)]
    pub(super) struct Contexts {}

    #[expect(clippy::unused_self, reason = "a build with zstd keeps its contexts there")]
    impl Contexts {
        pub(super) fn compress(&mut self, _: i32, _: &[u8], _: &mut Vec<u8>) -> Result<usize> {
            Err(zstd_is_not_built())
        }

        pub(super) fn decompress(&mut self, _: &[u8], _: &mut [u8]) -> Result<Option<usize>> {
            Err(zstd_is_not_built())
        }
    }
}
