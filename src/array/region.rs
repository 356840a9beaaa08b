//! Boxes in an N-dimensional space, and the one way to cut a large box into slabs.

use std::ops::Range;

/// A box: one range for each axis.
pub(crate) type Region = Vec<Range<u64>>;

/// The box of lengths `extent` at `origin`, cut to fit in `shape`.
pub(crate) fn clipped(origin: &[u64], extent: &[u64], shape: &[u64]) -> Region {
    (origin.iter().zip(extent).zip(shape))
        .map(|((&start, &len), &end)| start.min(end)..start.saturating_add(len).min(end))
        .collect()
}

/// Where the cell at `position` starts, in a grid of cells of lengths `cell`.
pub(crate) fn origin_of(position: &[u64], cell: &[u64]) -> Vec<u64> {
    position.iter().zip(cell).map(|(index, len)| index.saturating_mul(*len)).collect()
}

/// How many cells of lengths `cell` cover `shape`, along each axis.
pub(crate) fn cell_counts(shape: &[u64], cell: &[u64]) -> Vec<u64> {
    shape.iter().zip(cell).map(|(len, cell)| len.div_ceil(*cell)).collect()
}

/// Every position in `region`. A region without axes has one.
pub(crate) fn positions(region: Region) -> impl Iterator<Item = Vec<u64>> {
    let first = region.iter().map(|range| range.clone().next()).collect();
    std::iter::successors(first, move |position: &Vec<u64>| {
        let axis = (0..region.len()).rfind(|&axis| position[axis] + 1 < region[axis].end)?;
        let restarted = region[axis + 1..].iter().map(|range| range.start);
        let kept = position[..axis].iter().copied();
        Some(kept.chain([position[axis] + 1]).chain(restarted).collect())
    })
}

/// A box of at most `room` elements, but at least one, that keeps the last axes of `extent` whole.
/// `part` is given the length of the axis that must be cut and the most that fits.
pub(super) fn fit(extent: &[u64], mut room: u64, part: impl Fn(u64, u64) -> u64) -> Vec<u64> {
    let mut fitted = vec![1; extent.len()];
    for (fitted, &len) in fitted.iter_mut().zip(extent).rev() {
        if len > room {
            *fitted = part(len, room.max(1));
            break;
        }
        *fitted = len.max(1);
        room /= *fitted;
    }
    fitted
}

/// The largest box of at most `budget` bytes, or one element, that is contiguous in `shape`.
pub(crate) fn slab_shape(shape: &[u64], item_bytes: u64, budget: u64) -> Vec<u64> {
    fit(shape, budget / item_bytes.max(1), |_, room| room)
}

/// Cuts `shape` into boxes of at most `budget` bytes that follow one another in C order.
pub(crate) fn slabs(shape: &[u64], item_bytes: u64, budget: u64) -> impl Iterator<Item = Region> {
    slabs_of_cells(shape, &vec![1; shape.len()], item_bytes, budget)
}

/// The same, without cutting through a grid's cells of lengths `cell`. A slab has at least one.
pub fn slabs_of_cells(
    shape: &[u64],
    cell: &[u64],
    item_bytes: u64,
    budget: u64,
) -> impl Iterator<Item = Region> + use<> {
    let cell: Vec<u64> = cell.iter().zip(shape).map(|(cell, len)| *cell.min(len).max(&1)).collect();
    let cell_bytes = cell.iter().fold(item_bytes, |bytes, &len| bytes.saturating_mul(len));
    let slab = origin_of(&slab_shape(&cell_counts(shape, &cell), cell_bytes, budget), &cell);
    let shape = shape.to_vec();
    positions(cell_counts(&shape, &slab).into_iter().map(|count| 0..count).collect())
        .map(move |position| clipped(&origin_of(&position, &slab), &slab, &shape))
}
