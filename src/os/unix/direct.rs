//! Reading past the page cache on Linux: `O_DIRECT`, with many reads in flight through `io_submit`.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use memmap2::{MmapMut, MmapRaw};

use super::errno::check;
use super::uninherited::{fork_depth, watch_forks};

/// Buffers start at multiples of this.
const BUFFER_ALIGN: usize = 4096;

/// Makes a description read past the page cache. Returns what its offsets and lengths must be
/// multiples of.
pub(in crate::os) fn bypass_cache(file: &File) -> io::Result<u64> {
    // SAFETY: the call takes an open descriptor and numbers.
    check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, libc::O_DIRECT) })?;
    // `struct statx`, which older C libraries lack. Its first word says which fields are set.
    let mut status = [0_u32; 64];
    let (wanted, flags) = (0x2000, libc::AT_EMPTY_PATH); // STATX_DIOALIGN
    // SAFETY: the call reads an empty string and writes 256 bytes, which `status` has.
    unsafe {
        libc::syscall(libc::SYS_statx, file.as_raw_fd(), c"".as_ptr(), flags, wanted, &mut status)
    };
    match (status[0] & wanted != 0, status[38] as usize, status[39]) {
        (false, ..) => Ok(BUFFER_ALIGN as u64),
        (true, 1..=BUFFER_ALIGN, align @ 1..=0x1_0000) => Ok(align.into()),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// Whether all of a range is in the page cache. It reads nothing, unlike a read that may not wait.
///
/// Linux tells only a user who owns the file or may write it, and others get false.
pub(in crate::os) fn is_cached(file: &File, range: Range<u64>) -> bool {
    // SAFETY: the call takes a number.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs();
    let resident = |offset: u64, pages: &mut [u8]| {
        let len = pages.len() * page as usize;
        let map = memmap2::MmapOptions::new().offset(offset).len(len).map_raw_read_only(file);
        // SAFETY: the map starts on a page, and the call writes one byte for each of its pages.
        let ask = |map: MmapRaw| unsafe {
            libc::mincore(map.as_mut_ptr().cast(), len, pages.as_mut_ptr())
        };
        map.map(ask).is_ok_and(|result| result == 0) && pages.iter().all(|page| page & 1 == 1)
    };
    let (first, count) = (range.start / page, range.end.div_ceil(page) - range.start / page);
    // Those who are not told hear that every page is there, even one far beyond the end.
    resident(first * page, &mut [0; 64][..count.min(64) as usize]) && !resident(1 << 43, &mut [0])
}

/// `struct iocb`, for a plain read.
#[repr(C)]
#[derive(Default)]
struct ControlBlock {
    number: u64,
    key_flags_opcode_priority: [u32; 3],
    descriptor: i32,
    buffer: u64,
    len: u64,
    offset: u64,
    unused: [u64; 2],
}

/// `struct io_event`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Event {
    number: u64,
    control_block: u64,
    results: [i64; 2],
}

struct Request {
    offset: u64,
    /// Its part of the buffer, and how much of that has been read.
    place: Range<usize>,
    filled: usize,
    is_in_flight: bool,
}

/// Reads into a circular buffer of its own, first in and first out.
///
/// No byte is shown, reused or unmapped while the kernel may be writing it. A read that fails or is
/// never submitted counts as a short one, which the caller finishes with an ordinary call.
pub(crate) struct ReadQueue {
    context: libc::c_ulong,
    fork_depth: u64,
    buffer: MmapRaw,
    requests: VecDeque<Request>,
    /// The number of the first request, and of the first that has not been submitted.
    first: u64,
    unsent: u64,
    in_flight: usize,
}

impl ReadQueue {
    pub(crate) const BYTES: usize = 4 << 20;
    const DEPTH: usize = 128;

    pub(crate) fn new() -> io::Result<Self> {
        watch_forks();
        let buffer = MmapRaw::from(MmapMut::map_anon(Self::BYTES)?);
        // A child that shared these pages could end up with the ones that a read is filling.
        // SAFETY: this is the whole mapping, which nothing has borrowed.
        check(unsafe {
            libc::madvise(buffer.as_mut_ptr().cast(), Self::BYTES, libc::MADV_WIPEONFORK)
        })?;
        // A request within a huge page is one segment for the device, and one page to pin.
        let _ = buffer.advise(memmap2::Advice::HugePage);
        let mut context = 0;
        // SAFETY: the call writes one context.
        check(unsafe { libc::syscall(libc::SYS_io_setup, Self::DEPTH, &raw mut context) }
            as libc::c_int)?;
        let requests = VecDeque::with_capacity(Self::DEPTH);
        Ok(Self {
            context,
            fork_depth: fork_depth(),
            buffer,
            requests,
            first: 0,
            unsent: 0,
            in_flight: 0,
        })
    }

    /// False in a forked child, which has neither its context nor its bytes.
    pub(crate) fn is_usable(&self) -> bool {
        self.context != 0 && self.fork_depth == fork_depth()
    }

    /// Adds a read of `len` bytes, which is not zero, unless there is no room.
    pub(crate) fn push(&mut self, offset: u64, len: usize) -> bool {
        let free = match self.requests.front().zip(self.requests.back()) {
            None => 0..Self::BYTES,
            Some((front, back)) => match back.place.end.next_multiple_of(BUFFER_ALIGN) {
                next if back.place.start < front.place.start => next..front.place.start,
                next if len <= Self::BYTES - next => next..Self::BYTES,
                _ => 0..front.place.start,
            },
        };
        let has_room = (1..=free.len()).contains(&len) && self.requests.len() < Self::DEPTH;
        if has_room {
            let place = free.start..free.start + len;
            self.requests.push_back(Request { offset, place, filled: 0, is_in_flight: false });
        }
        has_room
    }

    /// How many reads have yet to be submitted, and how many are under way.
    pub(crate) fn counts(&self) -> (usize, usize) {
        (self.requests.len() - (self.unsent - self.first) as usize, self.in_flight)
    }

    /// Starts the reads that have been added.
    pub(in crate::os) fn submit(&mut self, file: &File) {
        let sent = (self.unsent - self.first) as usize;
        let block = |(number, request): (u64, &Request)| ControlBlock {
            number,
            descriptor: file.as_raw_fd(),
            buffer: (self.buffer.as_mut_ptr().expose_provenance() + request.place.start) as u64,
            len: request.place.len() as u64,
            offset: request.offset,
            ..ControlBlock::default()
        };
        let mut blocks: Vec<_> =
            (self.unsent..).zip(self.requests.range(sent..)).map(block).collect();
        let list: Vec<_> = blocks.iter_mut().map(std::ptr::from_mut).collect();
        self.unsent += list.len() as u64;
        if self.is_usable() {
            // SAFETY: each block names a part of the buffer that no other request has, and that is
            // neither shown nor freed until the read's event has come.
            let started = unsafe {
                libc::syscall(libc::SYS_io_submit, self.context, list.len(), list.as_ptr())
            };
            let started = usize::try_from(started).unwrap_or(0);
            self.requests.range_mut(sent..sent + started).for_each(|it| it.is_in_flight = true);
            self.in_flight += started;
        }
    }

    /// Waits for the first read. Gives its offset, its part of the buffer, and how much is filled.
    pub(crate) fn front(&mut self) -> Option<(u64, &mut [u8], &mut usize)> {
        while self.requests.front()?.is_in_flight {
            self.wait();
        }
        self.unsent = self.unsent.max(self.first + 1);
        let is_wiped = self.fork_depth != fork_depth();
        let Request { offset, place, filled, .. } = self.requests.front_mut()?;
        if is_wiped {
            *filled = 0;
        }
        // SAFETY: the place lies in the buffer, and no read is filling it.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(self.buffer.as_mut_ptr().add(place.start), place.len())
        };
        Some((*offset, bytes, filled))
    }

    /// Waits for the first read, and gives its room back.
    pub(crate) fn pop(&mut self) -> bool {
        let is_there = self.front().is_some();
        self.first += u64::from(is_there);
        self.requests.pop_front().is_some()
    }

    /// Sleeps until several reads have ended, since waking for each would cost more than the read.
    fn wait(&mut self) {
        let mut events = [Event::default(); Self::DEPTH];
        let (least, forever) = (self.in_flight.div_ceil(8), std::ptr::null::<libc::timespec>());
        let count = self.is_usable().then(|| {
            // SAFETY: the call writes at most `DEPTH` events.
            unsafe {
                libc::syscall(
                    libc::SYS_io_getevents,
                    self.context,
                    least,
                    Self::DEPTH,
                    &mut events,
                    forever,
                )
            }
        });
        match count.and_then(|count| usize::try_from(count).ok()) {
            Some(count) => {
                for event in &events[..count] {
                    let request = &mut self.requests[(event.number - self.first) as usize];
                    request.filled = usize::try_from(event.results[0]).unwrap_or(0);
                    request.is_in_flight = false;
                }
                self.in_flight -= count;
            }
            None if count.is_some()
                && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            None => self.destroy(),
        }
    }

    fn destroy(&mut self) {
        if self.is_usable() {
            // SAFETY: the call takes the context, and returns once every read has ended.
            unsafe { libc::syscall(libc::SYS_io_destroy, self.context) };
        }
        (self.context, self.in_flight) = (0, 0);
        self.requests.iter_mut().for_each(|request| request.is_in_flight = false);
    }
}

impl Drop for ReadQueue {
    fn drop(&mut self) {
        self.destroy();
    }
}
