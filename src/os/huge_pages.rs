//! A hint for large buffers that are about to be filled. It never changes their contents.

/// Asks for huge pages, which spares a fresh buffer a fault for every 4 KiB of it.
pub(crate) fn prefer_huge_pages<T>(buffer: &mut [T]) {
    #[cfg(all(target_os = "linux", not(miri)))]
    {
        const HUGE_PAGE: usize = 2 << 20;
        // From this size on, allocators give a buffer its own mapping, so the hint ends with it.
        const SMALLEST: usize = 32 << 20;

        let (start, len) = (buffer.as_mut_ptr().cast::<u8>(), size_of_val(buffer));
        if len >= SMALLEST {
            let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
            let whole = (len - skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the range lies within `buffer`, and this advice leaves its bytes as they are.
            unsafe { libc::madvise(start.add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
        }
    }
    let _ = buffer;
}
