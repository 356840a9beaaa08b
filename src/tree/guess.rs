//! Telling the CPU which cells a search is about to read. A wrong guess costs only time.
//!
//! A lookup in a large tree mostly waits for memory: for a leaf's heads, and then for its cell.
//! Cells are written in key order, so the key's place between the parent's separators says roughly
//! where the cell is, and both waits can be one.

use std::cell::Cell;
use std::ops::Range;

use crate::format::Node;
use crate::os::cpu_prefetch;

/// A smaller tree stays in the CPU's cache, where guessing would only add work.
pub(super) const LARGE_TREE_ENTRIES: u64 = 1 << 15;
/// How far from the guess the cell usually lies, if keys are spread at random.
const SPREAD_BYTES: usize = 448;
const MOST_TIES: usize = 32;

thread_local! {
    /// The mean size of a cell in the leaf that this thread last searched.
    static CELL_BYTES: Cell<u32> = const { Cell::new(0) };
}

/// Starts loading the part of a node that a search reads before it knows which cell it wants.
#[inline]
pub(super) fn prefetch_index(page: &[u8], count: u64) {
    if let Some(index) = page.first_chunk::<640>() {
        cpu_prefetch(&index[..256]);
        if count > 32 {
            cpu_prefetch(&index[256..]);
        }
    }
}

#[inline]
pub(super) fn learn_cell_size(leaf: Node<'_>) {
    CELL_BYTES.set(leaf.cell_bytes() as u32 / leaf.len().max(1) as u32);
}

/// Starts loading the cells around `place`, in 256ths of the leaf's `count`. Reads nothing of it.
#[inline]
pub(super) fn prefetch_likely_cells(leaf: Node<'_>, count: u64, place: u64) {
    let page = leaf.0.len();
    let filled = (count as usize).saturating_mul(CELL_BYTES.get() as usize).min(page);
    let guess = page - filled * place.min(256) as usize / 256;
    cpu_prefetch(&leaf.0[guess.saturating_sub(SPREAD_BYTES + 64)..page.min(guess + SPREAD_BYTES)]);
}

/// Starts loading keys that have the same head, which a search would wait for one after another.
#[inline]
pub(super) fn prefetch_ties(node: Node<'_>, candidates: &Range<usize>) {
    if candidates.len() > 1 {
        for cell in candidates.clone().take(MOST_TIES).filter_map(|i| node.tail_from_cell(i)) {
            cpu_prefetch(&cell[..cell.len().min(1)]);
        }
    }
}

/// Starts loading the cell that a step is likeliest to end on: a pointer, or a key and a small value.
#[inline]
pub(super) fn prefetch_cell(node: Node<'_>, candidates: &Range<usize>) {
    if let Some(cell) = node.tail_from_cell(candidates.end.saturating_sub(1)) {
        cpu_prefetch(&cell[..cell.len().min(if node.is_leaf() { 193 } else { 65 })]);
    }
}
