//! Deletes rows and closes the gaps, in place and in bounded memory. It goes from the first deleted
//! row to the end, so a row is always read before its old position is written.
//!
//! A block whose rows stay together only gets a new key, and its bytes stay where they are.

use std::sync::Arc;

use super::batch::BATCH_BLOCKS;
use super::grid;
use super::input::Input;
use super::memory::{collected, scratch};
use super::output::Output;
use super::region::slabs_of_cells;
use super::row_key::boundary;
use super::row_set::RowSet;
use super::selection::{Select, Selection};
use super::write::Writer;
use crate::Result;

/// How much is decoded at a time.
const SLAB_BYTES: u64 = 8 << 20;
/// About what a row costs in a read of scattered rows, however short it is.
const LEAST_ROW_BYTES: u64 = 32;

impl Writer<'_> {
    /// A failure poisons the transaction.
    pub(super) fn delete_rows(&mut self, rows: &RowSet<'_>) -> Result<()> {
        if rows.len() == 0 {
            return Ok(());
        }
        let mut shape = self.layout().shape.clone();
        shape[0] -= rows.len();
        self.or_poison(|writer| {
            writer.arrays.flush(writer.txn, writer.interrupt)?;
            match writer.layout().packing {
                Some(_) => writer.delete_packed_rows(rows)?,
                None if writer.layout().blocks[0] == 1 => writer.shift_blocks(rows)?,
                None => writer.shift_rows(rows, shape[0])?,
            }
            writer.resize(&shape)
        })
    }

    /// For blocks that are one row high.
    fn shift_blocks(&mut self, rows: &RowSet<'_>) -> Result<()> {
        let (layout, tree) = (Arc::clone(self.layout()), self.tree());
        // New keys lie before the old ones that remain, so those are always the last in the tree.
        let mut left =
            self.txn.tree(tree).len() - self.txn.tree(tree).rank(boundary(rows.first()))?;
        while left > 0 {
            self.interrupt.check()?;
            let (start, count) = (self.txn.tree(tree).len() - left, left.min(BATCH_BLOCKS as u64));
            self.txn.tree_mut(tree).rekey(start..start + count, |key| {
                let row = layout.region(key)?[0].start;
                grid::set_coordinate(key, 0, rows.shifted(row));
                Ok(!rows.contains(row))
            })?;
            self.txn.release_memory()?;
            left -= count;
        }
        Ok(())
    }

    /// Writes the first `len` rows anew, but skips those that were and will be in no stored block.
    fn shift_rows(&mut self, rows: &RowSet<'_>, len: u64) -> Result<()> {
        let layout = &*Arc::clone(self.layout());
        let height = layout.blocks[0];
        let row_bytes = grid::bytes_in(&layout.shape[1..], layout.item).max(LEAST_ROW_BYTES);
        let step = (SLAB_BYTES / row_bytes).max(1).next_multiple_of(height);
        let (mut start, mut buffer) = (rows.first() / height * height, Vec::new());
        while let Some(key) = self.first_key_from(&boundary(start / height))? {
            start = start.max(rows.shifted(layout.region(&key)?[0].start) / height * height);
            if start >= len {
                break;
            }
            let mut shape = layout.shape.clone();
            shape[0] = step.min(len - start);
            let kept = rows.kept_from(rows.source_of(start)).take(shape[0] as usize);
            let sources = collected(shape[0] as usize, kept)?;
            for mut slab in slabs_of_cells(&shape, &layout.blocks, layout.item as u64, SLAB_BYTES) {
                self.interrupt.check()?;
                let mut selects: Vec<_> = slab.iter().cloned().map(Select::Range).collect();
                selects[0] = match &sources[slab[0].start as usize..slab[0].end as usize] {
                    all @ &[first, .., last] if last - first < all.len() as u64 => {
                        Select::Range(first..last + 1)
                    }
                    scattered => Select::List(scattered),
                };
                let items = scratch(&mut buffer, layout.region_bytes(&slab) as usize)?;
                self.reader().read(Selection::axes(&selects), Output::Bytes(items.into()))?;
                slab[0] = start + slab[0].start..start + slab[0].end;
                self.write((&slab).into(), Input::Items(items))?;
                self.arrays.flush(self.txn, self.interrupt)?;
                self.txn.release_memory()?;
            }
            start = (start + shape[0]).next_multiple_of(height);
            if start >= len {
                break;
            }
            let [from, to] =
                [start, rows.source_of(start)].map(|row| boundary(row / height).to_vec());
            self.remove_blocks(from, to)?;
        }
        Ok(())
    }
}
