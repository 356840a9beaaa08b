//! Puts checked rows into a packed array's blocks.

use std::sync::Arc;

use super::find::{Place, Run, Stored};
use crate::array::batch::BATCH_BYTES;
use crate::array::coder::Coder;
use crate::array::layout::Layout;
use crate::array::read::Reader;
use crate::array::row::Row;
use crate::array::row_block::{self, Finished, OpenBlock, full_bytes, shared_bytes};
use crate::array::row_key::{Form, boundary};
use crate::array::write::Writer;
use crate::{ErrorKind, Result};

/// Blocks that wait to be encoded together.
#[derive(Default)]
struct Queue<'r> {
    blocks: Vec<Finished<'r>>,
    bytes: usize,
}

impl<'r> Queue<'r> {
    fn push(&mut self, block: Finished<'r>) {
        if !matches!(&block, Finished::Shared(block) if block.rows.is_empty()) {
            self.bytes += block.bytes();
            self.blocks.push(block);
        }
    }

    /// Adds `row` to the end of `block`, or of a new one if it would be too full.
    fn append(&mut self, layout: &Layout, block: &mut OpenBlock, row: Row<'_>) -> Result<()> {
        let (row_type, full) = (layout.row_type(), full_bytes(layout));
        if block.bytes() + shared_bytes(row_type, 1, row.bytes.len()) > full {
            let mut next = OpenBlock::empty(row_type, block.range().end, block.limit);
            next.rows.reserve(block.rows.len(), full)?;
            self.push(Finished::Shared(std::mem::replace(block, next)));
        }
        block.rows.push_checked(row)
    }

    /// Puts `row` at position `at`, which `block` takes. Blocks that this fills go to the queue.
    fn put(&mut self, layout: &Layout, block: &mut OpenBlock, at: u64, row: Row<'r>) -> Result<()> {
        let full = full_bytes(layout);
        if row.bytes.len() > full / 2 {
            let after = block.split_around(at)?;
            self.push(Finished::Shared(std::mem::replace(block, after)));
            self.push(Finished::Long(at, row));
            return Ok(());
        }
        if at == block.range().end {
            return self.append(layout, block, row);
        }
        block.rows.set((at - block.first) as usize, row)?;
        // The slack keeps a row that grows a little from leaving a tiny block behind.
        if block.bytes() > full + full / 2 {
            let empty = OpenBlock::empty(layout.row_type(), block.first, block.limit);
            let all = std::mem::replace(block, empty);
            all.rows.iter().try_for_each(|row| self.append(layout, block, row))?;
        }
        Ok(())
    }
}

impl Writer<'_> {
    pub(in crate::array) fn reader(&self) -> Reader<'_> {
        self.arrays.slots[self.slot].reader(self.txn, self.interrupt)
    }

    pub(super) fn open_block(&mut self) -> &mut Option<OpenBlock> {
        &mut self.arrays.slots[self.slot].open
    }

    /// Stores rows, whose positions rise and lie within the shape. A failure poisons the transaction.
    pub(super) fn put_rows<'r>(
        &mut self,
        rows: impl Iterator<Item = (u64, Row<'r>)>,
    ) -> Result<()> {
        let layout = &*Arc::clone(self.layout());
        self.or_poison(|writer| {
            let (mut queue, mut open) = (Queue::default(), writer.open_block().take());
            for (at, row) in rows {
                let block = match &mut open {
                    Some(block) if block.takes(at) => block,
                    open => {
                        open.take()
                            .into_iter()
                            .for_each(|block| queue.push(Finished::Shared(block)));
                        writer.store_queue(&mut queue)?;
                        open.insert(writer.open_at(at)?)
                    }
                };
                queue.put(layout, block, at, row)?;
                if queue.bytes >= BATCH_BYTES {
                    writer.store_queue(&mut queue)?;
                }
            }
            *writer.open_block() = open;
            writer.store_blocks(&queue.blocks)
        })
    }

    fn store_queue(&mut self, queue: &mut Queue<'_>) -> Result<()> {
        if queue.blocks.is_empty() {
            return Ok(());
        }
        self.interrupt.check()?;
        self.store_blocks(&std::mem::take(queue).blocks)
    }

    fn store_blocks(&mut self, blocks: &[Finished<'_>]) -> Result<()> {
        let array = &self.arrays.slots[self.slot];
        row_block::store(&mut self.txn.tree_mut(array.tree), &array.layout, blocks)
    }

    /// Stores the open block, if there is one. A failure poisons the transaction.
    pub(super) fn close_block(&mut self) -> Result<()> {
        self.or_poison(|writer| writer.arrays.slots[writer.slot].close_block(writer.txn))
    }

    /// Takes out of the tree the block in which `row` is to be put, while no other is open.
    /// That is the one that holds it, or one that ends just before it and has room, or a new one.
    pub(super) fn open_at(&mut self, row: u64) -> Result<OpenBlock> {
        let reader = self.reader();
        let (layout, table) = (reader.layout, reader.source.table);
        let next = table.find_nth(table.rank(boundary(row + 1))?)?;
        let limit = next.map(|next| reader.stored(next)).transpose()?;
        let limit = limit.map_or(u64::MAX, |next| next.key.first);
        let mut open = OpenBlock::empty(layout.row_type(), row, limit);
        let Some(value) = reader.blocks_up_to(&[row])?[0] else { return Ok(open) };
        let block @ Stored { key, .. } = reader.stored(value)?;
        let holds_row = key.rows().contains(&row);
        let has_room = key.rows().end == row && block.decoded_len() < full_bytes(layout) as u64;
        if matches!(key.form, Form::Shared(_)) && (holds_row || has_room) {
            let run = Run { place: Place::Stored(block), rows: key.rows() };
            match reader.read_runs(&[run], &mut Coder::default(), &mut open.rows) {
                // A damaged block stays as it is, for a read to report, and does not stop an append.
                Err(error) if !holds_row && error.kind() == ErrorKind::Corruption => {
                    open.rows.clear();
                    return Ok(open);
                }
                read => read?,
            }
            open.first = key.first;
        } else if !holds_row {
            return Ok(open);
        }
        let (key, tree) = (value.key().to_vec(), self.tree());
        self.txn.tree_mut(tree).delete(key).map(|_| open)
    }
}
