//! `chunkwell ls`. It reads only the tree, never a value's pages.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use super::keys::{Keys, hex};
use super::open::AtTag;
use super::output::{Output, Status, note, unwritable};
use crate::Result;
use crate::convert::values::table_of;
use crate::error::Printable;

/// List keys in order, one a line
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to read
    store: PathBuf,
    /// The same as --prefix
    #[arg(conflicts_with = "prefix")]
    key: Option<OsString>,
    /// List only the keys that start with this
    #[arg(long, short)]
    prefix: Option<OsString>,
    #[command(flatten)]
    keys: Keys,
    /// Put each value's length and a tab before its key
    #[arg(long, short)]
    long: bool,
    /// Write keys unescaped, each followed by a zero byte
    #[arg(long, short = '0', conflicts_with = "hex")]
    null: bool,
    #[command(flatten)]
    at: AtTag,
}

pub(super) fn run(arguments: &Arguments, out: &mut Output) -> Result<Status> {
    let prefix = arguments.prefix.as_deref().or(arguments.key.as_deref());
    let prefix = arguments.keys.parse(prefix.unwrap_or_default())?;
    let snapshot = arguments.at.open(&arguments.store)?.read()?;
    let table = table_of(&snapshot, arguments.keys.table.as_deref())?;
    if snapshot.is_empty() && arguments.keys.table.is_none() && !snapshot.record_names()?.is_empty()
    {
        note(format_args!("the store has no keys; `chunkwell info` lists its records"));
    }
    for key in table.prefix(&prefix).keys() {
        let key = key?;
        let len = if arguments.long { table.value_len(key)? } else { None };
        write_entry(arguments, key, len, out).map_err(unwritable)?;
    }
    Ok(Status::Done)
}

fn write_entry(
    arguments: &Arguments,
    key: &[u8],
    len: Option<u64>,
    out: &mut Output,
) -> io::Result<()> {
    if let Some(len) = len {
        write!(out, "{len}\t")?;
    }
    if arguments.null {
        out.write_all(&[key, b"\0"].concat())
    } else if arguments.keys.hex {
        writeln!(out, "{}", hex(key))
    } else {
        writeln!(out, "{}", Printable(key))
    }
}
