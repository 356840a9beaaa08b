//! Comparing two trees without reading the subtrees that they share.
//!
//! Each side is a list of subtrees in key order. Equal pointers at both fronts are dropped unread.
//! Otherwise the taller front is replaced by its children, until two leaves meet and are merged by
//! key. Both sides thus reach a shared subtree together, whatever their heights and splits.

use std::cmp::Ordering;

use super::{Level, Pages, below, count, load, misfit};
use crate::Result;
use crate::format::{Cell, Node, NodePtr};

/// The most leaves that are fetched ahead, in a stretch that the trees do not share.
const MOST_AHEAD: usize = 32;

/// One key's cell in the old tree and in the new one. They are not both absent, nor identical.
pub(crate) type Cells<'a> = [Option<Cell<'a>>; 2];

/// A comparison in progress. It borrows nothing, and holds a node's pointers for each level.
pub(crate) struct Comparison {
    /// The old tree's subtrees and the new one's, each with the next one last.
    sides: [Vec<Subtree>; 2],
    /// The merges since a subtree was last skipped.
    stretch: usize,
    nodes_read: u64,
    side_read: usize,
}

#[derive(Clone, Copy)]
struct Subtree {
    pointer: NodePtr,
    level: Level,
    /// How many entries of a leaf have been dealt with.
    done: usize,
    is_expected: bool,
}

impl Subtree {
    fn new(pointer: NodePtr, level: Level) -> Self {
        Self { pointer, level, done: 0, is_expected: false }
    }
}

impl Comparison {
    pub(crate) fn new(roots: [NodePtr; 2]) -> Self {
        let side =
            |root: NodePtr| Vec::from_iter((!root.is_empty()).then(|| Subtree::new(root, None)));
        Self { sides: roots.map(side), stretch: 0, nodes_read: 0, side_read: 0 }
    }

    /// A node that is read twice counts twice.
    pub(crate) fn nodes_read(&self) -> u64 {
        self.nodes_read
    }

    /// The side that was read last, which is where an error has come from.
    pub(crate) fn side_read(&self) -> usize {
        self.side_read
    }

    /// Goes on to the end of a leaf, and returns what differs on the way; `None` once it is done.
    pub(crate) fn step<'a, P: Pages>(
        &mut self,
        pages: [&'a P; 2],
    ) -> Result<Option<Vec<Cells<'a>>>> {
        loop {
            let fronts = self.sides.each_ref().map(|side| side.last().copied());
            if let [Some(old), Some(new)] = fronts
                && (old.pointer, old.done) == (new.pointer, new.done)
            {
                self.sides.iter_mut().for_each(|side| side.truncate(side.len() - 1));
                self.stretch = 0;
                continue;
            }
            // A root's level is not known before it is read.
            let levels = fronts.map(|front| front.map(|it| it.level.unwrap_or(u16::MAX)));
            match levels[0].max(levels[1]) {
                None => return Ok(None),
                Some(0) => return self.merge(pages).map(Some),
                tallest => (0..2)
                    .filter(|&side| levels[side] == tallest)
                    .try_for_each(|side| self.descend(side, pages[side]))?,
            }
        }
    }

    fn front<'a>(&mut self, side: usize, pages: &'a impl Pages) -> Result<Option<Node<'a>>> {
        let Some(front) = self.sides[side].last() else { return Ok(None) };
        (self.nodes_read, self.side_read) = (self.nodes_read + 1, side);
        load(pages, front.pointer, front.level).map(Some)
    }

    /// Replaces a side's front by its children, or learns that it is a leaf.
    fn descend(&mut self, side: usize, pages: &impl Pages) -> Result<()> {
        let (node, subtrees) = (self.front(side, pages)?, &mut self.sides[side]);
        let Some((node, front)) = node.zip(subtrees.pop()) else { return Ok(()) };
        if node.is_leaf() {
            subtrees.push(Subtree::new(front.pointer, Some(0)));
            return Ok(());
        }
        // Sound counts bound the work, even in a forged tree that leads to one node many times.
        if count(node)? != front.pointer.count {
            return Err(misfit());
        }
        for index in (0..node.len()).rev() {
            subtrees.push(Subtree::new(node.child(index)?, below(node)));
        }
        Ok(())
    }

    /// Merges the leaves at the fronts until one of them ends.
    fn merge<'a, P: Pages>(&mut self, pages: [&'a P; 2]) -> Result<Vec<Cells<'a>>> {
        let leaves = [self.front(0, pages[0])?, self.front(1, pages[1])?];
        let mut done = self.sides.each_ref().map(|side| side.last().map_or(0, |leaf| leaf.done));
        let has_ended = |side: usize, done| leaves[side].is_some_and(|leaf| leaf.len() == done);
        let mut differing = Vec::new();
        while !has_ended(0, done[0]) && !has_ended(1, done[1]) {
            let cell = |side: usize| leaves[side].map(|leaf| leaf.cell(done[side])).transpose();
            let mut cells = [cell(0)?, cell(1)?];
            if let [Some(old), Some(new)] = cells {
                match old.key.cmp(new.key) {
                    Ordering::Less => cells[1] = None,
                    Ordering::Greater => cells[0] = None,
                    Ordering::Equal => {}
                }
            }
            done = [0, 1].map(|side| done[side] + usize::from(cells[side].is_some()));
            if cells[0] != cells[1] {
                differing.push(cells);
            }
        }
        for (side, subtrees) in self.sides.iter_mut().enumerate() {
            if has_ended(side, done[side]) {
                subtrees.pop();
            } else if let Some(leaf) = subtrees.last_mut() {
                leaf.done = done[side];
            }
            for coming in subtrees.iter_mut().rev().take(MOST_AHEAD.min(self.stretch / 2)) {
                if !std::mem::replace(&mut coming.is_expected, true) {
                    pages[side].expect(coming.pointer);
                }
            }
        }
        self.stretch += 1;
        Ok(differing)
    }
}
