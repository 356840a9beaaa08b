//! Walks over boxes of an N-dimensional space, always in C order.

use std::ops::Range;

/// A box: one range for each axis.
pub(super) type Region = Vec<Range<u64>>;

pub(super) fn lengths(region: &[Range<u64>]) -> Vec<u64> {
    region.iter().map(|range| range.end - range.start).collect()
}

/// The box of lengths `extent` at `origin`, cut to fit in `shape`.
pub(super) fn clipped(origin: &[u64], extent: &[u64], shape: &[u64]) -> Region {
    (origin.iter().zip(extent).zip(shape))
        .map(|((&start, &len), &end)| start.min(end)..start.saturating_add(len).min(end))
        .collect()
}

/// Where the cell at `position` starts, in a grid of cells of lengths `cell`.
pub(super) fn origin_of(position: &[u64], cell: &[u64]) -> Vec<u64> {
    position.iter().zip(cell).map(|(index, len)| index.saturating_mul(*len)).collect()
}

/// How many cells of lengths `cell` cover `shape`, along each axis.
pub(super) fn cell_counts(shape: &[u64], cell: &[u64]) -> Vec<u64> {
    shape.iter().zip(cell).map(|(len, cell)| len.div_ceil(*cell)).collect()
}

/// Every position in `region`. A region without axes has one.
pub(super) fn positions(region: Region) -> impl Iterator<Item = Vec<u64>> {
    let first = region.iter().map(|range| range.clone().next()).collect();
    std::iter::successors(first, move |position: &Vec<u64>| {
        let axis = (0..region.len()).rfind(|&axis| position[axis] + 1 < region[axis].end)?;
        let restarted = region[axis + 1..].iter().map(|range| range.start);
        let kept = position[..axis].iter().copied();
        Some(kept.chain([position[axis] + 1]).chain(restarted).collect())
    })
}

/// The largest box of at most `budget` bytes, or one element, that is contiguous in `shape`.
pub(super) fn slab_shape(shape: &[u64], item_bytes: u64, budget: u64) -> Vec<u64> {
    let mut room = budget / item_bytes.max(1);
    let mut slab = shape.to_vec();
    for len in slab.iter_mut().rev() {
        let whole = (*len).max(1);
        *len = whole.min(room.max(1));
        room /= whole;
    }
    slab
}

/// Cuts `shape` into boxes of at most `budget` bytes that follow one another in C order.
pub(super) fn slabs(shape: &[u64], item_bytes: u64, budget: u64) -> impl Iterator<Item = Region> {
    let slab = slab_shape(shape, item_bytes, budget);
    positions(cell_counts(shape, &slab).into_iter().map(|count| 0..count).collect())
        .map(move |position| clipped(&origin_of(&position, &slab), &slab, shape))
}

/// Calls `visit` with the offset of each position in a box whose axes have these strides.
pub(super) fn for_each_offset(extent: &[u64], strides: &[u64], mut visit: impl FnMut(u64)) {
    fn descend(extent: &[u64], strides: &[u64], base: u64, visit: &mut impl FnMut(u64)) {
        match extent {
            [] => visit(base),
            [len, inner @ ..] => (0..*len)
                .for_each(|index| descend(inner, &strides[1..], base + index * strides[0], visit)),
        }
    }
    descend(extent, strides, 0, &mut visit);
}
