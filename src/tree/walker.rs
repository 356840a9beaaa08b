//! Visiting entries by ordinal, where each is likely to be near the one before.
//!
//! A walker remembers its leaf and that leaf's parent. Anything further away is a new descent.

use std::ops::Range;

use super::{Pages, below, load, misfit};
use crate::Result;
use crate::format::{Cell, Node, NodePtr};

/// A subtree, and the ordinal of its first entry.
#[derive(Clone, Copy)]
pub(crate) struct Subtree {
    pub(crate) pointer: NodePtr,
    start: u64,
}

impl Subtree {
    #[inline]
    pub(crate) fn ordinals(&self) -> Range<u64> {
        self.start..self.start + self.pointer.count
    }
}

/// A branch with one of its children chosen.
#[derive(Clone)]
struct Branch<'a> {
    node: Node<'a>,
    ordinals: Range<u64>,
    index: usize,
    child: Subtree,
}

impl<'a> Branch<'a> {
    fn enter(node: Node<'a>, place: Subtree) -> Result<Self> {
        let child = Subtree { pointer: node.child(0)?, start: place.start };
        Ok(Self { node, ordinals: place.ordinals(), index: 0, child })
    }

    /// Steps sideways to the child that holds `ordinal`.
    #[inline]
    fn step_to(&mut self, ordinal: u64) -> Result<Subtree> {
        while ordinal >= self.child.ordinals().end {
            self.child = Subtree {
                pointer: self.node.child(self.index + 1)?,
                start: self.child.ordinals().end,
            };
            self.index += 1;
        }
        while ordinal < self.child.start {
            let pointer = self.node.child(self.index.checked_sub(1).ok_or_else(misfit)?)?;
            self.child = Subtree { pointer, start: self.child.start - pointer.count };
            self.index -= 1;
        }
        Ok(self.child)
    }
}

pub(crate) struct Walker<'a, P> {
    pages: &'a P,
    root: NodePtr,
    parent: Option<Branch<'a>>,
    leaf: Option<Node<'a>>,
    leaf_start: u64,
}

impl<'a, P: Pages> Walker<'a, P> {
    pub(crate) fn new(pages: &'a P, root: NodePtr) -> Self {
        Self { pages, root, parent: None, leaf: None, leaf_start: 0 }
    }

    /// The entry at `ordinal`, if it is in the leaf that was visited last.
    #[inline]
    pub(crate) fn nearby(&self, ordinal: u64) -> Option<Result<Cell<'a>>> {
        let index = ordinal.wrapping_sub(self.leaf_start) as usize;
        self.leaf.filter(|leaf| index < leaf.len()).map(|leaf| leaf.cell(index))
    }

    /// The entry at `ordinal`, which is below the tree's count.
    pub(crate) fn entry(&mut self, ordinal: u64) -> Result<Cell<'a>> {
        if let Some(cell) = self.nearby(ordinal) {
            return cell;
        }
        let place = self.leaf_of(ordinal)?;
        let leaf = load(self.pages, place.pointer, Some(0))?;
        (self.leaf, self.leaf_start) = (Some(leaf), place.start);
        leaf.cell((ordinal - place.start) as usize)
    }

    /// Finds the leaf that holds `ordinal` without reading it, unless it is the root.
    pub(crate) fn leaf_of(&mut self, ordinal: u64) -> Result<Subtree> {
        if let Some(parent) =
            self.parent.as_mut().filter(|parent| parent.ordinals.contains(&ordinal))
        {
            return parent.step_to(ordinal);
        }
        let mut place = Subtree { pointer: self.root, start: 0 };
        let mut node = load(self.pages, self.root, None)?;
        while !node.is_leaf() {
            let mut branch = Branch::enter(node, place)?;
            place = branch.step_to(ordinal)?;
            if node.level() == 1 {
                self.parent = Some(branch);
                break;
            }
            node = load(self.pages, place.pointer, below(node))?;
        }
        Ok(place)
    }
}
