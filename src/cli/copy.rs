//! `chunkwell copy`.

use std::path::PathBuf;

use super::output::{Output, counted, note, size};
use super::{Status, open_to_examine, open_to_read, progress};
use crate::{ErrorKind, Result};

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
    let spinner = progress::spinner("copying");
    if !salvage {
        open_to_read(store).and_then(|store| store.copy_to(dest)).map_err(|error| {
            match error.kind() {
                kind @ ErrorKind::Corruption if !error.message().contains("salvage") => {
                    error.leading_to(kind, "--salvage saves what is intact")
                }
                _ => error,
            }
        })?;
        return Ok(Status::Done);
    }
    let report = open_to_examine(store)?.salvage_to(dest)?;
    drop(spinner);
    report.damage.iter().try_for_each(|damage| out.line(damage))?;
    out.finish()?;
    let (values, bytes) = (counted(report.entries, "value"), size(report.value_bytes));
    let problems = counted(report.damage.len() as u64, "problem");
    note(format_args!("saved {values} ({bytes}); found {problems}"));
    Ok(if report.damage.is_empty() { Status::Done } else { Status::Failed })
}
