//! An entry that has been found but whose value has not been read.

use std::fmt;
use std::ops::Range;

use super::Pair;
use super::blob::{Fetched, WINDOW, with_trailer};
use super::source::Source;
use crate::error::Printable;
use crate::format::{BlobPtr, Cell, Extent, Payload};
use crate::os::Content;
use crate::{Error, ErrorKind, Result};

/// An entry's key, and the means to read its value in whole or in part.
///
/// Finding it touches none of the value's pages.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(crate) source: &'a Source,
    key: &'a [u8],
    pub(crate) payload: Payload<'a>,
}

/// Equal only for the same committed bytes in the same store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValueId(BlobPtr);

impl<'a> Value<'a> {
    #[inline]
    pub(crate) fn new(source: &'a Source, cell: Cell<'a>) -> Result<Self> {
        let payload = cell.value()?;
        // Callers allocate by the length, so it must be one that the store has room for.
        if let Payload::Blob(blob) = payload
            && blob.len > source.limit()
            && source.buffered(blob)?.is_none()
        {
            source.mapped(blob.extent())?;
        }
        Ok(Self { source, key: cell.key, payload })
    }

    /// The entry's key.
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    /// The value's length in bytes.
    #[inline]
    pub fn len(&self) -> u64 {
        match self.payload {
            Payload::Inline(bytes) => bytes.len() as u64,
            Payload::Blob(blob) => blob.len,
        }
    }

    /// Whether the value has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Lends the whole value.
    #[inline]
    pub fn bytes(&self) -> Result<&'a [u8]> {
        self.lend(0..self.len(), Fetched::No)
    }

    /// Lends a range of the value, cut off at its end. Only the 32 KiB segments in it are read.
    #[inline]
    pub fn part(&self, range: Range<u64>) -> Result<&'a [u8]> {
        match self.clip(range) {
            range if range.is_empty() => Ok(&[]),
            range => self.lend(range, Fetched::No),
        }
    }

    /// Fills `out` with the bytes from `offset` on. A long copy does not add to the resident size.
    #[inline]
    pub fn read_into(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        if offset.checked_add(out.len() as u64).is_none_or(|end| end > self.len()) {
            let message = format!(
                "cannot read {} bytes at offset {offset} of a value of {}",
                out.len(),
                self.len()
            );
            return Err(self.about(Error::new(ErrorKind::OutOfBounds, message)));
        }
        match self.payload {
            Payload::Inline(bytes) => out.copy_from_slice(&bytes[offset as usize..][..out.len()]),
            Payload::Blob(blob) => {
                self.source.blob_into(blob, offset, out).map_err(|error| self.about(error))?;
            }
        }
        Ok(())
    }

    /// Starts reading the value from the disk, or the first 8 MiB of it. Costs nothing if it is in memory.
    ///
    /// It waits only where it goes on with a long read in file order.
    #[inline]
    pub fn prefetch(&self) {
        self.prefetch_part(0..self.len());
    }

    /// As [`prefetch`](Self::prefetch), for a range of the value.
    #[inline]
    pub fn prefetch_part(&self, range: Range<u64>) {
        if let Some((extent, seen)) = self.extent_to_fetch(range) {
            self.source.file.data.fetch_if_cold(Content::Values, extent.offset, extent.len, !seen);
        }
    }

    /// Whether reading the value is unlikely to wait for the disk or for a checksum.
    #[inline]
    #[doc(hidden)]
    pub fn is_warm(&self) -> bool {
        self.extent_to_fetch(0..self.len())
            .is_none_or(|(_, seen)| seen && !self.source.file.data.is_cold())
    }

    /// What reading `range` needs from the file first, and whether this handle has read it before.
    #[inline]
    pub(super) fn extent_to_fetch(&self, range: Range<u64>) -> Option<(Extent, bool)> {
        let (Payload::Blob(blob), range) = (self.payload, self.clip(range)) else { return None };
        let segments = blob.whole_segments(&range);
        let seen = self.source.has_seen_blob(blob, &segments);
        let extent = if seen { blob.locate(&range) } else { with_trailer(blob, &segments) };
        (!range.is_empty()).then_some((Extent { len: extent.len.min(WINDOW), ..extent }, seen))
    }

    /// Nothing for a value that sits in its leaf or is not committed yet.
    pub(crate) fn identity(&self) -> Option<ValueId> {
        match self.payload {
            Payload::Blob(blob) if blob.birth <= self.source.committed => Some(ValueId(blob)),
            _ => None,
        }
    }

    /// Lends a range that lies within the value, unless that may wait for the disk or a checksum.
    #[inline]
    pub(crate) fn warm_part(&self, range: Range<u64>) -> Option<&'a [u8]> {
        match self.payload {
            Payload::Inline(bytes) => bytes.get(range.start as usize..range.end as usize),
            Payload::Blob(blob) => self.source.warm_blob_part(blob, range),
        }
    }

    /// Lends a range that lies within the value, for a caller that has prefetched it.
    #[inline]
    pub(crate) fn fetched_part(&self, range: Range<u64>) -> Result<&'a [u8]> {
        self.lend(range, Fetched::Yes)
    }

    /// The key and value, for a caller that has prefetched.
    #[inline]
    pub(super) fn fetched_pair(&self) -> Result<Pair<'a>> {
        Ok((self.key, self.lend(0..self.len(), Fetched::Yes)?))
    }

    #[inline]
    fn clip(&self, range: Range<u64>) -> Range<u64> {
        let end = range.end.min(self.len());
        range.start.min(end)..end
    }

    #[inline]
    fn lend(&self, range: Range<u64>, fetched: Fetched) -> Result<&'a [u8]> {
        match self.payload {
            Payload::Inline(bytes) => Ok(&bytes[range.start as usize..range.end as usize]),
            Payload::Blob(blob) => {
                self.source.blob_part(blob, range, fetched).map_err(|error| self.about(error))
            }
        }
    }

    #[cold]
    fn about(&self, error: Error) -> Error {
        error
            .context(format_args!("key \"{}\"", Printable(self.key)))
            .in_file(self.source.file.path())
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value")
            .field("key", &format_args!("\"{}\"", Printable(self.key)))
            .field("len", &self.len())
            .finish()
    }
}
