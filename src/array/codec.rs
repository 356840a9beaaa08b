//! Turns decoded blocks into stored values and back. Decoding never trusts the stored bytes:
//! it writes into a buffer of the expected size, and any other size is damage.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::element::{copied, zeroed};
use super::layout::Layout;
use super::{MAX_BLOCK_BYTES, invalid};
use crate::error::Printable;
use crate::{Error, ErrorKind, Result, workers};

/// How blocks are compressed. It displays as, and parses from, `none`, `lz4` or `zstd:LEVEL`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Codec {
    /// No compression: the fastest to read, and the only one that can lend views.
    #[default]
    None,
    /// LZ4: fast, and modest in what it saves.
    Lz4,
    /// Zstandard at a level up to 22; plain `zstd` parses as 3. Needs the cargo feature `zstd`.
    Zstd(i32),
}

impl Codec {
    /// How many threads are worth starting to pass `bytes` through it, the caller's included.
    pub(super) fn threads_for(self, bytes: usize) -> usize {
        // Each is some hundreds of microseconds of work, against some tens to start a thread.
        let bytes_per_thread = match self {
            Self::None => 2 << 20,
            Self::Lz4 => 512 << 10,
            Self::Zstd(_) => 256 << 10,
        };
        workers::worth_starting(bytes / bytes_per_thread)
    }

    /// Refuses a codec that this build cannot encode with.
    pub(super) fn ensure_usable(self) -> Result<()> {
        match self {
            Self::Zstd(level) if !(-131_072..=22).contains(&level) => {
                Err(invalid(format!("zstd has no level {level}; the usual levels are 1 to 22")))
            }
            Self::Zstd(_) => zstandard::ensure_built(),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Lz4 => f.write_str("lz4"),
            Self::Zstd(level) => write!(f, "zstd:{level}"),
        }
    }
}

impl FromStr for Codec {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let codec = match name {
            "none" => Some(Self::None),
            "lz4" => Some(Self::Lz4),
            "zstd" => Some(Self::Zstd(3)),
            _ => name.strip_prefix("zstd:").and_then(|level| level.parse().ok()).map(Self::Zstd),
        };
        codec.ok_or_else(|| {
            let name = Printable(name.as_bytes());
            let message =
                format!("the codec \"{name}\" is not supported; use none, lz4, zstd or zstd:LEVEL");
            Error::new(ErrorKind::Unsupported, message)
        })
    }
}

/// The first byte of a variable-length element in an array that has a codec.
const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;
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
            return Ok(Some(smaller.map_or(block, |smaller| smaller.to_vec().into())));
        }
        if (SHORTEST_COMPRESSED..=MAX_BLOCK_BYTES).contains(&block.len())
            && let Some(smaller) = self.compress(layout, &block)?
        {
            let len = (block.len() as u32).to_le_bytes();
            return Ok(Some([&[COMPRESSED][..], &len, smaller].concat().into()));
        }
        Ok(Some([&[PLAIN][..], &block].concat().into()))
    }

    /// `plain` compressed, if that makes it smaller.
    fn compress(&mut self, layout: &Layout, plain: &[u8]) -> Result<Option<&[u8]>> {
        let plain_len = plain.len();
        let plain = if layout.shuffle {
            self.shuffled.resize(plain_len, 0);
            shuffle(plain, &mut self.shuffled, layout.item);
            &self.shuffled
        } else {
            plain
        };
        let len = if let Codec::Zstd(level) = layout.codec {
            self.zstd.compress(level, plain, &mut self.compressed)?
        } else {
            self.compressed.resize(lz4_flex::block::get_maximum_output_size(plain_len), 0);
            lz4_flex::block::compress_into(plain, &mut self.compressed).unwrap_or(plain_len)
        };
        Ok((len < plain_len).then(|| &self.compressed[..len]))
    }

    /// Decodes a block of fixed-width elements into `block`, which has its size.
    pub(super) fn decode(
        &mut self,
        layout: &Layout,
        stored: &[u8],
        block: &mut [u8],
    ) -> Result<()> {
        if stored.len() == block.len() {
            block.copy_from_slice(stored);
        } else if layout.shuffle {
            self.shuffled.resize(block.len(), 0);
            decompress(&mut self.zstd, layout.codec, stored, &mut self.shuffled)?;
            unshuffle(&self.shuffled, block, layout.item);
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

/// The most bytes that [`element_parts`] looks at.
pub(super) const ELEMENT_HEADER_BYTES: u64 = 5;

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

/// Puts the first byte of every item first, then every second byte, and so on.
fn shuffle(items: &[u8], planes: &mut [u8], width: usize) {
    /// With the width known, the compiler vectorises the loop.
    fn fixed<const WIDTH: usize>(items: &[u8], planes: &mut [u8]) {
        let items = items.as_chunks::<WIDTH>().0;
        for (byte, plane) in planes.chunks_exact_mut(items.len()).enumerate().take(WIDTH) {
            for (to, item) in plane.iter_mut().zip(items) {
                let mut word = [0; 8];
                word[..WIDTH].copy_from_slice(item);
                *to = (u64::from_le_bytes(word) >> (8 * byte)) as u8;
            }
        }
    }
    match width {
        2 => fixed::<2>(items, planes),
        4 => fixed::<4>(items, planes),
        8 => fixed::<8>(items, planes),
        _ => transpose(items, planes, width),
    }
}

fn unshuffle(planes: &[u8], items: &mut [u8], width: usize) {
    fn fixed<const WIDTH: usize>(planes: &[u8], items: &mut [u8]) {
        let items = items.as_chunks_mut::<WIDTH>().0;
        let count = items.len();
        let planes: [&[u8]; WIDTH] = std::array::from_fn(|byte| &planes[byte * count..][..count]);
        for (index, item) in items.iter_mut().enumerate() {
            *item = std::array::from_fn(|byte| planes[byte][index]);
        }
    }
    match width {
        2 => fixed::<2>(planes, items),
        4 => fixed::<4>(planes, items),
        8 => fixed::<8>(planes, items),
        _ => transpose(planes, items, planes.len() / width),
    }
}

/// Transposes a matrix of bytes whose rows are `width` long.
fn transpose(from: &[u8], to: &mut [u8], width: usize) {
    for (column, line) in to.chunks_exact_mut(from.len() / width).enumerate() {
        for (to, row) in line.iter_mut().zip(from.chunks_exact(width)) {
            *to = row[column];
        }
    }
}

#[cfg(feature = "zstd")]
mod zstandard {
    use zstd::bulk::{Compressor, Decompressor};

    use crate::{Error, Result};

    /// Made on first use, since most threads need only one of the two.
    #[derive(Default)]
    pub(super) struct Contexts {
        compressor: Option<Compressor<'static>>,
        decompressor: Option<Decompressor<'static>>,
    }

    #[expect(clippy::unnecessary_wraps, reason = "it fails in a build without zstd")]
    pub(super) fn ensure_built() -> Result<()> {
        Ok(())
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
            to.reserve(zstd::compress_bound(plain.len()));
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
    use crate::{Error, ErrorKind, Result};

    #[derive(Default)]
    pub(super) struct Contexts {}

    pub(super) fn ensure_built<T>() -> Result<T> {
        let message = "this build has no zstd codec; turn on the cargo feature \"zstd\"";
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    #[expect(clippy::unused_self, reason = "a build with zstd keeps its contexts there")]
    impl Contexts {
        pub(super) fn compress(&mut self, _: i32, _: &[u8], _: &mut Vec<u8>) -> Result<usize> {
            ensure_built()
        }

        pub(super) fn decompress(&mut self, _: &[u8], _: &mut [u8]) -> Result<Option<usize>> {
            ensure_built()
        }
    }
}
