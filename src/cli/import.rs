//! `chunkwell import`.

use std::path::PathBuf;

use super::open::warn_before_writing;
use super::output::Status;
use super::progress;
use crate::Result;
use crate::array::Codec;
use crate::convert::{ImportOptions, import};

/// Copy LMDB, Zarr, .npy or .npz into a store
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The file or folder to read; its contents tell its format
    src: PathBuf,
    /// The store to create or add to
    store: PathBuf,
    /// The name for one array, the group for several, or the table for LMDB's main database
    #[arg(long, short)]
    name: Option<String>,
    /// For the new arrays: none, lz4, zstd or zstd:LEVEL [default: zstd if the source is compressed]
    #[arg(long)]
    codec: Option<Codec>,
    /// Leave out arrays whose dtype or codec is not supported, and list them
    #[arg(long)]
    skip_unsupported: bool,
}

pub(super) fn run(
    Arguments { src, store, name, codec, skip_unsupported }: Arguments,
) -> Result<Status> {
    let options = ImportOptions { name, codec, skip_unsupported };
    warn_before_writing(&store);
    progress::convert(("importing", "imported", "key"), |report| {
        import(src, store, &options, report)
    })?;
    Ok(Status::Done)
}
