//! `chunkwell copy`.

use std::path::PathBuf;

use super::open::AtTag;
use super::output::{Output, Status, counted, note, size};
use super::progress;
use crate::{Copying, Result};

/// Make a dense copy in key order, with the tags, while others may write
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to read
    store: PathBuf,
    /// The store to create
    dest: PathBuf,
    /// Save what is intact in a damaged store, and list what is not
    #[arg(long)]
    salvage: bool,
    /// Copy only the newest commit. Version 0.1.0 can write such a copy
    #[arg(long)]
    no_tags: bool,
    #[command(flatten)]
    at: AtTag,
}

pub(super) fn run(
    Arguments { store, dest, salvage, no_tags, at }: &Arguments,
    out: &mut Output,
) -> Result<Status> {
    let store = if *salvage {
        at.open_to_examine(store, "; saving what is intact in them")
    } else {
        at.open(store)
    }?;
    let how = Copying { skips_damage: *salvage, drops_tags: *no_tags || at.tag.is_some() };
    let copy = |progress: &mut dyn FnMut(u64) -> Result<()>| store.copy(dest, how, progress);
    let report = progress::walk("copying", &store, !how.drops_tags, copy)?;
    report.warnings.iter().for_each(|warning| note(format_args!("not copied: {warning}")));
    let (values, bytes) = (counted(report.entries, "value"), size(report.value_bytes));
    let left_out = if how.drops_tags { store.tags().map_or(0, |tags| tags.len()) } else { 0 };
    let tags = match (report.tags, left_out) {
        (0, 0) => String::new(),
        (0, count) => format!("; left out {}", counted(count as u64, "tag")),
        (count, _) => format!(" and {}", counted(count, "tag")),
    };
    if !salvage {
        note(format_args!("copied {values} ({bytes}){tags}"));
        return Ok(Status::Done);
    }
    report.damage.iter().try_for_each(|damage| out.line(damage))?;
    out.finish()?;
    let problems = report.damage.len() as u64 + u64::from(store.rolled_back());
    let (commit, found) = (report.commit, counted(problems, "problem"));
    note(format_args!("saved {values} ({bytes}) as of commit {commit}{tags}; found {found}"));
    Ok(if problems == 0 { Status::Done } else { Status::Failed })
}
