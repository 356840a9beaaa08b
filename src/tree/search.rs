//! Finding entries by key or by ordinal, one at a time or as a batch.

use std::ops::Range;

use super::guess::{
    LARGE_TREE_ENTRIES, learn_cell_size, prefetch_cell, prefetch_index, prefetch_likely_cells,
    prefetch_ties,
};
use super::{Level, Pages, below, count_before, load, misfit};
use crate::Result;
use crate::format::{Cell, Node, NodePtr};

/// Lookups that descend together: enough to keep a disk busy, few enough to stay in the CPU's cache.
const BATCH: usize = 256;

/// What a descent looks for. Each step has two halves, so that a batch can fetch between them.
pub(crate) trait Probe {
    /// The cells of `node` that may be the one.
    fn narrow(&mut self, node: Node<'_>) -> Result<Range<usize>>;

    /// The child to follow.
    fn route(&self, branch: Node<'_>, candidates: Range<usize>) -> Result<usize>;

    /// The entry, if the leaf has it.
    fn pick(&self, leaf: Node<'_>, candidates: Range<usize>) -> Result<Option<usize>>;

    /// Roughly where the entry lies among the `count` of the child that was chosen, in 256ths.
    fn place(&self, branch: Node<'_>, index: usize, count: u64) -> Option<u64>;

    /// Whether a tree of `count` entries could hold the entry.
    fn may_be_among(&self, count: u64) -> bool;
}

pub(crate) struct ByKey<'k>(pub(crate) &'k [u8]);

impl Probe for ByKey<'_> {
    #[inline]
    fn narrow(&mut self, node: Node<'_>) -> Result<Range<usize>> {
        // In a leaf only an equal key counts, and `pick` compares whole keys.
        if node.is_leaf() { node.narrow_by_head(self.0) } else { node.narrow(self.0) }
    }

    #[inline]
    fn route(&self, branch: Node<'_>, candidates: Range<usize>) -> Result<usize> {
        branch.route(self.0, candidates)
    }

    #[inline]
    fn pick(&self, leaf: Node<'_>, candidates: Range<usize>) -> Result<Option<usize>> {
        let (index, equal) = leaf.resolve(self.0, candidates)?;
        Ok(equal.then_some(index))
    }

    #[inline]
    fn place(&self, branch: Node<'_>, index: usize, _count: u64) -> Option<u64> {
        branch.place_in_child(index, self.0)
    }

    #[inline]
    fn may_be_among(&self, count: u64) -> bool {
        count > 0
    }
}

/// Looks for the last key below this one, and misses it if it lies in the leaf before.
pub(crate) struct Before<'k>(pub(crate) &'k [u8]);

impl Probe for Before<'_> {
    #[inline]
    fn narrow(&mut self, node: Node<'_>) -> Result<Range<usize>> {
        node.narrow(self.0)
    }

    #[inline]
    fn route(&self, branch: Node<'_>, candidates: Range<usize>) -> Result<usize> {
        Ok(branch.resolve(self.0, candidates)?.0.saturating_sub(1))
    }

    #[inline]
    fn pick(&self, leaf: Node<'_>, candidates: Range<usize>) -> Result<Option<usize>> {
        Ok(leaf.resolve(self.0, candidates)?.0.checked_sub(1))
    }

    #[inline]
    fn place(&self, branch: Node<'_>, index: usize, _count: u64) -> Option<u64> {
        branch.place_in_child(index, self.0)
    }

    #[inline]
    fn may_be_among(&self, count: u64) -> bool {
        count > 0
    }
}

/// Holds the ordinal within the subtree reached so far.
pub(crate) struct ByOrdinal(pub(crate) u64);

impl Probe for ByOrdinal {
    #[inline]
    fn narrow(&mut self, node: Node<'_>) -> Result<Range<usize>> {
        if node.is_leaf() {
            return Ok(self.0 as usize..self.0 as usize + 1);
        }
        for index in 0..node.len() {
            match self.0.checked_sub(node.child(index)?.count) {
                Some(rest) => self.0 = rest,
                None => return Ok(index..index + 1),
            }
        }
        Err(misfit())
    }

    #[inline]
    fn route(&self, _branch: Node<'_>, candidates: Range<usize>) -> Result<usize> {
        Ok(candidates.start)
    }

    #[inline]
    fn pick(&self, _leaf: Node<'_>, candidates: Range<usize>) -> Result<Option<usize>> {
        Ok(Some(candidates.start))
    }

    #[inline]
    fn place(&self, _branch: Node<'_>, _index: usize, count: u64) -> Option<u64> {
        (self.0 * 256 + 128).checked_div(count)
    }

    #[inline]
    fn may_be_among(&self, count: u64) -> bool {
        self.0 < count
    }
}

#[inline]
pub(crate) fn find(
    pages: &impl Pages,
    root: NodePtr,
    mut probe: impl Probe,
) -> Result<Option<Cell<'_>>> {
    if !probe.may_be_among(root.count) {
        return Ok(None);
    }
    let is_large = root.count >= LARGE_TREE_ENTRIES;
    let mut node = load(pages, root, None)?;
    loop {
        let candidates = probe.narrow(node)?;
        prefetch_ties(node, &candidates);
        if node.is_leaf() {
            prefetch_cell(node, &candidates);
            if is_large {
                learn_cell_size(node);
            }
            return probe.pick(node, candidates)?.map(|index| node.cell(index)).transpose();
        }
        let (branch, index) = (node, probe.route(node, candidates)?);
        let child = branch.child(index)?;
        prefetch_index(pages.unverified(child), child.count);
        node = load(pages, child, below(branch))?;
        if is_large
            && branch.level() == 1
            && let Some(place) = probe.place(branch, index, child.count)
        {
            prefetch_likely_cells(node, child.count, place);
        }
    }
}

/// One lookup of a batch, on its way down.
struct Descent<'a, P, T> {
    position: usize,
    probe: P,
    pointer: NodePtr,
    node: Node<'a>,
    candidates: Range<usize>,
    /// What tells its tree from the others of the batch, if there are any.
    tree: T,
}

/// Calls `found` with the position and cell of each probe that has one.
///
/// The lookups take each step together, so that their cache misses and disk reads overlap.
pub(crate) fn find_many<'a>(
    pages: &'a impl Pages,
    root: NodePtr,
    probes: impl Iterator<Item = impl Probe>,
    mut found: impl FnMut(usize, Cell<'a>) -> Result<()>,
) -> Result<()> {
    let mut probes =
        probes.enumerate().filter(|(_, probe)| probe.may_be_among(root.count)).peekable();
    let mut batch = Vec::with_capacity(probes.size_hint().1.map_or(BATCH, |most| most.min(BATCH)));
    while probes.peek().is_some() {
        let node = load(pages, root, None)?;
        let start = |(position, probe)| Descent {
            position,
            probe,
            pointer: root,
            node,
            candidates: 0..0,
            tree: (),
        };
        batch.extend(probes.by_ref().take(BATCH).map(start));
        let top = node.level();
        descend(&mut batch, top, |()| (pages, top), |position, _, cell| found(position, cell))?;
    }
    Ok(())
}

/// As [`find_many`], with a tree for each probe.
pub(crate) fn find_across<'a, T: Pages + 'a, P: Probe>(
    lookups: impl Iterator<Item = (&'a T, NodePtr, P)>,
    mut found: impl FnMut(usize, &'a T, Cell<'a>) -> Result<()>,
) -> Result<()> {
    let mut lookups =
        lookups.enumerate().filter(|(_, it)| it.2.may_be_among(it.1.count)).peekable();
    let mut batch = Vec::<Descent<'a, P, (&T, u16)>>::with_capacity(BATCH);
    while lookups.peek().is_some() {
        let mut highest = 0;
        for (position, (pages, pointer, probe)) in lookups.by_ref().take(BATCH) {
            let node = match batch.last() {
                Some(last) if std::ptr::eq(last.tree.0, pages) && last.pointer == pointer => {
                    last.node
                }
                _ => load(pages, pointer, None)?,
            };
            highest = highest.max(node.level());
            let tree = (pages, node.level());
            batch.push(Descent { position, probe, pointer, node, candidates: 0..0, tree });
        }
        descend(&mut batch, highest, |tree| tree, &mut found)?;
    }
    Ok(())
}

/// Takes a batch from its roots, of which the highest is at `highest`, to its cells, and empties
/// it. `tree_of` gives a lookup's pages and the level of its root.
#[inline]
fn descend<'a, T: Copy, S: Pages + 'a>(
    batch: &mut Vec<Descent<'a, impl Probe, T>>,
    highest: u16,
    tree_of: impl Fn(T) -> (&'a S, u16),
    mut found: impl FnMut(usize, &'a S, Cell<'a>) -> Result<()>,
) -> Result<()> {
    for level in (0..=highest).rev() {
        for descent in batch.iter_mut().filter(|descent| level <= tree_of(descent.tree).1) {
            let (pages, top) = tree_of(descent.tree);
            if level < top {
                descent.node = load(pages, descent.pointer, Some(level))?;
            }
            descent.candidates = descent.probe.narrow(descent.node)?;
            prefetch_cell(descent.node, &descent.candidates);
            prefetch_ties(descent.node, &descent.candidates);
        }
        if level > 0 {
            for descent in batch.iter_mut().filter(|descent| level <= tree_of(descent.tree).1) {
                let Descent { probe, pointer, node, candidates, tree, .. } = descent;
                let pages = tree_of(*tree).0;
                *pointer = node.child(probe.route(*node, candidates.clone())?)?;
                prefetch_index(pages.unverified(*pointer), pointer.count);
                pages.expect(*pointer);
            }
        }
    }
    for Descent { position, probe, node, candidates, tree, .. } in batch.drain(..) {
        if let Some(index) = probe.pick(node, candidates)? {
            found(position, tree_of(tree).0, node.cell(index)?)?;
        }
    }
    Ok(())
}

/// How many keys are below `key`, and whether `key` itself is there.
pub(crate) fn rank(pages: &impl Pages, root: NodePtr, key: &[u8]) -> Result<(u64, bool)> {
    if root.is_empty() {
        return Ok((0, false));
    }
    let (mut pointer, mut level, mut before): (_, Level, u64) = (root, None, 0);
    loop {
        let node = load(pages, pointer, level)?;
        if node.is_leaf() {
            let (index, equal) = node.search(key)?;
            let rank = before + index as u64;
            return if rank + u64::from(equal) <= root.count {
                Ok((rank, equal))
            } else {
                Err(misfit())
            };
        }
        let index = node.route(key, node.narrow(key)?)?;
        before += count_before(node, index)?;
        if before >= root.count {
            return Err(misfit());
        }
        (pointer, level) = (node.child(index)?, below(node));
    }
}
