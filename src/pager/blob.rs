//! Borrowing blobs from the map.
//!
//! A read fetches and verifies the segments that it touches and no others.

use std::ops::Range;

use super::need::{Fetched, Need, WINDOW};
use super::pages::{Pager, mismatch};
use super::residency::Content;
use super::verified::Mark;
use crate::Result;
use crate::format::blob::{SEGMENT, pieces};
use crate::format::{BlobPtr, Extent, PAGE, checksum};
use crate::os::cpu_prefetch;

/// The mark for a range of a blob: all of it, one segment or the trailer.
#[inline]
fn mark(blob: BlobPtr, extent: Extent) -> Mark {
    Mark::new(extent, blob.birth, blob.checksum)
}

#[inline]
pub(super) fn whole_mark(blob: BlobPtr) -> Mark {
    mark(blob, Extent { offset: blob.offset, len: blob.len })
}

impl Pager {
    /// Whether this handle has read these whole segments before.
    #[inline]
    pub(super) fn has_seen_blob(&self, blob: BlobPtr, segments: &Range<u64>) -> bool {
        self.has_seen(whole_mark(blob))
            || (blob.len > SEGMENT
                && pieces(segments.clone(), SEGMENT)
                    .all(|one| self.has_seen(mark(blob, blob.locate(&one)))))
    }

    /// The blob, if a write transaction has yet to write it out.
    #[inline]
    pub(super) fn buffered(&self, blob: BlobPtr) -> Result<Option<&[u8]>> {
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
        let is_verified = seen && !self.verify_blobs.applies(seen) && !self.reads_directly();
        let extent = if is_verified { blob.locate(&range) } else { with_trailer(blob, &segments) };
        // The rest of a long range is fetched as it is read.
        let extent = Extent { len: extent.len.min(WINDOW), ..extent };
        Need { extent, seen, is_durable: blob.birth <= self.durable }
    }

    /// Starts the CPU on the first bytes of a read that is about to come. It finds the rest itself.
    #[inline]
    pub(crate) fn prefetch_start(&self, need: Need) {
        let start = Extent { len: need.extent.len.min(256), ..need.extent };
        cpu_prefetch(self.try_mapped(start).unwrap_or_default());
    }

    /// Borrows a range, which lies within the blob.
    #[inline]
    pub(crate) fn borrow(
        &self,
        blob: BlobPtr,
        range: Range<u64>,
        fetched: Fetched<'_>,
    ) -> Result<&[u8]> {
        if let Some(bytes) = self.buffered(blob)? {
            return Ok(&bytes[range.start as usize..range.end as usize]);
        }
        let part = &self.mapped(blob.extent())?[range.start as usize..range.end as usize];
        let (segments, origin) = (blob.whole_segments(&range), &self.file.origin);
        let seen = self.has_seen_blob(blob, &segments);
        if !seen || self.verify_blobs.applies(seen) {
            if let Some(remote) = &origin.remote {
                return self.borrow_remote(remote, blob, range);
            }
            self.load_segments(blob, segments, seen, fetched)?;
        } else if part.len() as u64 > PAGE || origin.is_cold() {
            let extent = blob.locate(&range);
            let is_cold = if fetched.is_advised() {
                origin.is_cold()
            } else {
                origin.seems_cold(Content::Values, extent, true)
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
        fetched: Fetched<'_>,
        mut then: impl FnMut(Range<u64>) -> Result<()>,
    ) -> Result<()> {
        let origin = &self.file.origin;
        origin.note_values(extent.len);
        for window in pieces(0..extent.len, WINDOW) {
            let start = extent.offset + window.start;
            let advised =
                if window.start == 0 && !fetched.is_advised() { start } else { start + WINDOW };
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
        fetched: Fetched<'_>,
    ) -> Result<()> {
        let extent = with_trailer(blob, &segments);
        let within_a_page = extent.offset % PAGE + extent.len <= PAGE;
        let needs_advice = !fetched.is_advised()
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

    pub(super) fn remember_segments(&self, blob: BlobPtr, segments: Range<u64>) {
        if segments == (0..blob.len) {
            self.remember(whole_mark(blob), blob.birth);
        } else {
            pieces(segments, SEGMENT)
                .for_each(|one| self.remember(mark(blob, blob.locate(&one)), blob.birth));
        }
    }

    /// The verified checksums of a blob's segments; none if it has only one.
    pub(super) fn trailer(&self, blob: BlobPtr) -> Result<&[u8]> {
        let extent = blob.trailer();
        let bytes = self.mapped(extent)?;
        // Hashing a short trailer is quicker than looking it up.
        let is_long = extent.len >= 1024;
        if extent.len > 0 && self.verify_blobs.applies(is_long && self.has_seen(mark(blob, extent)))
        {
            if let Some(remote) = &self.file.origin.remote {
                return Ok(self.load_remote_index(remote, ("value", extent), blob.checksum)?.bytes);
            }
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
}

/// Where whole segments lie, with the trailer if it comes right after them.
#[inline]
pub(super) fn with_trailer(blob: BlobPtr, segments: &Range<u64>) -> Extent {
    let extent = blob.locate(segments);
    if segments.end == blob.len {
        Extent::between(extent.offset, blob.trailer().end())
    } else {
        extent
    }
}

/// `bytes` are the segments from `start` on.
pub(super) fn verify_segments(
    blob: BlobPtr,
    trailer: &[u8],
    start: u64,
    bytes: &[u8],
) -> Result<()> {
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
