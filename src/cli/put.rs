//! `chunkwell put`. The input is in hand before the store is opened, so a slow pipe holds up no
//! other writer, and a failed one creates no store.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use super::keys::Keys;
use super::{Status, begin_write};
use crate::convert::destination::folder_of;
use crate::convert::values::table_for;
use crate::limits::MAX_KEY_LEN;
use crate::{Error, ErrorKind, Result, Store};

/// Longer input of unknown length waits in a temporary file.
const MAX_BUFFERED_BYTES: u64 = 16 << 20;

/// Set a key to the contents of a file or of standard input
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to create or change
    store: PathBuf,
    /// The key to set; its old value is replaced
    key: OsString,
    /// The file that holds the value [default: standard input]
    file: Option<PathBuf>,
    #[command(flatten)]
    keys: Keys,
}

pub(super) fn run(Arguments { store, key, file, keys }: &Arguments) -> Result<Status> {
    let key = keys.parse(key)?;
    if key.len() > MAX_KEY_LEN {
        let message = format!("the key has {} bytes, and the limit is {MAX_KEY_LEN}", key.len());
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    let (len, value) = match file.as_deref().filter(|file| *file != "-") {
        Some(path) => open(path, folder_of(store)).map_err(|error| error.in_file(path))?,
        None => measure(io::stdin().lock(), folder_of(store))?,
    };
    let store = Store::open_or_create(store)?;
    let mut txn = begin_write(&store)?;
    table_for(&mut txn, keys.table.as_deref())?.put_reader(key, len, value)?;
    txn.commit()?;
    store.close()?;
    Ok(Status::Done)
}

fn open(path: &Path, scratch: &Path) -> Result<(u64, Box<dyn Read>)> {
    let unreadable = |error| Error::io("read the file", error);
    let file = File::open(path).map_err(unreadable)?;
    match file.metadata().map_err(unreadable)? {
        found if found.is_file() && found.len() > MAX_BUFFERED_BYTES => {
            Ok((found.len(), Box::new(file)))
        }
        _ => measure(file, scratch),
    }
}

/// Takes in all of `input` to learn its length.
fn measure(mut input: impl Read, scratch: &Path) -> Result<(u64, Box<dyn Read>)> {
    let mut head = Vec::new();
    let read = (&mut input).take(MAX_BUFFERED_BYTES).read_to_end(&mut head);
    let len = read.map_err(|error| Error::io("read the value", error))? as u64;
    if len < MAX_BUFFERED_BYTES {
        return Ok((len, Box::new(Cursor::new(head))));
    }
    let spool = move || -> io::Result<(u64, Box<dyn Read>)> {
        let mut tail = tempfile::tempfile_in(scratch)?;
        let rest = io::copy(&mut input, &mut tail)?;
        tail.rewind()?;
        Ok((len + rest, Box::new(Cursor::new(head).chain(tail))))
    };
    spool().map_err(|error| Error::io("copy the value to a temporary file", error).in_file(scratch))
}
