//! Giving entries new keys without copying their values.
//!
//! A blob that moves to another key is never dropped and keeps its birth, so to the rule for reusing
//! space nothing has happened to it.

use std::ops::Range;

use super::table_mut::TableMut;
use super::txn::{APPENDED_NODES, WriteTxn};
use crate::Result;
use crate::format::{Cell, Payload};
use crate::tree::{self, PagesMut, Walker};

/// In long work, the map's pages leave the resident size whenever so much has been dealt with.
pub(super) const SHED_BYTES: u64 = 32 << 20;

impl TableMut<'_> {
    /// Lets `change` rewrite the key of each entry at these positions, and deletes those for which
    /// it returns false. The entries are held in memory meanwhile, and a failure ends the transaction.
    pub(crate) fn rekey(
        &mut self,
        positions: Range<u64>,
        mut change: impl FnMut(&mut [u8]) -> Result<bool>,
    ) -> Result<()> {
        self.txn.change(self.id, |work, root| {
            let (mut walker, mut entries) = (Walker::new(&*work, *root), Vec::new());
            for position in positions.clone() {
                let cell = walker.entry(position)?;
                let (blob, bytes) = match cell.value()? {
                    Payload::Blob(blob) => (Some(blob), Vec::new()),
                    Payload::Inline(bytes) => (None, bytes.to_vec()),
                };
                entries.push((cell.key.to_vec(), blob, bytes));
            }
            tree::detach(work, root, positions)?;
            for (mut key, blob, bytes) in entries {
                match (change(&mut key)?, blob) {
                    (true, Some(blob)) => {
                        tree::insert(work, root, Cell::blob(&key, &blob.encode()))?
                    }
                    (true, None) => tree::insert(work, root, Cell::inline(&key, &bytes))?,
                    (false, Some(blob)) => work.discard_blob(blob).map(|()| false)?,
                    (false, None) => false,
                };
            }
            Ok(false)
        })
    }
}

impl WriteTxn {
    /// Keeps the memory flat in a long change that never returns to what it has passed.
    pub(crate) fn release_memory(&mut self) -> Result<()> {
        if self.work.uncommitted().dirty_nodes() > APPENDED_NODES {
            self.spill().map_err(|error| self.ended_by(error))?;
        }
        if self.work.written_bytes >= self.work.shed_at + SHED_BYTES {
            self.work.pager.shed();
            self.work.shed_at = self.work.written_bytes;
        }
        Ok(())
    }
}
