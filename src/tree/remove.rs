//! Removing a range of entries, and merging the nodes that it leaves thin.
//!
//! Entries never move between siblings except by a merge, so a removal makes no node larger than
//! it has room for, and never splits one.

use std::ops::Range;

use super::{Level, PagesMut, below, count, edit, load, misfit};
use crate::Result;
use crate::format::{BlobPtr, Node, NodeBuf, NodePtr, Payload};

/// A node with fewer bytes in use than this joins a neighbour if they fit together.
const THIN: usize = NodeBuf::CAPACITY / 3;

/// Removes the entries with these ordinals. After an error the tree is in no fit state to commit.
pub(crate) fn remove(
    pages: &mut impl PagesMut,
    root: &mut NodePtr,
    ordinals: Range<u64>,
) -> Result<()> {
    remove_with(pages, root, ordinals, Blobs::Freed)
}

/// As [`remove`], but the entries' blobs stay in use: the caller has their pointers.
pub(crate) fn detach(
    pages: &mut impl PagesMut,
    root: &mut NodePtr,
    ordinals: Range<u64>,
) -> Result<()> {
    remove_with(pages, root, ordinals, Blobs::Kept)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Blobs {
    Freed,
    Kept,
}

fn remove_with(
    pages: &mut impl PagesMut,
    root: &mut NodePtr,
    ordinals: Range<u64>,
    fate: Blobs,
) -> Result<()> {
    if ordinals.is_empty() {
        return Ok(());
    }
    remove_below(pages, root, None, ordinals, fate)?;
    shorten(pages, root)
}

/// A dirty root with one child is a level too many.
pub(super) fn shorten(pages: &mut impl PagesMut, root: &mut NodePtr) -> Result<()> {
    while root.dirty_index().is_some() {
        let node = pages.node(*root)?;
        if node.is_leaf() || node.len() > 1 {
            break;
        }
        let only = node.child(0)?;
        pages.discard(std::mem::replace(root, only))?;
    }
    Ok(())
}

fn remove_below(
    pages: &mut impl PagesMut,
    pointer: &mut NodePtr,
    level: Level,
    ordinals: Range<u64>,
    fate: Blobs,
) -> Result<()> {
    if ordinals == (0..pointer.count) {
        return discard_subtree(pages, std::mem::replace(pointer, NodePtr::EMPTY), level, fate);
    }
    let own = edit(pages, pointer, level)?;
    pointer.count -= ordinals.end - ordinals.start;
    let node = pages.dirty(own).node();
    if node.is_leaf() {
        let indices = ordinals.start as usize..ordinals.end as usize;
        for blob in freed_blobs(node, indices.clone(), fate)? {
            pages.discard_blob(blob)?;
        }
        return pages.dirty(own).remove(indices);
    }

    let level = below(node);
    let (mut touched, mut emptied) = (Vec::new(), Vec::new());
    let (mut index, mut start) = (0, 0);
    while start < ordinals.end {
        let mut child = pages.dirty(own).node().child(index)?;
        let end = start + child.count;
        if end > ordinals.start {
            remove_below(
                pages,
                &mut child,
                level,
                ordinals.start.max(start) - start..ordinals.end.min(end) - start,
                fate,
            )?;
            if child.is_empty() {
                emptied.push(index);
            } else {
                pages.dirty(own).set_child(index, child);
                touched.push(index - emptied.len());
            }
        }
        (index, start) = (index + 1, end);
    }
    if let (Some(&first), Some(&last)) = (emptied.first(), emptied.last()) {
        pages.dirty(own).remove(first..last + 1)?;
    }
    for &index in touched.iter().rev() {
        merge_if_thin(pages, own, index)?;
    }
    Ok(())
}

fn merge_if_thin(pages: &mut impl PagesMut, parent: usize, index: usize) -> Result<()> {
    let branch = pages.dirty(parent).node();
    let (child, siblings) = (branch.child(index)?, branch.len());
    if pages.node(child)?.used() >= THIN || (index > 0 && merge(pages, parent, index - 1)?) {
        return Ok(());
    }
    if index + 1 < siblings {
        merge(pages, parent, index)?;
    }
    Ok(())
}

/// Joins the children at `index` and after it, if they fit in one node.
fn merge(pages: &mut impl PagesMut, parent: usize, index: usize) -> Result<bool> {
    let branch = pages.dirty(parent).node();
    let (mut left, mut right, level) =
        (branch.child(index)?, branch.child(index + 1)?, below(branch));
    // The right half of a branch has no first key of its own: that comes down from the parent.
    let separator =
        if level == Some(0) { Vec::new() } else { branch.cell(index + 1)?.key.to_vec() };
    if load(pages, left, level)?.used() + load(pages, right, level)?.used() + separator.len()
        > NodeBuf::CAPACITY
    {
        return Ok(false);
    }
    let own = edit(pages, &mut left, level)?;
    edit(pages, &mut right, level)?;
    let (left_node, mut right_cells) = (pages.node(left)?, pages.node(right)?.cells()?);
    if !left_node.is_leaf() {
        right_cells[0].key = &separator;
    }
    let joined = NodeBuf::build(left_node.level(), &[left_node.cells()?, right_cells].concat())?;
    *pages.dirty(own) = joined;
    pages.discard(right)?;
    left.count += right.count;
    pages.dirty(parent).set_child(index, left);
    pages.dirty(parent).remove(index + 1..index + 2)?;
    Ok(true)
}

fn discard_subtree(
    pages: &mut impl PagesMut,
    pointer: NodePtr,
    level: Level,
    fate: Blobs,
) -> Result<()> {
    let node = load(pages, pointer, level)?;
    if node.is_leaf() {
        for blob in freed_blobs(node, 0..node.len(), fate)? {
            pages.discard_blob(blob)?;
        }
    } else {
        let children =
            (0..node.len()).map(|index| node.child(index)).collect::<Result<Vec<_>>>()?;
        let forged = pointer.dirty_index().is_none()
            && children.iter().any(|child| child.dirty_index().is_some());
        if forged || count(node)? != pointer.count {
            return Err(misfit());
        }
        let level = below(node);
        for &child in &children {
            pages.expect(child);
        }
        for child in children {
            discard_subtree(pages, child, level, fate)?;
        }
    }
    pages.discard(pointer)
}

fn freed_blobs(leaf: Node<'_>, indices: Range<usize>, fate: Blobs) -> Result<Vec<BlobPtr>> {
    let mut blobs = Vec::new();
    for index in indices.filter(|_| fate == Blobs::Freed) {
        if let Payload::Blob(blob) = leaf.cell(index)?.value()? {
            blobs.push(blob);
        }
    }
    Ok(blobs)
}
