//! Sets one key of a store from a stream.

use std::io::{Read, Seek};
use std::path::Path;

use super::destination::add_to_store;
use super::job::{Meter, Progress, Summary};
use super::values::{put_stream, table_for};
use crate::{Error, ErrorKind, Result};

/// Sets `key` to the `len` bytes of `value`. If that fails, the store is as it was, or absent.
pub(crate) fn put(
    store: &Path,
    table: Option<&str>,
    key: &[u8],
    (mut value, len): (impl Read + Seek, u64),
    progress: &mut dyn FnMut(Progress) -> Result<()>,
) -> Result<Summary> {
    let unreadable = |error| Error::io("read the value", error);
    let mut attempt = || {
        let mut meter = Meter::new(progress);
        meter.expect(len);
        value.rewind().map_err(unreadable)?;
        add_to_store(store, 0, &mut meter, |txn, meter| {
            put_stream(&mut table_for(txn, table)?, key, (&mut value, len), meter, &unreadable)?;
            Ok(Summary { entries: 1, bytes: len, ..Summary::default() })
        })
    };
    match attempt() {
        // Another program has created the store meanwhile.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt(),
        outcome => outcome,
    }
}
