//! The pages of one commit: from the map, and in a write transaction from its own memory too.
//!
//! Nothing is borrowed from beyond `limit`, so a damaged pointer cannot reach past the end of the file.

use std::sync::Arc;

use super::batch::Prefetch;
use super::file::StoreFile;
use super::generation::Generation;
use super::need::{Access, Fetched, Need};
use super::residency::Content;
use super::uncommitted::Uncommitted;
use super::verified::{Mark, Verify};
use crate::format::{Commit, DATA_START, Extent, Node, NodePtr, PAGE, checksum};
use crate::os::cpu_prefetch;
use crate::tree::Pages;
use crate::{Error, Result};

/// In a batch, extents up to this size are fetched into the CPU's cache, this many ahead of their copy.
const SHORT_BYTES: u64 = 2048;
const READS_AHEAD: usize = 4;
const PAGES_AHEAD: usize = 64;

pub(crate) struct Pager {
    pub(crate) file: Arc<StoreFile>,
    pub(super) generation: Arc<Generation>,
    limit: u64,
    /// Whatever was born later is uncommitted, and is never remembered as verified.
    pub(super) committed: Commit,
    /// Whatever was born later may be only in the page cache, and is never read past it.
    pub(super) durable: Commit,
    verify_nodes: Verify,
    pub(super) verify_blobs: Verify,
    /// Whether to spend a system call on each read so that a bad sector is an error, not a signal.
    pub(super) is_strict: bool,
    pub(crate) uncommitted: Option<Box<Uncommitted>>,
}

/// A short copy is mostly a wait for memory, so the CPU is told of those that come after `at`. It
/// looks up many pages at once only if nothing comes between them.
#[inline]
pub(super) fn expect_copies<'a>(needs: &[Need], at: usize, pager: impl Fn(usize) -> &'a Pager) {
    if at.is_multiple_of(PAGES_AHEAD) {
        for (at, need) in (at..).zip(&needs[at..]).take(PAGES_AHEAD) {
            cpu_prefetch(pager(at).generation.map.get(need.extent.offset, 1).unwrap_or_default());
        }
    }
    if let Some(coming) = needs.get(at + READS_AHEAD)
        && coming.extent.len <= SHORT_BYTES
    {
        cpu_prefetch(pager(at + READS_AHEAD).try_mapped(coming.extent).unwrap_or_default());
    }
}

impl Pager {
    /// Reads commit `committed`, all of which lies before `limit`. The file is at least that long.
    pub(crate) fn new(file: &Arc<StoreFile>, committed: Commit, limit: u64) -> Result<Self> {
        Ok(Self {
            file: file.clone(),
            generation: file.map_covering(limit)?,
            limit,
            committed,
            durable: Commit(0),
            verify_nodes: file.verify,
            verify_blobs: file.verify,
            is_strict: false,
            uncommitted: None,
        })
    }

    /// A pager of the same committed bytes that takes nothing on trust.
    pub(crate) fn strict(&self) -> Self {
        Self {
            file: self.file.clone(),
            generation: self.generation.clone(),
            verify_nodes: Verify::Always,
            verify_blobs: Verify::Always,
            is_strict: true,
            uncommitted: None,
            ..*self
        }
    }

    /// The pager of a snapshot, whose commit builds on the `durable` one or is it.
    pub(crate) fn reading(self, durable: Commit) -> Self {
        self.file.origin.set_len(self.limit);
        Self { durable, ..self }
    }

    /// Whether a batch that copies values may read them past the page cache.
    #[inline]
    pub(crate) fn reads_directly(&self) -> bool {
        self.durable > Commit(0) && self.file.origin.router.is_on()
    }

    /// The pager of a write transaction. What that reads may be written again under a fresh
    /// checksum, so every blob is verified, whatever the handle's options say.
    pub(crate) fn writing(self, uncommitted: Uncommitted) -> Self {
        Self { verify_blobs: Verify::Always, uncommitted: Some(Box::new(uncommitted)), ..self }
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

    /// Takes the pages that have been read out of the process's resident size.
    pub(crate) fn shed(&self) {
        self.generation.map.shed();
    }

    /// Makes an error name the file.
    #[inline]
    pub(crate) fn named<T>(&self, result: Result<T>) -> Result<T> {
        self.file.named(result)
    }

    /// Starts reading what is added to the result, unless it seems to be in memory.
    #[inline]
    pub(crate) fn prefetch(&self, content: Content) -> Prefetch<'_> {
        self.file.origin.prefetch(content)
    }

    /// Whether a read is unlikely to wait for the disk or for a checksum.
    #[inline]
    pub(crate) fn is_warm(&self, need: Need) -> bool {
        self.file.origin.is_warm(need)
    }

    /// Calls `read` with the position of each of `needs`, in order, while later ones are fetched.
    #[inline]
    pub(crate) fn read_many(
        &self,
        needs: &[Need],
        access: Access,
        mut read: impl FnMut(usize, Fetched<'_>) -> Result<()>,
    ) -> Result<()> {
        self.file.origin.read_many(needs, access, |at, fetched| {
            if access == Access::Copy && fetched.is_advised() {
                expect_copies(needs, at, |_| self);
            }
            read(at, fetched)
        })
    }

    #[inline]
    pub(super) fn try_mapped(&self, extent: Extent) -> Option<&[u8]> {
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

    /// What reading a node needs from the file.
    #[inline]
    pub(crate) fn node_need(&self, pointer: NodePtr) -> Need {
        if pointer.dirty_index().is_some() || !pointer.extent().is_plausible() {
            return Need::NOTHING;
        }
        Need::new(pointer.extent(), self.has_seen(node_mark(pointer)))
    }

    /// A node that is about to be copied or freed. A copy gets a fresh checksum, so the original
    /// is verified now, whatever the handle's options say.
    #[inline]
    pub(crate) fn node_to_change(&self, pointer: NodePtr) -> Result<Node<'_>> {
        self.load_node(pointer, Verify::Always)
    }

    #[inline]
    fn load_node(&self, pointer: NodePtr, verify: Verify) -> Result<Node<'_>> {
        if let Some(uncommitted) = &self.uncommitted {
            uncommitted.ensure_usable()?;
            if let Some(index) = pointer.dirty_index() {
                return uncommitted.node(index);
            }
        }
        // A count that the file has no room for could make a scan of a forged tree endless.
        let mut page = self.try_mapped(pointer.extent()).filter(|_| pointer.count < self.limit / 8);
        if page.is_some() {
            let seen = self.has_seen(node_mark(pointer));
            if !seen || verify == Verify::Always {
                page = Some(self.verified_node(pointer, seen, verify)?);
            }
        }
        page.and_then(<[u8]>::first_chunk).map(Node).ok_or_else(|| outside(pointer.extent()))
    }

    #[cold]
    fn verified_node(&self, pointer: NodePtr, seen: bool, verify: Verify) -> Result<&[u8]> {
        if !pointer.offset.is_multiple_of(PAGE) {
            return Err(outside(pointer.extent()));
        }
        if let Some(remote) = &self.file.origin.remote {
            let node =
                self.load_remote_index(remote, ("node", pointer.extent()), pointer.checksum)?;
            if node.is_mapped {
                self.remember(node_mark(pointer), pointer.birth);
            }
            return Ok(node.bytes);
        }
        let page = self.mapped(pointer.extent())?;
        if !seen {
            self.file.origin.fetch_with_neighbours(pointer.offset);
        }
        if self.is_strict {
            self.populate(pointer.extent())?;
        }
        if verify.applies(seen) && checksum(page) != pointer.checksum {
            return Err(mismatch("node", pointer.extent()));
        }
        self.remember(node_mark(pointer), pointer.birth);
        Ok(page)
    }
}

#[inline]
fn node_mark(pointer: NodePtr) -> Mark {
    Mark::new(pointer.extent(), pointer.birth, pointer.checksum)
}

impl Pages for Pager {
    #[inline]
    fn node(&self, pointer: NodePtr) -> Result<Node<'_>> {
        self.load_node(pointer, self.verify_nodes)
    }

    #[inline]
    fn expect(&self, pointer: NodePtr) {
        if pointer.dirty_index().is_none() && self.try_mapped(pointer.extent()).is_some() {
            let seen = self.has_seen(node_mark(pointer));
            self.file.origin.fetch_if_cold(Content::Nodes, pointer.extent(), seen);
        }
    }

    #[inline]
    fn unverified(&self, pointer: NodePtr) -> &[u8] {
        self.try_mapped(pointer.extent()).unwrap_or_default()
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
