//! `chunkwell copy`.

use std::path::PathBuf;

use super::open::AtTag;
use super::output::{Output, Status, counted, note, size};
use super::progress;
use crate::Result;

/// Make a dense copy in key order, while others may write
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to read
    store: PathBuf,
    /// The store to create
    dest: PathBuf,
    /// Save what is intact in a damaged store, and list what is not
    #[arg(long)]
    salvage: bool,
    #[command(flatten)]
    at: AtTag,
}

pub(super) fn run(
    Arguments { store, dest, salvage, at }: &Arguments,
    out: &mut Output,
) -> Result<Status> {
    let store = if *salvage {
        at.open_to_examine(store, "; saving what is intact in them")
    } else {
        at.open(store)
    }?;
    let report =
        progress::walk("copying", &store, |report| store.read()?.copy(dest, *salvage, report))?;
    let (values, bytes) = (counted(report.entries, "value"), size(report.value_bytes));
    if !salvage {
        note(format_args!("copied {values} ({bytes})"));
        return Ok(Status::Done);
    }
    report.damage.iter().try_for_each(|damage| out.line(damage))?;
    out.finish()?;
    let problems = report.damage.len() as u64 + u64::from(store.rolled_back());
    let (commit, found) = (report.commit, counted(problems, "problem"));
    note(format_args!("saved {values} ({bytes}) as of commit {commit}; found {found}"));
    Ok(if problems == 0 { Status::Done } else { Status::Failed })
}
