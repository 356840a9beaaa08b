//! The codecs that add a checksum of four bytes to a chunk.

use serde_json::Value;

use super::errors::{invalid, unsupported};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub(super) struct Checksum {
    name: &'static str,
    compute: Compute,
    seed: u32,
    at_start: bool,
}

/// From the bytes and a seed.
type Compute = fn(&[u8], u32) -> u32;

/// Each with whether it stands before the data by default.
const KINDS: [(&str, Compute, bool); 5] = [
    ("crc32c", |data, _| crc32c::crc32c(data), false),
    ("crc32", |data, _| crc32(data), true),
    ("adler32", |data, _| adler2::adler32_slice(data), true),
    ("fletcher32", |data, _| fletcher32(data), false),
    ("jenkins_lookup3", lookup3, false),
];

impl Checksum {
    pub(super) fn parse(name: &str, configuration: &Value) -> Result<Option<Self>> {
        let Some(&(name, compute, at_start)) = KINDS.iter().find(|kind| kind.0 == name) else {
            return Ok(None);
        };
        if !configuration["prefix"].is_null() {
            return Err(unsupported(format_args!("the codec {name:?} with a prefix")));
        }
        let at_start = match &configuration["location"] {
            Value::Null => at_start,
            place if place == "start" || place == "end" => place == "start",
            place => return Err(invalid("location", place)),
        };
        let seed = configuration["initval"].as_u64().unwrap_or(0) as u32;
        Ok(Some(Self { name, compute, seed, at_start }))
    }

    /// The data without its checksum.
    pub(super) fn verify(self, mut data: Vec<u8>) -> Result<Vec<u8>> {
        let Self { name, compute, seed, at_start } = self;
        let damaged =
            || Error::corrupt(format!("the {name} checksum does not match: the file is damaged"));
        let len = data.len().checked_sub(4).ok_or_else(damaged)?;
        let stored: Vec<u8> = data.drain(if at_start { 0..4 } else { len..len + 4 }).collect();
        if stored == compute(&data, seed).to_le_bytes() { Ok(data) } else { Err(damaged()) }
    }
}

fn crc32(data: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(data);
    crc.sum()
}

/// HDF5's variant: over big-endian words, and a sum is 0 only if all that it covers is.
fn fletcher32(data: &[u8]) -> u32 {
    let reduce = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 0xffff + 1 };
    let (mut low, mut high) = (0, 0);
    for run in data.chunks(1 << 16) {
        for word in run.chunks(2) {
            low += u64::from(u16::from_be_bytes([word[0], word.get(1).copied().unwrap_or(0)]));
            high += low;
        }
        (low, high) = (reduce(low), reduce(high));
    }
    (high << 16 | low) as u32
}

/// Bob Jenkins's hash, as HDF5 uses it.
fn lookup3(data: &[u8], seed: u32) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(data.len() as u32).wrapping_add(seed); 3];
    let mut blocks = data.chunks(12).peekable();
    while let Some(block) = blocks.next() {
        let mut padded = [0; 12];
        padded[..block.len()].copy_from_slice(block);
        for (sum, word) in state.iter_mut().zip(padded.as_chunks().0) {
            *sum = sum.wrapping_add(u32::from_le_bytes(*word));
        }
        if blocks.peek().is_some() {
            for (round, turn) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
                let [a, b, c] = [0, 1, 2].map(|place| (round + place) % 3);
                state[a] = state[a].wrapping_sub(state[c]) ^ state[c].rotate_left(turn);
                state[c] = state[c].wrapping_add(state[b]);
            }
        } else {
            for (round, turn) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
                let (to, from) = ((round + 2) % 3, state[(round + 1) % 3]);
                state[to] = (state[to] ^ from).wrapping_sub(from.rotate_left(turn));
            }
        }
    }
    state[2]
}
