//! A bounded, lock-free memory of which nodes and segments have passed their checksums.
//!
//! It may forget, which costs a second verification. It cannot invent: a slot holds a whole
//! 64-bit mark or another one, and a mark covers position, birth, length and checksum.

use std::sync::atomic::Ordering::Relaxed;

use crate::format::{Commit, Extent};
use crate::os::sync::{AtomicU64, zeroed_words};

/// 32 MiB of address space, of which only the part for the sizes in use is ever touched.
const MAX_SLOTS: u64 = 1 << 22;
/// Extents shorter than 1 KiB may share a slot.
const MIN_SIZE_CLASS: u32 = 10;

/// When data is compared with its checksum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verify {
    /// The first time that this handle reads it.
    #[default]
    Once,
    /// At every read, which also catches damage done while the store is open.
    Always,
    /// Never. Damage can then give wrong bytes, though still no crash.
    Never,
}

impl Verify {
    /// Whether bytes must be verified, given whether the handle has read them before.
    #[inline]
    pub(super) fn applies(self, seen: bool) -> bool {
        if seen { self == Self::Always } else { self != Self::Never }
    }
}

/// The identity of some bytes in the file.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    extent: Extent,
    tag: u64,
}

impl Mark {
    #[inline]
    pub(super) fn new(extent: Extent, birth: Commit, checksum: u64) -> Self {
        let place = extent.offset.wrapping_mul(0x9e37_79b9_7f4a_7c15)
            ^ extent.len.wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
        let tag = checksum
            ^ place.rotate_left(32).wrapping_add(birth.0.wrapping_mul(0x1656_67b1_9e37_79f9));
        Self { extent, tag: tag.max(1) }
    }
}

pub(super) struct Verified {
    slots: Box<[AtomicU64]>,
    /// A power of two above every offset.
    span: u64,
}

impl Verified {
    pub(super) fn new(map_len: u64) -> Option<Self> {
        let span = map_len.next_power_of_two();
        let slots = zeroed_words((span >> (MIN_SIZE_CLASS - 1)).clamp(1, MAX_SLOTS) as usize)?;
        Some(Self { slots, span })
    }

    /// Extents of one size class start at least that size apart, so each class gets a dense run of
    /// slots in file order, like a level of a binary heap. That keeps the table in the CPU's cache
    /// and free of collisions until the file outgrows it.
    #[inline]
    fn slot(&self, Extent { offset, len }: Extent) -> &AtomicU64 {
        let class = (len | 1 << MIN_SIZE_CLASS).ilog2();
        &self.slots[((self.span + offset) >> class) as usize & (self.slots.len() - 1)]
    }

    #[inline]
    pub(super) fn contains(&self, mark: Mark) -> bool {
        self.slot(mark.extent).load(Relaxed) == mark.tag
    }

    #[inline]
    pub(super) fn insert(&self, mark: Mark) {
        self.slot(mark.extent).store(mark.tag, Relaxed);
    }
}
