//! What a read asks of a file, and how far that has come when its turn arrives.

use std::ops::Range;

use crate::format::{Extent, PAGE};

/// Reads are fetched this far ahead, so that a long one does not push its own start out of memory.
pub(crate) const WINDOW: u64 = 8 << 20;

/// What one read needs from the file first.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(super) extent: Extent,
    /// Whether this handle has read it through the page cache before.
    pub(super) seen: bool,
    /// Whether the disk has these bytes too, so that they can be read past the cache.
    pub(super) is_durable: bool,
}

impl Need {
    pub(crate) const NOTHING: Self =
        Self { extent: Extent { offset: 0, len: 0 }, seen: true, is_durable: false };

    #[inline]
    pub(crate) fn new(extent: Extent, seen: bool) -> Self {
        Self { extent, seen, is_durable: true }
    }

    /// How much of the read-ahead window it takes.
    #[inline]
    pub(crate) fn weight(self) -> u64 {
        if self.extent.len == 0 { 0 } else { self.extent.len.max(PAGE) }
    }
}

/// What a batch does with the bytes that it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Borrow,
    Copy,
}

/// Whether the disk has already been asked for the bytes of a read.
#[derive(Clone, Copy)]
pub(crate) enum Fetched<'a> {
    No,
    /// They are in the page cache, or on their way there.
    Yes,
    /// They have been read past it.
    Direct(&'a Staged<'a>),
}

impl Fetched<'_> {
    /// Whether the bytes are on their way into the page cache.
    #[inline]
    pub(crate) fn is_advised(self) -> bool {
        matches!(self, Self::Yes)
    }
}

/// Unverified bytes of the file, in a buffer for direct reads.
#[derive(Clone, Copy)]
pub(crate) struct Staged<'a> {
    pub(super) offset: u64,
    pub(super) bytes: &'a [u8],
}

impl<'a> Staged<'a> {
    pub(super) fn end(self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// Nothing, unless all of the extent is here.
    pub(super) fn get(self, extent: Extent) -> Option<&'a [u8]> {
        self.bytes
            .get(extent.offset.checked_sub(self.offset)? as usize..)?
            .get(..extent.len as usize)
    }
}

/// One extent of at most `limit` bytes that covers both, if they lie close together.
#[inline]
pub(super) fn joined(a: Extent, b: Extent, limit: u64) -> Option<Extent> {
    let both = Extent::between(a.offset.min(b.offset), a.end().max(b.end()));
    (both.len <= limit.min(a.len + b.len + PAGE)).then_some(both)
}

/// Cuts a batch into runs that weigh about `step`, each with its weight.
pub(super) fn steps(needs: &[Need], step: u64) -> impl Iterator<Item = (Range<usize>, u64)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, mut weight) = (end, 0);
        while weight < step && end < needs.len() {
            weight += needs[end].weight();
            end += 1;
        }
        (start < end).then_some((start..end, weight))
    })
}
