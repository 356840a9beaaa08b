//! What a store can hold and LMDB cannot. Exports refuse it by name, before they write a byte.

use super::names::database_name;
use crate::error::Printable;
use crate::{Error, ErrorKind, Result, Snapshot, Table};

/// LMDB stores a value's length in 32 bits.
const MAX_VALUE_LEN: u64 = u32::MAX as u64;
/// The longest key or database name of LMDB 0.9, which py-lmdb writes by default.
const MAX_KEY_LEN: usize = 511;

/// How much a table holds.
#[derive(Default)]
pub(super) struct Size {
    pub(super) entries: u64,
    pub(super) key_bytes: u64,
    pub(super) value_bytes: u64,
}

/// The bytes of keys and values in the whole of `snapshot`, or in its table `only`, if an LMDB file
/// can hold all that. `poll` may stop the work.
pub(crate) fn exportable_bytes(
    snapshot: &Snapshot,
    only: Option<&str>,
    poll: &mut dyn FnMut() -> Result<()>,
) -> Result<u64> {
    let mut tables = Vec::new();
    if let Some(name) = only {
        tables.push((Some(database_name(name)), snapshot.table(name)?));
    } else {
        ensure_only_tables(snapshot)?;
        tables.push((None, snapshot.as_table()));
        let rule = format!("LMDB needs a name of 1 to {MAX_KEY_LEN} bytes, without a zero byte");
        for table in snapshot.table_names()? {
            let name = checked_name(snapshot, &table, |name| name.len() <= MAX_KEY_LEN, &rule)?;
            tables.push((Some(name), snapshot.table(&table)?));
        }
    }
    let mut bytes = 0;
    for (name, table) in tables {
        let size = checked_size(snapshot, (name.as_deref(), table), MAX_KEY_LEN, poll)?;
        bytes += size.key_bytes + size.value_bytes;
    }
    Ok(bytes)
}

fn ensure_only_tables(snapshot: &Snapshot) -> Result<()> {
    let first = |kind: &str, names: Vec<String>| {
        names.first().map(|name| format!("the {kind} \"{}\"", Printable(name.as_bytes())))
    };
    let has_attributes = snapshot.attributes("")? != "{}";
    let found = first("records", snapshot.record_names()?)
        .or(first("array", snapshot.array_names()?))
        .or(first("group", snapshot.group_names()?))
        .or(has_attributes.then(|| "the store's attributes".to_owned()));
    let Some(found) = found else { return Ok(()) };
    let message = format!(
        "LMDB holds only keys and values, not {found}; give the name of one table, \
         or use the format mdb-dump, which writes every table and leaves out the rest"
    );
    Err(Error::new(ErrorKind::Unsupported, message).in_file(snapshot.path()))
}

/// The name of the database for `table`. `rule` says which names LMDB and `allows` take.
pub(super) fn checked_name(
    snapshot: &Snapshot,
    table: &str,
    allows: impl Fn(&[u8]) -> bool,
    rule: &str,
) -> Result<Vec<u8>> {
    let name = database_name(table);
    let problem = if name.is_empty() || name.contains(&0) || !allows(&name) {
        rule
    } else if snapshot.contains(&name)? {
        "the main table has a key of that name, and LMDB keeps names among those keys"
    } else {
        return Ok(name);
    };
    let message = format!("cannot export table \"{}\": {problem}", Printable(&name));
    Err(Error::new(ErrorKind::Unsupported, message).in_file(snapshot.path()))
}

/// Checks each key of a table, and the length of its value. The main table has no name.
pub(super) fn checked_size(
    snapshot: &Snapshot,
    (name, table): (Option<&[u8]>, Table<'_>),
    max_key_len: usize,
    poll: &mut dyn FnMut() -> Result<()>,
) -> Result<Size> {
    let placed = |error: Error| {
        let error = match name {
            Some(name) => error.context(format_args!("table \"{}\"", Printable(name))),
            None => error,
        };
        error.in_file(snapshot.path())
    };
    let mut size = Size::default();
    for key in table.keys() {
        let key = key.map_err(placed)?;
        let len = table.value_len(key).map_err(placed)?.unwrap_or(0);
        check_entry(key, len, max_key_len).map_err(placed)?;
        size.entries += 1;
        size.key_bytes += key.len() as u64;
        size.value_bytes += len;
        poll()?;
    }
    Ok(size)
}

fn check_entry(key: &[u8], value_len: u64, max_key_len: usize) -> Result<()> {
    if key.is_empty() {
        return Err(Error::new(ErrorKind::Unsupported, "LMDB cannot hold the empty key"));
    }
    let (key_len, key) = (key.len(), Printable(key));
    let message = if key_len > max_key_len {
        format!("the key \"{key}\" has {key_len} bytes, and LMDB's limit is {max_key_len}")
    } else if value_len > MAX_VALUE_LEN {
        format!("\"{key}\" has {value_len} bytes, and LMDB's limit is {MAX_VALUE_LEN}")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::TooLarge, message))
}
