//! The entries in which two tables, or two catalogs, differ.

use super::table::Table;
use super::value::Value;
use crate::format::blob::{SEGMENT, pieces};
use crate::format::catalog;
use crate::format::{Cell, NodePtr, Payload};
use crate::pager::Pager;
use crate::{Result, Snapshot, tree};

/// Values are compared in pieces of this size.
const PIECE: u64 = 8 * SEGMENT;

/// One key's entry in the old table and in the new one. The bytes may still be equal, if the value
/// has moved or was written again.
#[derive(Clone, Copy)]
pub(crate) struct Difference<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) sides: [Option<Value<'a>>; 2],
}

/// An entry of a catalog: the root of its tree, and its metadata.
pub(crate) type CatalogEntry<'a> = (NodePtr, &'a [u8]);

/// A comparison of two tables in progress. Each step is given their pagers, so it borrows nothing.
pub(crate) struct Comparison(tree::Comparison);

impl Comparison {
    pub(crate) fn new(roots: [NodePtr; 2]) -> Self {
        Self(tree::Comparison::new(roots))
    }

    pub(crate) fn of_catalogs(snapshots: &[Snapshot; 2]) -> Self {
        Self::new(snapshots.each_ref().map(|snapshot| snapshot.root().catalog))
    }

    pub(crate) fn nodes_read(&self) -> u64 {
        self.0.nodes_read()
    }

    /// The next differences, in key order, from at most one leaf of each; `None` once it is done.
    pub(crate) fn step<'a>(
        &mut self,
        pagers: [&'a Pager; 2],
    ) -> Result<Option<Vec<Difference<'a>>>> {
        let difference = |[old, new]: [Option<Cell<'a>>; 2]| {
            let value = |side: usize, cell: Option<Cell<'a>>| {
                pagers[side].named(cell.map(|cell| Value::new(pagers[side], cell)).transpose())
            };
            let key = old.or(new).map_or(&[][..], |cell| cell.key);
            Ok(Difference { key, sides: [value(0, old)?, value(1, new)?] })
        };
        let cells = self
            .0
            .step(pagers)
            .map_err(|error| error.in_file(pagers[self.0.side_read()].file.path()))?;
        cells.map(|cells| cells.into_iter().map(difference).collect()).transpose()
    }
}

impl<'a> Difference<'a> {
    /// Whether both sides have the same bytes. They are read only if the checksums agree, and
    /// `check` is called before each piece.
    pub(crate) fn is_equal(&self, check: &mut dyn FnMut() -> Result<()>) -> Result<bool> {
        let [Some(old), Some(new)] = self.sides else { return Ok(false) };
        let sums_differ = matches!((old.payload, new.payload),
            (Payload::Blob(old), Payload::Blob(new)) if old.checksum != new.checksum);
        if sums_differ || old.len() != new.len() {
            return Ok(false);
        }
        let mut buffer = vec![0; 2 * old.len().min(PIECE) as usize];
        for piece in pieces(0..old.len(), PIECE) {
            check()?;
            let len = (piece.end - piece.start) as usize;
            let (before, after) = buffer[..2 * len].split_at_mut(len);
            old.read_into(piece.start, before)?;
            new.read_into(piece.start, after)?;
            if before != after {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Both sides as entries of a catalog.
    pub(crate) fn entries(&self) -> Result<[Option<CatalogEntry<'a>>; 2]> {
        let decode = |value: Option<Value<'a>>| {
            value.map(|value| value.pager.named(catalog::decode(value.bytes()?))).transpose()
        };
        Ok([decode(self.sides[0])?, decode(self.sides[1])?])
    }
}

impl Table<'_> {
    /// Where some of its leaves and blobs lie. Two versions of one tree are likely to share one.
    pub(in crate::store) fn landmarks(&self) -> Result<Vec<u64>> {
        let (mut walker, mut offsets) = (tree::Walker::new(self.pager, self.root), Vec::new());
        let ordinals = std::iter::successors(Some(0), |ordinal| Some(2 * ordinal + 1));
        for ordinal in ordinals.take_while(|&ordinal| ordinal < self.len()) {
            offsets.push(walker.leaf_of(ordinal)?.pointer.offset);
            if let Payload::Blob(blob) = walker.entry(ordinal)?.value()? {
                offsets.push(blob.offset);
            }
        }
        Ok(offsets)
    }
}
