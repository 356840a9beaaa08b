//! `chunkwell unpack`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::open::AtTag;
use super::output::Status;
use super::progress;
use crate::Result;
use crate::convert::{UnpackOptions, unpack};

/// Write each value to the file that its key names
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to read
    store: PathBuf,
    /// The folder to write, which must be absent or empty
    dir: PathBuf,
    /// Use this table instead of the main one
    #[arg(long, short, value_name = "NAME")]
    table: Option<String>,
    /// Write only the keys that start with this
    #[arg(long, short)]
    prefix: Option<OsString>,
    /// Accept a folder that is not empty, and replace files of the same name
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    at: AtTag,
}

pub(super) fn run(arguments: Arguments) -> Result<Status> {
    let Arguments { store, dir, table, prefix, overwrite, at } = arguments;
    let options =
        UnpackOptions { table, prefix: prefix.unwrap_or_default().into_encoded_bytes(), overwrite };
    let snapshot = at.open(&store)?.read()?;
    let summary = progress::convert(("unpacking", "unpacked", "file"), |report| {
        unpack(&snapshot, dir, &options, report)
    })?;
    Ok(if summary.skipped.is_empty() { Status::Done } else { Status::Failed })
}
