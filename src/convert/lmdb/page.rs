//! Branch and leaf pages. No I/O; nothing is read outside the page.
//!
//! The page header ends with its flags and the two bounds of its free space, 2 bytes each. Then come
//! the nodes' offsets, 2 bytes each, counted from the page's start in format 1 and from the header's
//! end in format 3. A node is:
//!
//! | Size | In a leaf | In a branch |
//! |---|---|---|
//! | 4 | the value's length | the child's page number |
//! | 2 | flags | that number's high bits, if a word has 8 bytes |
//! | 2 | the key's length | the same; the first key is ignored |
//! | | the key, padded to an even length in format 3 | the key |
//! | | the value, or the number of its first overflow page | |

use super::header::{Layout, number};
use crate::{Error, Result};

pub(super) const BRANCH: u64 = 0x01;
pub(super) const LEAF: u64 = 0x02;
pub(super) const OVERFLOW: u64 = 0x04;
/// The flags that say what a page holds; the others are a writer's bookkeeping.
const KIND_FLAGS: u64 = 0x6F;

const NODE_HEADER: usize = 8;
const IN_OVERFLOW: u64 = 0x01;
const IS_DATABASE: u64 = 0x02;

#[cold]
pub(super) fn damaged(page: u64, problem: &str) -> Error {
    Error::corrupt(format!("page {page} of the LMDB file is damaged: {problem}"))
}

/// Checks that the header which `bytes` starts with is that of page `page`, of this kind.
#[inline]
pub(super) fn check_header(layout: Layout, bytes: &[u8], page: u64, kind: u64) -> Result<()> {
    if layout.word_at(bytes, 0) != Some(page) {
        return Err(damaged(page, "it carries another page's number"));
    }
    if layout.page_flags(bytes).is_none_or(|flags| flags & KIND_FLAGS != kind) {
        return Err(damaged(page, "it is of the wrong kind"));
    }
    Ok(())
}

/// What a leaf holds for a key.
#[derive(Clone, Copy)]
pub(super) enum Data<'a> {
    Inline(&'a [u8]),
    /// The tree record of a named database.
    Database(&'a [u8]),
    Overflow {
        page: u64,
        len: u64,
    },
}

/// A page with at least one node.
#[derive(Clone, Copy)]
pub(super) struct Page<'a> {
    layout: Layout,
    bytes: &'a [u8],
    number: u64,
    len: usize,
    /// What offsets are counted from.
    base: usize,
    /// No node lies before this.
    nodes_start: usize,
}

impl<'a> Page<'a> {
    #[inline]
    pub(super) fn parse(layout: Layout, bytes: &'a [u8], page: u64, kind: u64) -> Result<Self> {
        check_header(layout, bytes, page, kind)?;
        let header = layout.page_header;
        let base = if layout.format == 1 { 0 } else { header };
        let bound = |at| number(bytes, at, 2).map(|bound| base + bound as usize);
        match (bound(header - 4), bound(header - 2)) {
            (Some(lower), Some(upper))
                if header + 2 <= lower && lower <= upper && upper <= bytes.len() =>
            {
                let len = (lower - header) / 2;
                Ok(Self { layout, bytes, number: page, len, base, nodes_start: upper })
            }
            _ => Err(damaged(page, "the bounds of its free space are impossible")),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }

    /// A node's first 6 bytes as a number, its key, and the rest of the page.
    #[inline]
    fn node(&self, index: usize) -> Result<(u64, &'a [u8], &'a [u8])> {
        let parse = || {
            let offset = number(self.bytes, self.layout.page_header + 2 * index, 2)?;
            let start = Some(self.base + offset as usize).filter(|&at| at >= self.nodes_start)?;
            let (header, rest) = self.bytes.get(start..)?.split_first_chunk::<NODE_HEADER>()?;
            let header = u64::from_le_bytes(*header);
            let (key, rest) = rest.split_at_checked((header >> 48) as usize)?;
            Some((header & 0xFFFF_FFFF_FFFF, key, rest))
        };
        parse().ok_or_else(|| damaged(self.number, "a node lies outside it"))
    }

    /// The page that a branch's node points to.
    #[inline]
    pub(super) fn child(&self, index: usize) -> Result<u64> {
        let (child, ..) = self.node(index)?;
        Ok(if self.layout.word == 8 { child } else { child & 0xFFFF_FFFF })
    }

    /// The key and data of a leaf's node.
    #[inline]
    pub(super) fn entry(&self, index: usize) -> Result<(&'a [u8], Data<'a>)> {
        let (header, key, rest) = self.node(index)?;
        let len = header & 0xFFFF_FFFF;
        let padding = if self.layout.format == 1 { 0 } else { key.len() % 2 };
        let inline = || rest.get(padding..padding + len as usize);
        let data = match header >> 32 {
            0 => inline().map(Data::Inline),
            IS_DATABASE => inline().map(Data::Database),
            IN_OVERFLOW => {
                self.layout.word_at(rest, padding).map(|page| Data::Overflow { page, len })
            }
            _ => return Err(damaged(self.number, "a node has impossible flags")),
        };
        Ok((key, data.ok_or_else(|| damaged(self.number, "a value lies outside it"))?))
    }

    /// The index of the first node, from `low` on, whose key does not satisfy `before`.
    #[inline]
    pub(super) fn partition(
        &self,
        mut low: usize,
        before: impl Fn(&[u8]) -> bool,
    ) -> Result<usize> {
        let mut high = self.len;
        while low < high {
            let middle = low.midpoint(high);
            if before(self.node(middle)?.1) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    /// The index of the branch's node below which `key` belongs.
    #[inline]
    pub(super) fn route(&self, key: &[u8]) -> Result<usize> {
        Ok(self.partition(1, |separator| separator <= key)? - 1)
    }
}
