//! Zarr's codecs from bytes to bytes, as decoders.
//!
//! A decoder's output grows with what the input really yields, never with a size it declares.

use std::io::{Cursor, Read};

use serde_json::Value;

use super::blosc::{self, append_lz4};
use super::errors::{MAX_DECODED_BYTES, ensure_within, invalid, unsupported};
use crate::convert::dense::read_error;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ByteCodec {
    Blosc { shuffled: bool },
    Zstd,
    Gzip,
    Zlib,
    Lz4,
    Crc32c { at_start: bool },
    Shuffle { item_bytes: usize },
}

pub(super) type Stream<'a> = Box<dyn Read + 'a>;

impl ByteCodec {
    pub(super) fn parse(name: &str, configuration: &Value) -> Result<Self> {
        Ok(match name.strip_prefix("numcodecs.").unwrap_or(name) {
            "blosc" => {
                let shuffle = &configuration["shuffle"];
                Self::Blosc { shuffled: *shuffle != 0 && *shuffle != "noshuffle" }
            }
            "zstd" => Self::Zstd,
            "gzip" => Self::Gzip,
            "zlib" => Self::Zlib,
            "lz4" => Self::Lz4,
            "crc32c" => Self::Crc32c { at_start: configuration["location"] == "start" },
            "shuffle" => {
                let size = &configuration["elementsize"];
                let bytes = if size.is_null() { Some(4) } else { size.as_u64() };
                Self::Shuffle {
                    item_bytes: bytes.ok_or_else(|| invalid("elementsize", size))? as usize,
                }
            }
            _ => return Err(unsupported(format_args!("the codec {name:?}"))),
        })
    }

    pub(super) fn compresses(self) -> bool {
        !matches!(self, Self::Crc32c { .. } | Self::Shuffle { .. })
    }

    pub(super) fn shuffles(self) -> bool {
        matches!(self, Self::Blosc { shuffled: true } | Self::Shuffle { .. })
    }

    fn decoder(self, source: Stream<'_>, limit: u64) -> Result<Stream<'_>> {
        let decoded = match self {
            Self::Zstd => return Ok(Box::new(zstd::Decoder::new(source).map_err(read_error)?)),
            Self::Gzip => return Ok(Box::new(flate2::read::MultiGzDecoder::new(source))),
            Self::Zlib => return Ok(Box::new(flate2::read::ZlibDecoder::new(source))),
            Self::Blosc { .. } => blosc::decode(&read_all(source, limit)?, limit)?,
            Self::Lz4 => decode_lz4(&read_all(source, limit)?, limit)?,
            Self::Crc32c { at_start } => verify_crc32c(read_all(source, limit)?, at_start)?,
            Self::Shuffle { item_bytes } => {
                let (data, mut out) = (read_all(source, limit)?, Vec::new());
                blosc::unshuffle(&data, item_bytes, &mut out)?;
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
    // No codec makes its input twice as long, headers apart.
    let limit = expected.saturating_mul(2).saturating_add(1 << 16).min(MAX_DECODED_BYTES);
    codecs.iter().rev().try_fold(source, |source, codec| codec.decoder(source, limit))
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

fn verify_crc32c(mut data: Vec<u8>, at_start: bool) -> Result<Vec<u8>> {
    let damaged = || Error::corrupt("the crc32c checksum does not match: the file is damaged");
    let len = data.len().checked_sub(4).ok_or_else(damaged)?;
    let stored: Vec<u8> = data.drain(if at_start { 0..4 } else { len..len + 4 }).collect();
    if stored == crc32c::crc32c(&data).to_le_bytes() { Ok(data) } else { Err(damaged()) }
}
