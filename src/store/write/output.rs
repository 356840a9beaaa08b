//! Putting bytes into the file: packed one after another in *runs* of free pages, through a buffer.
//!
//! Only whole pages are written, so the kernel never reads a page in order to change part of it.
//! Long runs are written up to round offsets, which lets it cache them in large pages.

use super::workspace::Workspace;
use crate::format::blob::{ALIGN, SEGMENT, Sums, pieces, stored_len};
use crate::format::{BlobPtr, Extent, PAGE, page_ceil, page_floor};
use crate::pager::BlobReader;
use crate::{Error, ErrorKind, Result};

/// The disk is told to start writing whenever a run has gained this much.
const WRITE_BACK_BYTES: u64 = 1 << 20;
const MAX_GROWTH_BYTES: u64 = 64 << 20;

/// Adds a range of a value to the buffer. It is called for each segment, in order.
pub(super) type Append<'a> = &'a mut dyn FnMut(&mut Vec<u8>, std::ops::Range<u64>) -> Result<()>;

/// Whether a blob of `stored` bytes would waste much of its last page, if it were alone.
fn is_wasteful(stored: u64) -> bool {
    page_ceil(stored) - stored > stored / 16
}

/// The size of hole that a moved blob looks for: the smallest that it does not waste much of.
fn snug(stored: u64) -> u64 {
    if is_wasteful(stored) { 16 * PAGE } else { 0 }
}

impl Workspace {
    /// Writes a blob of `len` bytes.
    ///
    /// The inner error is `append`'s own, after which the transaction is as it was.
    pub(super) fn write_blob(&mut self, len: u64, append: Append<'_>) -> Result<Result<BlobPtr>> {
        let stored = stored_len(len);
        // A run wastes the rest of its last page. While little is free, blobs that would waste much
        // leave the small holes to nodes, unless the transaction is too small to fill a larger one.
        let is_choosy = is_wasteful(stored)
            && self.compacting.is_none()
            && self.space.free_bytes() < self.space.end() / 8;
        let least = if is_choosy { self.written_bytes.clamp(stored, 16 * stored) } else { stored };
        // A transaction that has written much is likely to write more, and should get room for it.
        self.reserve(stored, least, self.written_bytes)?;
        self.fill_blob(len, append)
    }

    /// Writes a copy of a blob of `len` bytes that is being moved.
    pub(super) fn write_copy(&mut self, len: u64, mut reader: BlobReader<'_>) -> Result<BlobPtr> {
        self.reserve(stored_len(len), stored_len(len), snug(stored_len(len)))?;
        self.fill_blob(len, &mut |buffer, range| reader.read(make_room(buffer, &range).into()))?
    }

    /// Where such a copy would go, if it takes `stored` bytes.
    pub(super) fn place_for(&self, stored: u64) -> u64 {
        let position = self.uncommitted().position();
        if position + stored <= self.run_end || self.can_extend(stored, stored) {
            return position;
        }
        self.space.find(page_ceil(stored), snug(stored))
    }

    /// Writes a segment of the space log, on pages of its own, and takes no other space.
    pub(super) fn write_log_segment(&mut self, segment: &[u8]) -> Result<BlobPtr> {
        let len = segment.len() as u64;
        self.reserve_pages(page_ceil(stored_len(len)), 0)?;
        self.fill_blob(len, &mut |buffer, range| {
            buffer.extend_from_slice(&segment[range.start as usize..range.end as usize]);
            Ok(())
        })?
    }

    /// Writes a node, and returns its offset.
    pub(super) fn write_page(&mut self, page: &[u8]) -> Result<u64> {
        self.finish_page()?;
        // One run for the other dirty nodes and the space log too makes the commit one write.
        self.reserve_pages(PAGE, (self.uncommitted().dirty_nodes() as u64 + 2) * PAGE)?;
        let offset = self.uncommitted().position();
        self.uncommitted_mut().buffer.extend_from_slice(page);
        self.written_bytes += PAGE;
        self.flush_if_full(offset)?;
        Ok(offset)
    }

    fn fill_blob(&mut self, len: u64, append: Append<'_>) -> Result<Result<BlobPtr>> {
        let offset = self.uncommitted().position();
        let mut sums = Sums::default();
        for range in pieces(0..len, SEGMENT) {
            if len > self.writer.handle.tuning.write_buffer_bytes as u64 {
                self.flush_if_full(u64::MAX)?;
            }
            let buffer = &mut self.uncommitted_mut().buffer;
            let start = buffer.len();
            if let Err(error) = append(buffer, range) {
                buffer.truncate(start);
                self.end_run(offset)?;
                return Ok(Err(error));
            }
            // The copy is hashed, so the checksum holds even if the caller's bytes are changing.
            sums.add(&buffer[start..]);
        }
        let own = self.uncommitted_mut();
        own.buffer.extend_from_slice(sums.trailer());
        own.buffer.resize((offset + stored_len(len) - own.buffer_start) as usize, 0);
        debug_assert!(own.position().is_multiple_of(ALIGN));
        let is_partly_written = offset < own.buffer_start;
        self.written_bytes += stored_len(len);
        if is_partly_written { self.flush() } else { self.flush_if_full(offset) }?;
        Ok(Ok(BlobPtr { offset, birth: self.id.number, checksum: sums.checksum(), len }))
    }

    fn reserve_pages(&mut self, len: u64, wish: u64) -> Result<()> {
        debug_assert_eq!(self.uncommitted().position(), self.run_end);
        self.reserve(len, len, wish)
    }

    /// Makes room for `len` bytes at the buffer's position: in this run, or in a new one that has
    /// room for `least` bytes, and if possible for `wish`.
    fn reserve(&mut self, len: u64, least: u64, wish: u64) -> Result<()> {
        let position = self.uncommitted().position();
        if position + len <= self.run_end {
            return Ok(());
        }
        self.steer();
        let mut pages = self.extension(len);
        if !self.can_extend(len, least) {
            self.end_run(position)?;
            pages = Extent { offset: self.space.find(page_ceil(least), wish), len: page_ceil(len) };
            (self.uncommitted_mut().buffer_start, self.write_back_from) =
                (pages.offset, pages.offset);
        }
        self.space.allocate(pages)?;
        self.run_end = pages.end();
        Ok(())
    }

    /// The pages that the run lacks for `len` more bytes.
    fn extension(&self, len: u64) -> Extent {
        Extent::between(self.run_end, page_ceil(self.uncommitted().position() + len))
    }

    fn can_extend(&self, len: u64, least: u64) -> bool {
        self.run_end != 0 && self.space.can_extend(self.extension(len), page_ceil(least))
    }

    /// Frees the rest of the current page, so that what follows starts on a new one.
    pub(super) fn finish_page(&mut self) -> Result<()> {
        let (position, run_end) = (self.uncommitted().position(), self.run_end);
        self.space.free(Extent::between(position, run_end))?;
        let own = self.uncommitted_mut();
        own.buffer.resize((run_end - own.buffer_start) as usize, 0);
        Ok(())
    }

    /// Writes the run out, and frees it from `used_end` on.
    fn end_run(&mut self, used_end: u64) -> Result<()> {
        self.flush()?;
        self.space.free(Extent::between(used_end, self.run_end))?;
        (self.run_end, self.flushed) = (0, 0);
        let own = self.uncommitted_mut();
        own.buffer.clear();
        own.buffer_start = 0;
        Ok(())
    }

    /// Writes up to a multiple of the buffer's size, once one is passed. The blob at `newest`,
    /// which that may cut, stays in the buffer whole.
    fn flush_if_full(&mut self, newest: u64) -> Result<()> {
        let (own, unit) = (self.uncommitted(), self.writer.handle.tuning.write_buffer_bytes as u64);
        let end = own.position() - own.position() % page_ceil(unit.max(1));
        if end <= own.buffer_start.max(self.flushed) {
            return Ok(());
        }
        self.write_out(end, end)?;
        self.forget_before(page_floor(newest.min(end)));
        Ok(())
    }

    /// Writes the buffer. A last page that is not full stays in it too, to be written again.
    pub(super) fn flush(&mut self) -> Result<()> {
        let (start, position) = (self.uncommitted().buffer_start, self.uncommitted().position());
        if start.max(self.flushed) < position {
            self.uncommitted_mut().buffer.resize((page_ceil(position) - start) as usize, 0);
            self.write_out(page_ceil(position), page_floor(position))?;
            self.uncommitted_mut().buffer.truncate((position - start) as usize);
        }
        self.forget_before(page_floor(position));
        Ok(())
    }

    /// Writes what the file lacks of the buffer before `end`. Nothing before `settled` will change.
    fn write_out(&mut self, end: u64, settled: u64) -> Result<()> {
        self.ensure_len(end)?;
        let start = self.uncommitted().buffer_start;
        let from = start.max(self.flushed);
        let mut traded = end - from;
        loop {
            let bytes = &self.uncommitted().buffer[(from - start) as usize..(end - start) as usize];
            let Err(error) = self.pager.file.data.write_all_at(bytes, from) else { break };
            let error = Error::io("write to the store", error);
            let is_full = error.kind() == ErrorKind::DiskFull;
            self.writer.state.is_short_of_space |= is_full;
            if !is_full || !self.trade_blocks(traded)? {
                return Err(error);
            }
            traded = traded.saturating_mul(2);
        }
        self.flushed = settled;
        if settled - self.write_back_from >= WRITE_BACK_BYTES {
            self.write_back.add(Extent::between(self.write_back_from, settled));
            self.write_back_from = settled;
        }
        Ok(())
    }

    fn forget_before(&mut self, offset: u64) {
        let own = self.uncommitted_mut();
        own.buffer.drain(..(offset - own.buffer_start) as usize);
        own.buffer_start = offset;
    }

    /// Grows the file, and the map with it, to at least `needed` bytes.
    pub(super) fn ensure_len(&mut self, needed: u64) -> Result<()> {
        let share = if self.compacting.is_some() { 0 } else { self.pager.limit() / 8 };
        let step = share.min(MAX_GROWTH_BYTES).max(self.writer.handle.tuning.growth_bytes);
        self.grow_to(needed, step)
    }

    /// The same for the end of a commit. One that has grown the file already takes no further step,
    /// so a file that is written in one go needs no trimming, which Windows would refuse.
    pub(super) fn ensure_final_len(&mut self, needed: u64) -> Result<()> {
        if self.pager.limit() > self.first_len {
            self.grow_to(needed, 0)
        } else {
            self.ensure_len(needed)
        }
    }

    fn grow_to(&mut self, needed: u64, step: u64) -> Result<()> {
        let len = self.pager.limit();
        if needed <= len {
            return Ok(());
        }
        let handle = &self.writer.handle;
        let extend = |to| {
            handle
                .file
                .data
                .extend(len, to)
                .map(|()| to)
                .map_err(|error| Error::io("grow the store", error))
        };
        let grown = match extend(needed.max(page_floor(len + step))) {
            // The disk may have room for what is needed though not for the step.
            Err(error) if error.kind() == ErrorKind::DiskFull => extend(needed),
            result => result,
        };
        self.writer.state.is_short_of_space |=
            grown.as_ref().is_err_and(|error| error.kind() == ErrorKind::DiskFull);
        self.pager.grow(grown?)
    }
}

/// Lengthens `buffer` by the length of `range`, and returns the new part.
pub(super) fn make_room<'b>(buffer: &'b mut Vec<u8>, range: &std::ops::Range<u64>) -> &'b mut [u8] {
    let start = buffer.len();
    buffer.resize(start + (range.end - range.start) as usize, 0);
    &mut buffer[start..]
}
