//! Visiting a whole tree and checking every rule of its shape, going on past damage.

use super::{Level, Pages, below, count, load, misfit};
use crate::format::{Cell, Commit, Node, NodePtr};
use crate::limits::MAX_KEY_LEN;
use crate::{Error, Result};

/// An error from any of these calls ends the walk.
pub(crate) trait Visitor<'a> {
    /// A sound node, before what lies below it.
    fn node(&mut self, pointer: NodePtr) -> Result<()>;

    /// The entries of a sound leaf.
    fn leaf(&mut self, cells: &[Cell<'a>]) -> Result<()>;

    /// A subtree that cannot be read. Its keys are `from` or above, and below `until`.
    fn damage(
        &mut self,
        pointer: NodePtr,
        from: &[u8],
        until: Option<&[u8]>,
        error: Error,
    ) -> Result<()>;
}

/// Visits, in key order, the nodes born in commit `since` or later.
pub(crate) fn walk<'a>(
    pages: &'a impl Pages,
    root: NodePtr,
    since: Commit,
    visitor: &mut impl Visitor<'a>,
) -> Result<()> {
    if root.is_empty() {
        return Ok(());
    }
    walk_below(pages, Place { pointer: root, level: None, from: &[], until: None }, since, visitor)
}

/// What a parent says about a node.
#[derive(Clone, Copy)]
struct Place<'a> {
    pointer: NodePtr,
    level: Level,
    from: &'a [u8],
    until: Option<&'a [u8]>,
}

fn walk_below<'a>(
    pages: &'a impl Pages,
    place: Place<'a>,
    since: Commit,
    visitor: &mut impl Visitor<'a>,
) -> Result<()> {
    if place.pointer.birth < since {
        return Ok(());
    }
    let (node, cells) = match examine(pages, place) {
        Ok(sound) => sound,
        Err(error) => return visitor.damage(place.pointer, place.from, place.until, error),
    };
    visitor.node(place.pointer)?;
    if node.is_leaf() {
        return visitor.leaf(&cells);
    }
    for cell in &cells {
        let child = cell.pointer()?;
        if child.birth >= since {
            pages.expect(child);
        }
    }
    for (index, cell) in cells.iter().enumerate() {
        let from = if index == 0 { place.from } else { cell.key };
        let until = cells.get(index + 1).map(|next| next.key).or(place.until);
        walk_below(
            pages,
            Place { pointer: cell.pointer()?, level: below(node), from, until },
            since,
            visitor,
        )?;
    }
    Ok(())
}

fn examine<'a>(pages: &'a impl Pages, place: Place<'a>) -> Result<(Node<'a>, Vec<Cell<'a>>)> {
    let node = load(pages, place.pointer, place.level)?;
    let cells = node.cells()?;
    let mut sound = count(node)? == place.pointer.count;
    for (index, cell) in cells.iter().enumerate() {
        if node.is_leaf() {
            cell.value()?;
        } else {
            sound &= cell.pointer()?.birth <= place.pointer.birth;
        }
        if index >= node.first_keyed() {
            sound &= cell.key.len() <= MAX_KEY_LEN
                && (index == 0 || cells[index - 1].key < cell.key)
                && place.from <= cell.key
                && place.until.is_none_or(|until| cell.key < until)
                && node.search(cell.key)? == (index, true);
        }
    }
    if sound { Ok((node, cells)) } else { Err(misfit()) }
}
