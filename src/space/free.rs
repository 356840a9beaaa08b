//! The free extents: holes, which never touch each other, and the endless tail after the last used byte.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::format::{DATA_START, Extent, page_ceil, page_floor};
use crate::{Error, Result};

/// What an ordinary transaction avoids.
pub(crate) const NOWHERE: Range<u64> = u64::MAX..u64::MAX;

/// How many holes after the avoided range are looked at, before the tail is used instead.
const HOLES_TRIED: usize = 256;

pub(super) struct FreeSet {
    /// Each hole's start and end.
    holes: BTreeMap<u64, u64>,
    /// The whole pages of each hole that has any and starts before `avoided`: their length and start.
    by_size: BTreeSet<(u64, u64)>,
    /// The part of the file that a compaction is emptying.
    avoided: Range<u64>,
    /// The whole pages of the other holes: their length by their start.
    later: BTreeMap<u64, u64>,
    bytes: u64,
    page_bytes: u64,
    tail: u64,
}

impl Default for FreeSet {
    fn default() -> Self {
        Self {
            holes: BTreeMap::new(),
            by_size: BTreeSet::new(),
            avoided: NOWHERE,
            later: BTreeMap::new(),
            bytes: 0,
            page_bytes: 0,
            tail: DATA_START,
        }
    }
}

fn whole_pages(start: u64, end: u64) -> Option<(u64, u64)> {
    let (start, end) = (page_ceil(start), page_floor(end));
    (start < end).then(|| (end - start, start))
}

impl FreeSet {
    pub(super) fn tail(&self) -> u64 {
        self.tail
    }

    /// The bytes in holes.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The bytes in holes that can be handed out: their whole pages.
    pub(super) fn page_bytes(&self) -> u64 {
        self.page_bytes
    }

    pub(super) fn len(&self) -> usize {
        self.holes.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Extent> {
        self.holes.iter().map(|(&start, &end)| Extent::between(start, end))
    }

    /// The holes that overlap `range`, and perhaps one that ends before it.
    pub(super) fn overlapping(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = Extent> {
        let first = self.hole_before(range.start).map_or(range.start, |hole| hole.offset);
        let holes = self.holes.range(first..range.end.max(first));
        holes.map(|(&start, &end)| Extent::between(start, end))
    }

    /// Costs as much as there are holes between the start of this range and that of the last.
    #[inline]
    pub(super) fn avoid(&mut self, range: Range<u64>) {
        let (old, new) = (self.avoided.start, range.start);
        self.avoided = range;
        if old != new {
            for (&start, &end) in self.holes.range(old.min(new)..old.max(new)) {
                let Some(pages) = whole_pages(start, end) else { continue };
                if start < new {
                    self.later.remove(&pages.1);
                    self.by_size.insert(pages);
                } else {
                    self.by_size.remove(&pages);
                    self.later.insert(pages.1, pages.0);
                }
            }
        }
    }

    /// The last hole that starts before `offset`.
    pub(super) fn hole_before(&self, offset: u64) -> Option<Extent> {
        self.holes.range(..offset).next_back().map(|(&start, &end)| Extent::between(start, end))
    }

    pub(super) fn contains(&self, extent: Extent) -> bool {
        self.hole_before(extent.offset + 1).is_some_and(|hole| hole.end() >= extent.end())
    }

    pub(super) fn overlaps(&self, extent: Extent) -> bool {
        extent.end() > self.tail
            || self.hole_before(extent.end()).is_some_and(|hole| hole.end() > extent.offset)
    }

    /// The smallest hole with `wish` bytes of whole pages, or else the largest, if it has `len`.
    /// Failing that, the first with `len` after the avoided range.
    pub(super) fn find_hole(&self, len: u64, wish: u64) -> Option<u64> {
        let Some(&(largest, _)) = self.by_size.last().filter(|&&(largest, _)| largest >= len)
        else {
            let mut later = self.later.range(self.avoided.end..).take(HOLES_TRIED);
            return later.find(|&(_, &pages)| pages >= len).map(|(&start, _)| start);
        };
        self.by_size.range((wish.clamp(len, largest), 0)..).next().map(|&(_, start)| start)
    }

    pub(super) fn allocate(&mut self, extent: Extent) -> Result<()> {
        if extent.offset >= self.tail {
            self.insert(self.tail, extent.offset);
            self.tail = extent.end();
            return Ok(());
        }
        let hole = self.hole_before(extent.offset + 1).filter(|hole| hole.end() >= extent.end());
        let hole = hole.ok_or_else(|| Error::corrupt(format!("{extent} are allocated twice")))?;
        self.remove(hole.offset, hole.end());
        self.insert(hole.offset, extent.offset);
        self.insert(extent.end(), hole.end());
        Ok(())
    }

    pub(super) fn release(&mut self, extent: Extent) -> Result<()> {
        let (mut start, mut end) = (extent.offset, extent.end());
        let before = self.hole_before(end);
        if end > self.tail || before.is_some_and(|hole| hole.end() > start) {
            return Err(freed_twice(extent));
        }
        if let Some(hole) = before.filter(|hole| hole.end() == start) {
            self.remove(hole.offset, hole.end());
            start = hole.offset;
        }
        if let Some(&after) = self.holes.get(&end) {
            self.remove(end, after);
            end = after;
        }
        if end == self.tail {
            self.tail = start;
        } else {
            self.insert(start, end);
        }
        Ok(())
    }

    fn insert(&mut self, start: u64, end: u64) {
        if start < end {
            self.holes.insert(start, end);
            if let Some(pages) = whole_pages(start, end) {
                if start < self.avoided.start {
                    self.by_size.insert(pages);
                } else {
                    self.later.insert(pages.1, pages.0);
                }
                self.page_bytes += pages.0;
            }
            self.bytes += end - start;
        }
    }

    fn remove(&mut self, start: u64, end: u64) {
        self.holes.remove(&start);
        if let Some(pages) = whole_pages(start, end) {
            if !self.by_size.remove(&pages) {
                self.later.remove(&pages.1);
            }
            self.page_bytes -= pages.0;
        }
        self.bytes -= end - start;
    }
}

pub(super) fn freed_twice(extent: Extent) -> Error {
    Error::corrupt(format!("{extent} are freed twice"))
}
