//! Maps a selection onto the block grid: which blocks it touches, and which runs of bytes in each
//! go where in the caller's buffer. Every touched block appears exactly once, and a plan's memory
//! follows its index lists, never the number of blocks.

use std::borrow::Cow;
use std::ops::Range;

use super::errors::too_large;
use super::grid;
use super::interrupt::Interrupt;
use super::layout::{Layout, MAX_RANK};
use super::memory::{collected, with_capacity};
use super::selection::{Progression, Resolved, Selection};
use crate::Result;

pub(super) struct Plan<'a> {
    layout: &'a Layout,
    dims: Vec<Dim>,
    /// The size of the caller's buffer.
    pub(super) bytes: usize,
    /// How many blocks are touched.
    pub(super) blocks: usize,
}

/// One axis of the result, cut into groups of indices that share a block.
enum Dim {
    Regular { indices: Progression, inner_stride: usize, outer_stride: usize },
    Listed { axes: Vec<usize>, picks: Vec<Pick>, groups: Vec<Range<usize>>, coordinates: Vec<u64> },
}

/// Byte offsets of one index: `inner` in its block, `outer` in the caller's buffer.
#[derive(Clone, Copy, Default)]
struct Pick {
    inner: usize,
    outer: usize,
}

/// The indices of one group.
#[derive(Clone, Copy)]
enum Span<'a> {
    Regular {
        first: Pick,
        inner_step: usize,
        outer_step: isize,
        count: usize,
    },
    /// Sorted by `inner`, then by `outer`.
    Listed(&'a [Pick]),
}

/// How much of a block is selected.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cover {
    Part,
    /// All that lies within the array's shape; the rest is fill.
    AllInShape,
    All,
}

/// Consecutive blocks of a plan.
pub(super) struct Batch<'a> {
    item: usize,
    key_len: usize,
    rank: usize,
    keys: Vec<u8>,
    spans: Vec<Span<'a>>,
    covers: Vec<Cover>,
}

/// The selected part of one block.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub(super) key: &'a [u8],
    pub(super) cover: Cover,
    /// The spans that could not be merged into `run`.
    spans: &'a [Span<'a>],
    base: Pick,
    /// The bytes in each run.
    pub(super) run: usize,
}

impl<'a> Plan<'a> {
    pub(super) fn new(layout: &'a Layout, selection: Selection<'_>) -> Result<Self> {
        Self::interruptible(layout, selection, Interrupt::default())
    }

    pub(super) fn interruptible(
        layout: &'a Layout,
        selection: Selection<'_>,
        interrupt: Interrupt<'_>,
    ) -> Result<Self> {
        let axes = selection.resolve(&layout.shape)?;
        if axes.iter().any(|axis| axis.count() == 0) {
            return Ok(Self { layout, dims: Vec::new(), bytes: 0, blocks: 0 });
        }
        let bytes = (axes.iter())
            .try_fold(layout.item, |bytes, axis| bytes.checked_mul(axis.count() as usize))
            .filter(|&bytes| isize::try_from(bytes).is_ok())
            .ok_or_else(|| too_large("the selection overflows 2^63 - 1 bytes".into()))?;
        let mut outer_stride = bytes;
        let dims: Vec<Dim> = (axes.iter())
            .map(|axis| {
                outer_stride /= axis.count() as usize;
                match *axis {
                    Resolved::Regular(indices) => {
                        let inner_stride = inner_stride(layout, indices.axis);
                        Ok(Dim::Regular { indices, inner_stride, outer_stride })
                    }
                    Resolved::Listed(ref lists) => {
                        Dim::listed(layout, lists, outer_stride, interrupt)
                    }
                }
            })
            .collect::<Result<_>>()?;
        let blocks = dims.iter().map(|dim| dim.group_count(layout)).product();
        Ok(Self { layout, dims, bytes, blocks })
    }

    /// How many batches there are of `size` blocks.
    pub(super) fn batch_count(&self, size: usize) -> usize {
        self.blocks.div_ceil(size)
    }

    /// The batch of this `number`, if each has `size` blocks.
    pub(super) fn batch(&self, number: usize, size: usize) -> Batch<'_> {
        let (layout, rank) = (self.layout, self.dims.len());
        let count = size.min(self.blocks - number * size);
        let key_len = layout.key_len();
        let mut keys = vec![0; count * key_len];
        let mut spans = Vec::with_capacity(count * rank);
        let mut covers = Vec::with_capacity(count);

        // An odometer over the groups. Only the dims from `changed` on differ from the last block.
        let mut wheels = [(0, 0, Cover::All); MAX_RANK];
        let wheels = &mut wheels[..rank];
        let mut rest = number * size;
        for (wheel, dim) in wheels.iter_mut().zip(&self.dims).rev() {
            wheel.1 = dim.group_count(layout);
            (wheel.0, rest) = (rest % wheel.1, rest / wheel.1);
        }
        let mut changed = 0;
        for block in 0..count {
            if block > 0 {
                keys.copy_within((block - 1) * key_len..block * key_len, block * key_len);
            }
            let key = &mut keys[block * key_len..][..key_len];
            for (index, (wheel, dim)) in wheels.iter_mut().zip(&self.dims).enumerate() {
                if block > 0 && (index < changed || wheel.1 == 1) {
                    spans.push(spans[spans.len() - rank]);
                } else {
                    let (span, cover) = dim.group(layout, wheel.0, key);
                    spans.push(span);
                    wheel.2 = cover;
                }
            }
            covers.push(wheels.iter().map(|wheel| wheel.2).min().unwrap_or(Cover::All));
            for (index, wheel) in wheels.iter_mut().enumerate().rev() {
                (changed, wheel.0) = (index, wheel.0 + 1);
                if wheel.0 < wheel.1 {
                    break;
                }
                wheel.0 = 0;
            }
        }
        Batch { item: layout.item, key_len, rank, keys, spans, covers }
    }
}

/// The bytes between neighbours along `axis` in a block.
pub(super) fn inner_stride(layout: &Layout, axis: usize) -> usize {
    grid::bytes_in(&layout.blocks[axis + 1..], layout.item) as usize
}

impl Dim {
    fn listed(
        layout: &Layout,
        lists: &[(usize, Cow<'_, [u64]>)],
        outer_stride: usize,
        interrupt: Interrupt<'_>,
    ) -> Result<Self> {
        // For each index: its block's number among the blocks along these axes, then its offsets.
        let count = lists[0].1.len();
        let mut order: Vec<(u64, usize, usize)> = collected(count, (0..count).map(|i| (0, 0, i)))?;
        for (axis, indices) in lists {
            let (block, stride) = (layout.blocks[*axis], inner_stride(layout, *axis));
            let blocks_along = layout.shape[*axis].div_ceil(block);
            for (entry, &index) in order.iter_mut().zip(indices.iter()) {
                entry.0 = entry.0 * blocks_along + index / block;
                entry.1 += (index % block) as usize * stride;
            }
        }
        interrupt.sort(&mut order)?;

        let group_count = order.chunk_by(|a, b| a.0 == b.0).count();
        let (mut groups, mut start) = (with_capacity(group_count)?, 0);
        let mut coordinates = with_capacity(group_count * lists.len())?;
        for group in order.chunk_by(|a, b| a.0 == b.0) {
            groups.push(start..start + group.len());
            start += group.len();
            let (number, _, position) = group[0];
            match lists {
                [_] => coordinates.push(number),
                _ => coordinates
                    .extend(lists.iter().map(|(axis, list)| list[position] / layout.blocks[*axis])),
            }
        }
        let pick = |(_, inner, position)| Pick { inner, outer: position * outer_stride };
        let picks = collected(count, order.into_iter().map(pick))?;
        let axes = lists.iter().map(|list| list.0).collect();
        Ok(Self::Listed { axes, picks, groups, coordinates })
    }

    fn group_count(&self, layout: &Layout) -> usize {
        match *self {
            Self::Regular { indices: Progression { axis, lowest, step, count, .. }, .. } => {
                let block = layout.blocks[axis];
                let highest = lowest + (count - 1) * step;
                (if step >= block { count } else { highest / block - lowest / block + 1 }) as usize
            }
            Self::Listed { ref groups, .. } => groups.len(),
        }
    }

    /// The indices of one group. Writes the group's coordinates into `key`.
    fn group(&self, layout: &Layout, group: usize, key: &mut [u8]) -> (Span<'_>, Cover) {
        let (mut in_block, mut in_shape) = (1, 1);
        let mut enter = |axis: usize, coordinate: u64| {
            grid::set_coordinate(key, axis, coordinate);
            let block = layout.blocks[axis];
            in_block *= block as usize;
            in_shape *= block.min(layout.shape[axis] - coordinate * block) as usize;
        };
        let (span, distinct) = match *self {
            Self::Regular { indices, inner_stride, outer_stride } => {
                let Progression { axis, lowest, step, count, reversed, .. } = indices;
                let (block, group) = (layout.blocks[axis], group as u64);
                let (coordinate, members) = if step >= block {
                    ((lowest + group * step) / block, group..group + 1)
                } else {
                    let coordinate = lowest / block + group;
                    let below = |index: u64| index.saturating_sub(lowest).div_ceil(step).min(count);
                    (coordinate, below(coordinate * block)..below((coordinate + 1) * block))
                };
                enter(axis, coordinate);
                let position = if reversed { count - 1 - members.start } else { members.start };
                let first = Pick {
                    inner: (lowest + members.start * step - coordinate * block) as usize
                        * inner_stride,
                    outer: position as usize * outer_stride,
                };
                let inner_step = step.min(block) as usize * inner_stride;
                let outer_step = outer_stride.cast_signed() * if reversed { -1 } else { 1 };
                let count = (members.end - members.start) as usize;
                (Span::Regular { first, inner_step, outer_step, count }, count)
            }
            Self::Listed { ref axes, ref picks, ref groups, ref coordinates } => {
                for (&axis, &coordinate) in axes.iter().zip(&coordinates[group * axes.len()..]) {
                    enter(axis, coordinate);
                }
                let picks = &picks[groups[group].clone()];
                (Span::Listed(picks), picks.chunk_by(|a, b| a.inner == b.inner).count())
            }
        };
        let cover = match distinct {
            _ if distinct == in_block => Cover::All,
            _ if distinct == in_shape => Cover::AllInShape,
            _ => Cover::Part,
        };
        (span, cover)
    }
}

impl Batch<'_> {
    pub(super) fn pieces(&self) -> impl ExactSizeIterator<Item = Piece<'_>> {
        self.covers.iter().enumerate().map(|(block, &cover)| {
            let key = &self.keys[block * self.key_len..][..self.key_len];
            let mut spans = &self.spans[block * self.rank..][..self.rank];
            let (mut base, mut run) = (Pick::default(), self.item);
            // Merge the last spans into one run for as long as both sides are contiguous.
            while let Some((last, others)) = spans.split_last() {
                let (first, count) = match *last {
                    Span::Listed(&[first]) | Span::Regular { first, count: 1, .. } => (first, 1),
                    Span::Regular { first, inner_step, outer_step, count }
                        if inner_step == run && outer_step == run.cast_signed() =>
                    {
                        (first, count)
                    }
                    _ => break,
                };
                (base, run, spans) = (base.plus(first), run * count, others);
            }
            Piece { key, cover, spans, base, run }
        })
    }
}

impl Pick {
    fn plus(self, other: Self) -> Self {
        Self { inner: self.inner + other.inner, outer: self.outer + other.outer }
    }
}

impl Span<'_> {
    #[inline]
    fn for_each(self, base: Pick, mut visit: impl FnMut(Pick)) {
        match self {
            Self::Regular { first, inner_step, outer_step, count } => {
                let mut pick = base.plus(first);
                for _ in 0..count {
                    visit(pick);
                    pick.inner += inner_step;
                    pick.outer = pick.outer.wrapping_add_signed(outer_step);
                }
            }
            Self::Listed(picks) => picks.iter().for_each(|&pick| visit(base.plus(pick))),
        }
    }
}

impl Piece<'_> {
    /// The smallest range of the block that holds every selected byte.
    pub(super) fn extent(&self) -> Range<usize> {
        let start = self.base.inner;
        self.spans.iter().fold(start..start + self.run, |extent, span| {
            let (lowest, highest) = match *span {
                Span::Regular { first, inner_step, count, .. } => {
                    (first.inner, first.inner + (count - 1) * inner_step)
                }
                Span::Listed(picks) => (picks[0].inner, picks[picks.len() - 1].inner),
            };
            extent.start + lowest..extent.end + highest
        })
    }

    /// Where the extent lies in the caller's buffer, if the piece is a single run.
    pub(super) fn single_run(&self) -> Option<Range<usize>> {
        self.spans.is_empty().then(|| self.base.outer..self.base.outer + self.run)
    }

    /// Calls `visit(offset in the block, offset in the buffer, length)` for each run of bytes.
    /// Of two runs at one place in the block, the one later in the buffer comes later.
    pub(super) fn for_each_run(&self, mut visit: impl FnMut(usize, usize, usize)) {
        fn walk(spans: &[Span<'_>], base: Pick, visit: &mut impl FnMut(Pick)) {
            match spans {
                [] => visit(base),
                [last] => last.for_each(base, visit),
                [first, rest @ ..] => first.for_each(base, |pick| walk(rest, pick, visit)),
            }
        }
        walk(self.spans, self.base, &mut |pick| visit(pick.inner, pick.outer, self.run));
    }
}
