//! Moving a tree's nodes and blobs to other places, and joining its leaves into fuller ones.
//!
//! The entries stay as they are. The work goes in key order, and can stop and go on at any key.

use std::ops::Range;

use super::insert::separator;
use super::remove::shorten;
use super::{Level, Pages, PagesMut, below, edit, load, misfit};
use crate::Result;
use crate::format::{BlobPtr, Cell, Node, NodeBuf, NodePtr, Payload};

pub(crate) enum Moved {
    No,
    To(BlobPtr),
    /// The work must stop, and go on with this blob.
    Later,
}

/// Decides what moves, and when to stop.
pub(crate) trait Mover {
    fn pages(&mut self) -> &mut impl PagesMut;

    /// Is asked about each stored node that is visited.
    fn moves_node(&mut self, pointer: NodePtr) -> bool;

    /// Is shown the blobs of a leaf before it is asked to move each.
    fn expect(&self, blobs: &mut dyn Iterator<Item = BlobPtr>);

    /// Writes a copy of the blob, if it is to move. The caller frees the original.
    fn move_blob(&mut self, blob: BlobPtr) -> Result<Moved>;

    /// How many of these neighbouring leaves, from the first on, may be joined.
    fn joinable(&self, leaves: &[NodePtr]) -> usize;

    fn must_stop(&self) -> bool;
}

/// Visits the entries of a stored tree from the key `from` on, at least one of them. Returns the
/// key to go on at, if it has stopped. After an error the tree is in no fit state to commit.
pub(crate) fn relocate(
    mover: &mut impl Mover,
    root: &mut NodePtr,
    from: &[u8],
) -> Result<Option<Vec<u8>>> {
    if root.is_empty() {
        return Ok(None);
    }
    let next = relocate_below(mover, root, None, from)?;
    shorten(mover.pages(), root)?;
    Ok(next)
}

fn relocate_below(
    mover: &mut impl Mover,
    pointer: &mut NodePtr,
    level: Level,
    from: &[u8],
) -> Result<Option<Vec<u8>>> {
    let mut page = *load(mover.pages(), *pointer, level)?.0;
    let is_stored = pointer.dirty_index().is_none();
    if is_stored && mover.moves_node(*pointer) {
        edit(mover.pages(), pointer, level)?;
    }
    if Node(&page).is_leaf() {
        return move_blobs(mover, pointer, Node(&page), from);
    }
    let first = Node(&page).route(from, Node(&page).narrow(from)?)?;
    let mut children = children_of(Node(&page))?;
    if children.iter().any(|child| child.dirty_index().is_some()) {
        return Err(misfit());
    }
    children[first..].iter().for_each(|&child| mover.pages().expect(child));
    // Leaves are joined in groups, and the work stops only between those.
    let (mut index, mut next_group) = (first, first);
    while index < children.len() {
        if index == next_group {
            if index > first && mover.must_stop() {
                return stop_at(Node(&page).cell(index)?.key, from);
            }
            let mut count =
                if Node(&page).level() == 1 { mover.joinable(&children[index..]) } else { 0 };
            if let Some(fewer) = join(mover.pages(), pointer, Node(&page), index..index + count)? {
                page = *mover.pages().node(*pointer)?.0;
                (children, count) = (children_of(Node(&page))?, fewer);
            }
            next_group = index + count.max(1);
        }
        let mut child = children[index];
        let next = relocate_below(mover, &mut child, below(Node(&page)), from)?;
        if child != children[index] {
            let own = edit(mover.pages(), pointer, level)?;
            mover.pages().dirty(own).set_child(index, child);
        }
        if next.is_some() {
            return Ok(next);
        }
        index += 1;
    }
    Ok(None)
}

fn children_of(branch: Node<'_>) -> Result<Vec<NodePtr>> {
    (0..branch.len().max(1)).map(|index| branch.child(index)).collect()
}

/// In a forged tree the key may be no further on, and the work would never end.
fn stop_at(key: &[u8], from: &[u8]) -> Result<Option<Vec<u8>>> {
    if key > from { Ok(Some(key.to_vec())) } else { Err(misfit()) }
}

fn move_blobs(
    mover: &mut impl Mover,
    pointer: &mut NodePtr,
    leaf: Node<'_>,
    from: &[u8],
) -> Result<Option<Vec<u8>>> {
    let mut blobs = Vec::new();
    for (index, cell) in leaf.cells()?.into_iter().enumerate() {
        if let Payload::Blob(blob) = cell.value()?
            && cell.key >= from
        {
            blobs.push((index, cell.key, blob));
        }
    }
    mover.expect(&mut blobs.iter().map(|&(_, _, blob)| blob));
    let mut has_moved = false;
    for (index, key, blob) in blobs {
        if has_moved && mover.must_stop() {
            return stop_at(key, from);
        }
        match mover.move_blob(blob)? {
            Moved::No => {}
            Moved::Later => return Ok(Some(key.to_vec())),
            Moved::To(copy) => {
                let pages = mover.pages();
                let own = edit(pages, pointer, Some(0))?;
                if !pages.dirty(own).try_overwrite(index, Cell::blob(key, &copy.encode()))? {
                    return Err(misfit());
                }
                pages.discard_blob(blob)?;
                has_moved = true;
            }
        }
    }
    Ok(None)
}

/// Replaces a range of the leaves of `branch`, which is a copy of what `pointer` leads to, with
/// full ones, if that saves an eighth of them. Returns their number.
fn join(
    pages: &mut impl PagesMut,
    pointer: &mut NodePtr,
    branch: Node<'_>,
    range: Range<usize>,
) -> Result<Option<usize>> {
    if range.len() < 2 {
        return Ok(None);
    }
    let old: Vec<_> = range.clone().map(|index| branch.child(index)).collect::<Result<_>>()?;
    let Some(new) = full_leaves(pages, &old, branch.cell(range.start)?.key)? else {
        return Ok(None);
    };
    let replaced: usize = branch.cells()?[range.clone()].iter().map(Cell::size).sum();
    let added: usize = new.iter().map(|(key, _)| Cell::child(key, &[0; 32]).size()).sum();
    if branch.used() + added > NodeBuf::CAPACITY + replaced {
        return Ok(None);
    }
    let own = edit(pages, pointer, Some(1))?;
    old.into_iter().try_for_each(|leaf| pages.discard(leaf))?;
    let mut add = |leaf: NodeBuf| {
        let count = leaf.node().len() as u64;
        NodePtr::dirty(pages.add(leaf), count).encode()
    };
    let new: Vec<_> = new.into_iter().map(|(key, leaf)| (key, add(leaf))).collect();
    // Earlier children may have moved since `branch` was copied.
    let current = *pages.dirty(own).node().0;
    let mut cells = Node(&current).cells()?;
    cells.splice(range, new.iter().map(|(key, leaf)| Cell::child(key, leaf)));
    *pages.dirty(own) = NodeBuf::build(1, &cells)?;
    Ok(Some(new.len()))
}

/// A new leaf and its separator.
type Leaf = (Vec<u8>, NodeBuf);

/// The entries of `leaves` in full nodes, if enough fewer will do.
fn full_leaves(
    pages: &impl Pages,
    leaves: &[NodePtr],
    first_separator: &[u8],
) -> Result<Option<Vec<Leaf>>> {
    let mut cells = Vec::new();
    for &leaf in leaves {
        cells.extend(load(pages, leaf, Some(0))?.cells()?);
    }
    let (mut starts, mut used) = (vec![0], 0);
    for (index, cell) in cells.iter().enumerate() {
        if used > 0 && used + cell.size() > NodeBuf::CAPACITY {
            starts.push(index);
            used = 0;
        }
        used += cell.size();
    }
    if starts.len() * 8 > leaves.len() * 7 {
        return Ok(None);
    }
    let ends = starts.iter().copied().skip(1).chain([cells.len()]);
    let build = |(&start, end): (&usize, usize)| {
        let key = match start {
            0 => first_separator,
            _ => separator(cells[start - 1].key, cells[start].key),
        };
        Ok((key.to_vec(), NodeBuf::build(0, &cells[start..end])?))
    };
    starts.iter().zip(ends).map(build).collect::<Result<_>>().map(Some)
}
