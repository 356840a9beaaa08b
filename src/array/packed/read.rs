//! Copies and borrows whole rows: of a packed array from its blocks, of any other through its grid.

use std::ops::Range;

use super::find::{Place, Run, Stored, in_rows};
use crate::array::batch::{BATCH_BLOCKS, BATCH_BYTES};
use crate::array::cache::{CACHE_BYTES, Cache};
use crate::array::codec::Codec;
use crate::array::coder::Coder;
use crate::array::memory::{copied, repeat_into, with_capacity, zeroed};
use crate::array::output::Output;
use crate::array::ragged::Ragged;
use crate::array::read::{Reader, no_view};
use crate::array::row::Row;
use crate::array::row_block::{SharedRows, damaged, sum_lengths};
use crate::array::row_key::Form;
use crate::array::selection::{RowSelection, Select, Selection};
use crate::pager::{Access, Fetched, Need};
use crate::{Error, Result, Value, workers};

/// Rows of a list that are looked up together.
const BATCH_ROWS: usize = 4096;

/// Long rows that a read left unread, each with its position in the batch.
pub(in crate::array) type Unread<'a> = Vec<(usize, Value<'a>)>;

impl<'a> Reader<'a> {
    /// Replaces the rows of `out`. With `unread`, long uncompressed rows are listed there instead.
    pub(in crate::array) fn read_rows(
        self,
        selection: Selection<'_>,
        out: &mut Ragged,
        unread: Option<&mut Unread<'a>>,
    ) -> Result<()> {
        out.reset(&*self.layout.whole_row_type()?);
        let rows = selection.whole_rows(self.layout.shape[0])?;
        let read = if self.layout.packing.is_some() {
            self.read_packed(&rows, out, unread)
        } else {
            self.read_unpacked(selection, rows.len() as usize, out)
        };
        read.inspect_err(|_| out.clear())
    }

    pub(super) fn read_range(self, rows: Range<u64>, out: &mut Ragged) -> Result<()> {
        self.read_rows(Selection::axes(&[Select::Range(rows)]), out, None)
    }

    fn read_unpacked(self, selection: Selection<'_>, count: usize, out: &mut Ragged) -> Result<()> {
        if self.layout.is_variable() {
            let elements = self.read_elements(selection)?;
            return elements.iter().try_for_each(|element| out.push_checked(Row::raw(element)));
        }
        let bytes = out.extend_blank(count, out.row_type.unit as usize)?;
        self.read(selection, Output::Bytes(bytes.into()))
    }

    pub(super) fn unpacked_rows_bytes(self, rows: &[u64]) -> Result<u64> {
        if !self.layout.is_variable() {
            return Ok(
                self.layout.row_bytes().unwrap_or(usize::MAX).saturating_mul(rows.len()) as u64
            );
        }
        // Only reading tells how long these are.
        let elements = self.read_elements(Selection::axes(&[Select::List(rows)]))?;
        Ok(elements.iter().map(|element| element.len() as u64).sum())
    }

    /// The elements of packed text or bytes, none of which may be null.
    pub(in crate::array) fn read_packed_elements(
        self,
        selection: Selection<'_>,
    ) -> Result<Vec<Vec<u8>>> {
        let mut rows = Ragged::of(self.layout.row_type().clone());
        self.read_rows(selection, &mut rows, None)?;
        let mut elements = with_capacity(rows.len())?;
        for row in rows.iter() {
            let message = "a row is null, which plain text or bytes cannot stand for";
            let element = row.present().map_err(|error| Error::new(error.kind(), message));
            elements.push(copied(element?)?);
        }
        Ok(elements)
    }

    fn read_packed(
        self,
        rows: &RowSelection<'_>,
        out: &mut Ragged,
        mut unread: Option<&mut Unread<'a>>,
    ) -> Result<()> {
        out.reserve(rows.len() as usize, 0)?;
        let mut coder = Coder::default();
        while (out.len() as u64) < rows.len() {
            self.source.interrupt.before_step(out.len())?;
            let mut runs = match rows {
                RowSelection::List(rows) => {
                    let rows = &rows[out.len()..rows.len().min(out.len() + BATCH_ROWS)];
                    let blocks = self.blocks_up_to(rows)?;
                    if self.gather_warm(rows, &blocks, unread.is_some(), out)? {
                        continue;
                    }
                    self.runs_in(rows, blocks)?
                }
                RowSelection::Range(Range { start, end }) => {
                    self.runs_from(start + out.len() as u64..*end, BATCH_ROWS as u64)?
                }
            };
            if let Some(unread) = &mut unread {
                leave_long_rows(&mut runs, out.len(), unread);
            }
            self.read_runs(&runs, &mut coder, out)?;
        }
        Ok(())
    }

    pub(super) fn read_runs(
        self,
        runs: &[Run<'a>],
        coder: &mut Coder,
        out: &mut Ragged,
    ) -> Result<()> {
        let (mut room, mut decoded) = (0_u64, 0_u64);
        for run in runs {
            let bytes = self.run_bytes(run);
            let is_guess =
                matches!(run.place, Place::Stored(it) if u64::from(it.key.count) > run.len());
            room = room.saturating_add(bytes).saturating_add(if is_guess { bytes / 4 } else { 0 });
            if let Place::Stored(block) = run.place {
                decoded += u64::from(block.key.decoded_len.unwrap_or(0));
            }
        }
        out.reserve(0, room as usize)?;
        let cache = (1..=CACHE_BYTES as u64).contains(&decoded).then(|| self.source.cache());
        let (cache, work) = (cache.as_deref(), room.max(decoded) as usize);
        let threads = self.layout.codec.threads_for(decoded as usize);
        // Several parts for each thread, so that they finish together.
        let parts = work.div_ceil(BATCH_BYTES * 4).max(if threads > 1 { threads * 4 } else { 1 });
        let parts = runs.chunks(runs.len().div_ceil(parts).max(1));
        if threads == 1 {
            return parts.enumerate().try_for_each(|(step, runs)| {
                self.source.interrupt.before_step(step)?;
                self.copy_runs(runs, cache, coder, out)
            });
        }
        let parts: Vec<_> = parts.collect();
        let read = |coder: &mut Coder, job: usize| {
            let mut rows = Ragged::of(self.layout.row_type().clone());
            self.copy_runs(parts[job], cache, coder, &mut rows).map(|()| rows)
        };
        workers::run_in_order(threads, parts.len(), read, |rows| {
            self.source.interrupt.check()?;
            rows.iter().try_for_each(|row| out.push_checked(row))
        })
    }

    fn copy_runs(
        self,
        runs: &[Run<'a>],
        cache: Option<&Cache>,
        coder: &mut Coder,
        out: &mut Ragged,
    ) -> Result<()> {
        let need = |run: &Run<'_>| match run.place {
            Place::Stored(block) => block.value.need_all(),
            _ => Need::NOTHING,
        };
        let needs: Vec<_> = runs.iter().map(need).collect();
        self.source.table.pager.read_many(&needs, Access::Copy, |at, fetched| {
            let Run { place, rows } = &runs[at];
            match *place {
                Place::Stored(block) => self
                    .copy_stored(block, rows.clone(), fetched, cache, coder, out)
                    .map_err(|error| in_rows(error, block.key.rows())),
                Place::Open(open) => (rows.clone()).try_for_each(|row| {
                    out.push_checked(open.rows.row((row - open.first) as usize))
                }),
                Place::Gap => out
                    .extend_blank(
                        runs[at].len() as usize,
                        self.layout.unwritten_row_bytes() as usize,
                    )
                    .map(|bytes| repeat_into(bytes, &self.layout.fill)),
                Place::Left => out.extend_blank(1, 0).map(drop),
            }
        })
    }

    #[inline]
    pub(super) fn copy_stored(
        self,
        block: Stored<'a>,
        rows: Range<u64>,
        fetched: Fetched<'_>,
        cache: Option<&Cache>,
        coder: &mut Coder,
        out: &mut Ragged,
    ) -> Result<()> {
        let (Stored { key, value }, len) = (block, block.decoded_len() as usize);
        let mut decode = |to: &mut [u8]| {
            value.visit(0..value.len(), fetched, |stored| coder.decode(self.layout, stored, to))?
        };
        let width = match key.form {
            Form::Shared(width) => width,
            Form::Long(lengths) => {
                let to = out.push_blank(len, lengths, false)?;
                let is_compressed = key.decoded_len.is_some();
                return if is_compressed { decode(to) } else { value.copy(0, to.into(), fetched) };
            }
        };
        let row_type = self.layout.row_type();
        let mut copy = |bytes: &[u8]| {
            let shared = SharedRows::parse(bytes, key.count, width, row_type)?;
            let row = |row: u64| shared.row((row - key.first) as usize, row_type);
            rows.clone().try_for_each(|at| out.push_checked(self.layout.admit_stored(row(at)?)?))
        };
        if key.decoded_len.is_none() {
            return value.visit(0..value.len(), fetched, copy)?;
        }
        let slot = cache.zip(value.identity());
        if let Some(decoded) = slot.and_then(|(cache, id)| cache.get(id)) {
            return copy(&decoded);
        }
        let mut decoded = zeroed(len)?;
        decode(&mut decoded)?;
        sum_lengths(&mut decoded, key.count, width);
        copy(&decoded)?;
        if let Some((cache, id)) = slot {
            cache.insert(id, decoded);
        }
        Ok(())
    }

    /// Proves that the shared blocks that hold `rows` can be read.
    pub(super) fn verify_shared_blocks(self, rows: &[u64]) -> Result<()> {
        let (mut coder, mut last) = (Coder::default(), None);
        let mut scratch = Ragged::of(self.layout.row_type().clone());
        for (step, rows) in rows.chunks(BATCH_BLOCKS).enumerate() {
            self.source.interrupt.before_step(step)?;
            let mut runs = self.runs_of(rows)?;
            runs.retain_mut(|run| match run.place {
                Place::Stored(Stored { key, .. }) if matches!(key.form, Form::Shared(_)) => {
                    run.rows = key.rows();
                    last.replace(key.first) != Some(key.first)
                }
                _ => false,
            });
            scratch.clear();
            self.read_runs(&runs, &mut coder, &mut scratch)?;
        }
        Ok(())
    }

    /// Borrows a row of any uncompressed array whose blocks hold whole rows.
    pub(in crate::array) fn borrow_row(self, row: u64) -> Result<Row<'a>> {
        let layout = self.layout;
        if layout.packing.is_none() {
            return Ok(Row::raw(self.view_row(row)?).of(layout.dtype));
        }
        layout.expect_rows(&[row])?;
        if layout.codec != Codec::None {
            return Err(no_view(format_args!("it is compressed with {}", layout.codec)));
        }
        let borrow = |Stored { key, value }: Stored<'a>| match key.form {
            _ if key.decoded_len.is_some() => Err(damaged()),
            Form::Long(lengths) => Ok(Row::stored(value.bytes()?, lengths)),
            Form::Shared(width) => {
                let shared =
                    SharedRows::parse(value.bytes()?, key.count, width, layout.row_type())?;
                layout.admit_stored(shared.row((row - key.first) as usize, layout.row_type())?)
            }
        };
        let found = match self.runs_of(&[row])?[0].place {
            Place::Stored(block) => {
                borrow(block).map_err(|error| in_rows(error, block.key.rows()))?
            }
            Place::Open(open) => open.rows.row((row - open.first) as usize),
            Place::Gap | Place::Left => layout.unwritten_row()?,
        };
        Ok(found.of(layout.dtype))
    }
}

/// Moves the uncompressed long rows of `runs`, which start at `position`, to `unread`.
fn leave_long_rows<'a>(runs: &mut [Run<'a>], mut position: usize, unread: &mut Unread<'a>) {
    for run in runs {
        if let Place::Stored(Stored { key, value }) = run.place
            && matches!((key.form, key.decoded_len), (Form::Long(_), None))
        {
            unread.push((position, value));
            run.place = Place::Left;
        }
        position += run.len() as usize;
    }
}
