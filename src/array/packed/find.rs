//! Finds the blocks that hold some rows. It reads only the tree.

use std::ops::Range;

use crate::array::batch::BATCH_BLOCKS;
use crate::array::codec::Codec;
use crate::array::layout::MAX_BLOCK_BYTES;
use crate::array::read::Reader;
use crate::array::row_block::{OpenBlock, damaged};
use crate::array::row_key::{Form, RowKey, boundary};
use crate::array::scan::Storage;
use crate::{Error, Result, Value};

/// About what a row takes in memory beside its elements.
const ROW_OVERHEAD_BYTES: u64 = 32;

/// A block in the tree, unread.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub(super) key: RowKey<'a>,
    pub(super) value: Value<'a>,
}

impl Stored<'_> {
    #[inline]
    pub(super) fn decoded_len(&self) -> u64 {
        self.key.decoded_len.map_or(self.value.len(), u64::from)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    /// The rows were never written.
    Gap,
    Open(&'a OpenBlock),
    Stored(Stored<'a>),
    /// A long row that the caller reads by itself.
    Left,
}

/// Consecutive rows that lie in one place.
#[derive(Clone)]
pub(super) struct Run<'a> {
    pub(super) place: Place<'a>,
    pub(super) rows: Range<u64>,
}

impl Run<'_> {
    #[inline]
    pub(super) fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }
}

impl<'a> Reader<'a> {
    #[inline]
    pub(super) fn stored(self, value: Value<'a>) -> Result<Stored<'a>> {
        let row_type = self.layout.row_type();
        let block =
            Stored { key: RowKey::parse(value.key(), row_type, self.layout.shape[0])?, value };
        let is_sound = block.key.decoded_len.is_none_or(|len| len as usize <= MAX_BLOCK_BYTES)
            && match block.key.form {
                Form::Long(lengths) => row_type.fits(block.decoded_len(), lengths),
                Form::Shared(_) => true,
            };
        if is_sound { Ok(block) } else { Err(in_rows(damaged(), block.key.rows())) }
    }

    /// The last stored block that starts at or before each of `rows`.
    pub(in crate::array) fn blocks_up_to(self, rows: &[u64]) -> Result<Vec<Option<Value<'a>>>> {
        let (layout, table) = (self.layout, self.source.table);
        let directory = self.source.directory.filter(|_| layout.codec == Codec::None);
        if let Some(listing) = directory.and_then(|it| it.get(layout, table, rows.len() as u64)) {
            return Ok(rows.iter().map(|&row| listing.up_to(table, row)).collect());
        }
        self.source
            .table
            .find_before_many(&rows.iter().map(|row| boundary(row + 1)).collect::<Vec<_>>())
    }

    /// Finds rows that are known to be in the array, as one batch.
    pub(super) fn runs_of(self, rows: &[u64]) -> Result<Vec<Run<'a>>> {
        self.runs_in(rows, self.blocks_up_to(rows)?)
    }

    /// The same, given what `blocks_up_to` has found for them.
    pub(super) fn runs_in(
        self,
        rows: &[u64],
        blocks: Vec<Option<Value<'a>>>,
    ) -> Result<Vec<Run<'a>>> {
        let (mut runs, mut known) = (Vec::<Run<'a>>::with_capacity(rows.len()), 0..0);
        for (&row, found) in rows.iter().zip(blocks) {
            if let Some(run) = runs.last_mut().filter(|run| run.rows.end == row && row < known.end)
            {
                run.rows.end += 1;
                continue;
            }
            let (place, block) = match (self.source.open, found) {
                (Some(open), _) if open.range().contains(&row) => (Place::Open(open), open.range()),
                (_, Some(value)) => {
                    self.stored(value).map(|it| (Place::Stored(it), it.key.rows()))?
                }
                _ => (Place::Gap, 0..0),
            };
            let place = if block.contains(&row) { place } else { Place::Gap };
            known = if block.contains(&row) { block } else { 0..0 };
            runs.push(Run { place, rows: row..row + 1 });
        }
        Ok(runs)
    }

    /// Finds the first rows of a range that is not empty: those in at most `most` stored blocks.
    pub(super) fn runs_from(self, rows: Range<u64>, most: u64) -> Result<Vec<Run<'a>>> {
        let table = self.source.table;
        let start = table.rank(boundary(rows.start + 1))?.saturating_sub(1);
        let all = table.rank(boundary(rows.end))?;
        let end = all.min(start + most.max(2));
        let mut blocks = Vec::new();
        for value in table.find_nth_many(&(start..end).collect::<Vec<_>>())?.into_iter().flatten() {
            blocks.push(self.stored(value).map(|block| (Place::Stored(block), block.key.rows()))?);
        }
        let stop =
            blocks.last().filter(|_| end < all).map_or(rows.end, |last| last.1.end.min(rows.end));
        if let Some(open) = self.source.open.filter(|open| !open.rows.is_empty()) {
            let at = blocks.partition_point(|(_, block)| block.start < open.first);
            blocks.insert(at, (Place::Open(open), open.range()));
        }
        if stop <= rows.start || blocks.windows(2).any(|pair| pair[0].1.end > pair[1].1.start) {
            return Err(Error::corrupt("its blocks overlap or are out of order"));
        }
        let (mut runs, mut next) = (Vec::new(), rows.start);
        for (place, block) in blocks.into_iter().chain([(Place::Gap, stop..stop)]) {
            for (place, end) in [(Place::Gap, block.start.min(stop)), (place, block.end.min(stop))]
            {
                if next < end {
                    runs.push(Run { place, rows: std::mem::replace(&mut next, end)..end });
                }
            }
        }
        Ok(runs)
    }

    /// About the bytes of a run's elements: its share of its block.
    #[inline]
    pub(super) fn run_bytes(self, run: &Run<'_>) -> u64 {
        let (bytes, rows) = match run.place {
            Place::Stored(block) => (block.decoded_len(), u64::from(block.key.count)),
            Place::Open(open) => (open.bytes() as u64, open.rows.len() as u64),
            Place::Gap => (self.layout.unwritten_row_bytes(), 1),
            Place::Left => (0, 1),
        };
        bytes.saturating_mul(run.len()) / rows
    }

    /// About the bytes in `rows`, from the keys of their blocks.
    pub(in crate::array) fn rows_bytes(self, rows: &[u64]) -> Result<u64> {
        self.layout.expect_rows(rows)?;
        if self.layout.packing.is_none() {
            return self.unpacked_rows_bytes(rows);
        }
        let runs = self.runs_of(rows)?;
        Ok(runs.iter().map(|run| self.run_bytes(run)).fold(0, u64::saturating_add))
    }

    pub(in crate::array) fn packed_end_within(self, mut start: u64, mut bytes: u64) -> Result<u64> {
        let (first, rows, mut most) = (start, self.layout.shape[0], 4);
        while start < rows {
            for run in self.runs_from(start..rows, most)? {
                let each = self.run_bytes(&run) / run.len() + ROW_OVERHEAD_BYTES;
                if bytes / each < run.len() {
                    return Ok((start + bytes / each).max(first + 1));
                }
                (start, bytes) = (run.rows.end, bytes - each * run.len());
            }
            most = (most * 4).min(BATCH_BLOCKS as u64);
            self.source.interrupt.check()?;
        }
        Ok(rows)
    }

    /// The runs of the whole array.
    fn all_runs(self) -> impl Iterator<Item = Result<Run<'a>>> {
        let (mut start, rows) = (0, self.layout.shape[0]);
        let batch =
            move || {
                let found = (start < rows).then(|| {
                    self.source.interrupt.check()?;
                    self.runs_from(start..rows, BATCH_BLOCKS as u64)
                })?;
                start = found.iter().flatten().last().map_or(rows, |run| run.rows.end);
                Some(found.map_or_else(
                    |error| vec![Err(error)],
                    |runs| runs.into_iter().map(Ok).collect(),
                ))
            };
        std::iter::from_fn(batch).flatten()
    }

    pub(in crate::array) fn packed_regions(self) -> impl Iterator<Item = Result<Vec<Range<u64>>>> {
        let stored =
            self.all_runs().filter(|run| !matches!(run, Ok(Run { place: Place::Gap, .. })));
        stored.map(move |run| self.call(|_| Ok(self.layout.whole_rows(run?.rows))))
    }

    pub(in crate::array) fn packed_storage(self) -> Result<Storage> {
        let mut storage = Storage::default();
        for run in self.all_runs() {
            let (stored, decoded) = match run?.place {
                Place::Stored(block) => (block.value.len(), block.decoded_len()),
                Place::Open(open) => (open.bytes() as u64, open.bytes() as u64),
                Place::Gap | Place::Left => continue,
            };
            storage.blocks += 1;
            storage.stored_bytes = storage.stored_bytes.saturating_add(stored);
            storage.decoded_bytes = storage.decoded_bytes.saturating_add(decoded);
        }
        Ok(storage)
    }
}

/// Says which block an error is about.
#[cold]
pub(super) fn in_rows(error: Error, rows: Range<u64>) -> Error {
    error.context(format_args!("the block of rows {} to {}", rows.start, rows.end - 1))
}
