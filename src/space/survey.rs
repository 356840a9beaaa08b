//! What compaction asks of the free space: where pages are free, and which data lies among waste.

use std::ops::Range;

use super::Space;
use crate::Result;
use crate::format::space_log::Change;
use crate::format::{Commit, Extent, PAGE, page_ceil, page_floor};

/// Data is worth moving if that wins at least this fraction of its size.
const WORTH_MOVING: u64 = 32;

impl Space {
    /// The whole pages in holes.
    pub(crate) fn free_page_bytes(&self) -> u64 {
        self.free.page_bytes()
    }

    /// The bytes that blobs of `blob_len` bytes could take in holes.
    pub(crate) fn room_for_blobs(&self, blob_len: u64) -> u64 {
        self.free_pages(0..u64::MAX).map(|pages| pages.len - pages.len % blob_len.max(1)).sum()
    }

    /// The pages that hold something used or held.
    pub(crate) fn footprint(&self) -> u64 {
        self.end() - self.free.page_bytes()
    }

    /// The holes that overlap `range`, cut to it.
    pub(crate) fn holes_in(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = Extent> {
        self.free.overlapping(range.clone()).filter_map(move |hole| {
            let (start, end) = (hole.offset.max(range.start), hole.end().min(range.end));
            (start < end).then(|| Extent::between(start, end))
        })
    }

    /// The whole pages of those holes.
    pub(crate) fn free_pages(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = Extent> {
        self.holes_in(range).filter_map(|hole| {
            let (start, end) = (page_ceil(hole.offset), page_floor(hole.end()));
            (start < end).then(|| Extent::between(start, end))
        })
    }

    /// The runs of data that end after `from` and are worth moving, each with the bytes that would
    /// be wasted in the hole before it if that were filled with blobs of `blob_len` bytes.
    pub(crate) fn scattered(
        &self,
        from: u64,
        blob_len: u64,
    ) -> impl Iterator<Item = (Extent, u64)> {
        let first = self.free.hole_before(from + 1).map_or(from, |hole| hole.offset);
        let holes = || self.free.overlapping(first..u64::MAX);
        let ends = holes().skip(1).map(|next| next.offset).chain([self.free.tail()]);
        // Two holes join only if all between them moves, so a hole also pays for the runs after
        // the gaps within a page that follow it.
        let (mut credit, most) = (0, (blob_len + 2 * PAGE).saturating_mul(WORTH_MOVING));
        holes().zip(ends).filter(move |&(_, end)| end > from).filter_map(move |(hole, end)| {
            let pages = page_floor(hole.end()).saturating_sub(page_ceil(hole.offset));
            let waste = hole.len - pages + pages.min(blob_len);
            let run = Extent::between(hole.end().max(from), end);
            let earned = waste.saturating_mul(WORTH_MOVING);
            let left =
                if pages > 0 { earned } else { most.min(credit + earned) }.checked_sub(run.len);
            credit = left.unwrap_or(0);
            left.map(|_| (run, waste))
        })
    }

    /// Hands out the holes that start before `range`, and failing those the first one after it.
    pub(crate) fn avoid(&mut self, range: Range<u64>) {
        self.free.avoid(range);
    }

    pub(crate) fn overlaps_held(&self, extent: Extent) -> bool {
        self.held.overlaps(extent)
    }

    /// The committed extents that the transaction has dropped so far.
    pub(crate) fn dropped(&self) -> impl Iterator<Item = Extent> {
        self.dropped.iter().map(|&(extent, _)| extent)
    }

    /// Keeps free `pages` from every writer, for as long as one of `commits` is pinned.
    ///
    /// Unlike a dropped extent it never joins a neighbour, which [`Self::redeem`] would free with it.
    pub(crate) fn lease(&mut self, pages: Extent, commits: Range<Commit>) -> Result<()> {
        self.allocate(pages)?;
        let hold = Change::Hold { extent: pages, birth: commits.start, death: commits.end };
        self.apply(hold)?;
        self.journal.push(hold);
        Ok(())
    }

    pub(crate) fn is_leased(&self, pages: Extent, commits: Range<Commit>) -> bool {
        let held = self.held.at(pages.offset);
        held.is_some_and(|held| held.extent == pages && (held.birth..held.death) == commits)
    }

    /// Brings leased pages into use.
    pub(crate) fn redeem(&mut self, pages: Extent) -> Result<()> {
        self.apply(Change::Allocate(pages))?;
        self.journal.push(Change::Allocate(pages));
        Ok(())
    }
}
