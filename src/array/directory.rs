//! Where every block of an uncompressed array lies, once shuffled reads have earned that.
//!
//! Copying a batch pushes the tree out of the CPU's cache, so finding a short row's block costs as
//! much as copying the row. An array belongs to one snapshot, so its directory is never out of date.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::batch::BATCH_BLOCKS;
use super::grid::{self, COORDINATE_BYTES};
use super::layout::Layout;
use super::memory::with_capacity;
use super::row_key::SHORTEST_KEY;
use crate::format::{BlobPtr, Payload};
use crate::{Table, Value};

/// The blocks that the process may still list: 32 MiB of pointers, for some 16 GiB of rows.
static ROOM: AtomicU64 = AtomicU64::new(1 << 20);
/// A directory costs about a lookup for each block, and is made after so many for each.
const LOOKUPS_PER_BLOCK: u64 = 2;

#[derive(Default)]
pub(super) struct Directory {
    listing: OnceLock<Listing>,
    lookups: AtomicU64,
}

/// The blocks in order. Those of a packed array cannot be found by number, so they have more.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) blobs: Vec<BlobPtr>,
    first_rows: Vec<u64>,
    keys: Vec<[u8; SHORTEST_KEY]>,
}

impl Listing {
    /// The last block of a packed array that starts at or before `row`.
    #[inline]
    pub(super) fn up_to<'a>(&'a self, table: Table<'a>, row: u64) -> Option<Value<'a>> {
        let at = self.first_rows.partition_point(|&first| first <= row).checked_sub(1)?;
        Some(Value::of_blob(table.pager, &self.keys[at], self.blobs[at]))
    }

    /// What it takes of `ROOM`.
    fn weight(&self) -> u64 {
        (self.blobs.len() + self.keys.len()) as u64
    }
}

impl Directory {
    /// The blocks, which must hold whole rows. If they are not listed yet, the caller is
    /// about to make `lookups` in the tree.
    #[inline]
    pub(super) fn get(&self, layout: &Layout, table: Table<'_>, lookups: u64) -> Option<&Listing> {
        if self.listing.get().is_none() {
            let (before, due) = (
                self.lookups.fetch_add(lookups, Relaxed),
                table.len().saturating_mul(LOOKUPS_PER_BLOCK),
            );
            // One caller makes it and nobody waits, so a forked child cannot wait for ever.
            if (before..before + lookups).contains(&due) {
                self.make(layout, table);
            }
        }
        self.listing.get()
    }

    #[cold]
    fn make(&self, layout: &Layout, table: Table<'_>) {
        let is_packed = layout.packing.is_some();
        let count =
            if is_packed { 2 * table.len() } else { layout.shape[0].div_ceil(layout.blocks[0]) };
        let list = || if is_packed { list_packed(table) } else { list(layout, table, count) };
        if ROOM.try_update(Relaxed, Relaxed, |room| room.checked_sub(count)).is_ok()
            && list().is_none_or(|listing| self.listing.set(listing).is_err())
        {
            ROOM.fetch_add(count, Relaxed);
        }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        if let Some(listing) = self.listing.get() {
            ROOM.fetch_add(listing.weight(), Relaxed);
        }
    }
}

/// Nothing unless every block is a raw blob. Damage is left for the read that meets it.
fn list(layout: &Layout, table: Table<'_>, count: u64) -> Option<Listing> {
    let mut blobs = with_capacity(count as usize).ok()?;
    for first in (0..count).step_by(BATCH_BLOCKS) {
        let keys = block_keys(layout, first..count.min(first + BATCH_BLOCKS as u64));
        let keys: Vec<_> = keys.chunks_exact(layout.key_len()).collect();
        for block in table.find_many(&keys).ok()? {
            match block?.payload {
                Payload::Blob(blob) if blob.len == layout.block_bytes as u64 => blobs.push(blob),
                _ => return None,
            }
        }
    }
    Some(Listing { blobs, ..Listing::default() })
}

/// Nothing unless every block is a blob whose key says no more than its rows and form.
fn list_packed(table: Table<'_>) -> Option<Listing> {
    let count = table.len() as usize;
    let (mut blobs, mut keys) = (with_capacity(count).ok()?, with_capacity(count).ok()?);
    let mut first_rows = with_capacity(count).ok()?;
    for first in (0..table.len()).step_by(BATCH_BLOCKS) {
        let positions: Vec<_> = (first..table.len()).take(BATCH_BLOCKS).collect();
        for block in table.find_nth_many(&positions).ok()? {
            let (key, Payload::Blob(blob)) = (block?.key(), block?.payload) else { return None };
            first_rows.push(grid::coordinates(key).next()?);
            keys.push(key.try_into().ok()?);
            blobs.push(blob);
        }
    }
    Some(Listing { blobs, first_rows, keys })
}

/// The keys of these blocks of whole rows, one after another.
#[inline]
pub(super) fn block_keys(layout: &Layout, blocks: impl Iterator<Item = u64>) -> Vec<u8> {
    let mut keys = vec![0; blocks.size_hint().0 * layout.key_len()];
    for (key, block) in keys.chunks_exact_mut(layout.key_len()).zip(blocks) {
        grid::set_coordinate(&mut key[..COORDINATE_BYTES], 0, block);
    }
    keys
}
