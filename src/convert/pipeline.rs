//! Work on several threads whose results are consumed in order, on the calling thread.
//!
//! At most two jobs a thread are under way or waiting, so memory stays bounded.

use crate::{Result, workers};

/// The threads worth starting for work that keeps a core busy.
pub(super) fn cores() -> usize {
    workers::worth_starting(8)
}

/// Runs `work` on each job and hands the results to `consume`. The first error ends it.
pub(super) fn in_order<J: Send, R: Send>(
    threads: usize,
    jobs: impl Iterator<Item = Result<J>>,
    work: impl Fn(J) -> Result<R> + Sync,
    consume: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    workers::run_stream(threads, 2, jobs, |(): &mut (), job| work(job), consume)
}

/// Groups small items into jobs of about a megabyte, so that handing one over costs little.
pub(super) fn batches<T>(
    mut items: impl Iterator<Item = Result<T>>,
    bytes_of: impl Fn(&T) -> u64,
) -> impl Iterator<Item = Result<Vec<T>>> {
    std::iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0u64);
        while bytes < 1 << 20 && batch.len() < 64 {
            match items.next() {
                Some(Ok(item)) => {
                    bytes = bytes.saturating_add(bytes_of(&item));
                    batch.push(item);
                }
                Some(Err(error)) => return Some(Err(error)),
                None => break,
            }
        }
        (!batch.is_empty()).then_some(Ok(batch))
    })
}
