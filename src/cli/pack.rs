//! `chunkwell pack`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::open::warn_before_writing;
use super::output::Status;
use super::progress;
use crate::Result;
use crate::convert::{OnConflict, PackOptions, pack};

/// Store each file of a folder under its relative path, or class folders as records
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The folder to read
    dir: PathBuf,
    /// The store to create or add to
    store: PathBuf,
    /// Use this table instead of the main one
    #[arg(long, short, value_name = "NAME")]
    table: Option<String>,
    /// Put this before each key, such as "train/"
    #[arg(long, short)]
    prefix: Option<OsString>,
    /// Pack what symbolic links point to
    #[arg(long, short = 'L')]
    follow_links: bool,
    /// Fail and write nothing if anything would be skipped
    #[arg(long)]
    strict: bool,
    /// When a key is there with other contents: error, keep or replace
    #[arg(long, value_name = "RULE", default_value = "error")]
    on_conflict: OnConflict,
    /// Pack only what fits this pattern, such as '*.jpg' or 'train/'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    include: Vec<String>,
    /// Leave out what fits this pattern; may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Make records of image, label and path, with a class for each folder in DIR
    #[arg(long, conflicts_with_all = ["table", "on_conflict"])]
    labels: bool,
    /// The name for those records [default: the name of DIR]
    #[arg(long, short, requires = "labels")]
    name: Option<String>,
}

pub(super) fn run(arguments: Arguments) -> Result<Status> {
    let Arguments { dir, store, table, prefix, follow_links, strict, on_conflict, .. } = arguments;
    let Arguments { include, exclude, labels, name, .. } = arguments;
    let prefix = prefix.unwrap_or_default().into_encoded_bytes();
    let options = PackOptions {
        table,
        prefix,
        follow_links,
        strict,
        on_conflict,
        include,
        exclude,
        labels,
        name,
    };
    warn_before_writing(&store);
    progress::convert(("packing", "packed", "file"), |report| pack(dir, store, &options, report))?;
    Ok(Status::Done)
}
