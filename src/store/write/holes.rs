//! Punched holes: free pages whose blocks have gone back to the file system.
//!
//! Writing into one needs room on the disk, so holes are no reserve. A store that may have any keeps
//! its reserve at its end. When a write into a hole meets a full disk, the writer gives up the
//! blocks of other free pages, that reserve first, and writes again.

use std::io;

use super::workspace::Workspace;
use crate::format::blob::pieces;
use crate::format::header::HAS_HOLES;
use crate::format::{Extent, PAGE, page_ceil, page_floor};
use crate::store::options::Safeguard;
use crate::{Error, ErrorKind, Result};

/// One step punches at most so many holes, of so many times the bytes that it would move.
const HOLES_PER_STEP: usize = 1024;
const PUNCHED_PER_MOVED: u64 = 16;

pub(in crate::store) enum Punched {
    All,
    /// The step is over, and the rest lies from this offset on.
    Before(u64),
    Unsupported,
}

/// Nothing, if the disk is full.
pub(in crate::store) fn unless_full<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::DiskFull => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn cannot_punch(error: io::Error) -> Error {
    Error::io("give free space back", error)
}

impl Workspace {
    pub(super) fn has_holes(&self) -> bool {
        self.pager.file.header_word(HAS_HOLES) != 0
    }

    fn set_has_holes(&self, has_holes: bool) -> Result<()> {
        let written =
            self.pager.file.data.write_all_at(&u64::from(has_holes).to_le_bytes(), HAS_HOLES);
        written.map_err(|error| Error::io("write the header", error))
    }

    /// How much of the reserve must lie after the data.
    pub(super) fn missing_reserve(&self) -> u64 {
        if self.has_holes() { self.space.reserve() } else { self.space.missing_reserve() }
    }

    /// The free pages that can be written on a full disk.
    pub(super) fn spare_bytes(&self) -> u64 {
        if !self.has_holes() {
            return self.pager.limit().saturating_sub(self.space.footprint());
        }
        self.pager.file.disk_use().unwrap_or(0).saturating_sub(self.space.footprint())
    }

    /// Gives blocks to `pages`, or on a full disk to as many of them as it can.
    pub(super) fn allocate(&self, pages: Extent) -> Result<()> {
        pieces(pages.offset..pages.end(), page_ceil(pages.len / 8).max(PAGE)).try_for_each(
            |piece| {
                let allocated = self.pager.file.data.allocate(piece.start, piece.end - piece.start);
                allocated.map_err(|error| Error::io("keep free space in reserve", error))
            },
        )
    }

    /// Gives blocks to the coming commit's reserve, unless enough free pages have them.
    pub(super) fn back_reserve(&self) -> Result<()> {
        let is_backed = !self.has_holes() || self.pager.file.disk_use()? >= self.space.footprint();
        if is_backed { Ok(()) } else { self.allocate(self.reserve) }
    }

    /// Punches the free pages that overlap `ranges`, which are in order, and those after the reserve.
    pub(super) fn punch(&mut self, ranges: &[Extent]) -> Result<Punched> {
        let tuning = self.writer.handle.tuning;
        let reserve = Extent { offset: self.space.end(), len: self.space.reserve() };
        let had_holes = self.has_holes();
        if !had_holes && self.space.free_page_bytes() <= reserve.len + tuning.growth_bytes {
            return Ok(Punched::All);
        }
        // If the disk has no room for the reserve at the end, the first free pages serve as one.
        let secured = self.ensure_len(reserve.end()).and_then(|()| self.allocate(reserve));
        let kept = if unless_full(secured)?.is_some() { 0 } else { self.end_of_first(reserve.len) };
        let (mut holes, punched) = self.next_holes(ranges, kept);
        let end = page_floor(self.pager.limit());
        holes.extend((reserve.end() < end).then(|| Extent::between(reserve.end(), end)));
        if !tuning.keeps(Safeguard::HeldPagesStay) {
            holes.extend(self.space.held().map(|held| held.extent).filter(|held| held.len == PAGE));
        }
        if holes.is_empty() {
            return Ok(punched);
        }
        if !had_holes {
            self.set_has_holes(true)?;
        }
        self.sync_before_punching()?;
        for hole in holes {
            match self.pager.file.data.punch(hole.offset, hole.len) {
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                    return self.set_has_holes(had_holes).map(|()| Punched::Unsupported);
                }
                // The file system may need a block to note a hole.
                outcome => drop(unless_full(outcome.map_err(cannot_punch))?),
            }
        }
        Ok(punched)
    }

    /// Copy B on the disk may still be the previous commit, whose space is free by now.
    fn sync_before_punching(&mut self) -> Result<()> {
        let is_kept = self.writer.handle.tuning.keeps(Safeguard::SyncBeforePunch);
        if is_kept { self.writer.sync_both_copies() } else { Ok(()) }
    }

    /// Where the first `len` bytes of free pages end.
    fn end_of_first(&self, mut len: u64) -> u64 {
        for pages in self.space.free_pages(0..u64::MAX) {
            if pages.len >= len {
                return pages.offset + len;
            }
            len -= pages.len;
        }
        self.space.end()
    }

    /// A step's worth of the free pages from `kept` on that overlap `ranges`.
    fn next_holes(&self, ranges: &[Extent], kept: u64) -> (Vec<Extent>, Punched) {
        let mut left = page_ceil(self.writer.handle.tuning.step_bytes * PUNCHED_PER_MOVED);
        let mut holes = Vec::new();
        for range in ranges.iter().filter(|range| range.end() > kept) {
            let range = page_floor(range.offset).max(kept)..page_ceil(range.end());
            for pages in self.space.free_pages(range) {
                let hole = Extent { len: pages.len.min(left), ..pages };
                holes.push(hole);
                left -= hole.len;
                if left == 0 || holes.len() == HOLES_PER_STEP {
                    return (holes, Punched::Before(hole.end()));
                }
            }
        }
        (holes, Punched::All)
    }

    /// Punches up to `len` bytes of the last free pages that this transaction has not tried yet, so
    /// that a write can have their blocks. Returns false if there are none.
    pub(super) fn trade_blocks(&mut self, len: u64) -> Result<bool> {
        let below = self.traded_from.min(page_floor(self.pager.limit()));
        let before = |start: u64, end: u64| {
            (start < end.min(below)).then(|| Extent::between(start, end.min(below)))
        };
        let last = before(self.space.end(), below)
            .or_else(|| before(self.reserve.offset, self.reserve.end()))
            .or_else(|| self.space.free_pages(0..below).next_back());
        let Some(last) = last.filter(|_| self.has_holes()) else { return Ok(false) };
        if self.traded_from == u64::MAX {
            self.sync_before_punching()?;
        }
        self.traded_from = last.end() - last.len.min(len);
        match self.pager.file.data.punch(self.traded_from, last.end() - self.traded_from) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(false),
            outcome => outcome.map(|()| true).map_err(cannot_punch),
        }
    }
}
