//! Where a reader's bytes come from: the map, and in a write transaction its own memory too.
//!
//! Nothing is lent from beyond `limit`, so a damaged pointer cannot reach past the end of the file.

use std::sync::Arc;

use crate::format::header::DATA_START;
use crate::format::{Commit, Extent, Node, NodePtr, PAGE, checksum};
use crate::os::{Content, cpu_prefetch};
use crate::store::Verify;
use crate::store::file::{Generation, Mark, StoreFile};
use crate::store::write::Uncommitted;
use crate::tree::Pages;
use crate::{Error, Result};

pub(crate) struct Source {
    pub(crate) file: Arc<StoreFile>,
    pub(super) generation: Arc<Generation>,
    limit: u64,
    /// Whatever was born later is uncommitted, and is never remembered as verified.
    pub(super) committed: Commit,
    verify: Verify,
    /// Whether to spend a system call on each read so that a bad sector is an error, not a signal.
    pub(super) careful: bool,
    pub(crate) own: Option<Box<Uncommitted>>,
}

impl Source {
    /// Reads commit `committed`, all of which lies before `limit`. The file is at least that long.
    pub(crate) fn new(file: &Arc<StoreFile>, committed: Commit, limit: u64) -> Result<Self> {
        let generation = file.map_covering(limit)?;
        Ok(Self {
            file: file.clone(),
            generation,
            limit,
            committed,
            verify: file.verify,
            careful: false,
            own: None,
        })
    }

    /// A source of the same committed bytes that takes nothing on trust.
    pub(crate) fn careful(&self) -> Self {
        let (file, generation) = (self.file.clone(), self.generation.clone());
        Self { file, generation, verify: Verify::Always, careful: true, own: None, ..*self }
    }

    pub(crate) fn limit(&self) -> u64 {
        self.limit
    }

    /// Follows the file to a greater length.
    pub(crate) fn grow(&mut self, limit: u64) -> Result<()> {
        if limit > self.generation.map.len() {
            // Nothing is borrowed from the old map now, and its address space may be needed.
            self.unmap();
            self.generation = self.file.map_covering(limit)?;
        }
        self.limit = limit;
        Ok(())
    }

    /// Lets go of the map, after which every read fails.
    pub(crate) fn unmap(&mut self) {
        self.generation = self.file.header.clone();
    }

    #[inline]
    pub(crate) fn named<T>(&self, result: Result<T>) -> Result<T> {
        self.file.named(result)
    }

    #[inline]
    fn try_mapped(&self, extent: Extent) -> Option<&[u8]> {
        let inside =
            extent.offset >= DATA_START && extent.offset.checked_add(extent.len)? <= self.limit;
        self.generation.map.get(extent.offset, extent.len).filter(|_| inside)
    }

    /// The bytes of an extent, unverified.
    #[inline]
    pub(super) fn mapped(&self, extent: Extent) -> Result<&[u8]> {
        self.try_mapped(extent).ok_or_else(|| outside(extent))
    }

    /// Whether this handle has read these bytes before.
    #[inline]
    pub(super) fn has_seen(&self, mark: Mark) -> bool {
        self.generation.verified.contains(mark)
    }

    #[inline]
    pub(super) fn must_verify(&self, seen: bool) -> bool {
        if seen { self.verify == Verify::Always } else { self.verify != Verify::Never }
    }

    pub(super) fn remember(&self, mark: Mark, birth: Commit) {
        if birth <= self.committed {
            self.generation.verified.insert(mark);
        }
    }

    pub(super) fn populate(&self, extent: Extent) -> Result<()> {
        self.generation
            .map
            .populate(extent.offset..extent.end())
            .map_err(|error| Error::io(format_args!("read {extent}"), error))
    }

    #[inline]
    pub(super) fn has_seen_node(&self, pointer: NodePtr) -> bool {
        self.has_seen(node_mark(pointer))
    }

    /// A stored node's bytes, which are good only for prefetching.
    #[inline]
    pub(super) fn unverified_page(&self, pointer: NodePtr) -> &[u8] {
        self.try_mapped(pointer.extent()).unwrap_or_default()
    }

    #[cold]
    fn verify_node(&self, pointer: NodePtr, page: &[u8], seen: bool) -> Result<()> {
        if !pointer.offset.is_multiple_of(PAGE) {
            return Err(outside(pointer.extent()));
        }
        if !seen {
            self.file.data.fetch_with_neighbours(pointer.offset);
        }
        if self.careful {
            self.populate(pointer.extent())?;
        }
        if self.must_verify(seen) && checksum(page) != pointer.checksum {
            return Err(mismatch("node", pointer.extent()));
        }
        self.remember(node_mark(pointer), pointer.birth);
        Ok(())
    }
}

#[inline]
fn node_mark(pointer: NodePtr) -> Mark {
    Mark::new(pointer.extent(), pointer.birth, pointer.checksum)
}

/// The part of a node that a search reads before it knows which cell it wants.
#[inline]
fn index_of(page: &[u8], pointer: NodePtr) -> &[u8] {
    if pointer.count <= 32 { &page[..256] } else { &page[..576] }
}

impl Pages for Source {
    #[inline]
    fn node(&self, pointer: NodePtr) -> Result<Node<'_>> {
        if let Some(own) = &self.own {
            own.ensure_usable()?;
            if let Some(index) = pointer.dirty_index() {
                return own.node(index);
            }
        }
        // A count that the file has no room for could make a scan of a forged tree endless.
        let page = self
            .try_mapped(pointer.extent())
            .and_then(<[u8]>::first_chunk)
            .filter(|_| pointer.count < self.limit / 8);
        let page = page.ok_or_else(|| outside(pointer.extent()))?;
        cpu_prefetch(index_of(page, pointer));
        let seen = self.has_seen_node(pointer);
        if !seen || self.verify == Verify::Always {
            self.verify_node(pointer, page, seen)?;
        }
        Ok(Node(page))
    }

    #[inline]
    fn expect(&self, pointer: NodePtr) {
        if let (None, Some(page)) = (pointer.dirty_index(), self.try_mapped(pointer.extent())) {
            cpu_prefetch(index_of(page, pointer));
            self.file.data.fetch_if_cold(
                Content::Nodes,
                pointer.offset,
                PAGE,
                !self.has_seen_node(pointer),
            );
        }
    }
}

const REMEDY: &str =
    "`chunkwell check` lists the damage and `chunkwell copy --salvage` saves the rest";

#[cold]
fn outside(extent: Extent) -> Error {
    Error::corrupt(format!(
        "a pointer leads to {extent}, where the file has no such data; {REMEDY}"
    ))
}

#[cold]
pub(super) fn mismatch(what: &str, extent: Extent) -> Error {
    Error::corrupt(format!("the {what} at {extent} fails its checksum; {REMEDY}"))
}
