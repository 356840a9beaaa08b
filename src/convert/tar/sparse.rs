//! The maps of sparse members, which store only their runs of data: GNU's own, and three in pax.

use std::collections::VecDeque;

use tar::GnuSparseHeader;

use crate::{Error, Result};

/// Zeros, and then stored bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    pub(super) hole: u64,
    pub(super) data: u64,
}

/// The offset and the length of each run in turn.
#[derive(Default)]
pub(super) struct Map(pub(super) Vec<u64>);

pub(super) fn damaged_map() -> Error {
    Error::corrupt("the archive is damaged: the map of a sparse file makes no sense")
}

impl Map {
    pub(super) fn add_gnu(&mut self, runs: &[GnuSparseHeader]) -> Result<()> {
        for run in runs.iter().filter(|run| !run.is_empty()) {
            let pair = run.offset().and_then(|offset| Ok([offset, run.length()?]));
            self.0.extend(pair.map_err(|_| damaged_map())?);
        }
        Ok(())
    }

    /// The runs of a file of `len` bytes, of which the archive has `stored`.
    pub(super) fn runs(&self, len: u64, stored: u64) -> Result<VecDeque<Run>> {
        let (pairs, []) = self.0.as_chunks::<2>() else { return Err(damaged_map()) };
        let (mut runs, mut end, mut total) = (VecDeque::new(), 0, 0);
        for &[offset, data] in pairs.iter().filter(|[_, data]| *data > 0).chain([&[len, 0]]) {
            runs.push_back(Run { hole: offset.checked_sub(end).ok_or_else(damaged_map)?, data });
            end = offset.checked_add(data).ok_or_else(damaged_map)?;
            total += data;
        }
        if total == stored { Ok(runs) } else { Err(damaged_map()) }
    }
}
