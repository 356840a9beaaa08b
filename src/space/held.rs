//! Extents that are out of use but may still be seen by a pinned commit.
//!
//! Each waits on one pin that sees it and is looked at again only when that pin goes, so a stalled
//! reader adds nothing to the cost of later commits.

use std::collections::BTreeMap;

use crate::Result;
use crate::format::{Commit, Extent};

#[derive(Clone, Copy)]
pub(crate) struct Held {
    pub(crate) extent: Extent,
    pub(crate) birth: Commit,
    pub(crate) death: Commit,
}

#[derive(Default)]
pub(super) struct HeldSet {
    by_offset: BTreeMap<u64, Held>,
    /// Offsets by the pin that they wait on, and those yet to be given one. An offset may be stale.
    waiting: BTreeMap<Commit, Vec<u64>>,
    unplaced: Vec<u64>,
    /// The pins of the last release, among which are all that are waited on.
    pinned: Vec<Commit>,
    bytes: u64,
}

impl HeldSet {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn len(&self) -> usize {
        self.by_offset.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Held> {
        self.by_offset.values().copied()
    }

    pub(super) fn at(&self, offset: u64) -> Option<Held> {
        self.by_offset.get(&offset).copied()
    }

    pub(super) fn insert(&mut self, extent: Extent, birth: Commit, death: Commit) {
        self.by_offset.insert(extent.offset, Held { extent, birth, death });
        self.unplaced.push(extent.offset);
        self.bytes += extent.len;
    }

    fn overlapping(&self, extent: Extent) -> Option<Extent> {
        let (_, last) = self.by_offset.range(..extent.end()).next_back()?;
        (last.extent.end() > extent.offset).then_some(last.extent)
    }

    pub(super) fn overlaps(&self, extent: Extent) -> bool {
        self.overlapping(extent).is_some()
    }

    /// Removes and returns one held extent that overlaps `extent`.
    pub(super) fn remove_overlapping(&mut self, extent: Extent) -> Option<Extent> {
        let found = self.overlapping(extent)?;
        self.remove(found);
        Some(found)
    }

    fn remove(&mut self, extent: Extent) {
        self.by_offset.remove(&extent.offset);
        self.bytes -= extent.len;
    }

    /// Hands to `release` each extent that none of the `pinned` commits, which are in order, sees.
    pub(super) fn release_unpinned(
        &mut self,
        pinned: &[Commit],
        mut release: impl FnMut(Extent) -> Result<()>,
    ) -> Result<()> {
        let mut offsets = std::mem::take(&mut self.unplaced);
        // The oldest pins are those of tags, which may be many and seldom go.
        let same = self.pinned.iter().zip(pinned).take_while(|(then, now)| then == now).count();
        for gone in self.pinned.drain(same..).filter(|pin| pinned.binary_search(pin).is_err()) {
            offsets.extend(self.waiting.remove(&gone).unwrap_or_default());
        }
        self.pinned.extend(&pinned[same..]);
        for offset in offsets {
            let Some(&held) = self.by_offset.get(&offset) else { continue };
            // The oldest pin that sees it is the likeliest to last.
            let oldest = pinned.get(pinned.partition_point(|&pin| pin < held.birth));
            if let Some(&pin) = oldest.filter(|&&pin| pin < held.death) {
                self.waiting.entry(pin).or_default().push(offset);
            } else {
                self.remove(held.extent);
                release(held.extent)?;
            }
        }
        Ok(())
    }
}
