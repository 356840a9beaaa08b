//! `chunkwell restore`.

use std::path::PathBuf;

use super::open::open_to_write;
use super::output::{Status, note, size};
use super::progress;
use crate::Result;
use crate::convert::Progress;

/// Go back to a tag's contents, in a new commit. Every tag stays
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to change
    store: PathBuf,
    /// The tag to go back to. What has changed since is lost, unless it has a tag too
    tag: String,
}

pub(super) fn run(Arguments { store, tag }: &Arguments) -> Result<Status> {
    let (store, mut txn) = open_to_write(store)?;
    let (snapshot, mut written) = (store.read_tag(tag)?, 0);
    progress::watch("restoring", |report| {
        txn.restore_with(&snapshot, |bytes| {
            written += bytes;
            report(Progress { done: written, total: 0, waiting: false })
        })
    })?;
    txn.commit()?;
    store.close()?;
    note(format_args!("restored \"{tag}\", writing {}", size(written)));
    Ok(Status::Done)
}
