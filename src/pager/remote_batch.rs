//! A batch of reads from remote stores. The requests to all of them go out together: into their
//! caches, or into memory where those have no room.

use std::ops::Range;

use super::need::{Fetched, Need, Staged, joined, steps};
use super::origin::Origin;
use crate::Result;
use crate::format::Extent;
use crate::remote::{Download, Purpose, Remote};

/// From this many reads of one store on, a batch may fetch more than it needs.
const MANY_READS: usize = 8;
/// Past the cache, a batch has about this much in memory, and joins requests up to this length.
const STEP: u64 = 64 << 20;
const LONGEST_REQUEST: u64 = 4 << 20;

pub(super) struct RemoteBatch<'a> {
    needs: &'a [Need],
    /// The runs of needs whose stores have no room for them.
    uncached: Vec<(Range<usize>, &'a Remote)>,
}

fn missing(remote: &Remote, needs: &[Need]) -> Vec<Extent> {
    needs.iter().filter(|need| !need.seen && !remote.has(need.extent)).map(|it| it.extent).collect()
}

/// Starts to fill what one store lacks of a batch, and returns that.
pub(super) fn prefetch(remote: &Remote, needs: &[Need]) -> (Vec<Extent>, Purpose) {
    let purpose = if needs.len() < MANY_READS { Purpose::Values } else { Purpose::Batch };
    let extents = missing(remote, needs);
    remote.prefetch(&extents, purpose);
    (extents, purpose)
}

impl<'a> RemoteBatch<'a> {
    /// Fills the caches with what they have room for. A store's needs follow each other.
    pub(super) fn fill<'o: 'a>(
        needs: &'a [Need],
        origin: impl Fn(usize) -> &'o Origin,
    ) -> Result<Self> {
        let (mut started, mut start) = (Vec::new(), 0);
        while start < needs.len() {
            let own = origin(start);
            let end = (start..needs.len()).find(|&at| !std::ptr::eq(origin(at), own));
            let run = start..end.unwrap_or(needs.len());
            start = run.end;
            if let Some(remote) = own.remote.as_deref() {
                started.push((prefetch(remote, &needs[run.clone()]), run, remote));
            }
        }
        let mut uncached = Vec::new();
        for ((extents, purpose), run, remote) in started {
            if !remote.fill(&extents, purpose)? {
                uncached.push((run, remote));
            }
        }
        Ok(Self { needs, uncached })
    }

    /// Whether the caches have all of it.
    pub(super) fn is_cached(&self) -> bool {
        self.uncached.is_empty()
    }

    /// Calls `read` with the position of each need, in order.
    pub(super) fn read(
        &self,
        read: &mut dyn FnMut(usize, Fetched<'_>) -> Result<()>,
    ) -> Result<()> {
        for (step, _) in steps(self.needs, STEP) {
            let within = |(run, remote): &(Range<usize>, &Remote)| {
                let run = run.start.max(step.start)..run.end.min(step.end);
                (!run.is_empty()).then(|| Ok((download(remote, &self.needs[run.clone()])?, run)))
            };
            let downloads = self.uncached.iter().filter_map(within).collect::<Result<Vec<_>>>()?;
            let mut done = step.start;
            for ((extents, download), run) in downloads {
                (done..run.start).try_for_each(|at| read(at, Fetched::No))?;
                done = run.end;
                let bytes = download.wait()?;
                for at in run {
                    let after =
                        extents.partition_point(|it| it.offset <= self.needs[at].extent.offset);
                    let staged =
                        |it: usize| Staged { offset: extents[it].offset, bytes: &bytes[it] };
                    read(
                        at,
                        after
                            .checked_sub(1)
                            .map(staged)
                            .as_ref()
                            .map_or(Fetched::No, Fetched::Direct),
                    )?;
                }
            }
            (done..step.end).try_for_each(|at| read(at, Fetched::No))?;
        }
        Ok(())
    }
}

fn download(remote: &Remote, needs: &[Need]) -> Result<(Vec<Extent>, Download)> {
    let mut extents = missing(remote, needs);
    extents.sort_unstable_by_key(|extent| extent.offset);
    extents.dedup_by(|next, run| {
        joined(*run, *next, LONGEST_REQUEST).map(|both| *run = both).is_some()
    });
    remote.download(&extents).map(|download| (extents, download))
}
