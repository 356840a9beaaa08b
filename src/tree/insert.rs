//! Inserting and replacing an entry, and splitting the nodes that overflow.

use super::{Level, PagesMut, below, count, edit};
use crate::Result;
use crate::format::{Cell, NodeBuf, NodePtr, Payload, common_prefix_len};

/// The new right half of a node, and a key that is above the left half and not above the right.
struct Split {
    separator: Vec<u8>,
    right: NodePtr,
}

/// Puts a leaf cell into the tree, and says whether its key was above all others.
/// After an error the tree is in no fit state to commit.
pub(crate) fn insert(
    pages: &mut impl PagesMut,
    root: &mut NodePtr,
    cell: Cell<'_>,
) -> Result<bool> {
    let mut is_last = true;
    if root.is_empty() {
        *root = NodePtr::dirty(pages.add(NodeBuf::build(0, &[cell])?), 1);
    } else if let Some(Split { separator, right }) =
        insert_below(pages, root, None, cell, &mut is_last)?
    {
        let level = pages.node(*root)?.level() + 1;
        let top = NodeBuf::build(
            level,
            &[Cell::child(&[], &root.encode()), Cell::child(&separator, &right.encode())],
        )?;
        *root = NodePtr::dirty(pages.add(top), root.count + right.count);
    }
    Ok(is_last)
}

/// `is_last` stays set for as long as the descent keeps to the tree's right edge.
fn insert_below(
    pages: &mut impl PagesMut,
    pointer: &mut NodePtr,
    level: Level,
    cell: Cell<'_>,
    is_last: &mut bool,
) -> Result<Option<Split>> {
    let own = edit(pages, pointer, level)?;
    let node = pages.dirty(own).node();
    let (is_rightmost, last) = (*is_last, node.len().saturating_sub(1));
    // Appending is common, and needs no search.
    let is_above = is_rightmost && node.cell(last)?.key < cell.key;
    if node.is_leaf() {
        *is_last = is_above;
        let (index, exists) = if is_above { (node.len(), false) } else { node.search(cell.key)? };
        if exists {
            if let Payload::Blob(old) = node.cell(index)?.value()? {
                pages.discard_blob(old)?;
            }
            if pages.dirty(own).try_overwrite(index, cell)? {
                return Ok(None);
            }
            pages.dirty(own).remove(index..index + 1)?;
        } else {
            pointer.count += 1;
        }
        return place(pages, own, pointer, index, cell, is_rightmost);
    }

    let index = if is_above { last } else { node.route(cell.key, node.narrow(cell.key)?)? };
    let (mut child, level) = (node.child(index)?, below(node));
    *is_last &= index == last;
    pointer.count -= child.count;
    let split = insert_below(pages, &mut child, level, cell, is_last)?;
    pages.dirty(own).set_child(index, child);
    pointer.count += child.count;
    let Some(Split { separator, right }) = split else { return Ok(None) };
    pointer.count += right.count;
    place(pages, own, pointer, index + 1, Cell::child(&separator, &right.encode()), is_rightmost)
}

/// Adds a cell, which `pointer` already counts, to the dirty node `own`.
#[inline]
fn place(
    pages: &mut impl PagesMut,
    own: usize,
    pointer: &mut NodePtr,
    index: usize,
    cell: Cell<'_>,
    is_rightmost: bool,
) -> Result<Option<Split>> {
    let full = pages.dirty(own);
    if full.try_insert(index, cell)? {
        return Ok(None);
    }
    let node = full.node();
    let ascending = (is_rightmost && index == node.len())
        || (full.continues_run(index) && index > node.len() / 2);
    let mut cells = node.cells()?;
    cells.insert(index, cell);
    let ascending_at = ascending.then_some(index);
    let seam = if node.is_leaf() { None } else { seam(&cells, ascending) };
    let (left, right) = cells.split_at(split_point(&cells, seam.or(ascending_at)));

    // A branch's separator must stay as it is; a leaf's need only tell the halves apart.
    let (last, first) = (left[left.len() - 1].key, right[0].key);
    let separator = if node.is_leaf() { separator(last, first) } else { first }.to_vec();

    let (left, right) = (NodeBuf::build(node.level(), left)?, NodeBuf::build(node.level(), right)?);
    let right_count = count(right.node())?;
    *full = left;
    pointer.count -= right_count;
    Ok(Some(Split { separator, right: NodePtr::dirty(pages.add(right), right_count) }))
}

/// The shortest start of a leaf's `first` key that is above the `last` of the leaf before it.
pub(super) fn separator<'a>(last: &[u8], first: &'a [u8]) -> &'a [u8] {
    &first[..first.len().min(common_prefix_len(last, first) + 1)]
}

/// The last cell of a group, if a branch's keys fall into a few groups that each share a head, as
/// the files of two folders do. Split there, its halves get longer prefixes and heads that differ.
fn seam(cells: &[Cell<'_>], is_ascending: bool) -> Option<usize> {
    let shared = |index: usize| common_prefix_len(cells[index].key, cells[index + 1].key);
    let prefix = (1..cells.len() - 1).map(shared).min()?;
    let seams: Vec<_> = (1..cells.len() - 1).filter(|&index| shared(index) < prefix + 4).collect();
    let wanted = if is_ascending { 0 } else { cells.len() / 2 };
    let has_large_groups = seams.len() <= cells.len() / 16;
    seams.into_iter().filter(|_| has_large_groups).min_by_key(|index| index.abs_diff(wanted))
}

/// How many cells stay on the left. Both halves fit, and neither is empty.
///
/// The split goes in the middle, or `after` a cell. When keys are ascending, that is the new one:
/// nothing more will come before it, so a full node is left behind.
fn split_point(cells: &[Cell<'_>], after: Option<usize>) -> usize {
    let total: usize = cells.iter().map(Cell::size).sum();
    let wanted = after.map_or(total / 2, |index| cells[..=index].iter().map(Cell::size).sum());
    let mut left = 0;
    let sizes = cells[..cells.len() - 1].iter().map(|cell| {
        left += cell.size();
        left
    });
    (1..)
        .zip(sizes)
        .filter(|&(_, left)| left.max(total - left) <= NodeBuf::CAPACITY)
        .min_by_key(|&(_, left)| left.abs_diff(wanted))
        .map_or(1, |(point, _)| point)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split_of(key: impl Fn(usize) -> String, is_ascending: bool) -> usize {
        let keys: Vec<_> = (0..50).map(key).collect();
        let cells: Vec<_> = keys.iter().map(|key| Cell::child(key.as_bytes(), &[0; 32])).collect();
        split_point(&cells, seam(&cells, is_ascending).or(is_ascending.then_some(49)))
    }

    #[test]
    fn a_branch_splits_where_large_folders_meet_and_otherwise_as_usual() {
        let in_folders_of =
            |size| move |at: usize| format!("train/{:02}/picture_{at:02}", at / size);
        assert_eq!([false, true].map(|ascending| split_of(in_folders_of(34), ascending)), [34, 34]);
        assert_eq!([false, true].map(|ascending| split_of(in_folders_of(3), ascending)), [25, 49]);
    }
}
