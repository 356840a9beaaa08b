//! `chunkwell copy`.

use std::path::PathBuf;

use super::output::{Output, counted, note, size};
use super::{Status, open_to_examine, open_to_read, progress};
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
}

pub(super) fn run(
    Arguments { store, dest, salvage }: &Arguments,
    out: &mut Output,
) -> Result<Status> {
    let store = if *salvage { open_to_examine(store) } else { open_to_read(store) }?;
    let report =
        progress::survey("copying", &store, |report| store.read()?.copy(dest, *salvage, report))?;
    let (values, bytes) = (counted(report.entries, "value"), size(report.value_bytes));
    if !salvage {
        note(format_args!("copied {values} ({bytes})"));
        return Ok(Status::Done);
    }
    report.damage.iter().try_for_each(|damage| out.line(damage))?;
    out.finish()?;
    let problems = counted(report.damage.len() as u64, "problem");
    note(format_args!("saved {values} ({bytes}); found {problems}"));
    Ok(if report.damage.is_empty() { Status::Done } else { Status::Failed })
}
