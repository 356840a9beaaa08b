//! The system's allocator, with a reserve for when Python's objects have used up the memory.
//!
//! Rust aborts the process if an ordinary allocation fails. What grows with a call's arguments is
//! allocated fallibly, but the small working memory of any call may be the first to find none left.
//! It then comes from a reserve that Python cannot use, so the failure falls on one of Python's own
//! allocations, which raises `MemoryError`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

/// It takes address space, and no memory until it is used.
const RESERVE_BYTES: usize = 8 << 20;
/// No larger request is served from it, so that one cannot take it all.
const LARGEST_BYTES: usize = RESERVE_BYTES / 4;
const ONE_LIVE: u64 = 1 << 32;

#[global_allocator]
static ALLOCATOR: WithReserve =
    WithReserve { reserve: UnsafeCell::new([0; RESERVE_BYTES]), state: AtomicU64::new(0) };

struct WithReserve {
    reserve: UnsafeCell<[u8; RESERVE_BYTES]>,
    /// How many of its blocks are live, times [`ONE_LIVE`], plus where the last one ends.
    state: AtomicU64,
}

// SAFETY: `state` gives each byte of the reserve to one owner at a time.
unsafe impl Sync for WithReserve {}

impl WithReserve {
    #[inline]
    fn is_reserved(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.reserve.get().addr()) < RESERVE_BYTES
    }

    /// Blocks are handed out in order, and from the start again once all have been freed.
    #[cold]
    fn take(&self, layout: Layout) -> *mut u8 {
        let (base, mut start) = (self.reserve.get().cast::<u8>(), 0);
        let taken = self.state.try_update(Ordering::AcqRel, Ordering::Acquire, |state| {
            let (live, end) = (state / ONE_LIVE, (state % ONE_LIVE) as usize);
            let free = base.addr() + if live == 0 { 0 } else { end };
            start = free.checked_next_multiple_of(layout.align())? - base.addr();
            let end = start.checked_add(layout.size())?;
            (layout.size() <= LARGEST_BYTES && end <= RESERVE_BYTES)
                .then(|| (live + 1) * ONE_LIVE + end as u64)
        });
        if taken.is_ok() { base.wrapping_add(start) } else { ptr::null_mut() }
    }
}

// SAFETY: A block is the system's, or an aligned part of the reserve that overlaps no live one.
// Each goes back where it came from. The callers' promises are passed on unchanged.
#[expect(unsafe_op_in_unsafe_fn, reason = "each method is one such block")]
unsafe impl GlobalAlloc for WithReserve {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = System.alloc(layout);
        if block.is_null() { self.take(layout) } else { block }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let mut block = System.alloc_zeroed(layout);
        if block.is_null() {
            block = self.take(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
        }
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if self.is_reserved(block) {
            self.state.fetch_sub(ONE_LIVE, Ordering::AcqRel);
        } else {
            System.dealloc(block, layout);
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !self.is_reserved(block) {
            let resized = System.realloc(block, layout, size);
            if !resized.is_null() {
                return resized;
            }
        }
        let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(block, size.min(layout.size()));
            self.dealloc(block, layout);
        }
        moved
    }
}
