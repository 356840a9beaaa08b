//! Writes a snapshot's tables as the text that LMDB's `mdb_load` reads.
//!
//! Whatever LMDB cannot hold is refused before the first byte is written.

use std::io::{BufWriter, Write};

use super::names::database_name;
use crate::error::Printable;
use crate::{Error, ErrorKind, Result, Snapshot, Table};

/// LMDB stores a value's length in 32 bits.
const MAX_VALUE_LEN: u64 = u32::MAX as u64;
/// `mdb_load` cannot grow its map, so the dump asks for more than the worst packing needs: pages a
/// third full, a branch entry for each, and room for the pages that its commits set free. A map is
/// address space, not disk space.
const MAP_BYTES_PER_BYTE: u64 = 4;
const ENTRY_OVERHEAD: u64 = 32;
const MAP_BYTES_PER_TABLE: u64 = 1 << 20;
const SPARE_MAP_BYTES: u64 = 64 << 20;
/// How much of a value is turned into text at a time.
const PIECE_BYTES: usize = 32 << 10;

/// Writes the main table, then each named table. `progress` gets the bytes of keys and values done
/// since its last call.
pub(crate) fn write_dump(
    snapshot: &Snapshot,
    out: &mut dyn Write,
    progress: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<()> {
    let mut sections = vec![(None, snapshot.as_table())];
    for name in snapshot.table_names()? {
        sections.push((Some(checked_name(snapshot, &name)?), snapshot.table(&name)?));
    }
    let mut map_size = SPARE_MAP_BYTES;
    for (name, table) in &sections {
        map_size += map_bytes(*table).map_err(|error| {
            let error = match name {
                Some(name) => error.context(format_args!("table \"{}\"", Printable(name))),
                None => error,
            };
            error.in_file(snapshot.path())
        })?;
    }
    let map_size = map_size.next_multiple_of(MAP_BYTES_PER_TABLE);

    let mut text = Text { out: BufWriter::with_capacity(8 * PIECE_BYTES, out), hex: Vec::new() };
    for (name, table) in sections {
        text.write(b"VERSION=3\nformat=bytevalue\n")?;
        if let Some(name) = name {
            text.write(&[b"database=", &name[..], b"\n"].concat())?;
        }
        text.write(format!("type=btree\nmapsize={map_size}\nHEADER=END\n").as_bytes())?;
        for entry in &table {
            let (key, value) = entry?;
            text.write_line(key)?;
            text.write_line(value)?;
            progress((key.len() + value.len()) as u64)?;
        }
        text.write(b"DATA=END\n")?;
    }
    text.out.flush().map_err(|error| Error::io("write the dump", error))
}

fn checked_name(snapshot: &Snapshot, table: &str) -> Result<Vec<u8>> {
    let name = database_name(table);
    let problem = if name.is_empty() || name.contains(&0) || name.contains(&b'\n') {
        "a dump cannot hold a name that is empty or has a line break or a zero byte"
    } else if snapshot.contains(&name)? {
        "the main table has a key of that name, and LMDB keeps names among those keys"
    } else {
        return Ok(name);
    };
    let message = format!("cannot export table \"{}\": {problem}", Printable(&name));
    Err(Error::new(ErrorKind::Unsupported, message).in_file(snapshot.path()))
}

/// The share of LMDB's map that `table` may need.
fn map_bytes(table: Table<'_>) -> Result<u64> {
    let mut bytes = 0;
    for key in table.keys() {
        let key = key?;
        let len = table.value_len(key)?.unwrap_or(0);
        if key.is_empty() {
            return Err(Error::new(ErrorKind::Unsupported, "LMDB cannot hold the empty key"));
        }
        if len > MAX_VALUE_LEN {
            let key = Printable(key);
            let message = format!("\"{key}\" has {len} bytes, and LMDB's limit is {MAX_VALUE_LEN}");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        bytes += 2 * key.len() as u64 + len + ENTRY_OVERHEAD;
    }
    Ok(MAP_BYTES_PER_TABLE + MAP_BYTES_PER_BYTE * bytes)
}

struct Text<'a> {
    out: BufWriter<&'a mut dyn Write>,
    hex: Vec<[u8; 2]>,
}

impl Text<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.write_all(bytes).map_err(|error| Error::io("write the dump", error))
    }

    /// Writes a space, `bytes` in hexadecimal, and a line break.
    fn write_line(&mut self, bytes: &[u8]) -> Result<()> {
        let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
        self.write(b" ")?;
        let mut hex = std::mem::take(&mut self.hex);
        for piece in bytes.chunks(PIECE_BYTES) {
            hex.clear();
            hex.extend(piece.iter().map(|byte| [digit(byte >> 4), digit(byte & 15)]));
            self.write(hex.as_flattened())?;
        }
        self.hex = hex;
        self.write(b"\n")
    }
}
