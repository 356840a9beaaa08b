//! The rows in which two versions of an array differ.
//!
//! The trees of blocks say where to look. Those places are then read from both arrays and compared
//! row by row, bit for bit, so the answer does not depend on how either is stored.

use std::collections::VecDeque;
use std::ops::Range;

use super::batch::{BATCH_BLOCKS, BATCH_BYTES};
use super::codec::Codec;
use super::handle::Array;
use super::region::{Region, slabs};
use crate::Result;
use crate::format::NodePtr;
use crate::store::Comparison;

/// Packed rows are read about this much at a time. Finding the end walks that far, for each block.
const ROWS_BYTES: u64 = 64 << 10;

type Check<'a> = &'a mut dyn FnMut() -> Result<()>;

/// The names of the properties in which two arrays differ. Blocks are none, since they change by
/// themselves while an array grows.
pub(crate) fn changed_properties(old: &Array, new: &Array) -> Vec<&'static str> {
    let properties = [
        ("dtype", old.dtype() != new.dtype()),
        ("row_shape", old.rank() != new.rank() || old.row_shape() != new.row_shape()),
        ("chunks", old.chunks() != new.chunks()),
        ("codec", old.codec() != new.codec()),
        ("shuffle", old.shuffle() != new.shuffle()),
        ("fill_value", old.fill_bytes() != new.fill_bytes()),
        ("dimension_names", old.dimension_names() != new.dimension_names()),
        ("packed", old.is_packed() != new.is_packed()),
        ("nullable", old.is_nullable() != new.is_nullable()),
    ];
    properties.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
}

/// A search for the rows that both arrays have, and that differ.
pub(crate) struct ChangedRows {
    arrays: [Array; 2],
    /// The number of rows that both have.
    len: u64,
    /// Whether equal values stand for equal blocks. If not, every stored block is a suspect.
    is_stored_alike: bool,
    /// Whether a suspect's rows are compared whole, and the rows between suspects too.
    by_whole_rows: bool,
    suspects: Vec<Suspects>,
    /// Rows before this one have been dealt with.
    done: u64,
    /// Changed rows, in order, that may yet be joined by others.
    runs: Vec<Range<u64>>,
}

/// The boxes of the blocks that two trees do not share, in the order of their first rows.
struct Suspects {
    comparison: Option<Comparison>,
    boxes: VecDeque<Region>,
}

impl ChangedRows {
    pub(crate) fn new(arrays: [Array; 2]) -> Self {
        let [old, new] = &arrays;
        let len = old.len().min(new.len());
        let has_same_fill = old.fill_bytes() == new.fill_bytes();
        let is_stored_alike = has_same_fill
            && (old.blocks(), old.codec(), old.shuffle())
                == (new.blocks(), new.codec(), new.shuffle())
            && (old.is_packed(), old.row_shape()) == (new.is_packed(), new.row_shape());
        let by_whole_rows = !has_same_fill || old.is_packed() || new.is_packed();
        let ([old_root, new_root], none) =
            ([old, new].map(|array| array.table.as_table().root), NodePtr::EMPTY);
        let (mut done, mut runs) = (0, Vec::new());
        let pairs = if !rows_may_be_equal(old, new) {
            done = len;
            runs.extend((len > 0).then_some(0..len));
            Vec::new()
        } else if is_stored_alike {
            vec![[old_root, new_root]]
        } else {
            vec![[old_root, none], [none, new_root]]
        };
        let suspects = (pairs.into_iter().map(Comparison::new))
            .map(|comparison| Suspects { comparison: Some(comparison), boxes: VecDeque::new() })
            .collect();
        Self { arrays, len, is_stored_alike, by_whole_rows, suspects, done, runs }
    }

    pub(crate) fn name(&self) -> &str {
        self.arrays[1].name()
    }

    /// Looks at about one block, and returns the runs of rows that are complete; `None` at the end.
    pub(crate) fn step(&mut self, check: Check<'_>) -> Result<Option<Vec<Range<u64>>>> {
        if self.done == self.len {
            return Ok((!self.runs.is_empty()).then(|| std::mem::take(&mut self.runs)));
        }
        let is_due = |it: &Suspects| it.boxes.is_empty() && it.comparison.is_some();
        if let Some(index) = self.suspects.iter().position(is_due) {
            return self.find_suspects(index, check).map(|()| Some(Vec::new()));
        }
        let lists = self.suspects.iter_mut().filter(|it| !it.boxes.is_empty());
        let next = lists.min_by_key(|it| rows_of(&it.boxes[0]).start);
        let region = next.and_then(|it| it.boxes.pop_front());
        let rows = region.as_deref().map_or(self.len..self.len, rows_of);
        let rows = rows.start.min(self.len)..rows.end.min(self.len);

        // Neither array stores the rows in between, so the first of them stands for all.
        if !self.is_stored_alike && self.by_whole_rows && self.done < rows.start {
            let first = self.compare_rows(self.done..self.done + 1, check)?;
            self.runs.extend((!first.is_empty()).then_some(self.done..rows.start));
        }
        self.done = self.done.max(rows.start);
        let changed = match region {
            Some(_) if self.by_whole_rows => {
                let rows = self.done..self.done.max(rows.end);
                self.done = rows.end;
                self.compare_rows(rows, check)?
            }
            Some(_) if rows.is_empty() => Vec::new(),
            // Values that differ are elements that differ, however long they are.
            Some(_) if self.is_stored_alike && is_stored_plainly(&self.arrays[0]) => {
                vec![rows.start]
            }
            Some(region) => self.compare_box(&with_rows(region, rows))?,
            None => Vec::new(),
        };
        self.runs.extend(changed.into_iter().map(|row| row..row + 1));
        self.runs.sort_by_key(|run| run.start);
        self.runs.dedup_by(|later, earlier| {
            let joins = later.start <= earlier.end;
            earlier.end = if joins { earlier.end.max(later.end) } else { earlier.end };
            joins
        });
        let complete = self.runs.partition_point(|run| run.end < self.done);
        Ok(Some(self.runs.drain(..complete).collect()))
    }

    fn find_suspects(&mut self, index: usize, check: Check<'_>) -> Result<()> {
        let Suspects { comparison, boxes } = &mut self.suspects[index];
        let pagers = self.arrays.each_ref().map(|array| array.table.as_table().pager);
        let step = comparison.as_mut().map(|it| it.step(pagers)).transpose()?;
        let Some(differences) = step.flatten() else {
            *comparison = None;
            return Ok(());
        };
        for difference in differences {
            if difference.is_equal(check)? {
                continue;
            }
            // A key says which rows its block has, so either side gives those that both have.
            let holder = &self.arrays[usize::from(difference.sides[0].is_none())];
            boxes.push_back(holder.reader().call(|it| it.layout.region(difference.key))?);
        }
        Ok(())
    }

    /// Those of `rows` that differ anywhere. One may be listed several times.
    fn compare_rows(&self, rows: Range<u64>, check: Check<'_>) -> Result<Vec<u64>> {
        let [old, new] = &self.arrays;
        let mut changed = Vec::new();
        if old.is_packed() || new.is_packed() {
            let mut start = rows.start;
            while start < rows.end {
                check()?;
                let end = |array: &Array| array.end_within(start, ROWS_BYTES);
                let some = start..rows.end.min(end(old)?).min(end(new)?);
                let (before, after) = (old.read_rows(some.clone())?, new.read_rows(some.clone())?);
                let differs = |&at: &usize| {
                    before.is_null(at) != after.is_null(at)
                        || before.row(at).bytes() != after.row(at).bytes()
                        || (!before.is_null(at) && before.shape_of(at) != after.shape_of(at))
                };
                changed.extend((0..before.len()).filter(differs).map(|at| start + at as u64));
                start = some.end;
            }
            return Ok(changed);
        }
        let mut shape = old.shape().to_vec();
        shape.iter_mut().take(1).for_each(|len| *len = rows.end - rows.start);
        let item = old.dtype().item_size().unwrap_or(BATCH_BYTES / BATCH_BLOCKS);
        for slab in slabs(&shape, item as u64, BATCH_BYTES as u64).filter(|_| !rows.is_empty()) {
            check()?;
            let Range { start, end } = rows_of(&slab);
            changed
                .extend(self.compare_box(&with_rows(slab, rows.start + start..rows.start + end))?);
            changed.dedup();
        }
        Ok(changed)
    }

    /// The rows that differ within a box, which is not empty.
    fn compare_box(&self, region: &[Range<u64>]) -> Result<Vec<u64>> {
        fn differing<T: PartialEq>(rows: Range<u64>, before: &[T], after: &[T]) -> Vec<u64> {
            let width = (before.len() / (rows.end - rows.start) as usize).max(1);
            let pairs = before.chunks(width).zip(after.chunks(width));
            rows.zip(pairs).filter_map(|(row, (old, new))| (old != new).then_some(row)).collect()
        }
        let ([old, new], rows) = (&self.arrays, rows_of(region));
        Ok(if old.layout().is_variable() {
            differing(rows, &old.read_bytes(region)?, &new.read_bytes(region)?)
        } else {
            differing(rows, &old.read_raw(region)?, &new.read_raw(region)?)
        })
    }
}

/// Rows of another dtype or shape differ whatever their bytes are.
fn rows_may_be_equal(old: &Array, new: &Array) -> bool {
    let axes_agree =
        |(old, new): (Option<u64>, Option<u64>)| old.zip(new).is_none_or(|(a, b)| a == b);
    (old.dtype(), old.rank()) == (new.dtype(), new.rank())
        && old.row_shape().into_iter().zip(new.row_shape()).all(axes_agree)
}

fn is_stored_plainly(array: &Array) -> bool {
    array.layout().is_variable() && array.codec() == Codec::None
}

fn rows_of(region: &[Range<u64>]) -> Range<u64> {
    region.first().cloned().unwrap_or(0..1)
}

fn with_rows(mut region: Region, rows: Range<u64>) -> Region {
    if let Some(first) = region.first_mut() {
        *first = rows;
    }
    region
}
