//! Reading blobs: lending them from the map, or copying them out with positional reads.
//!
//! A read fetches and verifies the segments that it touches and no others.

use std::ops::Range;

use super::source::{Source, mismatch};
use crate::format::blob::{SEGMENT, Sums, pieces};
use crate::format::{BlobPtr, Extent, PAGE, checksum};
use crate::os::Content;
use crate::store::file::Mark;
use crate::{Error, Result};

/// A long read is fetched this far ahead, so that it does not push its own start out of memory.
pub(super) const WINDOW: u64 = 8 << 20;
/// From this size on, a positional read is no slower than a copy from the map.
const POSITIONAL_READ: u64 = 32 << 10;

/// Whether the caller has already asked the disk for the bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fetched {
    Yes,
    No,
}

/// The mark for a range of a blob: all of it, one segment or the trailer.
#[inline]
fn mark(blob: BlobPtr, extent: Extent) -> Mark {
    Mark::new(extent, blob.birth, blob.checksum)
}

#[inline]
fn whole_mark(blob: BlobPtr) -> Mark {
    mark(blob, Extent { offset: blob.offset, len: blob.len })
}

impl Source {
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
        let Some(own) = &self.own else { return Ok(None) };
        own.ensure_usable()?;
        Ok(own.buffered(Extent { offset: blob.offset, len: blob.len }))
    }

    /// Lends a range, which lies within the blob.
    #[inline]
    pub(super) fn blob_part(
        &self,
        blob: BlobPtr,
        range: Range<u64>,
        fetched: Fetched,
    ) -> Result<&[u8]> {
        if let Some(bytes) = self.buffered(blob)? {
            return Ok(&bytes[range.start as usize..range.end as usize]);
        }
        let part = &self.mapped(blob.extent())?[range.start as usize..range.end as usize];
        let segments = blob.whole_segments(&range);
        let seen = self.has_seen_blob(blob, &segments);
        if !seen || self.must_verify(seen) {
            self.load_segments(blob, segments, seen, fetched)?;
        } else if part.len() as u64 > PAGE || self.file.data.is_cold() {
            let extent = blob.locate(&range);
            let data = &self.file.data;
            if if fetched == Fetched::Yes {
                data.is_cold()
            } else {
                data.seems_cold(extent.offset, extent.len, false)
            } {
                self.load(extent, fetched, |_| Ok(()))?;
            }
        }
        Ok(part)
    }

    /// Lends a range, which lies within the blob, if it needs no verifying and seems to be in memory.
    #[inline]
    pub(super) fn warm_blob_part(&self, blob: BlobPtr, range: Range<u64>) -> Option<&[u8]> {
        let (extent, data) = (blob.locate(&range), &self.file.data);
        // Only committed blobs are ever seen, so this one is not in a transaction's buffer.
        let is_warm = self.has_seen_blob(blob, &blob.whole_segments(&range))
            && !self.must_verify(true)
            && !data.is_cold()
            && (extent.len <= PAGE || !data.seems_cold(extent.offset, extent.len, false));
        self.mapped(extent).ok().filter(|_| is_warm)
    }

    /// Brings an extent into memory a window at a time, and calls `then` with each window.
    fn load(
        &self,
        extent: Extent,
        fetched: Fetched,
        mut then: impl FnMut(Range<u64>) -> Result<()>,
    ) -> Result<()> {
        self.file.data.note_values(extent.len);
        for window in pieces(0..extent.len, WINDOW) {
            let start = extent.offset + window.start;
            let advised =
                if window.start == 0 && fetched == Fetched::No { start } else { start + WINDOW };
            self.file
                .data
                .advise(advised, extent.end().min(start + 2 * WINDOW).saturating_sub(advised));
            if self.careful || window.end - window.start > 2 * PAGE {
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
            && self.file.data.seems_cold(extent.offset, extent.len, !seen);
        let bytes = self.mapped(blob.extent())?;
        let mut sums = None;
        self.load(extent, if needs_advice { Fetched::No } else { Fetched::Yes }, |window| {
            if !self.must_verify(seen) {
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
        if extent.len > 0 && self.must_verify(is_long && self.has_seen(mark(blob, extent))) {
            if extent.len > PAGE {
                self.file.data.fetch_if_cold(Content::Values, extent.offset, extent.len, true);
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
    pub(super) fn blob_into(&self, blob: BlobPtr, start: u64, out: &mut [u8]) -> Result<()> {
        let range = start..start + out.len() as u64;
        if (out.len() as u64) < POSITIONAL_READ || self.buffered(blob)?.is_some() {
            out.copy_from_slice(self.blob_part(blob, range, Fetched::No)?);
            return Ok(());
        }
        if range == (0..blob.len) {
            return BlobReader::new(self, blob)?.read(out);
        }
        self.mapped(blob.extent())?;
        if !self.must_verify(self.has_seen_blob(blob, &blob.whole_segments(&range))) {
            return self.read_extent(blob.offset + start, out);
        }
        // Whole segments are verified in the copy. Those that the range cuts are read from the map.
        let inner_end =
            if range.end == blob.len { range.end } else { range.end - range.end % SEGMENT };
        let inner = start.next_multiple_of(SEGMENT).min(inner_end)..inner_end;
        let (head, rest) = out.split_at_mut((inner.start - start) as usize);
        let (middle, tail) = rest.split_at_mut((inner.end - inner.start) as usize);
        head.copy_from_slice(self.blob_part(blob, start..inner.start, Fetched::No)?);
        self.read_extent(blob.offset + inner.start, middle)?;
        verify_segments(blob, self.trailer(blob)?, inner.start, middle)?;
        if !tail.is_empty() {
            tail.copy_from_slice(self.blob_part(blob, inner.end..range.end, Fetched::No)?);
        }
        self.remember_segments(blob, inner);
        Ok(())
    }

    pub(crate) fn read_extent(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let extent = Extent { offset, len: out.len() as u64 };
        self.file
            .data
            .read_exact_at(out, offset)
            .map_err(|error| Error::io(format_args!("read {extent}"), error))
    }

    /// Lends a whole blob that is no entry's value.
    pub(crate) fn blob(&self, blob: BlobPtr) -> Result<&[u8]> {
        self.blob_part(blob, 0..blob.len, Fetched::No)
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
    source: &'a Source,
    blob: BlobPtr,
    done: u64,
    advised: u64,
    seen: bool,
    sums: Sums,
}

impl<'a> BlobReader<'a> {
    /// Short enough that the copy is still in the CPU's cache when it is hashed.
    const STEP: u64 = 8 * SEGMENT;

    pub(crate) fn new(source: &'a Source, blob: BlobPtr) -> Result<Self> {
        if source.buffered(blob)?.is_none() {
            source.mapped(blob.extent())?;
        }
        let seen = source.has_seen(whole_mark(blob));
        // A read of one step fetches its bytes in one request by itself, so a sample will do.
        let is_long = blob.len > Self::STEP;
        let data = &source.file.data;
        let needs_advice = data.seems_cold(blob.offset, blob.len, is_long && !seen) && is_long;
        data.note_values(blob.len);
        Ok(Self {
            source,
            blob,
            done: 0,
            advised: if needs_advice { 0 } else { blob.len },
            seen,
            sums: Sums::default(),
        })
    }

    /// Reads on. `out` takes a whole number of segments, or all that is left.
    pub(crate) fn read(&mut self, out: &mut [u8]) -> Result<()> {
        let Self { source, blob, .. } = *self;
        if let Some(bytes) = source.buffered(blob)? {
            out.copy_from_slice(&bytes[self.done as usize..][..out.len()]);
            self.done += out.len() as u64;
            return Ok(());
        }
        let verify = source.must_verify(self.seen);
        for step in out.chunks_mut(Self::STEP as usize) {
            if self.advised < blob.len.min(self.done + WINDOW) {
                let len = WINDOW.min(blob.len - self.advised);
                source.file.data.advise(blob.offset + self.advised, len);
                self.advised += len;
            }
            source.read_extent(blob.offset + self.done, step)?;
            self.done += step.len() as u64;
            if verify {
                self.sums.add(step);
            }
        }
        if self.done == blob.len {
            if verify && !self.is_sound()? {
                return Err(mismatch("value", blob.extent()));
            }
            source.remember(whole_mark(blob), blob.birth);
        }
        Ok(())
    }

    /// The pointer's checksum proves the bytes. Only a check cares about the stored trailer too.
    fn is_sound(&self) -> Result<bool> {
        let mut sound = self.sums.checksum() == self.blob.checksum;
        if self.source.careful {
            let mut stored = vec![0; self.sums.trailer().len()];
            self.source.read_extent(self.blob.trailer().offset, &mut stored)?;
            sound &= stored == self.sums.trailer();
        }
        Ok(sound)
    }
}
