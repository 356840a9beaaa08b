//! Prefetching, and the one batched read: few requests to the disk, and never too far ahead.

use std::ops::Range;

use super::direct::{DirectReads, LONGEST_REQUEST};
use super::need::{Access, Fetched, Need, Staged, WINDOW};
use super::origin::Origin;
use super::residency::Content;
use crate::format::{Extent, PAGE};
use crate::remote::{Purpose, Remote};
use crate::{Result, workers};

/// Extents that lie together are joined up to this length, and a batch is fetched in such steps.
const STEP: u64 = 1 << 20;
/// On a fast disk the limit is the CPU time that the kernel spends in filling its cache, so a cold
/// batch gets a thread for so many bytes.
const BYTES_PER_THREAD: u64 = 2 << 20;
const MOST_THREADS: u64 = 4;
/// Direct reads that lie together are joined up to this length, which keeps several in flight.
const DIRECT_RUN: u64 = 256 << 10;

/// From this many reads on, a batch of a remote store may fetch more than it needs.
const REMOTE_BATCH: usize = 8;
/// Past the cache, a batch has about this much in memory, and joins requests up to this length.
const REMOTE_STEP: u64 = 64 << 20;
const REMOTE_RUN: u64 = 4 << 20;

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
        } else if let Some(remote) = &self.remote {
            self.read_remote(remote, needs, access, &mut read)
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
        remote: &Remote,
        needs: &[Need],
        access: Access,
        read: &mut dyn FnMut(usize, Fetched<'_>) -> Result<()>,
    ) -> Result<()> {
        let is_missing = |need: &Need| !need.seen && !remote.has(need.extent);
        let missing: Vec<_> =
            needs.iter().filter(|need| is_missing(need)).map(|it| it.extent).collect();
        let purpose = if needs.len() < REMOTE_BATCH { Purpose::Values } else { Purpose::Batch };
        if remote.fill(&missing, purpose)? || access == Access::Borrow {
            return self.read_cached(needs, |at| read(at, Fetched::Yes));
        }
        steps(needs, REMOTE_STEP).try_for_each(|(step, _)| {
            let mut runs: Vec<_> = needs[step.clone()]
                .iter()
                .filter(|it| is_missing(it))
                .map(|it| it.extent)
                .collect();
            runs.sort_unstable_by_key(|run| run.offset);
            runs.dedup_by(|next, run| {
                joined(*run, *next, REMOTE_RUN).map(|both| *run = both).is_some()
            });
            let bytes = remote.download(&runs)?;
            step.into_iter().try_for_each(|at| {
                let run = runs
                    .partition_point(|run| run.offset <= needs[at].extent.offset)
                    .checked_sub(1);
                let staged = run.map(|run| Staged { offset: runs[run].offset, bytes: &bytes[run] });
                read(at, staged.as_ref().map_or(Fetched::No, Fetched::Direct))
            })
        })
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

/// One extent of at most `limit` bytes that covers both, if they lie close together.
#[inline]
fn joined(a: Extent, b: Extent, limit: u64) -> Option<Extent> {
    let both = Extent::between(a.offset.min(b.offset), a.end().max(b.end()));
    (both.len <= limit.min(a.len + b.len + PAGE)).then_some(both)
}

/// Cuts a batch into runs that weigh about a step, each with its weight.
fn steps(needs: &[Need], step: u64) -> impl Iterator<Item = (Range<usize>, u64)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, mut weight) = (end, 0);
        while weight < step && end < needs.len() {
            weight += needs[end].weight();
            end += 1;
        }
        (start < end).then_some((start..end, weight))
    })
}
