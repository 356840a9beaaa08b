//! Pages, extents and commit numbers.

use std::fmt;

/// The size of a node, and the unit in which space is handed out.
pub(crate) const PAGE: u64 = 4096;

/// The header's pages come first.
pub(crate) const DATA_START: u64 = 6 * PAGE;

/// No extent ends beyond this, so sums of offsets and lengths cannot overflow or reach the lock bytes.
pub(crate) const MAX_FILE_LEN: u64 = 1 << 56;

/// A commit's number. Later commits have higher ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Commit(pub(crate) u64);

impl Commit {
    /// Numbers stay below this, so that each has lock bytes of its own.
    pub(crate) const LIMIT: Self = Self(1 << 44);

    pub(crate) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A range of the file, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Extent {
    pub(crate) offset: u64,
    pub(crate) len: u64,
}

impl Extent {
    pub(crate) fn between(start: u64, end: u64) -> Self {
        Self { offset: start, len: end - start }
    }

    #[inline]
    pub(crate) fn end(self) -> u64 {
        self.offset + self.len
    }

    /// Whether it could lie in a store's data area.
    #[inline]
    pub(crate) fn is_plausible(self) -> bool {
        self.offset >= DATA_START
            && self.len <= MAX_FILE_LEN
            && self.offset <= MAX_FILE_LEN - self.len
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bytes {}..{}", self.offset, self.offset.saturating_add(self.len))
    }
}

pub(crate) fn page_floor(offset: u64) -> u64 {
    offset - offset % PAGE
}

pub(crate) fn page_ceil(offset: u64) -> u64 {
    offset.next_multiple_of(PAGE)
}
