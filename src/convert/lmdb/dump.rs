//! Writes a snapshot's tables as the text that LMDB's `mdb_load` reads.
//!
//! Whatever LMDB cannot hold is refused before the first byte is written.

use std::io::{BufWriter, Write};

use super::limits::{checked_name, checked_size};
use crate::{Error, Result, Snapshot};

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
    let rule = "a dump cannot hold a name that is empty or has a line break or a zero byte";
    for table in snapshot.table_names()? {
        let name = checked_name(snapshot, &table, |name| !name.contains(&b'\n'), rule)?;
        sections.push((Some(name), snapshot.table(&table)?));
    }
    let mut map_size = SPARE_MAP_BYTES;
    for (name, table) in &sections {
        // LMDB 1.0 loads any key that a store can hold.
        let size = checked_size(snapshot, (name.as_deref(), *table), usize::MAX, &mut || Ok(()))?;
        let bytes = 2 * size.key_bytes + size.value_bytes + ENTRY_OVERHEAD * size.entries;
        map_size += MAP_BYTES_PER_TABLE + MAP_BYTES_PER_BYTE * bytes;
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
