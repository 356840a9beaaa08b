//! Tables by optional name, and values of any size copied out in bounded memory.

use std::io::Write;

use crate::{Error, Result, Snapshot, Table, TableMut, Value, WriteTxn};

const PIECE_BYTES: u64 = 1 << 20;

/// The table called `name`, or the main table.
pub(crate) fn table_of<'a>(snapshot: &'a Snapshot, name: Option<&str>) -> Result<Table<'a>> {
    name.map_or_else(|| Ok(snapshot.as_table()), |name| snapshot.table(name))
}

/// The table called `name`, created if need be, or the main table.
pub(crate) fn table_for<'a>(txn: &'a mut WriteTxn, name: Option<&str>) -> Result<TableMut<'a>> {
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
    for offset in (0..value.len()).step_by(PIECE_BYTES as usize) {
        let piece = &mut buffer[..(value.len() - offset).min(PIECE_BYTES) as usize];
        value.read_into(offset, piece)?;
        out.write_all(piece).map_err(|error| Error::io("write the value", error))?;
        advance(piece.len() as u64)?;
    }
    Ok(())
}
