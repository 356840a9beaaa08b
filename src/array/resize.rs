//! Changes an array's shape. No block is stored wholly outside the shape, and whatever part of a
//! block lies outside it is fill. So cut data never returns, and growing writes only the
//! shape, unless a small array has outgrown the blocks that were chosen for it.

use std::ops::Bound;
use std::sync::Arc;

use super::batch::BATCH_BLOCKS;
use super::descriptor;
use super::errors::invalid;
use super::grid::{self, COORDINATE_BYTES};
use super::input::Input;
use super::layout::{Layout, check_shape};
use super::memory::repeat_into;
use super::plan::{Cover, inner_stride};
use super::selection::{Select, Selection};
use super::write::Writer;
use crate::{Error, ErrorKind, Result};

/// An array up to this size is stored anew when it outgrows its blocks.
const REBLOCK_BYTES: u64 = 1 << 20;

/// What shrinking does to some blocks.
enum Cut {
    /// The keys from the first up to the second go.
    Remove(Vec<u8>, Vec<u8>),
    /// This block lies across the new edge.
    Trim(Vec<u8>),
}

impl Writer<'_> {
    pub(super) fn set_shape(&mut self, shape: &[u64]) {
        let array = &mut self.arrays.slots[self.slot];
        Arc::make_mut(&mut array.layout).shape.copy_from_slice(shape);
        self.txn.set_metadata(array.tree, &descriptor::encode(&array.layout));
    }

    /// The shape with `more` added along `axis`.
    pub(super) fn grown(&self, axis: usize, more: u64) -> Result<Vec<u64>> {
        let mut shape = self.layout().shape.clone();
        shape[axis] = shape[axis].saturating_add(more);
        check_shape(&shape).map(|()| shape)
    }

    pub(super) fn check_axis(&self, axis: usize) -> Result<()> {
        let rank = self.layout().shape.len();
        if axis < rank {
            return Ok(());
        }
        let message = format!("cannot append along axis {axis}, because it has {rank} axes");
        Err(Error::new(ErrorKind::OutOfBounds, message))
    }

    pub(super) fn append(&mut self, axis: usize, input: Input<'_>) -> Result<()> {
        self.check_axis(axis)?;
        let layout = self.layout();
        match layout.packing {
            Some(_) if axis == 0 => return self.write_packed(None, input),
            Some(_) => return Err(invalid("a packed array grows only along axis 0")),
            None => {}
        }
        let given = input.len().unwrap_or(0) as u64;
        if given == 0 {
            return input.check_type(layout);
        }
        let mut shape = layout.shape.clone();
        let old_len = std::mem::replace(&mut shape[axis], 1);
        let slice_bytes = grid::bytes_in(&shape, layout.item);
        if !given.is_multiple_of(slice_bytes) {
            input.check_type(layout)?;
            let elements = given.div_ceil(layout.item as u64);
            return Err(invalid(format!(
                "{elements} elements are not a whole number of slices of shape {shape:?}"
            )));
        }
        let mut shape = self.grown(axis, given / slice_bytes)?;
        let is_fixed = !layout.is_variable();
        if is_fixed {
            input.check_type(layout)?;
            self.fit_blocks_to(&shape)?;
        }
        self.set_shape(&shape);
        let outcome = if is_fixed && axis == 0 && given == slice_bytes {
            self.write_row(old_len, input)
        } else {
            let mut selects = vec![Select::All; axis];
            selects.push(Select::Range(old_len..shape[axis]));
            self.write(Selection::axes(&selects), input)
        };
        outcome.inspect_err(|_| {
            shape[axis] = old_len;
            self.set_shape(&shape);
        })
    }

    pub(super) fn resize(&mut self, shape: &[u64]) -> Result<()> {
        let layout = Arc::clone(self.layout());
        if shape.len() != layout.shape.len() {
            let (given, rank) = (shape.len(), layout.shape.len());
            return Err(invalid(format!(
                "the new shape has {given} axes, but the array has {rank}"
            )));
        }
        check_shape(shape)?;
        if layout.packing.is_some() {
            drop(layout);
            return self.resize_packed(shape);
        }
        if shape.iter().zip(&layout.shape).all(|(new, old)| new >= old) {
            // Changing a layout that is shared would copy it.
            drop(layout);
            self.fit_blocks_to(shape)?;
            self.set_shape(shape);
            return Ok(());
        }

        // First read every block that will be trimmed, so that a damaged one changes nothing.
        let (mut from, mut trimmed) = (Vec::new(), Vec::new());
        while let Some(cut) = self.next_cut(shape, &mut from)? {
            if let Cut::Trim(key) = cut {
                trimmed.push(key);
            }
            if trimmed.len() == BATCH_BLOCKS {
                self.load(std::mem::take(&mut trimmed).iter().map(Vec::as_slice))?;
            }
        }
        self.load(trimmed.iter().map(Vec::as_slice))?;

        self.or_poison(move |writer| {
            let mut from = Vec::new();
            while let Some(cut) = writer.next_cut(shape, &mut from)? {
                match cut {
                    Cut::Remove(start, end) => writer.remove_blocks(start, end)?,
                    Cut::Trim(key) => writer.change_block(&key, Cover::Part, |block| {
                        trim(&layout, shape, &key, block);
                    })?,
                }
            }
            Ok(())
        })?;
        self.set_shape(shape);
        Ok(())
    }

    /// Chooses the blocks again for the larger shape `grown`, if they were chosen automatically and
    /// the array is small. Which way an array will grow is not known when it is created.
    fn fit_blocks_to(&mut self, grown: &[u64]) -> Result<()> {
        let array = &self.arrays.slots[self.slot];
        let Layout { ref shape, ref chunks, ref blocks, item, codec, .. } = *array.layout;
        if array.layout.is_variable() || !grid::may_outgrow(shape, grown, blocks) {
            return Ok(());
        }
        let is_blank = array.pending.is_empty() && self.txn.tree(array.tree).is_empty();
        let is_small =
            |blocks| is_blank || grid::padded_bytes(shape, blocks, item) <= REBLOCK_BYTES;
        if !is_small(blocks) || *blocks != grid::automatic_blocks(shape, chunks, item, codec) {
            return Ok(());
        }
        let better = grid::automatic_blocks(grown, chunks, item, codec);
        if better == *blocks || !is_small(&better) {
            return Ok(());
        }
        let reader = array.reader(self.txn, self.interrupt);
        let elements = match (!is_blank).then(|| reader.read_vec::<u8>(Selection::all())) {
            // A damaged block stays as it is, for a read to report, and does not stop the growth.
            Some(Err(error)) if error.kind() == ErrorKind::Corruption => return Ok(()),
            elements => elements.transpose()?,
        };
        let layout = Arc::new(array.layout.with_blocks(better)?);
        self.or_poison(|writer| {
            writer.remove_blocks(Vec::new(), vec![0xff])?;
            writer.arrays.slots[writer.slot].layout = layout;
            elements.map_or(Ok(()), |bytes| writer.write(Selection::all(), Input::Items(&bytes)))
        })
    }

    /// The first cut at or after the key `from`, which it moves past that cut.
    /// It seeks over the blocks that stay as they are.
    fn next_cut(&self, shape: &[u64], from: &mut Vec<u8>) -> Result<Option<Cut>> {
        let layout = self.layout();
        let shrinks = |axis: usize| shape[axis] < layout.shape[axis];
        let Some(last_shrunk) = (0..shape.len()).rfind(|&axis| shrinks(axis)) else {
            return Ok(None);
        };
        while let Some(key) = self.first_key_from(from)? {
            self.interrupt.check()?;
            let region = layout.region(&key)?;
            let before = |axis: usize| &key[..axis * COORDINATE_BYTES];
            if let Some(axis) = (0..shape.len()).find(|&axis| region[axis].start >= shape[axis]) {
                *from = [before(axis), &[0xff]].concat();
                return Ok(Some(Cut::Remove(key, from.clone())));
            }
            if region.iter().zip(shape).any(|(range, &len)| range.end > len) {
                *from = [&key, &[0][..]].concat();
                return Ok(Some(Cut::Trim(key)));
            }
            let edge = shape[last_shrunk] / layout.blocks[last_shrunk];
            *from = [before(last_shrunk), &edge.to_be_bytes()].concat();
        }
        Ok(None)
    }

    /// The first stored or pending key that is not below `from`.
    pub(super) fn first_key_from(&self, from: &[u8]) -> Result<Option<Vec<u8>>> {
        let range = (Bound::Included(from), Bound::Unbounded);
        let pending = self.arrays.slots[self.slot].pending.range::<[u8], _>(range).next();
        let stored = self.txn.tree(self.tree()).range(from..).keys().next().transpose()?;
        if stored.is_some_and(|key| key < from) {
            return Err(Error::corrupt("its blocks are out of order"));
        }
        Ok(pending
            .map(|(key, _)| key.as_slice())
            .into_iter()
            .chain(stored)
            .min()
            .map(<[u8]>::to_vec))
    }

    pub(super) fn remove_blocks(&mut self, start: Vec<u8>, end: Vec<u8>) -> Result<()> {
        let tree = self.tree();
        self.txn.tree_mut(tree).delete_range(&start[..]..&end[..])?;
        let pending = self.arrays.slots[self.slot].pending.range(start..end);
        for key in pending.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.arrays.discard(self.slot, &key);
        }
        Ok(())
    }
}

/// Sets to the fill value whatever part of a block lies outside `shape`.
fn trim(layout: &Layout, shape: &[u64], key: &[u8], block: &mut [u8]) {
    for (axis, coordinate) in grid::coordinates(key).enumerate() {
        let (len, stride) = (layout.blocks[axis], inner_stride(layout, axis));
        let kept = shape[axis] - coordinate * len;
        if kept < len {
            for line in block.chunks_exact_mut(len as usize * stride) {
                repeat_into(&mut line[kept as usize * stride..], &layout.fill);
            }
        }
    }
}
