//! `chunkwell ls`. It reads only the tree, never a value's pages.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use super::keys::{Keys, hex};
use super::open::AtTag;
use super::output::{Output, Status, note, unwritable};
use super::source::Source;
use crate::Result;
use crate::error::Printable;

/// List keys in order, one a line
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store or LMDB file to read
    store: PathBuf,
    /// The same as --prefix
    #[arg(value_name = "PREFIX", conflicts_with = "prefix")]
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
    Source::read(&arguments.store, &arguments.at, |source| {
        let table = source.table(arguments.keys.table.as_deref())?;
        let mut keys = table.keys(&prefix)?.peekable();
        if keys.peek().is_none() && prefix.is_empty() && arguments.keys.table.is_none() {
            point_to_the_rest(source)?;
        }
        keys.try_for_each(|key| {
            let key = key?;
            let len = if arguments.long { Some(table.value_of(key)?.value_len()) } else { None };
            write_entry(arguments, key, len, out).map_err(unwritable)
        })
    })?;
    Ok(Status::Done)
}

/// Says so if there is data beside a main table that is empty.
fn point_to_the_rest(source: &Source) -> Result<()> {
    match source {
        Source::Store(snapshot) if !snapshot.record_names()?.is_empty() => {
            note("the store has no keys; `chunkwell info` lists its records");
        }
        Source::Store(snapshot) if !snapshot.array_names()?.is_empty() => {
            note("the main table has no keys; `chunkwell info` lists the arrays");
        }
        _ if !source.tables(1)?.names.is_empty() => {
            note("the main table has no keys; `chunkwell info` lists the others, for --table");
        }
        _ => {}
    }
    Ok(())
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
