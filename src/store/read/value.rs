//! An entry that has been found but whose value has not been read.

use std::fmt;
use std::ops::Range;

use crate::error::Printable;
use crate::format::{BlobPtr, Cell, Payload};
use crate::os::OutBuf;
use crate::pager::{BlobReader, Content, Fetched, Need, Pager, read_across};
use crate::{Error, ErrorKind, Result};

/// A key and its value.
pub(super) type Pair<'a> = (&'a [u8], &'a [u8]);

/// A batch gives its caller the chance to stop it after so many values, and so many bytes of one.
const VALUES_BETWEEN_CHECKS: usize = 16;
const BYTES_BETWEEN_CHECKS: usize = 64 << 20;

/// An entry's key, and the means to read its value in whole or in part.
///
/// Finding it touches none of the value's pages.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.put("video", vec![7; 1 << 20])?;
///
/// let video = txn.find("video")?.unwrap();
/// let mut frame = [0; 4096];
/// video.read_into(video.len() - 4096, &mut frame)?;
/// assert_eq!(video.part(0..4096)?, frame);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(crate) pager: &'a Pager,
    key: &'a [u8],
    pub(crate) payload: Payload<'a>,
}

/// Equal only for the same committed bytes in the same store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValueId(BlobPtr);

impl<'a> Value<'a> {
    #[inline]
    pub(crate) fn new(pager: &'a Pager, cell: Cell<'a>) -> Result<Self> {
        let payload = cell.value()?;
        // Callers allocate by the length, so it must be one that the store has room for.
        if let Payload::Blob(blob) = payload
            && blob.len > pager.limit()
        {
            pager.ensure_inside(blob)?;
        }
        Ok(Self { pager, key: cell.key, payload })
    }

    /// An entry of this snapshot that has been found before.
    #[inline]
    pub(crate) fn of_blob(pager: &'a Pager, key: &'a [u8], blob: BlobPtr) -> Self {
        Self { pager, key, payload: Payload::Blob(blob) }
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

    /// Borrows the whole value.
    #[inline]
    pub fn bytes(&self) -> Result<&'a [u8]> {
        self.borrow(0..self.len(), Fetched::No)
    }

    /// Borrows a range of the value, cut off at its end. Only the 32 KiB segments in it are read.
    #[inline]
    pub fn part(&self, range: Range<u64>) -> Result<&'a [u8]> {
        match self.clip(range) {
            range if range.is_empty() => Ok(&[]),
            range => self.borrow(range, Fetched::No),
        }
    }

    /// Fills `out` with the bytes from `offset` on. A long copy does not add to the resident size.
    #[inline]
    pub fn read_into(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.read_at(offset, out.into())
    }

    /// As [`read_into`](Self::read_into). For the binding.
    #[inline]
    #[doc(hidden)]
    pub fn read_at(&self, offset: u64, out: OutBuf<'_>) -> Result<()> {
        if offset.checked_add(out.len() as u64).is_none_or(|end| end > self.len()) {
            let message = format!(
                "cannot read {} bytes at offset {offset} of a value of {}",
                out.len(),
                self.len()
            );
            return Err(self.about(Error::new(ErrorKind::OutOfBounds, message)));
        }
        self.copy(offset, out, Fetched::No)
    }

    /// As [`read_at`](Self::read_at). An error from `check` stops a long read. For the binding.
    #[doc(hidden)]
    pub fn read_at_with(
        &self,
        offset: u64,
        out: OutBuf<'_>,
        mut check: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        if offset == 0 && out.len() as u64 == self.len() {
            return self.read_all(out, check);
        }
        let offsets = (offset..).step_by(BYTES_BETWEEN_CHECKS);
        (out.chunks(BYTES_BETWEEN_CHECKS).zip(offsets))
            .try_for_each(|(piece, at)| check().and_then(|()| self.read_at(at, piece)))
    }

    /// Fills each of `outs` with its value, which is as long, as one batch for each store.
    /// `check` is called now and then, and an error from it stops the batch. For the binding.
    #[doc(hidden)]
    pub fn read_many(
        values: &[Self],
        outs: &mut [OutBuf<'_>],
        mut check: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        assert_eq!(values.len(), outs.len());
        let needs: Vec<_> = values.iter().map(Self::need_all).collect();
        read_across(
            &needs,
            |at| values[at].pager,
            |at, fetched| {
                values[at].copy_all(&mut outs[at], fetched, &mut check)?;
                if (at + 1) % VALUES_BETWEEN_CHECKS == 0 { check() } else { Ok(()) }
            },
        )
    }

    /// As [`read_many`](Self::read_many), for one value.
    #[inline]
    #[doc(hidden)]
    pub fn read_all(&self, mut out: OutBuf<'_>, check: impl FnMut() -> Result<()>) -> Result<()> {
        self.copy_all(&mut out, Fetched::No, check)
    }

    #[inline]
    fn copy_all(
        &self,
        out: &mut OutBuf<'_>,
        fetched: Fetched<'_>,
        mut check: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        assert_eq!(out.len() as u64, self.len());
        let out = out.part(0..out.len());
        match self.payload {
            Payload::Blob(blob) if out.len() > BYTES_BETWEEN_CHECKS => {
                let reader = BlobReader::new(self.pager, blob, fetched);
                let mut reader = reader.map_err(|error| self.about(error))?;
                out.chunks(BYTES_BETWEEN_CHECKS).try_for_each(|piece| {
                    check()?;
                    reader.read(piece).map_err(|error| self.about(error))
                })
            }
            _ => self.copy(0, out, fetched),
        }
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
        self.pager.prefetch(Content::Values).add(self.need(range));
    }

    /// Whether reading the value is unlikely to wait for the disk or for a checksum.
    #[inline]
    #[doc(hidden)]
    pub fn is_warm(&self) -> bool {
        self.pager.is_warm(self.need_all())
    }

    /// What reading `range` needs from the file first.
    #[inline]
    pub(crate) fn need(&self, range: Range<u64>) -> Need {
        match self.payload {
            Payload::Inline(_) => Need::NOTHING,
            Payload::Blob(blob) => self.pager.need(blob, self.clip(range)),
        }
    }

    #[inline]
    pub(crate) fn need_all(&self) -> Need {
        self.need(0..self.len())
    }

    /// Starts fetching values of one store, if it is remote and its cache has room.
    pub(crate) fn prefetch_remote(values: &[Self]) {
        if let Some(first) = values.first() {
            first.pager.prefetch_remote(&values.iter().map(Self::need_all).collect::<Vec<_>>());
        }
    }

    /// Nothing for a value that sits in its leaf or is not committed yet.
    pub(crate) fn identity(&self) -> Option<ValueId> {
        match self.payload {
            Payload::Blob(blob) if self.pager.is_committed(blob) => Some(ValueId(blob)),
            _ => None,
        }
    }

    /// Borrows a range that lies within the value, unless that may wait for the disk or a checksum.
    #[inline]
    pub(crate) fn warm_part(&self, range: Range<u64>) -> Option<&'a [u8]> {
        match self.payload {
            Payload::Inline(bytes) => bytes.get(range.start as usize..range.end as usize),
            Payload::Blob(blob) => self.pager.borrow_if_warm(blob, range),
        }
    }

    #[inline]
    pub(super) fn pair(&self, fetched: Fetched<'_>) -> Result<Pair<'a>> {
        Ok((self.key, self.borrow(0..self.len(), fetched)?))
    }

    /// Reads the value through, in bounded memory, to see that it passes its checksum.
    pub(in crate::store) fn verify(
        &self,
        fetched: Fetched<'_>,
        buffer: &mut Vec<u8>,
        progress: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let Payload::Blob(blob) = self.payload else { return progress(self.len()) };
        self.pager.named(BlobReader::new(self.pager, blob, fetched))?.verify(buffer, progress)
    }

    #[inline]
    fn clip(&self, range: Range<u64>) -> Range<u64> {
        let end = range.end.min(self.len());
        range.start.min(end)..end
    }

    /// Borrows a range that lies within the value.
    #[inline]
    pub(crate) fn borrow(&self, range: Range<u64>, fetched: Fetched<'_>) -> Result<&'a [u8]> {
        match self.payload {
            Payload::Inline(bytes) => Ok(&bytes[range.start as usize..range.end as usize]),
            Payload::Blob(blob) => {
                self.pager.borrow(blob, range, fetched).map_err(|error| self.about(error))
            }
        }
    }

    /// Shows `visit` a range that lies within the value. Unlike a borrowed one, it may be read directly.
    #[inline]
    pub(crate) fn visit<T>(
        &self,
        range: Range<u64>,
        fetched: Fetched<'_>,
        visit: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        match self.payload {
            Payload::Inline(bytes) => Ok(visit(&bytes[range.start as usize..range.end as usize])),
            Payload::Blob(blob) => {
                self.pager.visit(blob, range, fetched, visit).map_err(|error| self.about(error))
            }
        }
    }

    /// Copies out a range that lies within the value.
    #[inline]
    pub(crate) fn copy(
        &self,
        offset: u64,
        mut out: OutBuf<'_>,
        fetched: Fetched<'_>,
    ) -> Result<()> {
        match self.payload {
            Payload::Inline(bytes) => out.copy_from(&bytes[offset as usize..][..out.len()]),
            Payload::Blob(blob) => {
                let read = self.pager.read_into(blob, offset, out, fetched);
                read.map_err(|error| self.about(error))?;
            }
        }
        Ok(())
    }

    #[cold]
    fn about(&self, error: Error) -> Error {
        error
            .context(format_args!("key \"{}\"", Printable(self.key)))
            .in_file(self.pager.file.path())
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
