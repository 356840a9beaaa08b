//! `chunkwell get`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::keys::Keys;
use super::open::AtTag;
use super::output::{Output, Status};
use crate::Result;
use crate::convert::values::{table_of, write_value};

/// Write a value's bytes, and nothing else, to standard output
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to read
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
    let snapshot = at.open(store)?.read()?;
    let value = table_of(&snapshot, keys.table.as_deref())?.find(&key)?;
    write_value(value.ok_or_else(|| keys.not_found(&key).in_file(store))?, out, &mut |_| Ok(()))?;
    Ok(Status::Done)
}
