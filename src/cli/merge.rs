//! `chunkwell merge`.

use std::path::PathBuf;

use super::open::AtTag;
use super::output::Status;
use super::progress;
use crate::Result;
use crate::convert::{MergeOptions, OnConflict, merge};

/// Join stores into a new one: tables unite, arrays are concatenated
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to create
    dest: PathBuf,
    /// The stores to read, in the order that their rows should have
    #[arg(required = true)]
    src: Vec<PathBuf>,
    /// When stores disagree about a key, attribute or shared array: error, keep (the first) or replace
    #[arg(long, value_name = "RULE", default_value = "error")]
    on_conflict: OnConflict,
    #[command(flatten)]
    at: AtTag,
}

pub(super) fn run(Arguments { dest, src, on_conflict, at }: &Arguments) -> Result<Status> {
    let (tag, sources) = (at.tag.clone(), at.reading.options()?);
    let options = MergeOptions { on_conflict: *on_conflict, tag, sources };
    src.iter().try_for_each(|source| at.open(source).map(drop))?;
    progress::convert(("merging", "merged", "key"), |report| merge(dest, src, &options, report))?;
    Ok(Status::Done)
}
