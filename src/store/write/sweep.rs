//! A *sweep* of a compaction: one visit to every tree, over as many transactions as it takes, that
//! moves what its goal names. A copy is an ordinary write, with a new birth.

use std::ops::Range;

use super::lease::Lease;
use super::rekey::SHED_BYTES;
use super::txn::WriteTxn;
use super::workspace::Workspace;
use crate::Result;
use crate::format::{BlobPtr, Commit, Extent, NodePtr, PAGE, page_ceil};
use crate::pager::{BlobReader, Content, Fetched, Pager, WINDOW};
use crate::space::NOWHERE;
use crate::store::read::TreeId;
use crate::tree::{self, Moved, Mover, PagesMut};

pub(in crate::store) enum Goal {
    /// Join leaves that are partly empty.
    FillLeaves,
    /// Empty these runs, which are in order, so that the holes between them join.
    Gather(Vec<Extent>),
    /// Move what lies beyond this offset towards the file's start.
    Lower(u64),
}

impl Goal {
    pub(super) fn wants(&self, extent: Extent) -> bool {
        match self {
            Self::FillLeaves => false,
            Self::Gather(runs) => {
                let next = runs.get(runs.partition_point(|run| run.end() <= extent.offset));
                next.is_some_and(|run| run.offset <= extent.offset)
            }
            Self::Lower(offset) => extent.end() > *offset,
        }
    }

    /// The part of the file that copies are kept out of.
    pub(super) fn avoided(&self) -> Range<u64> {
        match self {
            Self::FillLeaves => NOWHERE,
            Self::Gather(runs) => {
                runs.first().map_or(0, |run| run.offset)..runs.last().map_or(0, |run| run.end())
            }
            Self::Lower(offset) => *offset..*offset,
        }
    }
}

/// What a sweep has seen.
#[derive(Clone, Copy, Default)]
pub(in crate::store) struct Survey {
    /// The end of the last extent that could not move, because a tag or a reader sees it.
    pub(in crate::store) pinned_end: u64,
    blob_bytes: u128,
    squared_blob_bytes: u128,
}

impl Survey {
    /// The mean length of the blob that a byte belongs to.
    pub(in crate::store) fn blob_len(&self) -> u64 {
        self.squared_blob_bytes.checked_div(self.blob_bytes).unwrap_or(0) as u64
    }
}

/// The trees, in the order of a sweep. The catalog is last, since moving a tree changes it.
enum Tree {
    Main,
    /// The first one whose key in the catalog is not below this.
    Named(Vec<u8>),
    Catalog,
    Done,
}

pub(in crate::store) struct Sweep {
    pub(super) goal: Goal,
    tree: Tree,
    key: Vec<u8>,
    pub(in crate::store) survey: Survey,
    /// The last long blob that got a lease. It stays where it is, unless that comes back filled.
    leased: Option<BlobPtr>,
    /// The bytes of nodes read since the map's pages were last let go.
    mapped_bytes: u64,
}

/// What one transaction of a sweep may do.
pub(in crate::store) struct Allowance<'a> {
    /// The newest commit whose data must stay in place.
    pub(in crate::store) pinned: Option<Commit>,
    /// The disk space that copies may take.
    pub(in crate::store) room: u64,
    /// Whether the reserve is not part of that.
    pub(in crate::store) spares_reserve: bool,
    pub(in crate::store) filled: Option<&'a Lease>,
}

impl Sweep {
    pub(in crate::store) fn new(goal: Goal) -> Self {
        Self {
            goal,
            tree: Tree::Main,
            key: Vec::new(),
            survey: Survey::default(),
            leased: None,
            mapped_bytes: 0,
        }
    }

    pub(in crate::store) fn is_done(&self) -> bool {
        matches!(self.tree, Tree::Done)
    }

    /// Goes on for one transaction. Returns a lease, if it has stopped at a long blob.
    pub(super) fn advance(
        &mut self,
        txn: &mut WriteTxn,
        allowance: &Allowance<'_>,
    ) -> Result<Option<Lease>> {
        if self.mapped_bytes >= SHED_BYTES {
            txn.work.pager.shed();
            self.mapped_bytes = 0;
        }
        let (source, mut visited) = (txn.work.pager.strict(), 0);
        while let Some(id) = self.open_tree(txn)? {
            let (from, tree) = (std::mem::take(&mut self.key), &mut txn.trees[id]);
            let work = &mut *txn.work;
            let mut visit =
                Visit { work, source: &source, sweep: self, allowance, visited, lease: None };
            let stored = tree.root;
            let next = tree::relocate(&mut visit, &mut tree.root, &from)?;
            // The new root need not be dirty: one with a single child gives way to that child.
            tree.changed |= tree.root != stored;
            visit.visited += 1;
            let must_stop = visit.must_stop();
            let lease = visit.lease;
            visited = visit.visited;
            if let Some(next) = next {
                self.key = next;
                return Ok(lease);
            }
            self.tree = match &self.tree {
                Tree::Main => Tree::Named(Vec::new()),
                Tree::Named(key) => Tree::Named([key, &[0][..]].concat()),
                Tree::Catalog | Tree::Done => Tree::Done,
            };
            if must_stop {
                break;
            }
        }
        Ok(None)
    }

    fn open_tree(&mut self, txn: &mut WriteTxn) -> Result<Option<TreeId>> {
        let least = match &self.tree {
            Tree::Main => return Ok(Some(TreeId::MAIN)),
            Tree::Named(least) => least,
            Tree::Catalog => return Ok(Some(TreeId::CATALOG)),
            Tree::Done => return Ok(None),
        };
        let next = txn.tree(TreeId::CATALOG).range(&least[..]..).keys().next().transpose()?;
        let next = next.filter(|next| *next >= &least[..]).map(<[u8]>::to_vec);
        if next.as_ref() != Some(least) {
            self.key.clear();
        }
        self.tree = next.clone().map_or(Tree::Catalog, Tree::Named);
        next.map_or(Ok(Some(TreeId::CATALOG)), |key| txn.open_key(key))
    }
}

/// A sweep at work on one tree.
struct Visit<'a> {
    work: &'a mut Workspace,
    source: &'a Pager,
    sweep: &'a mut Sweep,
    allowance: &'a Allowance<'a>,
    /// The nodes and trees that this transaction has read.
    visited: u64,
    lease: Option<Lease>,
}

impl Visit<'_> {
    fn step_bytes(&self) -> u64 {
        self.work.writer.handle.tuning.step_bytes
    }

    /// How much a transaction writes before it stops.
    fn budget(&self) -> u64 {
        self.step_bytes().min(self.allowance.room / 2)
    }

    /// Moving what a tag or a reader sees would only make a second copy.
    fn is_pinned(&self, birth: Commit) -> bool {
        Some(birth) <= self.allowance.pinned
    }

    fn wants(&self, extent: Extent, birth: Commit) -> bool {
        !self.is_pinned(birth) && self.sweep.goal.wants(extent) && extent.len <= self.allowance.room
    }

    fn note(&mut self, extent: Extent, birth: Commit) {
        if self.is_pinned(birth) {
            self.sweep.survey.pinned_end = self.sweep.survey.pinned_end.max(extent.end());
        }
    }

    fn serves_the_goal(&self, from: u64, to: u64) -> bool {
        to < from || !matches!(self.sweep.goal, Goal::Lower(_))
    }

    fn move_long_blob(&mut self, blob: BlobPtr) -> Result<Moved> {
        if self.sweep.leased == Some(blob) {
            let Some(lease) = self.allowance.filled else { return Ok(Moved::No) };
            return Ok(self.work.redeem(lease)?.map_or(Moved::No, Moved::To));
        }
        let offset = self.work.space.find(page_ceil(blob.extent().len), 0);
        if !self.serves_the_goal(blob.offset, offset) {
            return Ok(Moved::No);
        }
        self.lease = Some(self.work.lease(blob, offset)?);
        self.sweep.leased = Some(blob);
        Ok(Moved::Later)
    }
}

impl Mover for Visit<'_> {
    fn pages(&mut self) -> &mut impl PagesMut {
        self.work
    }

    fn moves_node(&mut self, pointer: NodePtr) -> bool {
        self.visited += 1;
        self.sweep.mapped_bytes += PAGE;
        self.note(pointer.extent(), pointer.birth);
        self.wants(pointer.extent(), pointer.birth)
            && self.serves_the_goal(pointer.offset, self.work.space.find(PAGE, 0))
    }

    fn expect(&self, blobs: &mut dyn Iterator<Item = BlobPtr>) {
        let mut prefetch = self.source.prefetch(Content::Values);
        // A longer one is read ahead while it is copied.
        for blob in blobs.filter(|blob| blob.len <= WINDOW && self.wants(blob.extent(), blob.birth))
        {
            prefetch.add(self.source.need(blob, 0..blob.len));
        }
    }

    fn move_blob(&mut self, blob: BlobPtr) -> Result<Moved> {
        let (extent, survey) = (blob.extent(), &mut self.sweep.survey);
        survey.blob_bytes += u128::from(extent.len);
        survey.squared_blob_bytes =
            survey.squared_blob_bytes.saturating_add(u128::from(extent.len).pow(2));
        self.note(extent, blob.birth);
        if !self.wants(extent, blob.birth) {
            return Ok(Moved::No);
        }
        if blob.len > self.step_bytes() {
            return self.move_long_blob(blob);
        }
        if !self.serves_the_goal(blob.offset, self.work.place_for(extent.len)) {
            return Ok(Moved::No);
        }
        let reader = BlobReader::new(self.source, blob, Fetched::Yes)?;
        self.work.write_copy(blob.len, reader).map(Moved::To)
    }

    fn joinable(&self, leaves: &[NodePtr]) -> usize {
        let is_wanted = matches!(self.sweep.goal, Goal::FillLeaves);
        let leaves = leaves.iter().take((self.budget() / PAGE).max(4) as usize);
        leaves.take_while(|leaf| is_wanted && !self.is_pinned(leaf.birth)).count()
    }

    fn must_stop(&self) -> bool {
        let dirty_bytes = self.work.uncommitted().dirty_nodes() as u64 * PAGE;
        self.work.written_bytes + dirty_bytes >= self.budget()
            || self.visited * PAGE >= self.step_bytes()
    }
}
