//! The copy that py-lmdb makes of what one transaction sees, which need not be the newest commit.

use std::path::Path;

use crate::store::{Draft, Kind, copy_entries};
use crate::{Result, Snapshot};

/// Writes `snapshot` to a new store, which appears whole or not at all and replaces no file.
pub fn copy_snapshot(snapshot: &Snapshot, destination: &Path) -> Result<()> {
    let draft = Draft::new(destination)?;
    let mut txn = draft.store().write()?;
    copy_entries(snapshot.as_table(), &mut txn.main_table())?;
    let catalog = snapshot.catalog();
    for kind in (0..=u8::MAX).map(Kind) {
        for name in catalog.names(kind, "")? {
            if let Some(entry) = catalog.get(kind, &name)? {
                let tree = txn.create_entry(kind, &name, entry.metadata)?;
                copy_entries(entry.table, &mut txn.tree_mut(tree))?;
            }
        }
    }
    txn.commit()?;
    draft.finish()
}
