//! Appends one array to another, by the cheapest of three ways and in bounded memory.
//! A failure shrinks the destination back, so it holds all of the source or none.

use std::mem::discriminant;

use super::errors::invalid;
use super::grid;
use super::input::Input;
use super::layout::Layout;
use super::memory::scratch;
use super::output::Output;
use super::read::Reader;
use super::region::{Region, slabs};
use super::write::Writer;
use crate::Result;

/// How much is decoded at a time when the grids do not line up.
const SLAB_BYTES: u64 = 16 << 20;
/// About the bytes that take as long to write as one entry in the tree.
const ENTRY_BYTES: usize = 256;

pub(super) type Progress<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

impl Writer<'_> {
    pub(super) fn append_array(
        &mut self,
        source: Reader<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        self.check_axis(0)?;
        let (to, from) = (self.layout(), source.layout);
        if from.dtype != to.dtype {
            return Err(to.mismatch(from.dtype));
        }
        if from.shape.is_empty() || from.row_shape() != to.row_shape() {
            let [from, to] = [from, &**to].map(Layout::shape_in_words);
            return Err(invalid(format!(
                "cannot append an array of shape {from} to one of shape {to}; only the first \
                 axis may differ"
            )));
        }
        let old_shape = to.shape.clone();
        let offset = old_shape[0];
        let lines_up = offset.is_multiple_of(to.blocks[0])
            && (&from.blocks, &from.fill, from.shuffle) == (&to.blocks, &to.fill, to.shuffle)
            && discriminant(&from.codec) == discriminant(&to.codec);
        let grid = from.shape.iter().zip(&from.blocks).map(|(len, &block)| len.div_ceil(block));
        let missing = grid.product::<u64>().saturating_sub(source.source.table.len());
        let dense = missing <= source.source.table.len() && !from.is_variable();

        let is_packed = from.packing.is_some() || to.packing.is_some();
        if !is_packed {
            self.set_shape(&self.grown(0, from.shape[0])?);
        }
        // A write that is stopped half-way cannot be taken back, so stops come between writes.
        let interrupt = std::mem::take(&mut self.interrupt);
        let progress = &mut |bytes| interrupt.check().and_then(|()| progress(bytes));
        let copied = match (lines_up, dense) {
            _ if is_packed => self.append_packed(source, progress),
            _ if source.layout.shape.contains(&0) => Ok(()),
            (true, _) => self.copy_encoded(source, offset, progress),
            (false, true) => self.copy_slabs(source, offset, progress),
            (false, false) => self.copy_stored(source, offset, missing > 0, progress),
        };
        if copied.is_err() && self.txn.ensure_usable().is_ok() {
            self.or_poison(|writer| writer.resize(&old_shape))?;
        }
        copied
    }

    /// Copies the stored values as they are, under shifted keys.
    fn copy_encoded(
        &mut self,
        source: Reader<'_>,
        offset: u64,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (layout, tree) = (source.layout, self.tree());
        let mut table = self.txn.tree_mut(tree);
        for value in source.source.table.iter().found() {
            let (value, region) = source
                .call(|_| value.and_then(|value| Ok((value, layout.region(value.key())?))))?;
            let mut key = value.key().to_vec();
            grid::set_coordinate(&mut key, 0, (offset + region[0].start) / layout.blocks[0]);
            table.put_copy(&key, &value)?;
            progress(if layout.is_variable() {
                value.len()
            } else {
                layout.region_bytes(&region)
            })?;
        }
        Ok(())
    }

    /// Reads and writes large slabs, so that every core decodes and encodes.
    fn copy_slabs(
        &mut self,
        source: Reader<'_>,
        offset: u64,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (layout, mut buffer) = (source.layout, Vec::new());
        for slab in slabs(&layout.shape, layout.item as u64, SLAB_BYTES) {
            let bytes = layout.region_bytes(&slab);
            let items = scratch(&mut buffer, bytes as usize)?;
            source.call(|source| source.read((&slab).into(), Output::Bytes(items.into())))?;
            self.write_shifted(slab, offset, Input::Items(items))?;
            progress(bytes)?;
        }
        Ok(())
    }

    /// Decodes and writes only the blocks that are stored.
    fn copy_stored(
        &mut self,
        source: Reader<'_>,
        offset: u64,
        has_gaps: bool,
        progress: Progress<'_>,
    ) -> Result<()> {
        let Layout { shape, fill, .. } = source.layout;
        if has_gaps && *fill != self.layout().fill {
            // Each variable-length element is an entry in the tree, however short it is.
            let item = fill.len() + usize::from(source.layout.is_variable()) * ENTRY_BYTES;
            for slab in slabs(shape, item as u64, SLAB_BYTES) {
                self.write_shifted(slab, offset, Input::Repeated(fill))?;
                progress(0)?;
            }
        }
        for block in source.scan() {
            let block = block?;
            let bytes = block.bytes();
            let variable = self.layout().is_variable();
            let input = if variable { Input::Repeated(bytes) } else { Input::Items(bytes) };
            self.write_shifted(block.region().to_vec(), offset, input)?;
            progress(bytes.len() as u64)?;
        }
        Ok(())
    }

    fn write_shifted(&mut self, mut region: Region, rows: u64, input: Input<'_>) -> Result<()> {
        region[0] = region[0].start + rows..region[0].end + rows;
        self.write((&region).into(), input)
    }
}
