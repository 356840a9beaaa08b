//! LMDB names a database with any bytes and a store names a table with text.
//!
//! UTF-8 stays as it is. Each other byte becomes one of the last 128 private-use characters, and so
//! does each byte of those characters, which makes the mapping reversible.

/// Adding a byte of 0x80 or more to this gives the character that stands for it.
const ESCAPE_BASE: u32 = 0x10_FF00;

fn escaped_byte(c: char) -> Option<u8> {
    u32::from(c).checked_sub(ESCAPE_BASE).map(|byte| byte as u8).filter(|byte| !byte.is_ascii())
}

/// The name of the table that stands for the database `name`.
pub fn table_name(name: &[u8]) -> String {
    let escape = |&byte: &u8| char::from_u32(ESCAPE_BASE + u32::from(byte));
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            match escaped_byte(c) {
                Some(_) => {
                    text.extend(c.encode_utf8(&mut [0; 4]).as_bytes().iter().filter_map(escape));
                }
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

/// The name of the database that stands for the table `name`.
pub fn database_name(name: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(name.len());
    for c in name.chars() {
        match escaped_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}
