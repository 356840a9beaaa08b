//! `chunkwell export`.

use std::path::PathBuf;

use super::open::AtTag;
use super::output::{Output, Status, note};
use super::progress;
use crate::convert::{ExportOptions, Format, export, left_out_of_dump, lmdb};
use crate::{Error, ErrorKind, Result};

/// Write arrays as Zarr v3 or .npy, records as Parquet, or tables as LMDB or text for mdb_load
#[derive(clap::Args)]
#[expect(clippy::doc_markdown, reason = "these lines are the help text")]
pub(super) struct Arguments {
    /// The store to read
    store: PathBuf,
    /// The file or folder to create; "-" sends an mdb-dump to standard output
    dest: PathBuf,
    /// zarr, npy, mdb-dump, parquet or lmdb [default: as the extension of DEST says, else zarr]
    #[arg(long, short)]
    format: Option<Format>,
    /// The one array to write; for Zarr, also a group; for Parquet, the records; for LMDB, a table
    #[arg(long, short)]
    name: Option<String>,
    #[command(flatten)]
    at: AtTag,
}

pub(super) fn run(
    Arguments { store, dest, format, name, at }: Arguments,
    out: &mut Output,
) -> Result<Status> {
    let snapshot = at.open(&store)?.read()?;
    if dest.as_os_str() != "-" {
        let options = ExportOptions { format, name };
        progress::convert(("exporting", "exported", "key"), |report| {
            export(&snapshot, dest, &options, report)
        })?;
    } else if format == Some(Format::MdbDump) && name.is_none() {
        lmdb::write_dump(&snapshot, out, &mut |_| Ok(()))?;
        left_out_of_dump(&snapshot)?.iter().for_each(|it| note(format_args!("skipped {it}")));
    } else {
        let message = "only --format mdb-dump, without --name, can go to standard output";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    Ok(Status::Done)
}
