//! Walks over boxes of an N-dimensional space, always in C order.

use std::ops::Range;

pub(super) use crate::array::region::{
    Region, cell_counts, clipped, origin_of, positions, slab_shape, slabs,
};

pub(super) fn lengths(region: &[Range<u64>]) -> Vec<u64> {
    region.iter().map(|range| range.end - range.start).collect()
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
