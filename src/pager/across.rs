//! One batched read from many files, each of which may have only a few of its needs.

use super::need::{Access, Fetched, Need, WINDOW};
use super::pages::{Pager, expect_copies};
use super::remote_batch::RemoteBatch;
use super::residency::Content;
use crate::Result;

/// So much of one file is a batch by itself, which may be fetched by several threads.
const OWN_BATCH: u64 = WINDOW / 2;

/// Calls `read` with the position of each of `needs`, in order. `pager` says whose each is, and a
/// file's needs follow each other.
pub(crate) fn read_across<'a>(
    needs: &[Need],
    pager: impl Fn(usize) -> &'a Pager,
    mut read: impl FnMut(usize, Fetched<'_>) -> Result<()>,
) -> Result<()> {
    // A file's few requests would not keep the disk busy, so those of many files go out together.
    let (mut done, mut start, mut waiting) = (0, 0, 0);
    let mut is_filled = false;
    while start < needs.len() {
        let own = pager(start);
        let others = (start..needs.len()).find(|&at| !std::ptr::eq(pager(at), own));
        let (run, origin) = (&needs[start..others.unwrap_or(needs.len())], &own.file.origin);
        if origin.remote.is_some() && run.len() < needs.len() && !is_filled {
            is_filled = true;
            let batch = RemoteBatch::fill(&needs[done..], |at| &pager(done + at).file.origin)?;
            if !batch.is_cached() {
                return batch.read(&mut |at, fetched| read(done + at, fetched));
            }
        }
        let weight = run.iter().map(|need| need.weight()).sum::<u64>();
        let is_alone = run.len() == needs.len() || weight >= OWN_BATCH || origin.router.is_on();
        let end = start + run.len();
        if !is_alone {
            let mut prefetch = origin.prefetch(Content::Values);
            for &need in run {
                prefetch.add(need);
            }
            waiting += weight;
        }
        if is_alone || waiting >= WINDOW || end == needs.len() {
            let fetched = &needs[done..if is_alone { start } else { end }];
            for at in 0..fetched.len() {
                expect_copies(fetched, at, |at| pager(done + at));
                read(done + at, Fetched::Yes)?;
            }
            (done, waiting) = (end, 0);
        }
        if is_alone {
            own.read_many(run, Access::Copy, |at, fetched| read(start + at, fetched))?;
        }
        start = end;
    }
    Ok(())
}
