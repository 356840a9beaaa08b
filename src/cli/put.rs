//! `chunkwell put`. The input is in hand before the store is opened, so a slow pipe holds up no
//! other writer.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use super::keys::Keys;
use super::open::warn_before_writing;
use super::output::Status;
use super::progress;
use crate::convert::destination::{folder_of, scratch_file};
use crate::convert::put::put;
use crate::limits::MAX_KEY_LEN;
use crate::{Error, ErrorKind, Result};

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
    crate::remote::ensure_local(store)?;
    let key = keys.parse(key)?;
    if key.len() > MAX_KEY_LEN {
        let message = format!("the key has {} bytes, and the limit is {MAX_KEY_LEN}", key.len());
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    let value = match file.as_deref().filter(|file| *file != "-") {
        Some(path) => open(path, folder_of(store)).map_err(|error| error.in_file(path))?,
        None => measure(io::stdin().lock(), folder_of(store))?,
    };
    warn_before_writing(store);
    progress::watch("writing", |report| put(store, keys.table.as_deref(), &key, value, report))?;
    Ok(Status::Done)
}

trait Input: Read + Seek {}
impl<T: Read + Seek> Input for T {}

fn open(path: &Path, scratch: &Path) -> Result<(Box<dyn Input>, u64)> {
    let unreadable = |error| Error::io("read the file", error);
    let file = File::open(path).map_err(unreadable)?;
    match file.metadata().map_err(unreadable)? {
        found if found.is_file() && found.len() > MAX_BUFFERED_BYTES => {
            Ok((Box::new(file), found.len()))
        }
        _ => measure(file, scratch),
    }
}

/// Takes in all of `input` to learn its length.
fn measure(mut input: impl Read, scratch: &Path) -> Result<(Box<dyn Input>, u64)> {
    let mut head = Vec::new();
    let read = (&mut input).take(MAX_BUFFERED_BYTES).read_to_end(&mut head);
    let len = read.map_err(|error| Error::io("read the value", error))? as u64;
    if len < MAX_BUFFERED_BYTES {
        return Ok((Box::new(Cursor::new(head)), len));
    }
    let mut spool = move || -> io::Result<(Box<dyn Input>, u64)> {
        let mut file = scratch_file(scratch)?;
        let len = io::copy(&mut head.as_slice(), &mut file)? + io::copy(&mut input, &mut file)?;
        Ok((Box::new(file), len))
    };
    spool().map_err(|error| Error::io("copy the value to a temporary file", error).in_file(scratch))
}
