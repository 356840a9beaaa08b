//! Notices which ranges are read again soon, in a fixed amount of memory that forked workers share.
//!
//! The newest reads are all remembered. Over a longer time only a sample is, chosen by a hash of
//! the position, and the sample decides for its whole region of the file. Threads and processes
//! update it without a lock: a lost update changes only a guess.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::format::{Extent, checksum};
use crate::os::SharedWords;

const NEWEST: usize = 1 << 14;
const SAMPLED: usize = 1 << 17;
const REGIONS: usize = 1 << 13;
/// The clock, and then the three tables.
const WORDS: usize = 1 + NEWEST + SAMPLED + REGIONS;

/// An entry is the high bits of a hash and a time, in 1,024ths of the memory.
const TIME_BITS: u64 = (1 << 24) - 1;
const PREFETCHED: u64 = 1 << 63;
/// A region's score gains one for a reread and loses two for another read. It is hot from here up.
const HOT_SCORE: u64 = 3;
const TOP_SCORE: u64 = 6;

pub(super) struct History {
    words: SharedWords<WORDS>,
    memory: u64,
}

fn hash((device, inode): (u64, u64), position: u64) -> u64 {
    checksum(bytemuck::bytes_of(&[device, inode, position])) & !PREFETCHED
}

impl History {
    pub(super) fn new(memory: u64) -> Option<Self> {
        Some(Self { words: SharedWords::new().ok()?, memory })
    }

    fn slot(&self, start: usize, len: usize, hash: u64) -> &AtomicU64 {
        &self.words.get()[1 + start + hash as usize % len]
    }

    /// Notes that a range is on its way into the page cache, for a read that will come later.
    pub(super) fn note_prefetch(&self, file: (u64, u64), offset: u64) {
        let hash = hash(file, offset);
        self.slot(0, NEWEST, hash).store(hash | PREFETCHED, Relaxed);
    }

    /// Whether this is the read that a prefetch was for.
    pub(super) fn take_prefetch(&self, file: (u64, u64), offset: u64) -> bool {
        let hash = hash(file, offset);
        let slot = self.slot(0, NEWEST, hash);
        slot.load(Relaxed) == hash | PREFETCHED && slot.swap(0, Relaxed) != 0
    }

    /// Notes a read, and says whether its range is read often enough to be worth caching.
    /// `window` is how many bytes of such reads the page cache could hold.
    pub(super) fn is_reread(&self, file: (u64, u64), extent: Extent, window: u64) -> bool {
        let (clock, unit) = (&self.words.get()[0], (self.memory >> 10).max(1));
        let (place, now) = (hash(file, extent.offset), clock.load(Relaxed) / unit);
        let came_within = |slot: &AtomicU64, bytes: u64| {
            let before = slot.load(Relaxed);
            slot.store(place & !TIME_BITS | now & TIME_BITS, Relaxed);
            (before ^ place) & !TIME_BITS == 0
                && now.wrapping_sub(before) & TIME_BITS <= bytes / unit
        };
        let region = hash(file, !(extent.offset / (self.memory >> 6).max(1)));
        let score = self.slot(NEWEST + SAMPLED, REGIONS, region);
        // One read is sampled for so many bytes, which keeps a window of them a quarter of the table.
        let grain = (self.memory / (SAMPLED as u64 / 4)).max(1);
        if (place >> 24) % grain < extent.len {
            clock.fetch_add(grain.max(extent.len), Relaxed);
            let new = match score.load(Relaxed) {
                old if came_within(self.slot(NEWEST, SAMPLED, place), window) => old + 1,
                old => old.saturating_sub(2),
            };
            score.store(new.min(TOP_SCORE), Relaxed);
        }
        score.load(Relaxed) >= HOT_SCORE || came_within(self.slot(0, NEWEST, place), window / 16)
    }
}
