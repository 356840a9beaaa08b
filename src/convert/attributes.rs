//! Adds attributes to those that an array or group has already.

use super::job::OnConflict;
use super::json::Object;
use crate::{Result, WriteTxn};

/// Unites `incoming` with the attributes at `path`. `on_conflict` settles a name that differs.
pub(super) fn unite_attributes(
    txn: &mut WriteTxn,
    path: &str,
    incoming: &Object,
    on_conflict: OnConflict,
) -> Result<()> {
    if incoming.is_empty() {
        return Ok(());
    }
    let mut united = Object::parse(&txn.attributes(path)?)?;
    if united.is_empty() {
        return txn.set_attributes(path, &incoming.to_string());
    }
    for (name, text) in incoming.members() {
        let is_new = united.text(name).is_none();
        let what = format_args!("the attribute {name:?} of {:?}", format!("/{path}"));
        if is_new || !united.agrees_with(incoming, name) && on_conflict.replaces(what)? {
            united.set(name, text);
        }
    }
    txn.set_attributes(path, &united.to_string())
}
