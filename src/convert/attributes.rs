//! Adds attributes to those that an array or group has already.

use super::job::OnConflict;
use super::json::{Object, agree};
use crate::error::Printable;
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
    txn.merge_attributes(path, incoming, |name, present, text| {
        let name = Printable(name.as_bytes());
        let what = format_args!("the attribute {name} of {:?}", format!("/{path}"));
        Ok(!agree(present, text) && on_conflict.replaces(what)?)
    })
}
