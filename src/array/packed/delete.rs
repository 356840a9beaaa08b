//! Deletes rows of a packed array. Only a block that loses some of its rows is stored anew.

use std::ops::Range;
use std::sync::Arc;

use crate::array::batch::BATCH_BLOCKS;
use crate::array::ragged::Ragged;
use crate::array::row_key::{RowKey, boundary};
use crate::array::row_set::RowSet;
use crate::array::write::Writer;
use crate::{Error, Result};

/// How much is decoded at a time.
const SLAB_BYTES: u64 = 2 << 20;

/// Blocks that follow each other in the tree, and are dealt with in the same way.
struct Batch {
    positions: Range<u64>,
    rows: Range<u64>,
    /// Whether each loses some of its rows. If so, no unwritten rows lie between them.
    is_cut: bool,
}

impl Writer<'_> {
    /// No block is open. The shape is left as it is.
    pub(in crate::array) fn delete_packed_rows(&mut self, rows: &RowSet<'_>) -> Result<()> {
        let (layout, tree) = (&*Arc::clone(self.layout()), self.tree());
        let mut slab = Ragged::of(layout.row_type().clone());
        let mut position = self.txn.tree(tree).rank(boundary(rows.first() + 1))?.saturating_sub(1);
        let mut done = 0;
        while let Some(batch) = self.batch_at(position, done, rows)? {
            self.interrupt.check()?;
            if batch.is_cut {
                self.reader().read_rows(
                    std::slice::from_ref(&batch.rows).into(),
                    &mut slab,
                    None,
                )?;
                self.txn.tree_mut(tree).rekey(batch.positions, |_| Ok(false))?;
                let kept =
                    batch.rows.clone().zip(slab.iter()).filter(|&(at, _)| !rows.contains(at));
                self.put_rows((rows.shifted(batch.rows.start)..).zip(kept.map(|(_, row)| row)))?;
                self.close_block()?;
            } else {
                self.txn.tree_mut(tree).rekey(batch.positions, |key| {
                    let old = RowKey::parse(key, layout.row_type(), layout.shape[0])?;
                    let (stays, first) = (!rows.contains(old.first), rows.shifted(old.first));
                    key.copy_from_slice(&RowKey { first, ..old }.encode());
                    Ok(stays)
                })?;
            }
            self.txn.release_memory()?;
            done = batch.rows.end;
            position = self.txn.tree(tree).rank(boundary(done))?;
        }
        Ok(())
    }

    /// The next batch, whose rows lie from `done` on.
    fn batch_at(&self, position: u64, done: u64, rows: &RowSet<'_>) -> Result<Option<Batch>> {
        let (reader, mut bytes) = (self.reader(), 0);
        let mut batch = Batch { positions: position..position, rows: done..done, is_cut: false };
        for at in (position..).take(BATCH_BLOCKS) {
            let Some(value) = reader.source.table.find_nth(at)? else { break };
            let block = reader.stored(value)?;
            let own = block.key.rows();
            if own.start < batch.rows.end {
                return Err(Error::corrupt("its blocks overlap or are out of order"));
            }
            let is_cut = (1..own.end - own.start).contains(&rows.count_in(&own));
            if at == position {
                (batch.rows.start, batch.is_cut) = (own.start, is_cut);
            } else if is_cut != batch.is_cut
                || (is_cut && (own.start != batch.rows.end || bytes >= SLAB_BYTES))
            {
                break;
            }
            bytes += block.decoded_len();
            (batch.positions.end, batch.rows.end) = (at + 1, own.end);
        }
        Ok(Some(batch).filter(|batch| !batch.positions.is_empty()))
    }
}
