//! Writes a selection. Every check, and every read of a block that is only partly overwritten,
//! comes before the first change; a failure after that poisons the transaction.

use std::borrow::Cow;
use std::sync::Arc;

use super::codec::Coder;
use super::element::repeat_into;
use super::layout::{Layout, in_block};
use super::pending::{self, JOB_BYTES, OpenArrays};
use super::plan::{Cover, Piece, Plan, copy_run};
use super::read::BATCH_BLOCKS;
use super::{DType, Select, Selection, invalid};
use crate::store::TreeId;
use crate::{Result, Value, WriteTxn, workers};

/// The elements to write.
#[derive(Clone, Copy)]
pub(super) enum Input<'a> {
    /// Fixed-width elements, one after another.
    Items(&'a [u8]),
    /// Variable-length elements.
    Elements(&'a [&'a [u8]]),
    /// One element of either kind, for every place.
    Repeated(&'a [u8]),
}

impl<'a> Input<'a> {
    /// The length in the units of a plan, or `None` if any will do.
    pub(super) fn len(self) -> Option<usize> {
        match self {
            Self::Items(bytes) => Some(bytes.len()),
            Self::Elements(elements) => Some(elements.len()),
            Self::Repeated(_) => None,
        }
    }

    pub(super) fn check_type(self, layout: &Layout) -> Result<()> {
        let elements = match &self {
            Self::Items(_) => return layout.expect_fixed(),
            Self::Repeated(item) if !layout.is_variable() && item.len() != layout.item => {
                let (given, dtype, width) = (item.len(), layout.dtype, layout.item);
                return Err(invalid(format!(
                    "the value has {given} bytes, but {dtype} has {width}"
                )));
            }
            Self::Repeated(item) => std::slice::from_ref(item),
            Self::Elements(elements) => layout.expect_variable().map(|()| *elements)?,
        };
        if layout.dtype == DType::Text
            && let Some(index) = elements.iter().position(|text| str::from_utf8(text).is_err())
        {
            return Err(invalid(format!("element {index} of the input is not UTF-8")));
        }
        Ok(())
    }

    /// The bytes to encode for each block of a plan, on average.
    fn bytes_per_block(self, layout: &Layout) -> usize {
        match self {
            Self::Elements(all) => {
                all.iter().map(|one| one.len()).sum::<usize>() / all.len().max(1)
            }
            Self::Repeated(item) if layout.is_variable() => item.len(),
            _ => layout.block_bytes,
        }
    }

    fn copy_into(self, block: &mut [u8], piece: &Piece<'_>) {
        piece.for_each_run(|inner, outer, len| match self {
            Self::Items(bytes) => copy_run(&mut block[inner..], &bytes[outer..][..len]),
            Self::Repeated(item) => repeat_into(&mut block[inner..][..len], item),
            Self::Elements(_) => unreachable!("a variable-length element is a whole block"),
        });
    }

    /// The new content of a block of which nothing old remains.
    fn whole_block(self, layout: &Layout, piece: &Piece<'_>) -> Result<Cow<'a, [u8]>> {
        Ok(match (self, piece.single_run()) {
            (Self::Items(bytes), Some(run)) if piece.cover == Cover::All => bytes[run].into(),
            (Self::Repeated(element), _) if layout.is_variable() => element.into(),
            (Self::Elements(elements), _) => {
                let mut last = 0;
                piece.for_each_run(|_, position, _| last = position);
                elements[last].into()
            }
            _ => {
                let mut block = layout.new_block()?;
                self.copy_into(&mut block, piece);
                block.into()
            }
        })
    }
}

/// One open array, while it is being changed.
pub(super) struct Writer<'a> {
    pub(super) txn: &'a mut WriteTxn,
    pub(super) arrays: &'a mut OpenArrays,
    pub(super) slot: usize,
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

    pub(super) fn write_row(&mut self, row: u64, bytes: &[u8]) -> Result<()> {
        let layout = self.layout();
        match layout.place_row(row) {
            Some(place) if place.bytes.len() == bytes.len() && bytes.len() < layout.block_bytes => {
                let copy = |block: &mut [u8]| block[place.bytes.clone()].copy_from_slice(bytes);
                self.change_block(place.key(), Cover::Part, copy)
            }
            _ => self.write(Selection::axes(&[Select::Index(row)]), Input::Items(bytes)),
        }
    }

    pub(super) fn write(&mut self, selection: Selection<'_>, input: Input<'_>) -> Result<()> {
        let layout = &*Arc::clone(self.layout());
        input.check_type(layout)?;
        let plan = Plan::new(layout, selection)?;
        layout.expect_len(input.len().unwrap_or(plan.bytes), plan.bytes)?;
        // A small write that ends at the array's edge is likely an append, with more to follow.
        let direct = if plan.bytes < JOB_BYTES * 16 { Cover::All } else { Cover::AllInShape };

        let mut buffered = 0;
        for number in 0..plan.batch_count(BATCH_BLOCKS) {
            let batch = plan.batch(number, BATCH_BLOCKS);
            buffered += batch.pieces().filter(|piece| piece.cover < direct).count();
            let partial = batch.pieces().filter(|piece| piece.cover == Cover::Part);
            self.load(partial.map(|piece| piece.key))?;
        }
        self.or_poison(|writer| {
            if buffered > 0 {
                writer.write_buffered(&plan, input, direct)?;
            }
            if buffered < plan.blocks {
                writer.write_direct(layout, &plan, input, direct)?;
            }
            Ok(())
        })
    }

    /// Copies into pending blocks the pieces that cover less than `direct`.
    fn write_buffered(&mut self, plan: &Plan<'_>, input: Input<'_>, direct: Cover) -> Result<()> {
        for number in 0..plan.batch_count(BATCH_BLOCKS) {
            let batch = plan.batch(number, BATCH_BLOCKS);
            for piece in batch.pieces().filter(|piece| piece.cover < direct) {
                self.change_block(piece.key, piece.cover, |block| input.copy_into(block, &piece))?;
            }
        }
        Ok(())
    }

    /// Encodes and stores the other pieces at once, since nothing of their old blocks remains.
    fn write_direct(
        &mut self,
        layout: &Layout,
        plan: &Plan<'_>,
        input: Input<'_>,
        direct: Cover,
    ) -> Result<()> {
        let block_bytes = input.bytes_per_block(layout).max(1);
        let size = (JOB_BYTES / block_bytes).clamp(1, BATCH_BLOCKS);
        let threads = pending::encoding_threads(layout, plan.blocks.saturating_mul(block_bytes));
        let encode = |coder: &mut Coder, number| {
            let batch = plan.batch(number, size);
            let values = (batch.pieces().filter(|piece| piece.cover >= direct))
                .map(|piece| coder.encode(layout, input.whole_block(layout, &piece)?))
                .collect::<Result<Vec<_>>>()?;
            Ok((batch, values))
        };
        let tree = self.tree();
        workers::run_in_order(threads, plan.batch_count(size), encode, |(batch, values)| {
            let mut table = self.txn.tree_mut(tree);
            for (piece, value) in batch.pieces().filter(|piece| piece.cover >= direct).zip(values) {
                self.arrays.discard(self.slot, piece.key);
                pending::store(&mut table, layout, piece.key, value.as_deref())?;
            }
            Ok(())
        })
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
        values.iter().for_each(Value::prefetch);
        let threads = layout.codec.threads_for(values.len() * layout.block_bytes);
        let decode = |coder: &mut Coder, index: usize| {
            Ok((values[index].key(), decode(coder, layout, values[index])?))
        };
        workers::run_in_order(threads, values.len(), decode, |(key, block)| {
            if self.arrays.has_room(self.slot) {
                self.arrays.keep(self.slot, key, block);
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
            Some(value) => decode(&mut Coder::default(), self.layout(), value)?,
            None => self.layout().new_block()?,
        };
        if !self.arrays.has_room(self.slot) {
            self.arrays.flush(self.txn)?;
        }
        change(self.arrays.keep(self.slot, key, block));
        Ok(())
    }
}

fn decode(coder: &mut Coder, layout: &Layout, value: Value<'_>) -> Result<Vec<u8>> {
    let block = value.bytes().and_then(|stored| coder.decode_owned(layout, stored));
    block.map_err(|error| in_block(error, value.key()))
}
