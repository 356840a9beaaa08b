//! Zarr's codecs from bytes to bytes, as decoders.
//!
//! A decoder's output grows with what the input really yields, never with a size it declares.

use std::io::{Cursor, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

use super::blosc::{self, append_lz4};
use super::checksum::Checksum;
use super::errors::{MAX_DECODED_BYTES, ensure_within, invalid, unsupported};
use super::filter::Filter;
use crate::convert::dense::{Layout, cut_short, read_error};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) enum ByteCodec {
    Blosc {
        shuffled: bool,
    },
    Zstd,
    Gzip,
    Zlib,
    Lz4,
    Base64,
    Checksum(Checksum),
    Shuffle {
        item_bytes: usize,
    },
    Filter(Filter),
    /// The order of axes and bytes that version 3 gave to the output of a filter.
    Layout(Layout),
}

pub(super) type Stream<'a> = Box<dyn Read + 'a>;

/// More than any codec puts around its data.
const HEADER_BYTES: u64 = 1 << 16;

impl ByteCodec {
    pub(super) fn parse(name: &str, configuration: &Value) -> Result<Self> {
        let short = name.strip_prefix("numcodecs.").unwrap_or(name);
        Ok(match short {
            "blosc" => {
                let shuffle = &configuration["shuffle"];
                Self::Blosc { shuffled: *shuffle != 0 && *shuffle != "noshuffle" }
            }
            "zstd" => Self::Zstd,
            "gzip" => Self::Gzip,
            "zlib" => Self::Zlib,
            "lz4" => Self::Lz4,
            "base64" => Self::Base64,
            "shuffle" => {
                let size = &configuration["elementsize"];
                let bytes = if size.is_null() { Some(4) } else { size.as_u64() };
                Self::Shuffle {
                    item_bytes: bytes.ok_or_else(|| invalid("elementsize", size))? as usize,
                }
            }
            _ => Self::Checksum(
                Checksum::parse(short, configuration)?
                    .ok_or_else(|| unsupported(format_args!("the codec {name:?}")))?,
            ),
        })
    }

    pub(super) fn compresses(&self) -> bool {
        matches!(self, Self::Blosc { .. } | Self::Zstd | Self::Gzip | Self::Zlib | Self::Lz4)
    }

    pub(super) fn shuffles(&self) -> bool {
        matches!(self, Self::Blosc { shuffled: true } | Self::Shuffle { .. })
    }

    /// The most that is accepted as its encoding of at most `limit` bytes.
    fn encoded_limit(&self, limit: u64) -> u64 {
        match self {
            Self::Filter(filter) => {
                (filter.encoded_len(limit) + HEADER_BYTES).min(MAX_DECODED_BYTES)
            }
            _ => limit,
        }
    }

    fn decoder<'a>(&self, source: Stream<'a>, limit: u64) -> Result<Stream<'a>> {
        let decoded = match self {
            Self::Zstd => return Ok(Box::new(zstd::Decoder::new(source).map_err(read_error)?)),
            Self::Gzip => return Ok(Box::new(flate2::read::MultiGzDecoder::new(source))),
            Self::Zlib => return Ok(Box::new(flate2::read::ZlibDecoder::new(source))),
            Self::Blosc { .. } => blosc::decode(&read_all(source, limit)?, limit)?,
            Self::Lz4 => decode_lz4(&read_all(source, limit)?, limit)?,
            Self::Base64 => BASE64
                .decode(read_all(source, limit)?)
                .map_err(|error| Error::corrupt(format!("the base64 data is damaged: {error}")))?,
            Self::Checksum(checksum) => checksum.verify(read_all(source, limit)?)?,
            Self::Filter(filter) => {
                filter.decode(&read_all(source, self.encoded_limit(limit))?, limit)?
            }
            Self::Layout(layout) => {
                let data = read_all(source, layout.bytes().min(MAX_DECODED_BYTES))?;
                if (data.len() as u64) < layout.bytes() {
                    return Err(cut_short());
                }
                layout.normalize(data, &layout.shape, &layout.shape)?
            }
            Self::Shuffle { item_bytes } => {
                let (data, mut out) = (read_all(source, limit)?, Vec::new());
                blosc::unshuffle(&data, *item_bytes, &mut out)?;
                out
            }
        };
        Ok(Box::new(Cursor::new(decoded)))
    }
}

/// Undoes `codecs`, given in the order they were applied, for about `expected` bytes of output.
pub(super) fn decoder<'a>(
    codecs: &[ByteCodec],
    source: Stream<'a>,
    expected: u64,
) -> Result<Stream<'a>> {
    fn undo<'a>(codecs: &[ByteCodec], source: Stream<'a>, limit: u64) -> Result<Stream<'a>> {
        let Some((first, later)) = codecs.split_first() else { return Ok(source) };
        first.decoder(undo(later, source, first.encoded_limit(limit))?, limit)
    }
    // No codec but a filter makes its input twice as long, headers apart.
    let limit = expected.saturating_mul(2).saturating_add(HEADER_BYTES);
    undo(codecs, source, limit.min(MAX_DECODED_BYTES))
}

pub(super) fn read_all(source: Stream<'_>, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes).map_err(read_error)?;
    ensure_within(bytes.len() as u64, limit).map(|()| bytes)
}

/// Numcodecs' LZ4: the decoded length, then one block.
fn decode_lz4(data: &[u8], limit: u64) -> Result<Vec<u8>> {
    let damaged = || Error::corrupt("the lz4 data is damaged or cut short");
    let (len, block) = data.split_first_chunk().ok_or_else(damaged)?;
    let (len, mut out) = (u32::from_le_bytes(*len) as usize, Vec::new());
    ensure_within(len as u64, limit)?;
    if append_lz4(block, len, &mut out)? { Ok(out) } else { Err(damaged()) }
}
