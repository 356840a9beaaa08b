//! A range of a blob that is read past the page cache. Each segment is verified before it is shown.

use std::ops::Range;

use super::blob::{verify_segments, with_trailer};
use super::need::Fetched;
use super::pages::{Pager, mismatch};
use super::stream::DirectStream;
use crate::format::blob::SEGMENT;
use crate::format::{BlobPtr, checksum};
use crate::os::OutBuf;
use crate::remote::Remote;
use crate::{ErrorKind, Result};

/// Short enough that it is still in the CPU's cache when it is copied.
const VERIFY_STEP: u64 = 2 * SEGMENT;

pub(super) struct DirectBlob<'a> {
    pager: &'a Pager,
    blob: BlobPtr,
    stream: DirectStream<'a>,
    /// The next byte to show, and the end of the segments that have passed.
    position: u64,
    verified: u64,
    end: u64,
}

impl<'a> DirectBlob<'a> {
    /// Nothing, if the range, which lies within the blob, is to come through the cache.
    #[inline(never)]
    pub(super) fn new(
        pager: &'a Pager,
        blob: BlobPtr,
        range: Range<u64>,
        fetched: Fetched<'a>,
    ) -> Option<Self> {
        pager.mapped(blob.extent()).ok()?;
        let (position, end, segments) = (range.start, range.end, blob.whole_segments(&range));
        let need = pager.need(blob, range);
        let stream = pager.file.origin.stream(need, with_trailer(blob, &segments), fetched)?;
        Some(Self { pager, blob, stream, position, verified: segments.start, end })
    }

    /// A range of a remote blob that the cache has no room for.
    pub(super) fn past_the_cache(
        pager: &'a Pager,
        remote: &'a Remote,
        blob: BlobPtr,
        range: &Range<u64>,
    ) -> Self {
        let segments = blob.whole_segments(range);
        let stream = DirectStream::past_the_cache(remote, with_trailer(blob, &segments));
        Self {
            pager,
            blob,
            stream,
            position: range.start,
            verified: segments.start,
            end: range.end,
        }
    }

    /// The next bytes of the range: at least one, and at most `len`, which are left.
    pub(super) fn take(&mut self, len: u64) -> Result<&[u8]> {
        let Self { pager, blob, position, end, .. } = *self;
        if let Err(error) = self.advance(len) {
            let remote = pager.file.origin.remote.as_deref();
            let remote = remote.filter(|_| error.kind() == ErrorKind::Corruption).ok_or(error)?;
            *self = Self::past_the_cache(pager, remote, blob, &(position..end));
            self.advance(len).map_err(|error| remote.explain(error))?;
        }
        let piece = self.stream.piece_at(blob.offset + position)?;
        Ok(piece.get(blob.locate(&(position..self.position))).expect("the piece has been verified"))
    }

    /// Moves past the next bytes, and verifies them.
    fn advance(&mut self, len: u64) -> Result<()> {
        let Self { pager, blob, position, .. } = *self;
        let piece = self.stream.piece_at(blob.offset + position)?;
        let of_blob = |range: Range<u64>| {
            piece.get(blob.locate(&range)).expect("a piece holds whole segments")
        };
        self.position = (position + len).min(piece.end() - blob.offset);
        if self.position > self.verified && pager.verify_blobs.applies(false) {
            let sums = match piece.get(blob.trailer()) {
                Some(sums) if sums.is_empty() || checksum(sums) == blob.checksum => sums,
                Some(_) => return Err(mismatch("value", blob.extent())),
                None => pager.trailer(blob)?,
            };
            let end = self.position.next_multiple_of(SEGMENT).min(blob.len);
            verify_segments(blob, sums, self.verified, of_blob(self.verified..end))?;
            self.verified = end;
        }
        Ok(())
    }

    /// Copies out the next bytes of the range.
    pub(super) fn read(&mut self, mut out: OutBuf<'_>) -> Result<()> {
        while out.len() > 0 {
            let bytes = self.take(VERIFY_STEP.min(out.len() as u64))?;
            let (mut now, later) = out.split_at(bytes.len());
            now.copy_from(bytes);
            out = later;
        }
        Ok(())
    }
}
