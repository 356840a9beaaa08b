//! Prefetching, and the one batched read: few requests to the disk, and never too far ahead.

use std::ops::Range;

use super::origin::Origin;
use super::residency::Content;
use crate::format::{Extent, PAGE};
use crate::{Result, workers};

/// Reads are fetched this far ahead, so that a long one does not push its own start out of memory.
pub(crate) const WINDOW: u64 = 8 << 20;
/// Extents that lie together are joined up to this length, and a batch is fetched in such steps.
const STEP: u64 = 1 << 20;
/// On a fast disk the limit is the CPU time that the kernel spends in filling its cache, so a cold
/// batch gets a thread for so many bytes.
const BYTES_PER_THREAD: u64 = 2 << 20;
const MOST_THREADS: u64 = 4;

/// What one read needs from the file first.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub(super) extent: Extent,
    /// Whether this handle has read it before.
    pub(super) seen: bool,
}

impl Need {
    pub(crate) const NOTHING: Self = Self { extent: Extent { offset: 0, len: 0 }, seen: true };

    #[inline]
    pub(crate) fn new(extent: Extent, seen: bool) -> Self {
        Self { extent, seen }
    }

    /// How much of the read-ahead window it takes.
    #[inline]
    pub(crate) fn weight(self) -> u64 {
        if self.extent.len == 0 { 0 } else { self.extent.len.max(PAGE) }
    }
}

/// What a batch does with the bytes that it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Borrow,
    Copy,
}

/// Whether the disk has already been asked for the bytes of a read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fetched {
    Yes,
    No,
}

/// Joins extents that lie close together into one request. The last is sent when it is dropped.
pub(crate) struct Prefetch<'a> {
    origin: &'a Origin,
    content: Content,
    run: Need,
}

impl Prefetch<'_> {
    #[inline]
    pub(crate) fn add(&mut self, need: Need) {
        let (run, extent) = (self.run.extent, need.extent);
        if extent.len == 0 {
            return;
        }
        let joined = Extent::between(run.offset.min(extent.offset), run.end().max(extent.end()));
        if joined.len <= STEP.min(run.len + extent.len + PAGE) {
            self.run = Need { extent: joined, seen: self.run.seen && need.seen };
        } else {
            self.send();
            self.run = need;
        }
    }

    #[inline]
    fn send(&self) {
        if self.run.extent.len > 0 {
            self.origin.fetch_if_cold(self.content, self.run.extent, self.run.seen);
        }
    }
}

impl Drop for Prefetch<'_> {
    #[inline]
    fn drop(&mut self) {
        self.send();
    }
}

impl Origin {
    /// Starts reading what is added to the result, unless it seems to be in memory.
    #[inline]
    pub(crate) fn prefetch(&self, content: Content) -> Prefetch<'_> {
        Prefetch { origin: self, content, run: Need::NOTHING }
    }

    /// Whether a read is unlikely to wait for the disk or for a checksum.
    #[inline]
    pub(crate) fn is_warm(&self, need: Need) -> bool {
        need.extent.len == 0 || (need.seen && !self.is_cold())
    }

    /// Calls `read` with the position of each of `needs`, in order and on this thread, some time
    /// after the disk was asked for it.
    pub(crate) fn read_many(
        &self,
        needs: &[Need],
        mut read: impl FnMut(usize, Fetched) -> Result<()>,
    ) -> Result<()> {
        if needs.len() == 1 {
            return read(0, Fetched::No);
        }
        let fetch = |step: Range<usize>| {
            let mut prefetch = self.prefetch(Content::Values);
            needs[step].iter().for_each(|&need| prefetch.add(need));
        };
        let mut read = |mut step: Range<usize>| step.try_for_each(|at| read(at, Fetched::Yes));
        let total = needs.iter().map(|need| need.weight()).sum::<u64>();
        let wanted = if self.is_cold() { (total / BYTES_PER_THREAD).min(MOST_THREADS) } else { 1 };
        let threads = workers::worth_starting(wanted as usize);
        if threads > 1 {
            let steps: Vec<_> = steps(needs).map(|(step, _)| step).collect();
            let fetch = |(): &mut (), job: usize| {
                fetch(steps[job].clone());
                Ok(steps[job].clone())
            };
            return workers::run_in_order(threads, steps.len(), fetch, read);
        }
        if total <= WINDOW {
            fetch(0..needs.len());
            return read(0..needs.len());
        }
        let (mut coming, mut ahead) = (steps(needs), 0);
        steps(needs).try_for_each(|(step, weight)| {
            while ahead < WINDOW
                && let Some((step, weight)) = coming.next()
            {
                fetch(step);
                ahead += weight;
            }
            ahead -= weight;
            read(step)
        })
    }
}

/// Cuts a batch into runs that weigh about a step, each with its weight.
fn steps(needs: &[Need]) -> impl Iterator<Item = (Range<usize>, u64)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, mut weight) = (end, 0);
        while weight < STEP && end < needs.len() {
            weight += needs[end].weight();
            end += 1;
        }
        (start < end).then_some((start..end, weight))
    })
}
