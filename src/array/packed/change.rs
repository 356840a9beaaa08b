//! The calls that change an array by whole rows. Each checks all that it can before it changes
//! anything; a failure after that poisons the transaction.

use std::mem::discriminant;
use std::sync::Arc;

use crate::array::concat::Progress;
use crate::array::errors::invalid;
use crate::array::grid;
use crate::array::input::Input;
use crate::array::layout::Layout;
use crate::array::memory::{collected, with_capacity, zeroed};
use crate::array::ragged::Ragged;
use crate::array::read::Reader;
use crate::array::row::{Row, Shape};
use crate::array::row_block::OpenBlock;
use crate::array::row_key::{RowKey, boundary};
use crate::array::selection::{Select, Selection};
use crate::array::write::Writer;
use crate::{Error, ErrorKind, Result};

/// How much is read at a time when rows are stored anew.
const SLAB_BYTES: u64 = 8 << 20;

impl Writer<'_> {
    pub(in crate::array) fn append_rows(&mut self, rows: &[Row<'_>]) -> Result<()> {
        self.layout().check_rows(rows)?;
        let (start, shape) = (self.layout().shape[0], self.grown(0, rows.len() as u64)?);
        match self.layout().packing {
            Some(_) => {
                self.set_shape(&shape);
                self.put_rows((start..).zip(rows.iter().copied()))
            }
            None if self.layout().row_bytes() == Some(0) => self.resize(&shape),
            None => with_input(&Arc::clone(self.layout()), rows, |input| self.append(0, input)),
        }
    }

    pub(in crate::array) fn write_rows(&mut self, at: &[u64], rows: &[Row<'_>]) -> Result<()> {
        let layout = &*Arc::clone(self.layout());
        if at.len() != rows.len() {
            return Err(invalid(format!("{} rows were given for {} places", rows.len(), at.len())));
        }
        layout.expect_rows(at)?;
        layout.check_rows(rows)?;
        if layout.packing.is_none() {
            let selection = [Select::List(at)];
            return with_input(layout, rows, |input| {
                self.write(Selection::axes(&selection), input)
            });
        }
        // Of a row's repeats the last wins.
        let mut order = collected(at.len(), at.iter().copied().zip(0..))?;
        self.interrupt.sort::<(u64, usize)>(&mut order)?;
        let lasts = order.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
        self.reader().verify_shared_blocks(&collected(at.len(), lasts.clone().map(|it| it.0))?)?;
        self.put_rows(lasts.map(|&(row, index)| (row, rows[index])))
    }

    /// The released calls, which give elements, on a packed array. Without a selection it appends.
    pub(in crate::array) fn write_packed(
        &mut self,
        selection: Option<Selection<'_>>,
        input: Input<'_>,
    ) -> Result<()> {
        let layout = &*Arc::clone(self.layout());
        let at = selection.map(|it| it.whole_rows(layout.shape[0])?.into_list()).transpose()?;
        let (row_type, count) = (layout.row_type(), at.as_ref().map_or(0, |at| at.len()));
        let unit = row_type.unit as usize;
        let mut copy;
        let rows = match input {
            Input::Elements(all) => {
                layout.expect_variable()?;
                collected(all.len(), all.iter().copied().map(Row::raw))?
            }
            Input::Repeated(item) if layout.is_variable() => {
                collected(count, std::iter::repeat_n(Row::raw(item), count))?
            }
            _ if !row_type.is_fixed() => return layout.expect_fixed(),
            Input::Repeated(_) => {
                input.check_type(layout)?;
                copy = zeroed(unit)?;
                input.copy_to(0, &mut copy);
                collected(count, std::iter::repeat_n(Row::raw(&copy), count))?
            }
            _ => {
                copy = zeroed(input.len().unwrap_or(0))?;
                input.copy_to(0, &mut copy);
                let rows = copy.chunks(unit.max(1));
                collected(rows.len(), rows.map(Row::raw))?
            }
        };
        match at {
            Some(at) => self.write_rows(&at, &rows),
            None => self.append_rows(&rows),
        }
    }

    pub(in crate::array) fn resize_packed(&mut self, shape: &[u64]) -> Result<()> {
        let (layout, rows) = (self.layout(), shape[0]);
        if shape[1..] != layout.shape[1..] {
            let row = Shape(&layout.row_type().shape);
            return Err(invalid(format!(
                "only axis 0 can be resized; its rows keep the shape {row}"
            )));
        }
        if rows < layout.shape[0] {
            self.close_block()?;
            let cut = self.reader().blocks_up_to(&[rows])?[0];
            let cut = cut.map(|value| self.reader().stored(value)).transpose()?;
            if cut.is_some_and(|block| block.key.first < rows && rows < block.key.rows().end) {
                let mut block = self.open_at(rows)?;
                block.rows.truncate((rows - block.first) as usize);
                *self.open_block() = Some(OpenBlock { limit: u64::MAX, ..block });
            }
            let tree = self.tree();
            self.or_poison(|it| {
                it.txn.tree_mut(tree).delete_range(&boundary(rows)[..]..).map(drop)
            })?;
        }
        self.set_shape(shape);
        Ok(())
    }

    /// Adds the rows of `source`, where one of the two arrays is packed.
    pub(in crate::array) fn append_packed(
        &mut self,
        source: Reader<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (to, from) = (self.layout(), source.layout);
        let (offset, rows) = (to.shape[0], from.shape[0]);
        let shape = self.grown(0, rows)?;
        if to.packing.is_some()
            && from.packing.is_some()
            && (to.is_nullable() || !from.is_nullable())
            && (&from.fill, from.shuffle) == (&to.fill, to.shuffle)
            && discriminant(&from.codec) == discriminant(&to.codec)
        {
            self.close_block()?;
            self.set_shape(&shape);
            let tree = self.tree();
            return source.source.table.iter().found().try_for_each(|value| {
                let block = source.call(|source| source.stored(value?))?;
                let key = RowKey { first: offset + block.key.first, ..block.key };
                self.txn.tree_mut(tree).put_copy(&key.encode(), &block.value)?;
                progress(block.decoded_len())
            });
        }
        let (mut start, mut slab) = (0, Ragged::of(from.whole_row_type()?.into_owned()));
        while start < rows {
            start = source.call(|source| {
                let end = source.end_within(start, SLAB_BYTES)?;
                source.read_range(start..end, &mut slab).map(|()| end)
            })?;
            self.append_rows(&collected(slab.len(), slab.iter())?)?;
            progress(slab.bytes().len() as u64)?;
        }
        Ok(())
    }

    pub(in crate::array) fn allow_nulls(&mut self) -> Result<()> {
        let old = Arc::clone(self.layout());
        let new = Arc::new(old.nullable()?);
        if old.packing.is_none() {
            self.arrays.flush(self.txn, self.interrupt)?;
            self.or_poison(|writer| writer.pack(&old, &new))?;
        }
        self.arrays.slots[self.slot].layout = new;
        self.set_shape(&old.shape);
        Ok(())
    }

    /// Replaces the blocks of a grid with packed ones, in the same tree. It goes from the end, where
    /// the new keys, which count rows, lie after the old ones that remain, which count blocks.
    fn pack(&mut self, old: &Arc<Layout>, new: &Arc<Layout>) -> Result<()> {
        let (mut end, block_rows, tree) = (old.shape[0], old.blocks[0], self.tree());
        let mut slab = Ragged::of(new.row_type().clone());
        let step = match old.row_bytes() {
            Some(_) => SLAB_BYTES / grid::bytes_in(&old.shape[1..], old.item).max(32),
            None => 64,
        };
        let step = step.max(1).next_multiple_of(block_rows);
        while end > 0 {
            self.interrupt.check()?;
            let start = (end - 1) / step * step;
            self.arrays.slots[self.slot].layout = Arc::clone(old);
            self.reader().read_range(start..end, &mut slab)?;
            let [from, to] = [start / block_rows, end.div_ceil(block_rows)].map(boundary);
            self.txn.tree_mut(tree).delete_range(&from[..]..&to[..])?;
            self.arrays.slots[self.slot].layout = Arc::clone(new);
            *self.open_block() = Some(OpenBlock::empty(new.row_type(), start, end));
            self.put_rows((start..).zip(slab.iter()))?;
            self.close_block()?;
            end = start;
        }
        Ok(())
    }
}

impl Layout {
    /// Refuses rows that the array cannot hold, and says which.
    pub(in crate::array) fn check_rows(&self, rows: &[Row<'_>]) -> Result<()> {
        let row_type = self.whole_row_type()?;
        let check = |row: &Row<'_>| {
            if row.is_null() && !self.is_nullable() {
                return Err(Error::new(
                    ErrorKind::TypeMismatch,
                    "it is null, and the array has no nulls",
                ));
            }
            row_type.check(*row)
        };
        (rows.iter().enumerate()).try_for_each(|(at, row)| {
            check(row).map_err(|error| error.context(format_args!("row {at}")))
        })
    }
}

/// Hands checked rows to a call that writes to a grid of blocks.
fn with_input(
    layout: &Layout,
    rows: &[Row<'_>],
    write: impl FnOnce(Input<'_>) -> Result<()>,
) -> Result<()> {
    if layout.is_variable() {
        return write(Input::Elements(&collected(rows.len(), rows.iter().map(Row::bytes))?));
    }
    let mut items =
        with_capacity(rows.iter().map(|row| row.bytes.len()).fold(0, usize::saturating_add))?;
    for row in rows {
        items.extend_from_slice(row.bytes);
    }
    write(Input::Items(&items))
}
