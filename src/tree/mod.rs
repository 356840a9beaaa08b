//! The counted copy-on-write B+tree, over pages that someone else provides.
//!
//! Every pointer says how many entries lie below it, so an entry can be found by key or by
//! *ordinal*, its position in key order. All leaves are at level 0, and no node is empty.

mod compare;
mod guess;
mod insert;
mod relocate;
mod remove;
mod search;
mod walk;
mod walker;

pub(crate) use compare::Comparison;
pub(crate) use insert::insert;
pub(crate) use relocate::{Moved, Mover, relocate};
pub(crate) use remove::{detach, remove};
pub(crate) use search::{Before, ByKey, ByOrdinal, Probe, find, find_across, find_many, rank};
pub(crate) use walk::{Visitor, walk};
pub(crate) use walker::Walker;

use crate::format::{BlobPtr, MAX_LEVEL, Node, NodeBuf, NodePtr};
use crate::{Error, Result};

/// Nodes to read.
pub(crate) trait Pages {
    /// The node that `pointer` leads to, verified as far as the handle asks.
    fn node(&self, pointer: NodePtr) -> Result<Node<'_>>;

    /// Says that a node will be read soon, so that fetching it can overlap other work.
    fn expect(&self, pointer: NodePtr);

    /// A stored node's bytes, which are good only for prefetching into the CPU's cache.
    fn unverified(&self, pointer: NodePtr) -> &[u8];
}

/// Nodes to change. A *dirty* node is a transaction's own copy, known by its index.
pub(crate) trait PagesMut: Pages {
    fn dirty(&mut self, index: usize) -> &mut NodeBuf;

    /// Takes in a new dirty node, and returns its index.
    fn add(&mut self, node: NodeBuf) -> usize;

    /// Frees a node, dirty or not, that has been read and is no longer pointed to.
    fn discard(&mut self, pointer: NodePtr) -> Result<()>;

    fn discard_blob(&mut self, pointer: BlobPtr) -> Result<()>;
}

/// The level that a node must have; a root may have any.
type Level = Option<u16>;

/// Reads a node and checks it against its place. Levels must fall, so a descent always ends.
#[inline]
fn load(pages: &impl Pages, pointer: NodePtr, level: Level) -> Result<Node<'_>> {
    let node = pages.node(pointer)?;
    let level_fits = level.map_or(node.level() <= MAX_LEVEL, |level| node.level() == level);
    if level_fits && (!node.is_leaf() || node.len() as u64 == pointer.count) {
        Ok(node)
    } else {
        Err(misfit())
    }
}

#[inline]
fn below(branch: Node<'_>) -> Level {
    branch.level().checked_sub(1)
}

#[cold]
fn misfit() -> Error {
    Error::corrupt("a node does not fit its place in the tree")
}

/// The entries in or below a node.
fn count(node: Node<'_>) -> Result<u64> {
    if node.is_leaf() { Ok(node.len() as u64) } else { count_before(node, node.len()) }
}

/// The entries below a branch's first `index` children.
fn count_before(branch: Node<'_>, index: usize) -> Result<u64> {
    (0..index).try_fold(0, |sum, index| Ok(sum + branch.child(index)?.count))
}

/// Makes `pointer` lead to a dirty node, copying the node if need be. Returns its index.
#[inline]
fn edit(pages: &mut impl PagesMut, pointer: &mut NodePtr, level: Level) -> Result<usize> {
    match pointer.dirty_index() {
        Some(index) => Ok(index),
        None => copy(pages, pointer, level),
    }
}

/// Copies cell by cell and checks the children, so that a dirty node is sound whatever the file held.
fn copy(pages: &mut impl PagesMut, pointer: &mut NodePtr, level: Level) -> Result<usize> {
    let node = load(pages, *pointer, level)?;
    let cells = node.cells()?;
    if !node.is_leaf() {
        let mut total = 0;
        for cell in &cells {
            let child = cell.pointer()?;
            if child.dirty_index().is_some() {
                return Err(misfit());
            }
            total += child.count;
        }
        if total != pointer.count {
            return Err(misfit());
        }
    }
    let copy = NodeBuf::build(node.level(), &cells)?;
    pages.discard(*pointer)?;
    let index = pages.add(copy);
    *pointer = NodePtr::dirty(index, pointer.count);
    Ok(index)
}
