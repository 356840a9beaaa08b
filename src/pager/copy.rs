//! Copying blobs out: from the map, with positional reads, or past the page cache.

use std::ops::Range;

use super::blob::{verify_segments, whole_mark};
use super::direct_blob::DirectBlob;
use super::need::{Fetched, WINDOW};
use super::pages::{Pager, mismatch};
use super::remote::fill_blob;
use super::residency::Content;
use crate::format::BlobPtr;
use crate::format::blob::{SEGMENT, Sums, pieces};
use crate::os::OutBuf;
use crate::{Error, ErrorKind, Result};

/// From this size on, a positional read is no slower than a copy from the map.
pub(crate) const POSITIONAL_READ: usize = 32 << 10;
/// Short enough that a copy is still in the CPU's cache when it is hashed.
const COPY_STEP: u64 = 8 * SEGMENT;

impl Pager {
    #[inline]
    fn direct<'a>(
        &'a self,
        blob: BlobPtr,
        range: Range<u64>,
        fetched: Fetched<'a>,
    ) -> Result<Option<DirectBlob<'a>>> {
        let origin = &self.file.origin;
        let may_be_direct = origin.may_stream(fetched) && !range.is_empty();
        let direct =
            if may_be_direct { DirectBlob::new(self, blob, range.clone(), fetched) } else { None };
        match &origin.remote {
            Some(remote) if direct.is_none() && !range.is_empty() => {
                self.ensure_inside(blob)?;
                let is_cached = fill_blob(remote, blob, &range)?;
                Ok((!is_cached).then(|| DirectBlob::past_the_cache(self, remote, blob, &range)))
            }
            _ => Ok(direct),
        }
    }

    /// Shows `visit` a range, which lies within the blob, so that it can decode or scatter it.
    #[inline]
    pub(crate) fn visit<T>(
        &self,
        blob: BlobPtr,
        range: Range<u64>,
        fetched: Fetched<'_>,
        visit: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let Some(mut direct) = self.direct(blob, range.clone(), fetched)? else {
            return self.borrow(blob, range, fetched).map(visit);
        };
        let len = (range.end - range.start) as usize;
        let first = direct.take(len as u64)?;
        if first.len() == len {
            return Ok(visit(first));
        }
        let mut all = Vec::new();
        all.try_reserve_exact(len).map_err(|_| {
            Error::new(ErrorKind::OutOfMemory, format!("{len} bytes do not fit in memory"))
        })?;
        all.extend_from_slice(first);
        while all.len() < len {
            all.extend_from_slice(direct.take((len - all.len()) as u64)?);
        }
        Ok(visit(&all))
    }

    /// Copies out the bytes from `start` on, which lie within the blob.
    #[inline]
    pub(crate) fn read_into(
        &self,
        blob: BlobPtr,
        start: u64,
        mut out: OutBuf<'_>,
        fetched: Fetched<'_>,
    ) -> Result<()> {
        let range = start..start + out.len() as u64;
        if let Some(mut direct) = self.direct(blob, range.clone(), fetched)? {
            return direct.read(out);
        }
        if out.len() >= POSITIONAL_READ && self.buffered(blob)?.is_none() {
            let all = out.part(0..out.len());
            let read = if range == (0..blob.len) {
                BlobReader::cached(self, blob, fetched)?.read(all)
            } else {
                self.read_part(blob, range.clone(), all)
            };
            // Borrowing fetches again what the cache of a remote store has wrong.
            let is_damaged = matches!(&read, Err(error) if error.kind() == ErrorKind::Corruption);
            if !is_damaged || self.file.origin.remote.is_none() {
                return read;
            }
        }
        out.copy_from(self.borrow(blob, range, fetched)?);
        Ok(())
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

/// Copies a whole blob out in order, without touching the map. It is verified by the last read.
pub(crate) struct BlobReader<'a> {
    pager: &'a Pager,
    blob: BlobPtr,
    done: u64,
    advised: u64,
    seen: bool,
    sums: Sums,
    direct: Option<Box<DirectBlob<'a>>>,
}

impl<'a> BlobReader<'a> {
    pub(crate) fn new(pager: &'a Pager, blob: BlobPtr, fetched: Fetched<'a>) -> Result<Self> {
        match pager.direct(blob, 0..blob.len, fetched)?.map(Box::new) {
            // What has been handed out cannot be taken back, so the cache is put right first.
            None if pager.file.origin.remote.is_some() => {
                pager.borrow_all(blob).and_then(|_| Self::cached(pager, blob, fetched))
            }
            None => Self::cached(pager, blob, fetched),
            direct => Ok(Self {
                pager,
                blob,
                done: 0,
                advised: 0,
                seen: false,
                sums: Sums::default(),
                direct,
            }),
        }
    }

    fn cached(pager: &'a Pager, blob: BlobPtr, fetched: Fetched<'_>) -> Result<Self> {
        pager.ensure_inside(blob)?;
        let (seen, origin) = (pager.has_seen(whole_mark(blob)), &pager.file.origin);
        let advised = if fetched.is_advised() { WINDOW } else { 0 };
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
        Ok(Self { pager, blob, done: 0, advised, seen, sums: Sums::default(), direct: None })
    }

    /// Reads on. `out` takes a whole number of segments, or all that is left.
    pub(crate) fn read(&mut self, mut out: OutBuf<'_>) -> Result<()> {
        let Self { pager, blob, .. } = *self;
        if let Some(direct) = &mut self.direct {
            return direct.read(out);
        }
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
