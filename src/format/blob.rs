//! A blob is a value outside its leaf: its bytes, a trailer if it has several segments, and padding.
//!
//! The trailer holds each segment's checksum, and the pointer holds the trailer's. The pointer of
//! a blob with one segment holds that segment's checksum.

use std::ops::Range;

use super::{Commit, Extent, MAX_FILE_LEN, POINTER_LEN, checksum, pointer_bytes, read_words};

/// Blobs start on a cache line, so that they can be viewed as numbers of any width.
pub(crate) const ALIGN: u64 = 64;
/// The unit of verification.
pub(crate) const SEGMENT: u64 = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct BlobPtr {
    pub(crate) offset: u64,
    pub(crate) birth: Commit,
    pub(crate) checksum: u64,
    /// The value's own length, without trailer or padding.
    pub(crate) len: u64,
}

impl BlobPtr {
    pub(crate) const NONE: Self = Self { offset: 0, birth: Commit(0), checksum: 0, len: 0 };

    #[inline]
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let [offset, birth, checksum, len] = read_words(bytes)?;
        let plausible =
            offset <= MAX_FILE_LEN && len <= MAX_FILE_LEN && offset.is_multiple_of(ALIGN);
        plausible.then_some(Self { offset, birth: Commit(birth), checksum, len })
    }

    pub(crate) fn encode(self) -> [u8; POINTER_LEN] {
        pointer_bytes([self.offset, self.birth.0, self.checksum, self.len])
    }

    #[inline]
    pub(crate) fn extent(self) -> Extent {
        Extent { offset: self.offset, len: stored_len(self.len) }
    }

    pub(crate) fn trailer(self) -> Extent {
        Extent { offset: self.offset + self.len, len: trailer_len(self.len) }
    }

    /// Widens a range of the value to whole segments.
    #[inline]
    pub(crate) fn whole_segments(self, range: &Range<u64>) -> Range<u64> {
        range.start - range.start % SEGMENT..range.end.next_multiple_of(SEGMENT).min(self.len)
    }

    /// Where in the file a range of the value lies.
    #[inline]
    pub(crate) fn locate(self, range: &Range<u64>) -> Extent {
        Extent::between(self.offset + range.start, self.offset + range.end)
    }
}

#[inline]
fn trailer_len(len: u64) -> u64 {
    if len <= SEGMENT { 0 } else { len.div_ceil(SEGMENT) * 8 }
}

/// The bytes that a value of `len` bytes takes in the file.
#[inline]
pub(crate) fn stored_len(len: u64) -> u64 {
    (len + trailer_len(len)).max(1).next_multiple_of(ALIGN)
}

/// Cuts a range into pieces of `step` bytes; the last may be shorter.
#[inline]
pub(crate) fn pieces(range: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> {
    (0..(range.end - range.start).div_ceil(step)).map(move |i| {
        let start = range.start + i * step;
        start..range.end.min(start + step)
    })
}

/// Works out a blob's trailer and checksum from its segments, in order.
#[derive(Default)]
pub(crate) struct Sums {
    first: Option<u64>,
    trailer: Vec<u8>,
}

impl Sums {
    /// Adds any number of segments, all whole but for the blob's last.
    pub(crate) fn add(&mut self, segments: &[u8]) {
        for sum in segments.chunks(SEGMENT as usize).map(checksum) {
            match self.first {
                None => self.first = Some(sum),
                Some(first) if self.trailer.is_empty() => {
                    self.trailer.extend([first, sum].map(u64::to_le_bytes).as_flattened());
                }
                Some(_) => self.trailer.extend(sum.to_le_bytes()),
            }
        }
    }

    pub(crate) fn trailer(&self) -> &[u8] {
        &self.trailer
    }

    /// The checksum that belongs in the pointer.
    pub(crate) fn checksum(&self) -> u64 {
        self.first.filter(|_| self.trailer.is_empty()).unwrap_or_else(|| checksum(&self.trailer))
    }
}
