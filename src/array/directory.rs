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
use crate::Table;
use crate::format::{BlobPtr, Payload};

/// The blocks that the process may still list: 32 MiB of pointers, for some 16 GiB of rows.
static ROOM: AtomicU64 = AtomicU64::new(1 << 20);
/// A directory costs about a lookup for each block, and is made after so many for each.
const LOOKUPS_PER_BLOCK: u64 = 2;

#[derive(Default)]
pub(super) struct Directory {
    blobs: OnceLock<Vec<BlobPtr>>,
    lookups: AtomicU64,
}

impl Directory {
    /// The blobs in the order of their blocks, which must hold whole rows. If there are none yet,
    /// the caller is about to make `lookups` in the tree.
    #[inline]
    pub(super) fn get(
        &self,
        layout: &Layout,
        table: Table<'_>,
        lookups: u64,
    ) -> Option<&[BlobPtr]> {
        if self.blobs.get().is_none() {
            let (before, due) = (
                self.lookups.fetch_add(lookups, Relaxed),
                table.len().saturating_mul(LOOKUPS_PER_BLOCK),
            );
            // One caller makes it and nobody waits, so a forked child cannot wait for ever.
            if (before..before + lookups).contains(&due) {
                self.make(layout, table);
            }
        }
        self.blobs.get().map(Vec::as_slice)
    }

    #[cold]
    fn make(&self, layout: &Layout, table: Table<'_>) {
        let count = layout.shape[0].div_ceil(layout.blocks[0]);
        if ROOM.try_update(Relaxed, Relaxed, |room| room.checked_sub(count)).is_ok()
            && list(layout, table, count).is_none_or(|blobs| self.blobs.set(blobs).is_err())
        {
            ROOM.fetch_add(count, Relaxed);
        }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        if let Some(blobs) = self.blobs.get() {
            ROOM.fetch_add(blobs.len() as u64, Relaxed);
        }
    }
}

/// Nothing unless every block is a raw blob. Damage is left for the read that meets it.
fn list(layout: &Layout, table: Table<'_>, count: u64) -> Option<Vec<BlobPtr>> {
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
    Some(blobs)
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
