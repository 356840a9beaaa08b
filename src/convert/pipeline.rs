//! Work on several threads whose results are consumed in order, on the calling thread.
//!
//! At most two jobs a thread are under way or waiting, so memory stays bounded.

use std::collections::VecDeque;
use std::thread;

use crossbeam::channel::{Receiver, Sender, bounded, unbounded};

use crate::{Error, ErrorKind, Result, workers};

/// The threads worth starting for work that keeps a core busy.
pub(super) fn cores() -> usize {
    workers::worth_starting(8)
}

/// Runs `work` on each job and hands the results to `consume`. The first error ends it.
pub(super) fn in_order<J: Send, R: Send>(
    threads: usize,
    jobs: impl Iterator<Item = Result<J>>,
    work: impl Fn(J) -> Result<R> + Sync,
    mut consume: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    thread::scope(|scope| {
        let (submit, queue) = unbounded::<(J, Sender<Result<R>>)>();
        let mut pending = VecDeque::new();
        // A worker hangs up only by panicking, and the scope passes that panic on.
        let hung_up = |_| Error::new(ErrorKind::Poisoned, "a worker thread failed");
        let mut settle = |answer: Receiver<Result<R>>| consume(answer.recv().map_err(hung_up)??);
        for (number, job) in jobs.enumerate() {
            if number < threads {
                let (queue, work) = (queue.clone(), &work);
                let serve = move || queue.iter().for_each(|(job, to)| drop(to.send(work(job))));
                thread::Builder::new()
                    .spawn_scoped(scope, serve)
                    .map_err(|error| Error::io("start a thread", error))?;
            }
            let (reply, answer) = bounded(1);
            drop(submit.send((job?, reply)));
            pending.push_back(answer);
            if pending.len() >= 2 * threads {
                pending.pop_front().map_or(Ok(()), &mut settle)?;
            }
        }
        pending.into_iter().try_for_each(settle)
    })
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
