//! `chunkwell get`.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use super::keys::Keys;
use super::open::AtTag;
use super::output::{Output, Status, unwritable};
use super::source::Source;
use crate::Result;
use crate::format::blob::pieces;

const PIECE_BYTES: u64 = 1 << 20;

/// Write a value's bytes, and nothing else, to standard output
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store or LMDB file to read
    store: PathBuf,
    /// The key to look up
    key: OsString,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    at: AtTag,
}

pub(super) fn run(
    Arguments { store, key, keys, at }: &Arguments,
    out: &mut Output,
) -> Result<Status> {
    let key = keys.parse(key)?;
    Source::read(store, at, |source| {
        let value = source.table(keys.table.as_deref())?.find(&key)?;
        let value = value.ok_or_else(|| keys.not_found(&key).in_file(store))?;
        let mut buffer = vec![0; value.value_len().min(PIECE_BYTES) as usize];
        pieces(0..value.value_len(), PIECE_BYTES).try_for_each(|range| {
            let piece = &mut buffer[..(range.end - range.start) as usize];
            value.read_part(range.start, piece)?;
            out.write_all(piece).map_err(unwritable)
        })
    })?;
    Ok(Status::Done)
}
