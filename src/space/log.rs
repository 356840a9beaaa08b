//! Keeping the space in the file: each commit appends its changes to a log, or a checkpoint of everything
//! once the log has outgrown what it describes. Either way a commit's average cost follows its changes.

use super::Space;
use crate::format::blob::stored_len;
use crate::format::space_log::{self, Change, pages_of};
use crate::format::{BlobPtr, Commit, DATA_START, Extent, MAX_FILE_LEN, PAGE, page_ceil};
use crate::{Error, Result};

/// A generous estimate of an extent's size in a checkpoint.
const BYTES_PER_EXTENT: u64 = 16;
/// Up to this many extents, a checkpoint is no dearer than appending.
const FEW_EXTENTS: u64 = 32;
/// Beyond that, a log is left to grow this long, or small commits would write a checkpoint every few times.
const SHORT_LOG_BYTES: u64 = 16 * PAGE;

/// When a commit starts the log afresh.
#[derive(Clone, Copy)]
pub(crate) enum Checkpoint {
    Now,
    /// If the log has outgrown what it describes.
    IfDue,
    /// On a full disk: if that takes no more room than appending, and so frees the old log.
    IfShort,
}

impl Space {
    /// The newest segment of the log that this state reflects.
    pub(crate) fn log_head(&self) -> BlobPtr {
        self.log.last().copied().unwrap_or(BlobPtr::NONE)
    }

    pub(crate) fn log_pages(&self) -> impl Iterator<Item = Extent> {
        self.log.iter().copied().map(pages_of)
    }

    /// Brings the state up to the commit with this log and end. After an error it is worthless.
    pub(crate) fn catch_up<'a>(
        &mut self,
        head: BlobPtr,
        end: u64,
        read: impl Fn(BlobPtr) -> Result<&'a [u8]>,
    ) -> Result<()> {
        if self.log_is_lost {
            *self = Self::default();
        }
        let mut unseen = Vec::new();
        let mut segment = head;
        while segment != self.log_head() {
            if segment == BlobPtr::NONE {
                *self = Self::default();
                break;
            }
            let (previous, changes) = space_log::decode(read(segment)?)?;
            if !segment.offset.is_multiple_of(PAGE)
                || (previous != BlobPtr::NONE && previous.birth >= segment.birth)
            {
                return Err(Error::corrupt("the segments of the space log are out of order"));
            }
            unseen.push((segment, changes));
            segment = previous;
        }
        for (segment, changes) in unseen.into_iter().rev() {
            for change in changes {
                self.apply(change?)?;
            }
            self.apply(Change::Allocate(pages_of(segment)))?;
            self.push_segment(segment);
        }
        // What was held beyond the end has been released by the writer that moved the end.
        while let Some(released) = self.held.remove_overlapping(Extent::between(end, MAX_FILE_LEN))
        {
            self.free.release(released)?;
        }
        if self.end() > end {
            return Err(Error::corrupt("the space log reaches beyond the end of the data"));
        }
        Ok(())
    }

    /// Makes do without a log: what is not `used` below `end` is held for every commit before `now`.
    pub(crate) fn rebuild(mut used: Vec<Extent>, end: u64, now: Commit) -> Result<Self> {
        let mut space = Self { log_is_lost: true, ..Self::default() };
        space.free.allocate(Extent::between(DATA_START, end))?;
        used.sort_unstable();
        let mut reached = DATA_START;
        for extent in used.into_iter().chain([Extent { offset: end, len: 0 }]) {
            if extent.offset < reached {
                return Err(Error::corrupt(format!("{extent} are used twice")));
            }
            if extent.offset > reached {
                space.held.insert(Extent::between(reached, extent.offset), Commit(0), now);
            }
            reached = extent.end();
        }
        Ok(space)
    }

    /// Whether the log must be written anew even if nothing else has changed.
    pub(crate) fn log_is_lost(&self) -> bool {
        self.log_is_lost
    }

    /// Where the file could end if the log moved into a hole.
    pub(crate) fn end_without_log(&self) -> u64 {
        let mut segments: Vec<Extent> = self.log_pages().collect();
        segments.sort_unstable();
        let mut end = self.free.tail();
        while let Some(last) = segments.pop_if(|last| last.end() == end) {
            end = self
                .free
                .hole_before(last.offset)
                .filter(|hole| hole.end() == last.offset)
                .unwrap_or(last)
                .offset;
        }
        end
    }

    fn extents(&self) -> u64 {
        (self.free.len() + self.held.len() + self.dropped.len()) as u64
    }

    fn wants(&self, checkpoint: Checkpoint) -> bool {
        let bytes = self.extents() * BYTES_PER_EXTENT;
        self.log_is_lost
            || match checkpoint {
                Checkpoint::Now => true,
                Checkpoint::IfDue => {
                    self.extents() <= FEW_EXTENTS || self.log_bytes > bytes.max(SHORT_LOG_BYTES)
                }
                Checkpoint::IfShort => bytes <= PAGE,
            }
    }

    /// What becomes of `wanted` on a full disk, where the file has only `tail_bytes` after the data.
    ///
    /// A log that only grew would use up the reserve, so it is condensed early if there is room.
    pub(crate) fn affordable(&self, wanted: Checkpoint, tail_bytes: u64) -> Checkpoint {
        let known = space_log::encode(BlobPtr::NONE, self.checkpoint()).len() as u64;
        let coming = (self.dropped.len() + self.log.len() + 8) as u64 * BYTES_PER_EXTENT;
        let len = page_ceil(stored_len(known + coming));
        let fits = len <= tail_bytes || self.free.find_hole(len, len).is_some();
        let is_wanted = matches!(wanted, Checkpoint::Now) || self.log_bytes > len;
        if fits && is_wanted { Checkpoint::Now } else { Checkpoint::IfShort }
    }

    /// About how far the next segment of the log will move the end of the data.
    pub(crate) fn room_for_segment(&self, checkpoint: Checkpoint) -> u64 {
        let changes = (self.journal.len() + self.dropped.len()) as u64;
        let extents = if self.wants(checkpoint) { self.extents() } else { changes };
        let bytes = page_ceil((extents + 8) * BYTES_PER_EXTENT);
        if self.free.find_hole(bytes, bytes).is_some() { 0 } else { bytes }
    }

    /// Ends the transaction as commit `now`, and returns the log segment that says so.
    ///
    /// The caller takes pages for it, and changes nothing else before [`Self::logged`].
    pub(crate) fn seal(&mut self, now: Commit, checkpoint: Checkpoint) -> Result<Vec<u8>> {
        let checkpoint = self.wants(checkpoint);
        if self.log_head().birth >= now {
            return Err(Error::corrupt("the space log is newer than its commit"));
        }
        if checkpoint {
            self.dropped
                .extend(self.log.drain(..).map(|segment| (pages_of(segment), segment.birth)));
            self.log_bytes = 0;
        }
        let mut dropped = std::mem::take(&mut self.dropped);
        dropped.sort_unstable();
        dropped.dedup_by(|(next, next_birth), (last, birth)| {
            let joins = last.end() == next.offset && birth == next_birth;
            last.len += if joins { next.len } else { 0 };
            joins
        });
        let holds =
            dropped.iter().map(|&(extent, birth)| Change::Hold { extent, birth, death: now });
        holds.clone().try_for_each(|hold| self.apply(hold))?;
        let journal = std::mem::take(&mut self.journal);
        Ok(if checkpoint {
            space_log::encode(BlobPtr::NONE, self.checkpoint())
        } else {
            space_log::encode(self.log_head(), journal.into_iter().chain(holds))
        })
    }

    /// Notes where the sealed segment went.
    pub(crate) fn logged(&mut self, segment: BlobPtr) {
        self.journal.clear();
        self.log_is_lost = false;
        self.push_segment(segment);
    }

    fn push_segment(&mut self, segment: BlobPtr) {
        self.log.push(segment);
        self.log_bytes += pages_of(segment).len;
    }

    fn checkpoint(&self) -> impl Iterator<Item = Change> {
        let all = Some(Extent::between(DATA_START, self.free.tail())).filter(|all| all.len > 0);
        let holds = self.held.iter().map(|held| Change::Hold {
            extent: held.extent,
            birth: held.birth,
            death: held.death,
        });
        all.map(Change::Allocate).into_iter().chain(self.free.iter().map(Change::Free)).chain(holds)
    }
}
