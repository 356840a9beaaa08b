//! Writes a selection. Every check, and every read of a block that is only partly overwritten,
//! comes before the first change; a failure after that poisons the transaction.

use std::sync::Arc;

use super::batch::{BATCH_BLOCKS, decode_many};
use super::codec::Codec;
use super::coder::Coder;
use super::input::Input;
use super::interrupt::Interrupt;
use super::layout::{Layout, in_block};
use super::memory::zeroed;
use super::pending::{self, JOB_BYTES, OpenArrays};
use super::plan::{Cover, Plan};
use super::selection::{Select, Selection};
use crate::store::TreeId;
use crate::{Result, Value, WriteTxn, workers};

/// Shared bytes in shorter runs are copied as a whole first, which is quicker than a call for each.
const SHORT_RUN_BYTES: usize = 64;

/// One open array, while it is being changed.
pub(super) struct Writer<'a> {
    pub(super) txn: &'a mut WriteTxn,
    pub(super) arrays: &'a mut OpenArrays,
    pub(super) slot: usize,
    pub(super) interrupt: Interrupt<'a>,
}

impl Writer<'_> {
    pub(super) fn layout(&self) -> &Arc<Layout> {
        &self.arrays.slots[self.slot].layout
    }

    pub(super) fn tree(&self) -> TreeId {
        self.arrays.slots[self.slot].tree
    }

    fn is_pending(&self, key: &[u8]) -> bool {
        self.arrays.slots[self.slot].pending.contains_key(key)
    }

    /// Runs the part of a call that changes data, which cannot be taken back.
    pub(super) fn or_poison(&mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        change(self).inspect_err(|error| self.txn.poison(error))
    }

    pub(super) fn write_row(&mut self, row: u64, input: Input<'_>) -> Result<()> {
        let (layout, len) = (self.layout(), input.len().unwrap_or(0));
        match layout.place_row(row) {
            Some(place) if place.bytes.len() == len && len < layout.block_bytes => {
                let copy = |block: &mut [u8]| input.copy_to(0, &mut block[place.bytes.clone()]);
                self.change_block(place.key(), Cover::Part, copy)
            }
            _ => self.write(Selection::axes(&[Select::Index(row)]), input),
        }
    }

    pub(super) fn write(&mut self, selection: Selection<'_>, input: Input<'_>) -> Result<()> {
        let layout = &*Arc::clone(self.layout());
        if layout.packing.is_some() {
            return self.write_packed(Some(selection), input);
        }
        input.check_type(layout)?;
        let plan = Plan::interruptible(layout, selection, self.interrupt)?;
        layout.expect_len(input.len().unwrap_or(plan.bytes), plan.bytes)?;
        // A small write that ends at the array's edge is likely an append, with more to follow.
        let direct = if plan.bytes < JOB_BYTES * 16 { Cover::All } else { Cover::AllInShape };

        let (mut buffered, mut longest_run) = (0, 0);
        for number in 0..plan.batch_count(BATCH_BLOCKS) {
            self.interrupt.before_step(number)?;
            let batch = plan.batch(number, BATCH_BLOCKS);
            for piece in batch.pieces() {
                buffered += usize::from(piece.cover < direct);
                longest_run = longest_run.max(piece.run);
            }
            let partial = batch.pieces().filter(|piece| piece.cover == Cover::Part);
            self.load(partial.map(|piece| piece.key))?;
        }
        let mut copy;
        let input = match input {
            Input::Shared(bytes) if longest_run < SHORT_RUN_BYTES.min(plan.bytes) => {
                copy = zeroed(plan.bytes)?;
                bytes.copy_to(0, &mut copy);
                Input::Items(&copy)
            }
            input => input,
        };
        self.or_poison(|writer| {
            if buffered > 0 {
                writer.write_buffered(&plan, input, direct)?;
            }
            match layout.codec {
                _ if buffered == plan.blocks => Ok(()),
                Codec::None => writer.write_plain(layout, &plan, input, direct),
                _ => writer.write_encoded(layout, &plan, input, direct),
            }
        })
    }

    /// Copies into pending blocks the pieces that cover less than `direct`.
    fn write_buffered(&mut self, plan: &Plan<'_>, input: Input<'_>, direct: Cover) -> Result<()> {
        for number in 0..plan.batch_count(BATCH_BLOCKS) {
            self.interrupt.before_step(number)?;
            let batch = plan.batch(number, BATCH_BLOCKS);
            for piece in batch.pieces().filter(|piece| piece.cover < direct) {
                self.change_block(piece.key, piece.cover, |block| input.copy_into(block, &piece))?;
            }
        }
        Ok(())
    }

    /// Stores the other pieces at once, since nothing of their old blocks remains.
    fn write_plain(
        &mut self,
        layout: &Layout,
        plan: &Plan<'_>,
        input: Input<'_>,
        direct: Cover,
    ) -> Result<()> {
        let size = (JOB_BYTES * 16 / input.bytes_per_block(layout).max(1)).clamp(1, BATCH_BLOCKS);
        let mut buffer = Vec::new();
        for number in 0..plan.batch_count(size) {
            self.interrupt.before_step(number)?;
            for piece in plan.batch(number, size).pieces().filter(|piece| piece.cover >= direct) {
                let block = match input.borrow_block(layout, &piece) {
                    Some(block) => block,
                    None => input.build_block(layout, &piece, &mut buffer)?,
                };
                self.store(layout, piece.key, (!layout.is_fill(block)).then_some(block))?;
            }
        }
        Ok(())
    }

    /// The same for an array with a codec, which every core runs.
    fn write_encoded(
        &mut self,
        layout: &Layout,
        plan: &Plan<'_>,
        input: Input<'_>,
        direct: Cover,
    ) -> Result<()> {
        let block_bytes = input.bytes_per_block(layout).max(1);
        let size = (JOB_BYTES / block_bytes).clamp(1, BATCH_BLOCKS);
        let threads = layout.codec.threads_for(plan.blocks.saturating_mul(block_bytes));
        let encode = |state: &mut (Coder, Vec<u8>), number| {
            let batch = plan.batch(number, size);
            let values = (batch.pieces().filter(|piece| piece.cover >= direct))
                .map(|piece| input.encode_block(layout, &piece, state))
                .collect::<Result<Vec<_>>>()?;
            Ok((number, batch, values))
        };
        workers::run_in_order(threads, plan.batch_count(size), encode, |(number, batch, values)| {
            self.interrupt.before_step(number)?;
            for (piece, value) in batch.pieces().filter(|piece| piece.cover >= direct).zip(values) {
                self.store(layout, piece.key, value.as_deref())?;
            }
            Ok(())
        })
    }

    fn store(&mut self, layout: &Layout, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.arrays.discard(self.slot, key);
        let tree = self.tree();
        pending::store(&mut self.txn.tree_mut(tree), layout, key, value)
    }

    /// Proves that the stored blocks among `keys` can be read, and keeps them while there is room.
    /// The array reads the same afterwards, whatever the outcome.
    pub(super) fn load<'k>(&mut self, keys: impl Iterator<Item = &'k [u8]>) -> Result<()> {
        let keys: Vec<&[u8]> = keys.filter(|key| !self.is_pending(key)).collect();
        if keys.is_empty() {
            return Ok(());
        }
        let layout = &*Arc::clone(self.layout());
        let found = self.txn.tree(self.tree()).find_many(&keys)?;
        let values: Vec<Value<'_>> = found.into_iter().flatten().collect();
        decode_many(layout, &values, |at, block| {
            if self.arrays.has_room(self.slot) {
                self.arrays.keep(self.slot, values[at].key(), block);
            }
            Ok(())
        })
    }

    /// Changes a block's pending copy, making one first if need be.
    pub(super) fn change_block(
        &mut self,
        key: &[u8],
        cover: Cover,
        change: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        if let Some(block) = self.arrays.slots[self.slot].pending.get_mut(key) {
            change(block);
            return Ok(());
        }
        let old = if cover == Cover::Part { self.txn.tree(self.tree()).find(key)? } else { None };
        let block = match old {
            Some(value) => decode(self.layout(), value)?,
            None => self.layout().new_block()?,
        };
        if !self.arrays.has_room(self.slot) {
            self.arrays.flush(self.txn, self.interrupt)?;
        }
        change(self.arrays.keep(self.slot, key, block));
        Ok(())
    }
}

/// Reads through the transaction, which verifies the bytes, and never from the cache.
fn decode(layout: &Layout, value: Value<'_>) -> Result<Vec<u8>> {
    let block = value.bytes().and_then(|stored| Coder::default().decode_owned(layout, stored));
    block.map_err(|error| in_block(error, value.key()))
}
