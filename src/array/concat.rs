//! Appends one array to another, by the cheapest of three ways and in bounded memory.
//! A failure shrinks the destination back, so it holds all of the source or none.

use std::mem::discriminant;
use std::ops::Range;

use super::write::{Input, Writer};
use super::{Array, grid, invalid, pending};
use crate::Result;

/// How much is decoded at a time when the grids do not line up.
const BOX_BYTES: u64 = 16 << 20;

pub(super) type Progress<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

impl Writer<'_> {
    pub(super) fn append_array(&mut self, source: &Array, progress: Progress<'_>) -> Result<()> {
        self.check_axis(0)?;
        let (to, from) = (self.layout(), source.reader().layout);
        if from.dtype != to.dtype {
            return Err(to.mismatch(from.dtype));
        }
        if from.shape.get(1..) != to.shape.get(1..) {
            let (from, to) = (&from.shape, &to.shape);
            return Err(invalid(format!(
                "cannot append an array of shape {from:?} to one of shape {to:?}; only the first \
                 axis may differ"
            )));
        }
        let old_shape = to.shape.clone();
        let offset = old_shape[0];
        let lines_up = offset.is_multiple_of(to.blocks[0])
            && (&from.blocks, &from.fill, from.shuffle) == (&to.blocks, &to.fill, to.shuffle)
            && discriminant(&from.codec) == discriminant(&to.codec);
        let grid = from.shape.iter().zip(&from.blocks).map(|(len, &block)| len.div_ceil(block));
        let missing = grid.product::<u64>().saturating_sub(source.reader().source.table.len());
        let dense = missing <= source.reader().source.table.len() && !from.is_variable();

        self.set_shape(&self.grown(0, from.shape[0])?);
        let copied = match (lines_up, dense) {
            _ if source.element_count() == 0 => Ok(()),
            (true, _) => self.copy_encoded(source, offset, progress),
            (false, true) => self.copy_boxes(source, offset, progress),
            (false, false) => self.copy_stored(source, offset, missing > 0, progress),
        };
        if copied.is_err() && self.txn.ensure_usable().is_ok() {
            self.or_poison(|writer| writer.resize(&old_shape))?;
        }
        copied
    }

    /// Copies the stored values as they are, under shifted keys.
    fn copy_encoded(&mut self, source: &Array, offset: u64, progress: Progress<'_>) -> Result<()> {
        let (reader, tree) = (source.reader(), self.tree());
        let layout = reader.layout;
        let mut table = self.txn.tree_mut(tree);
        for entry in &reader.source.table {
            let (key, value, region) = reader
                .call(|_| entry.and_then(|(key, value)| Ok((key, value, layout.region(key)?))))?;
            let mut key = key.to_vec();
            grid::set_coordinate(&mut key, 0, (offset + region[0].start) / layout.blocks[0]);
            pending::store(&mut table, layout, &key, Some(value))?;
            let elements: u64 = region.iter().map(|range| range.end - range.start).product();
            progress(
                layout.dtype.item_size().map_or(value.len() as u64, |item| elements * item as u64),
            )?;
        }
        Ok(())
    }

    /// Reads and writes large boxes, so that every core decodes and encodes.
    fn copy_boxes(&mut self, source: &Array, offset: u64, progress: Progress<'_>) -> Result<()> {
        let (shape, item) = (source.shape(), self.layout().item);
        let size = grid::fit(shape, BOX_BYTES / item as u64, |_, room| room);
        let counts: Vec<u64> =
            shape.iter().zip(&size).map(|(len, &size)| len.div_ceil(size)).collect();
        let mut buffer = Vec::new();
        for mut number in 0..counts.iter().product::<u64>() {
            let mut region = vec![Range::default(); shape.len()];
            let mut bytes = item as u64;
            for axis in (0..shape.len()).rev() {
                let start = number % counts[axis] * size[axis];
                number /= counts[axis];
                region[axis] = start..shape[axis].min(start + size[axis]);
                bytes *= region[axis].end - start;
            }
            buffer.resize(bytes as usize, 0);
            source.read_raw_into(&region, &mut buffer)?;
            self.write_shifted(region, offset, Input::Items(&buffer))?;
            progress(bytes)?;
        }
        Ok(())
    }

    /// Decodes and writes only the blocks that are stored.
    fn copy_stored(
        &mut self,
        source: &Array,
        offset: u64,
        has_gaps: bool,
        progress: Progress<'_>,
    ) -> Result<()> {
        if has_gaps && source.fill_bytes() != self.layout().fill {
            let all = source.shape().iter().map(|&len| 0..len).collect();
            self.write_shifted(all, offset, Input::Repeated(source.fill_bytes()))?;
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

    fn write_shifted(
        &mut self,
        mut region: Vec<Range<u64>>,
        rows: u64,
        input: Input<'_>,
    ) -> Result<()> {
        region[0] = region[0].start + rows..region[0].end + rows;
        self.write((&region).into(), input)
    }
}
