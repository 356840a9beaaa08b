//! Prefetching, and the one batched read: few requests to the disk, and never too far ahead.

use std::ops::Range;

use super::direct::{DirectReads, LONGEST_REQUEST};
use super::need::{Access, Fetched, Need, WINDOW, joined, steps};
use super::origin::Origin;
use super::remote_batch::RemoteBatch;
use super::residency::Content;
use crate::format::Extent;
use crate::{Result, workers};

/// Extents that lie together are joined up to this length, and a batch is fetched in such steps.
const STEP: u64 = 1 << 20;
/// On a fast disk the limit is the CPU time that the kernel spends in filling its cache, so a cold
/// batch gets a thread for so many bytes.
const BYTES_PER_THREAD: u64 = 2 << 20;
const MOST_THREADS: u64 = 4;
/// Direct reads that lie together are joined up to this length, which keeps several in flight.
const DIRECT_RUN: u64 = 256 << 10;

/// Joins extents that lie close together into one request. The last is sent when it is dropped.
pub(crate) struct Prefetch<'a> {
    origin: &'a Origin,
    content: Content,
    run: Need,
}

impl Prefetch<'_> {
    #[inline]
    pub(crate) fn add(&mut self, need: Need) {
        if matches!(self.content, Content::Values) {
            self.origin.router.note_prefetch(need);
        }
        self.join(need);
    }

    #[inline]
    fn join(&mut self, need: Need) {
        if need.extent.len == 0 {
            return;
        }
        if let Some(extent) = joined(self.run.extent, need.extent, STEP) {
            self.run = Need::new(extent, self.run.seen && need.seen);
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
        need.extent.len == 0 || (need.seen && !self.is_cold() && !self.router.may_be_direct(need))
    }

    /// Calls `read` with the position of each of `needs`, in order and on this thread, some time
    /// after the disk was asked for it.
    pub(crate) fn read_many(
        &self,
        needs: &[Need],
        access: Access,
        mut read: impl FnMut(usize, Fetched<'_>) -> Result<()>,
    ) -> Result<()> {
        if needs.len() == 1 {
            read(0, Fetched::No)
        } else if self.remote.is_some() {
            self.read_remote(needs, access, &mut read)
        } else if access == Access::Copy && self.router.is_on() {
            self.read_routed(needs, &mut read)
        } else {
            self.read_cached(needs, |at| read(at, Fetched::Yes))
        }
    }

    /// Reads a batch of which some part may go past the page cache.
    fn read_routed(
        &self,
        needs: &[Need],
        read: &mut dyn FnMut(usize, Fetched<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut runs, mut cached) = (Vec::<Extent>::new(), needs.to_vec());
        let route = |need: &mut Need| {
            let route = if need.extent.len > LONGEST_REQUEST && self.router.may_be_direct(*need) {
                Route::Alone
            } else if need.extent.len <= LONGEST_REQUEST && self.router.is_direct(&self.data, *need)
            {
                let run = runs.last().and_then(|&run| joined(run, need.extent, DIRECT_RUN));
                runs.truncate(runs.len() - usize::from(run.is_some()));
                runs.push(run.unwrap_or(need.extent));
                Route::Run(runs.len() - 1)
            } else {
                return Route::Cached;
            };
            *need = Need::NOTHING;
            route
        };
        let routes: Vec<_> = cached.iter_mut().map(route).collect();
        let Some(mut reads) = DirectReads::new(&self.data, &self.router, runs) else {
            return self.read_cached(needs, |at| read(at, Fetched::Yes));
        };
        reads.start();
        let mut failed = None;
        self.read_cached(&cached, |at| match routes[at] {
            Route::Cached => read(at, Fetched::Yes),
            Route::Run(run) if failed != Some(run) => {
                if let Ok(staged) = reads.get(run) {
                    return read(at, Fetched::Direct(&staged));
                }
                // Each value of the run tries by itself, so that only those that are lost fail.
                failed = Some(run);
                read(at, Fetched::No)
            }
            Route::Run(_) | Route::Alone => read(at, Fetched::No),
        })
    }

    /// Reads a batch of a remote store: through its cache, or past it where that has no room.
    fn read_remote(
        &self,
        needs: &[Need],
        access: Access,
        read: &mut dyn FnMut(usize, Fetched<'_>) -> Result<()>,
    ) -> Result<()> {
        let batch = RemoteBatch::fill(needs, |_| self)?;
        if batch.is_cached() || access == Access::Borrow {
            return self.read_cached(needs, |at| read(at, Fetched::Yes));
        }
        batch.read(read)
    }

    fn read_cached(&self, needs: &[Need], mut read: impl FnMut(usize) -> Result<()>) -> Result<()> {
        let fetch = |step: Range<usize>| {
            let mut prefetch = self.prefetch(Content::Values);
            needs[step].iter().for_each(|&need| prefetch.join(need));
        };
        let mut read = |mut step: Range<usize>| step.try_for_each(&mut read);
        let total = needs.iter().map(|need| need.weight()).sum::<u64>();
        let wanted = if self.is_cold() { (total / BYTES_PER_THREAD).min(MOST_THREADS) } else { 1 };
        let threads = workers::worth_starting(wanted as usize);
        if threads > 1 {
            let steps: Vec<_> = steps(needs, STEP).map(|(step, _)| step).collect();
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
        let (mut coming, mut ahead) = (steps(needs, STEP), 0);
        steps(needs, STEP).try_for_each(|(step, weight)| {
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

/// How one read of a batch gets its bytes.
#[derive(Clone, Copy)]
enum Route {
    Cached,
    /// From the direct read with this number.
    Run(usize),
    /// It is long enough to keep the disk busy by itself.
    Alone,
}
