//! Tables by optional name, and values of any size copied and compared in bounded memory.

use std::io::{self, Read, Write};
use std::ops::Range;

use super::job::Meter;
use crate::{Error, Result, Snapshot, Table, TableMut, Value, WriteTxn};

const PIECE_BYTES: u64 = 1 << 20;

/// The table called `name`, or the main table.
pub(crate) fn table_of<'a>(snapshot: &'a Snapshot, name: Option<&str>) -> Result<Table<'a>> {
    name.map_or_else(|| Ok(snapshot.as_table()), |name| snapshot.table(name))
}

/// The table called `name`, created if need be, or the main table.
pub(super) fn table_for<'a>(txn: &'a mut WriteTxn, name: Option<&str>) -> Result<TableMut<'a>> {
    match name {
        Some(name) => txn.create_table(name),
        None => Ok(txn.main_table()),
    }
}

/// Writes `value` to `out`, and tells `advance` the length of each piece.
pub(crate) fn write_value(
    value: Value<'_>,
    out: &mut dyn Write,
    advance: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<()> {
    let mut buffer = vec![0; value.len().min(PIECE_BYTES) as usize];
    for range in pieces(value.len()) {
        let piece = &mut buffer[..(range.end - range.start) as usize];
        value.read_into(range.start, piece)?;
        out.write_all(piece).map_err(|error| Error::io("write the value", error))?;
        advance(piece.len() as u64)?;
    }
    Ok(())
}

/// Whether `value` equals `len` other bytes. `matches` is given each range, in order, with what the
/// value has there.
pub(super) fn equals(
    value: Value<'_>,
    len: u64,
    meter: &mut Meter<'_>,
    mut matches: impl FnMut(Range<u64>, &[u8]) -> Result<bool>,
) -> Result<bool> {
    if value.len() != len {
        return Ok(false);
    }
    for range in pieces(len) {
        meter.poll()?;
        if !matches(range.clone(), value.part(range)?)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether `value` equals the next `len` bytes of `source`, whose failures `unreadable` describes.
pub(super) fn equals_stream(
    value: Value<'_>,
    (source, len): (&mut dyn Read, u64),
    meter: &mut Meter<'_>,
    unreadable: &dyn Fn(io::Error) -> Error,
) -> Result<bool> {
    let mut buffer = Vec::new();
    equals(value, len, meter, |_, piece| {
        buffer.resize(piece.len(), 0);
        source.read_exact(&mut buffer).map_err(unreadable)?;
        Ok(buffer == piece)
    })
}

fn pieces(len: u64) -> impl Iterator<Item = Range<u64>> {
    (0..len).step_by(PIECE_BYTES as usize).map(move |start| start..len.min(start + PIECE_BYTES))
}

/// Sets `key` to the next `len` bytes of `source`, whose failures `unreadable` describes.
pub(super) fn put_stream(
    table: &mut TableMut<'_>,
    key: &[u8],
    (source, len): (&mut dyn Read, u64),
    meter: &mut Meter<'_>,
    unreadable: &dyn Fn(io::Error) -> Error,
) -> Result<()> {
    let mut metered = Metered { source, meter, unreadable, failure: None };
    let outcome = table.put_reader(key, len, &mut metered);
    metered.failure.map_or(outcome, Err)
}

/// Reads with progress, and keeps the true cause if that has to stop.
struct Metered<'a, 'm> {
    source: &'a mut dyn Read,
    meter: &'a mut Meter<'m>,
    unreadable: &'a dyn Fn(io::Error) -> Error,
    failure: Option<Error>,
}

impl Read for Metered<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = match self.source.read(buffer) {
            Ok(0) if !buffer.is_empty() => {
                Err((self.unreadable)(io::Error::other("it became shorter")))
            }
            Ok(len) => self.meter.advance(len as u64).map(|()| len),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Err(error),
            Err(error) => Err((self.unreadable)(error)),
        };
        outcome.map_err(|failure| {
            self.failure = Some(failure);
            io::ErrorKind::Other.into()
        })
    }
}
