//! Spreads numbered jobs over the cores. Threads live only as long as the call, small work starts
//! none, and a thread that cannot be started leaves its jobs to the caller's.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use crate::Result;

/// How many threads to use for work that would repay `wanted` of them, the caller's included.
pub(crate) fn worth_starting(wanted: usize) -> usize {
    if wanted <= 1 { 1 } else { wanted.min(cores()) }
}

/// How many threads can run at once. Remembered, because the answer comes from several files on Linux.
fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(thread::available_parallelism().map_or(1, NonZero::get), Relaxed);
    }
    CORES.load(Relaxed)
}

/// Runs every job in any order, each thread with a state of its own, until one fails.
/// `between` runs on the caller's thread before each of its jobs.
pub(crate) fn run_all<S: Default>(
    threads: usize,
    jobs: usize,
    run: impl Fn(&mut S, usize) -> Result<()> + Sync,
    between: impl Fn() -> Result<()>,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = |between: &dyn Fn() -> Result<()>| {
        let mut state = S::default();
        std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
            .take_while(|&job| job < jobs)
            .try_for_each(|job| between().and_then(|()| run(&mut state, job)))
            .inspect_err(|_| next.store(jobs, Relaxed))
    };
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, || work(&|| Ok(()))).ok();
        let helpers: Vec<_> = (1..threads.min(jobs)).map_while(spawn).collect();
        helpers.into_iter().fold(work(&between), |result, helper| {
            result.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })
}

/// Hands each job's product to `consume`, in order and on the caller's thread, until either fails.
/// Only a few products wait at a time.
pub(crate) fn run_in_order<S: Default, T: Send>(
    threads: usize,
    jobs: usize,
    produce: impl Fn(&mut S, usize) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    const WAITING_PER_THREAD: usize = 4;
    let mut state = S::default();
    let threads = threads.min(jobs);
    if threads <= 1 {
        return (0..jobs).try_for_each(|job| consume(produce(&mut state, job)?));
    }
    thread::scope(|scope| {
        let produce = &produce;
        let start_lane = |lane| {
            let (sender, receiver) = crossbeam::channel::bounded(WAITING_PER_THREAD);
            let work = move || {
                let mut state = S::default();
                (lane..jobs)
                    .step_by(threads)
                    .all(|job| sender.send(produce(&mut state, job)).is_ok())
            };
            // If the thread does not start, its sender is dropped and the lane reads as closed.
            drop(thread::Builder::new().spawn_scoped(scope, work));
            receiver
        };
        let lanes: Vec<_> = (0..threads).map(start_lane).collect();
        (0..jobs).try_for_each(|job| {
            consume(lanes[job % threads].recv().unwrap_or_else(|_| produce(&mut state, job))?)
        })
    })
}
