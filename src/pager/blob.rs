//! Reading blobs: borrowing them from the map, or copying them out with positional reads.
//!
//! A read fetches and verifies the segments that it touches and no others.

use std::ops::Range;

use super::batch::{Fetched, Need, WINDOW};
use super::pages::{Pager, mismatch};
use super::residency::Content;
use super::verified::Mark;
use crate::Result;
use crate::format::blob::{SEGMENT, Sums, pieces};
use crate::format::{BlobPtr, Extent, PAGE, checksum};
use crate::os::OutBuf;

/// From this size on, a positional read is no slower than a copy from the map.
pub(crate) const POSITIONAL_READ: usize = 32 << 10;
/// Short enough that a copy is still in the CPU's cache when it is hashed.
const COPY_STEP: u64 = 8 * SEGMENT;

/// The mark for a range of a blob: all of it, one segment or the trailer.
#[inline]
fn mark(blob: BlobPtr, extent: Extent) -> Mark {
    Mark::new(extent, blob.birth, blob.checksum)
}

#[inline]
fn whole_mark(blob: BlobPtr) -> Mark {
    mark(blob, Extent { offset: blob.offset, len: blob.len })
}

impl Pager {
    /// Whether this handle has read these whole segments before.
    #[inline]
    fn has_seen_blob(&self, blob: BlobPtr, segments: &Range<u64>) -> bool {
        self.has_seen(whole_mark(blob))
            || (blob.len > SEGMENT
                && pieces(segments.clone(), SEGMENT)
                    .all(|one| self.has_seen(mark(blob, blob.locate(&one)))))
    }

    /// The blob, if a write transaction has yet to write it out.
    #[inline]
    fn buffered(&self, blob: BlobPtr) -> Result<Option<&[u8]>> {
        let Some(uncommitted) = &self.uncommitted else { return Ok(None) };
        uncommitted.ensure_usable()?;
        Ok(uncommitted.buffered(Extent { offset: blob.offset, len: blob.len }))
    }

    /// Fails unless the store has room for the blob where its pointer says.
    pub(crate) fn ensure_inside(&self, blob: BlobPtr) -> Result<()> {
        if self.buffered(blob)?.is_none() {
            self.mapped(blob.extent())?;
        }
        Ok(())
    }

    pub(crate) fn is_committed(&self, blob: BlobPtr) -> bool {
        blob.birth <= self.committed
    }

    /// What reading a range, which lies within the blob, needs from the file first.
    #[inline]
    pub(crate) fn need(&self, blob: BlobPtr, range: Range<u64>) -> Need {
        if range.is_empty() {
            return Need::NOTHING;
        }
        let segments = blob.whole_segments(&range);
        let seen = self.has_seen_blob(blob, &segments);
        let is_verified = seen && !self.verify_blobs.applies(seen);
        let extent = if is_verified { blob.locate(&range) } else { with_trailer(blob, &segments) };
        // The rest of a long range is fetched as it is read.
        Need::new(Extent { len: extent.len.min(WINDOW), ..extent }, seen)
    }

    /// Borrows a range, which lies within the blob.
    #[inline]
    pub(crate) fn borrow(
        &self,
        blob: BlobPtr,
        range: Range<u64>,
        fetched: Fetched,
    ) -> Result<&[u8]> {
        if let Some(bytes) = self.buffered(blob)? {
            return Ok(&bytes[range.start as usize..range.end as usize]);
        }
        let part = &self.mapped(blob.extent())?[range.start as usize..range.end as usize];
        let (segments, origin) = (blob.whole_segments(&range), &self.file.origin);
        let seen = self.has_seen_blob(blob, &segments);
        if !seen || self.verify_blobs.applies(seen) {
            self.load_segments(blob, segments, seen, fetched)?;
        } else if part.len() as u64 > PAGE || origin.is_cold() {
            let extent = blob.locate(&range);
            let is_cold = match fetched {
                Fetched::Yes => origin.is_cold(),
                Fetched::No => origin.seems_cold(Content::Values, extent, true),
            };
            if is_cold {
                self.load(extent, fetched, |_| Ok(()))?;
            }
        }
        Ok(part)
    }

    /// Borrows a whole blob that is no entry's value.
    pub(crate) fn borrow_all(&self, blob: BlobPtr) -> Result<&[u8]> {
        self.borrow(blob, 0..blob.len, Fetched::No)
    }

    /// Borrows a range, which lies within the blob, if it needs no verifying and seems to be in memory.
    #[inline]
    pub(crate) fn borrow_if_warm(&self, blob: BlobPtr, range: Range<u64>) -> Option<&[u8]> {
        let (extent, origin) = (blob.locate(&range), &self.file.origin);
        // Only committed blobs are ever seen, so this one is not in a transaction's buffer.
        let is_warm = self.has_seen_blob(blob, &blob.whole_segments(&range))
            && !self.verify_blobs.applies(true)
            && !origin.is_cold()
            && (extent.len <= PAGE || !origin.seems_cold(Content::Values, extent, true));
        self.mapped(extent).ok().filter(|_| is_warm)
    }

    /// Brings an extent into memory a window at a time, and calls `then` with each window.
    fn load(
        &self,
        extent: Extent,
        fetched: Fetched,
        mut then: impl FnMut(Range<u64>) -> Result<()>,
    ) -> Result<()> {
        let origin = &self.file.origin;
        origin.note_values(extent.len);
        for window in pieces(0..extent.len, WINDOW) {
            let start = extent.offset + window.start;
            let advised =
                if window.start == 0 && fetched == Fetched::No { start } else { start + WINDOW };
            origin.advise(advised, extent.end().min(start + 2 * WINDOW).saturating_sub(advised));
            if self.is_strict || window.end - window.start > 2 * PAGE {
                self.populate(Extent::between(start, extent.offset + window.end))?;
            }
            then(window)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn load_segments(
        &self,
        blob: BlobPtr,
        segments: Range<u64>,
        seen: bool,
        fetched: Fetched,
    ) -> Result<()> {
        let extent = with_trailer(blob, &segments);
        let within_a_page = extent.offset % PAGE + extent.len <= PAGE;
        let needs_advice = fetched == Fetched::No
            && !within_a_page
            && self.file.origin.seems_cold(Content::Values, extent, seen);
        let bytes = self.mapped(blob.extent())?;
        let mut sums = None;
        self.load(extent, if needs_advice { Fetched::No } else { Fetched::Yes }, |window| {
            if !self.verify_blobs.applies(seen) {
                return Ok(());
            }
            let (start, end) = (
                (segments.start + window.start).min(segments.end),
                (segments.start + window.end).min(segments.end),
            );
            let sums = match sums {
                Some(sums) => sums,
                None => sums.insert(self.trailer(blob)?),
            };
            verify_segments(blob, sums, start, &bytes[start as usize..end as usize])
        })?;
        self.remember_segments(blob, segments);
        Ok(())
    }

    fn remember_segments(&self, blob: BlobPtr, segments: Range<u64>) {
        if segments == (0..blob.len) {
            self.remember(whole_mark(blob), blob.birth);
        } else {
            pieces(segments, SEGMENT)
                .for_each(|one| self.remember(mark(blob, blob.locate(&one)), blob.birth));
        }
    }

    /// The verified checksums of a blob's segments; none if it has only one.
    fn trailer(&self, blob: BlobPtr) -> Result<&[u8]> {
        let extent = blob.trailer();
        let bytes = self.mapped(extent)?;
        // Hashing a short trailer is quicker than looking it up.
        let is_long = extent.len >= 1024;
        if extent.len > 0 && self.verify_blobs.applies(is_long && self.has_seen(mark(blob, extent)))
        {
            if extent.len > PAGE {
                self.file.origin.fetch_if_cold(Content::Values, extent, false);
            }
            if checksum(bytes) != blob.checksum {
                return Err(mismatch("value", blob.extent()));
            }
            if is_long {
                self.remember(mark(blob, extent), blob.birth);
            }
        }
        Ok(bytes)
    }

    /// Copies out the bytes from `start` on, which lie within the blob.
    #[inline]
    pub(crate) fn read_into(
        &self,
        blob: BlobPtr,
        start: u64,
        mut out: OutBuf<'_>,
        fetched: Fetched,
    ) -> Result<()> {
        let range = start..start + out.len() as u64;
        if out.len() < POSITIONAL_READ || self.buffered(blob)?.is_some() {
            out.copy_from(self.borrow(blob, range, fetched)?);
            Ok(())
        } else if range == (0..blob.len) {
            BlobReader::new(self, blob, fetched)?.read(out)
        } else {
            self.read_part(blob, range, out)
        }
    }

    fn read_part(&self, blob: BlobPtr, range: Range<u64>, out: OutBuf<'_>) -> Result<()> {
        let origin = &self.file.origin;
        self.mapped(blob.extent())?;
        if !self.verify_blobs.applies(self.has_seen_blob(blob, &blob.whole_segments(&range))) {
            return origin.read(blob.offset + range.start, out).map(drop);
        }
        // Whole segments are verified in the copy. Those that the range cuts are read from the map.
        let inner_end =
            if range.end == blob.len { range.end } else { range.end - range.end % SEGMENT };
        let inner = range.start.next_multiple_of(SEGMENT).min(inner_end)..inner_end;
        let (mut head, rest) = out.split_at((inner.start - range.start) as usize);
        let (middle, mut tail) = rest.split_at((inner.end - inner.start) as usize);
        head.copy_from(self.borrow(blob, range.start..inner.start, Fetched::No)?);
        let sums = self.trailer(blob)?;
        for (step, out) in pieces(inner.clone(), WINDOW).zip(middle.chunks(WINDOW as usize)) {
            let verify = |bytes: &[u8]| verify_segments(blob, sums, step.start, bytes);
            origin.read_verified(blob.offset + step.start, out, verify)?;
        }
        if tail.len() > 0 {
            tail.copy_from(self.borrow(blob, inner.end..range.end, Fetched::No)?);
        }
        self.remember_segments(blob, inner);
        Ok(())
    }
}

/// Where whole segments lie, with the trailer if it comes right after them.
#[inline]
fn with_trailer(blob: BlobPtr, segments: &Range<u64>) -> Extent {
    let extent = blob.locate(segments);
    if segments.end == blob.len {
        Extent::between(extent.offset, blob.trailer().end())
    } else {
        extent
    }
}

/// `bytes` are the segments from `start` on.
fn verify_segments(blob: BlobPtr, trailer: &[u8], start: u64, bytes: &[u8]) -> Result<()> {
    let sums = trailer.as_chunks::<8>().0;
    for (index, segment) in ((start / SEGMENT) as usize..).zip(bytes.chunks(SEGMENT as usize)) {
        if checksum(segment)
            != sums.get(index).map_or(blob.checksum, |&sum| u64::from_le_bytes(sum))
        {
            return Err(mismatch("value", blob.extent()));
        }
    }
    Ok(())
}

/// Copies a whole blob out in order, without touching the map. It is verified by the last read.
pub(crate) struct BlobReader<'a> {
    pager: &'a Pager,
    blob: BlobPtr,
    done: u64,
    advised: u64,
    seen: bool,
    sums: Sums,
}

impl<'a> BlobReader<'a> {
    pub(crate) fn new(pager: &'a Pager, blob: BlobPtr, fetched: Fetched) -> Result<Self> {
        pager.ensure_inside(blob)?;
        let (seen, origin) = (pager.has_seen(whole_mark(blob)), &pager.file.origin);
        let advised = if fetched == Fetched::Yes { WINDOW } else { 0 };
        // A read of one step fetches its bytes in one request by itself, so a sample will do.
        let is_long = blob.len > COPY_STEP;
        let needs_advice = advised < blob.len
            && origin.seems_cold(
                Content::Values,
                blob.locate(&(advised..blob.len)),
                seen || !is_long,
            )
            && is_long;
        origin.note_values(blob.len);
        let advised = if needs_advice { advised } else { blob.len };
        Ok(Self { pager, blob, done: 0, advised, seen, sums: Sums::default() })
    }

    /// Reads on. `out` takes a whole number of segments, or all that is left.
    pub(crate) fn read(&mut self, mut out: OutBuf<'_>) -> Result<()> {
        let Self { pager, blob, .. } = *self;
        if let Some(bytes) = pager.buffered(blob)? {
            out.copy_from(&bytes[self.done as usize..][..out.len()]);
            self.done += out.len() as u64;
            return Ok(());
        }
        let (verify, origin) = (pager.verify_blobs.applies(self.seen), &pager.file.origin);
        for step in out.chunks(COPY_STEP as usize) {
            if self.advised < blob.len.min(self.done + WINDOW) {
                let len = WINDOW.min(blob.len - self.advised);
                origin.advise(blob.offset + self.advised, len);
                self.advised += len;
            }
            let offset = blob.offset + self.done;
            self.done += step.len() as u64;
            if verify {
                origin.read_verified(offset, step, |bytes| {
                    self.sums.add(bytes);
                    Ok(())
                })?;
            } else {
                origin.read(offset, step)?;
            }
        }
        if self.done == blob.len {
            if verify && !self.is_sound()? {
                return Err(mismatch("value", blob.extent()));
            }
            pager.remember(whole_mark(blob), blob.birth);
        }
        Ok(())
    }

    /// Reads it through in bounded memory, and tells `progress` the length of each piece.
    pub(crate) fn verify(
        mut self,
        buffer: &mut Vec<u8>,
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        buffer.resize(buffer.len().max(self.blob.len.min(COPY_STEP) as usize), 0);
        pieces(0..self.blob.len, COPY_STEP).try_for_each(|piece| {
            let len = piece.end - piece.start;
            self.pager.named(self.read((&mut buffer[..len as usize]).into()))?;
            progress(len)
        })
    }

    /// The pointer's checksum proves the bytes. Only a check cares about the stored trailer too.
    fn is_sound(&self) -> Result<bool> {
        let mut sound = self.sums.checksum() == self.blob.checksum;
        if self.pager.is_strict {
            let mut stored = vec![0; self.sums.trailer().len()];
            self.pager
                .file
                .origin
                .read(self.blob.trailer().offset, stored.as_mut_slice().into())?;
            sound &= stored == self.sums.trailer();
        }
        Ok(sound)
    }
}
