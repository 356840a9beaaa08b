//! `chunkwell import`.

use std::path::PathBuf;

use super::open::warn_before_writing;
use super::output::{Status, note};
use super::progress;
use crate::Result;
use crate::array::Codec;
use crate::convert::{ImportOptions, import_many};
use crate::natural::natural_cmp;

/// Copy LMDB, Zarr, .npy, .npz, tar, Parquet, Arrow or HDF5 into a store
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The files, folders or quoted patterns to read; their contents tell their formats
    #[arg(required = true)]
    src: Vec<PathBuf>,
    /// The store to create or add to
    store: PathBuf,
    /// The name of the new array or records, the group for several, or the table for keys
    #[arg(long, short)]
    name: Option<String>,
    /// For the new arrays: none, lz4, zstd or zstd:LEVEL [default: zstd for a compressed array, else none]
    #[arg(long)]
    codec: Option<Codec>,
    /// Leave out arrays whose dtype or codec is not supported, and list them
    #[arg(long)]
    skip_unsupported: bool,
    /// Make WebDataset records of tar archives, in place of keys
    #[arg(long)]
    samples: bool,
}

pub(super) fn run(
    Arguments { src, store, name, codec, skip_unsupported, samples }: Arguments,
) -> Result<Status> {
    let options = ImportOptions { name, codec, skip_unsupported, samples };
    warn_of_shell_order(&src);
    warn_before_writing(&store);
    progress::convert(("importing", "imported", "key"), |report| {
        import_many(&src, store, &options, report)
    })?;
    Ok(Status::Done)
}

/// A shell puts `10` before `2` when it expands a pattern, and the result looks like any list.
fn warn_of_shell_order(sources: &[PathBuf]) {
    let names: Vec<_> = sources.iter().map(|path| path.as_os_str().as_encoded_bytes()).collect();
    let is_swapped = |pair: &[&[u8]]| pair[0] < pair[1] && natural_cmp(pair[0], pair[1]).is_gt();
    if let Some(at) = names.windows(2).position(is_swapped) {
        note(format_args!(
            "warning: {} is taken before {}, as given; put a pattern in quotes to have it sorted \
             with numbers as numbers",
            sources[at].display(),
            sources[at + 1].display()
        ));
    }
}
