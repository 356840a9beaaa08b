//! Reading and searching a node: one page that holds a leaf's entries or a branch's children.
//!
//! | Offset | Bytes | Field |
//! |---|---|---|
//! | 0 | 2 | level; 0 is a leaf |
//! | 2 | 2 | number of cells, *n* |
//! | 4 | 2 | length of the keys' common prefix |
//! | 6 | 2 | offset of the lowest cell |
//! | 8 | 56 | the start of that prefix |
//! | 64 | 4*n* | heads: the four bytes after the prefix, as numbers that sort as the keys do |
//! | | 2*n* | offsets of the cells, in key order |
//!
//! Cells fill the page from its end: key length (2), flags and payload length (2), key, payload.
//! A branch's first key is empty and takes no part in the prefix or in searches.

use std::cmp::Ordering;
use std::ops::Range;

use super::{BlobPtr, Commit, Extent, PAGE, POINTER_LEN, pointer_bytes, read_words};
use crate::{Error, Result};

pub(super) const NODE_LEN: usize = PAGE as usize;
pub(super) const LEVEL: usize = 0;
pub(super) const COUNT: usize = 2;
pub(super) const PREFIX_LEN: usize = 4;
pub(super) const LOWEST_CELL: usize = 6;
pub(super) const PREFIX: usize = 8;
pub(super) const HEADS: usize = 64;
/// A cell's head, offset and two lengths.
pub(super) const CELL_OVERHEAD: usize = 10;
/// Under half a node, so that any full node and one more cell can be split in two.
pub(super) const MAX_CELL: usize = 2000;

const PAYLOAD_LEN_MASK: u16 = 0x0fff;
const BLOB_FLAG: u16 = 0x1000;

/// No tree of two-way branches that fits in a file is taller.
pub(crate) const MAX_LEVEL: u16 = 63;

/// Whether a value belongs in its leaf. Four of the longest fit in one, with short keys.
pub(crate) fn fits_inline(key: &[u8], value_len: u64) -> bool {
    value_len <= 960 && key.len() + value_len as usize + CELL_OVERHEAD <= MAX_CELL
}

/// A pointer to a tree or subtree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NodePtr {
    pub(crate) offset: u64,
    pub(crate) birth: Commit,
    pub(crate) checksum: u64,
    /// The entries below.
    pub(crate) count: u64,
}

impl NodePtr {
    pub(crate) const EMPTY: Self = Self { offset: 0, birth: Commit(0), checksum: 0, count: 0 };
    /// The birth of a node that is still in a transaction's memory. It never reaches the file.
    const DIRTY: Commit = Commit(u64::MAX);

    pub(crate) fn dirty(index: usize, count: u64) -> Self {
        Self { offset: index as u64, birth: Self::DIRTY, checksum: 0, count }
    }

    #[inline]
    pub(crate) fn dirty_index(self) -> Option<usize> {
        (self.birth == Self::DIRTY).then_some(self.offset as usize)
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.count == 0
    }

    #[inline]
    pub(crate) fn extent(self) -> Extent {
        Extent { offset: self.offset, len: PAGE }
    }

    #[inline]
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let [offset, birth, checksum, count] = read_words(bytes)?;
        // The bound lets the counts in a node be added up without overflow.
        (count < 1 << 52).then_some(Self { offset, birth: Commit(birth), checksum, count })
    }

    /// Decodes the pointer to a whole tree, which is never dirty in a file.
    pub(super) fn decode_root(bytes: &[u8]) -> Option<Self> {
        Self::decode(bytes).filter(|root| root.dirty_index().is_none())
    }

    #[inline]
    pub(crate) fn encode(self) -> [u8; POINTER_LEN] {
        pointer_bytes([self.offset, self.birth.0, self.checksum, self.count])
    }
}

/// A key with a value, a pointer to a blob or a pointer to a child.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cell<'a> {
    pub(crate) key: &'a [u8],
    pub(super) payload: &'a [u8],
    pub(super) flags: u16,
}

/// What a leaf's cell holds.
#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Inline(&'a [u8]),
    Blob(BlobPtr),
}

impl<'a> Cell<'a> {
    pub(crate) fn inline(key: &'a [u8], value: &'a [u8]) -> Self {
        Self { key, payload: value, flags: 0 }
    }

    pub(crate) fn blob(key: &'a [u8], pointer: &'a [u8; POINTER_LEN]) -> Self {
        Self { key, payload: pointer, flags: BLOB_FLAG }
    }

    pub(crate) fn child(key: &'a [u8], pointer: &'a [u8; POINTER_LEN]) -> Self {
        Self { key, payload: pointer, flags: 0 }
    }

    /// The bytes that it takes in a node.
    pub(crate) fn size(&self) -> usize {
        CELL_OVERHEAD + self.key.len() + self.payload.len()
    }

    #[inline]
    pub(crate) fn value(&self) -> Result<Payload<'a>> {
        match self.flags {
            0 => Ok(Payload::Inline(self.payload)),
            BLOB_FLAG => BlobPtr::decode(self.payload).map(Payload::Blob).ok_or_else(malformed),
            _ => Err(malformed()),
        }
    }

    #[inline]
    pub(crate) fn pointer(&self) -> Result<NodePtr> {
        NodePtr::decode(self.payload).filter(|child| !child.is_empty()).ok_or_else(malformed)
    }
}

#[cold]
pub(super) fn malformed() -> Error {
    Error::corrupt("a node of the tree is malformed")
}

/// The four bytes of `key` after `skip`, padded with zeros.
#[inline]
pub(super) fn head(key: &[u8], skip: usize) -> u32 {
    let rest = key.get(skip..).unwrap_or_default();
    match rest.first_chunk() {
        Some(&four) => u32::from_be_bytes(four),
        None => rest
            .iter()
            .zip([24, 16, 8])
            .fold(0, |head, (&byte, shift)| head | u32::from(byte) << shift),
    }
}

/// Whether a head looks like digits, which may end early. They use only ten of a byte's values.
#[inline]
fn is_decimal(head: u32) -> bool {
    head & 0xf0c0_c0c0 == 0x3000_0000
}

#[inline]
fn decimal(head: u32) -> u32 {
    head.to_be_bytes().iter().fold(0, |sum, byte| sum * 10 + u32::from(byte.saturating_sub(b'0')))
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'a>(pub(crate) &'a [u8; NODE_LEN]);

impl<'a> Node<'a> {
    #[inline]
    pub(super) fn field(self, at: usize) -> usize {
        usize::from(u16::from_le_bytes([self.0[at], self.0[at + 1]]))
    }

    #[inline]
    pub(crate) fn level(self) -> u16 {
        self.field(LEVEL) as u16
    }

    #[inline]
    pub(crate) fn is_leaf(self) -> bool {
        self.level() == 0
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        self.field(COUNT)
    }

    /// The index of the first cell whose key counts.
    #[inline]
    pub(crate) fn first_keyed(self) -> usize {
        usize::from(!self.is_leaf())
    }

    /// The total size of the cells.
    pub(crate) fn used(self) -> usize {
        self.len() * 6 + self.cell_bytes()
    }

    /// The page from a cell's start on.
    #[inline]
    pub(crate) fn tail_from_cell(self, index: usize) -> Option<&'a [u8]> {
        let slot = self
            .0
            .get(HEADS + self.len() * 4 + index * 2..)?
            .first_chunk()
            .filter(|_| index < self.len())?;
        self.0.get(usize::from(u16::from_le_bytes(*slot))..)
    }

    #[inline]
    pub(crate) fn cell(self, index: usize) -> Result<Cell<'a>> {
        let parse = || {
            let (&[k0, k1, p0, p1], rest) = self.tail_from_cell(index)?.split_first_chunk()?;
            let (key, rest) = rest.split_at_checked(usize::from(u16::from_le_bytes([k0, k1])))?;
            let info = u16::from_le_bytes([p0, p1]);
            let payload = rest.get(..usize::from(info & PAYLOAD_LEN_MASK))?;
            Some(Cell { key, payload, flags: info & !PAYLOAD_LEN_MASK })
        };
        parse().ok_or_else(malformed)
    }

    pub(crate) fn cells(self) -> Result<Vec<Cell<'a>>> {
        let mut cells = Vec::with_capacity(self.len().min(NODE_LEN / CELL_OVERHEAD) + 1);
        for index in 0..self.len() {
            cells.push(self.cell(index)?);
        }
        Ok(cells)
    }

    #[inline]
    pub(crate) fn child(self, index: usize) -> Result<NodePtr> {
        self.cell(index)?.pointer()
    }

    #[inline]
    pub(super) fn prefix(self) -> Result<&'a [u8]> {
        match self.field(PREFIX_LEN) {
            len if len <= HEADS - PREFIX => Ok(&self.0[PREFIX..PREFIX + len]),
            len => self.cell(self.first_keyed())?.key.get(..len).ok_or_else(malformed),
        }
    }

    /// The cells that `key` must be compared with: those before are lower, those after are higher.
    #[inline]
    pub(crate) fn narrow(self, key: &[u8]) -> Result<Range<usize>> {
        let prefix = self.prefix()?;
        let order = if prefix.is_empty() {
            Ordering::Equal
        } else {
            key[..key.len().min(prefix.len())].cmp(prefix)
        };
        match order {
            Ordering::Less => Ok(self.first_keyed()..self.first_keyed()),
            Ordering::Greater => Ok(self.len()..self.len()),
            Ordering::Equal => self.narrow_by_head(key),
        }
    }

    /// As `narrow` if `key` has the node's prefix. If not, some range that does not hold it.
    #[inline]
    pub(crate) fn narrow_by_head(self, key: &[u8]) -> Result<Range<usize>> {
        let first = self.first_keyed();
        let heads =
            self.0[HEADS..].as_chunks::<4>().0.get(first..self.len()).ok_or_else(malformed)?;
        let wanted = head(key, self.field(PREFIX_LEN));
        let start = heads.partition_point(|&head| u32::from_le_bytes(head) < wanted);
        let is_tie = |head: &[u8; 4]| u32::from_le_bytes(*head) == wanted;
        let ties = match &heads[start..] {
            rest @ [_, second, ..] if is_tie(second) => rest.partition_point(is_tie),
            rest => usize::from(rest.first().is_some_and(is_tie)),
        };
        Ok(first + start..first + start + ties)
    }

    /// Roughly where `key` lies among the keys of a branch's child, in 256ths, if the heads tell.
    #[inline]
    pub(crate) fn place_in_child(self, index: usize, key: &[u8]) -> Option<u64> {
        let heads = self.0[HEADS..].as_chunks::<4>().0.get(..self.len()).filter(|_| index > 0)?;
        let [low, high] = heads.get(index..)?.first_chunk()?.map(u32::from_le_bytes);
        let mut heads = [low, head(key, self.field(PREFIX_LEN)), high];
        if heads.iter().all(|&head| is_decimal(head)) {
            heads = heads.map(decimal);
        }
        let [low, wanted, high] = heads.map(u64::from);
        (wanted.checked_sub(low)? * 256).checked_div(high.checked_sub(low)?)
    }

    /// The bytes that the cells take at the page's end.
    #[inline]
    pub(crate) fn cell_bytes(self) -> usize {
        NODE_LEN.saturating_sub(self.field(LOWEST_CELL))
    }

    /// Finishes a search: the index of the first key that is not below `key`, and whether it is equal.
    #[inline]
    pub(crate) fn resolve(
        self,
        key: &[u8],
        Range { mut start, mut end }: Range<usize>,
    ) -> Result<(usize, bool)> {
        while start < end {
            let middle = start.midpoint(end);
            match self.cell(middle)?.key.cmp(key) {
                Ordering::Less => start = middle + 1,
                Ordering::Greater => end = middle,
                Ordering::Equal => return Ok((middle, true)),
            }
        }
        Ok((start, false))
    }

    #[inline]
    pub(crate) fn search(self, key: &[u8]) -> Result<(usize, bool)> {
        self.resolve(key, self.narrow(key)?)
    }

    /// Finishes a search in a branch: the index of the child whose range holds `key`.
    #[inline]
    pub(crate) fn route(self, key: &[u8], candidates: Range<usize>) -> Result<usize> {
        let (index, equal) = self.resolve(key, candidates)?;
        Ok(if equal { index } else { index.saturating_sub(1) })
    }
}
