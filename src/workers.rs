//! The crate's worker pool: jobs run on several threads, and their results come back in order.
//!
//! [`pool`] makes its parts, for a caller that owns the threads. The `run` functions start threads
//! that live only as long as the call; if none can be started, the caller's thread does the work.

use std::collections::VecDeque;
use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use parking_lot::Mutex;

use crate::Result;
use crate::wait::{Cancel, CancelOnDrop};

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

/// The parts of a pool. It is for the submitter to bound the results that have not been taken.
pub(crate) fn pool<J, R>() -> (Jobs<J>, Worker<J, R>, Results<R>) {
    let ((submit, queue), (finish, finished)) = (unbounded(), unbounded());
    let results = Results { finished, waiting: Mutex::default(), taken: 0 };
    (Jobs { submit, submitted: 0 }, Worker { queue, finish }, results)
}

/// Where jobs enter a pool. Once it is dropped, the workers end with the last job.
pub(crate) struct Jobs<J> {
    submit: Sender<(usize, J)>,
    submitted: usize,
}

impl<J> Jobs<J> {
    pub(crate) fn submit(&mut self, job: J) {
        // The workers have gone only if nobody wants the results.
        let _ = self.submit.send((self.submitted, job));
        self.submitted += 1;
    }
}

/// The part of a pool that each of its threads has a clone of.
pub(crate) struct Worker<J, R> {
    queue: Receiver<(usize, J)>,
    finish: Sender<(usize, thread::Result<R>)>,
}

impl<J, R> Clone for Worker<J, R> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), finish: self.finish.clone() }
    }
}

impl<J, R> Worker<J, R> {
    /// The jobs with their numbers, for a thread that also waits for other things.
    pub(crate) fn queue(&self) -> &Receiver<(usize, J)> {
        &self.queue
    }

    /// Sends the outcome of a job, which any worker may have begun. Says whether it is wanted.
    pub(crate) fn finish(&self, number: usize, outcome: thread::Result<R>) -> bool {
        self.finish.send((number, outcome)).is_ok()
    }

    /// Runs jobs until there are no more, or the [`Results`] have been dropped.
    pub(crate) fn serve(self, mut work: impl FnMut(J) -> R) {
        for (number, job) in &self.queue {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(job)));
            if !self.finish(number, outcome) {
                return;
            }
        }
    }
}

/// A pool's results, in the order of its jobs. A job's panic is resumed in its result's place.
pub(crate) struct Results<R> {
    finished: Receiver<(usize, thread::Result<R>)>,
    /// The outcomes of the jobs from number `taken` on, with gaps for those still running.
    /// Never locked: a panic's payload is not `Sync`, and a loader must be.
    waiting: Mutex<VecDeque<Option<thread::Result<R>>>>,
    taken: usize,
}

impl<R> Results<R> {
    /// Waits at most `timeout`, and says whether `next` would now return at once.
    pub(crate) fn wait(&mut self, timeout: Duration) -> bool {
        let began = Instant::now();
        while !self.has_next() {
            match self.finished.recv_timeout(timeout.saturating_sub(began.elapsed())) {
                Ok(finished) => self.insert(finished),
                Err(error) => return error.is_disconnected(),
            }
        }
        true
    }

    fn has_next(&mut self) -> bool {
        self.waiting.get_mut().front().is_some_and(Option::is_some)
    }

    fn insert(&mut self, (number, outcome): (usize, thread::Result<R>)) {
        let (place, waiting) = (number - self.taken, self.waiting.get_mut());
        waiting.resize_with(waiting.len().max(place + 1), || None);
        waiting[place] = Some(outcome);
    }
}

impl<R> Iterator for Results<R> {
    type Item = R;

    fn next(&mut self) -> Option<R> {
        while !self.has_next() {
            let finished = self.finished.recv().ok()?;
            self.insert(finished);
        }
        self.taken += 1;
        Some(
            self.waiting
                .get_mut()
                .pop_front()??
                .unwrap_or_else(|payload| panic::resume_unwind(payload)),
        )
    }
}

/// Hands each job's product to `consume`, in order and on the caller's thread, until anything
/// fails. Each thread has a state of its own, and at most `ahead` jobs under way or waiting.
pub(crate) fn run_stream<S: Default, J: Send, T: Send>(
    threads: usize,
    ahead: usize,
    stream: impl Iterator<Item = Result<J>>,
    produce: impl Fn(&mut S, J) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let cancel = &Cancel::of_helpers();
    let next = |results: &mut Results<Result<T>>| {
        cancel.join(|step| results.wait(step)).and_then(|()| results.next().transpose())
    };
    thread::scope(|scope| {
        let (mut jobs, worker, mut results) = pool();
        let _running = CancelOnDrop(cancel.clone());
        let (mut state, mut started) = (S::default(), 0);
        for (number, job) in stream.enumerate() {
            if number < threads {
                let (worker, produce) = (worker.clone(), &produce);
                let serve = move || {
                    let mut state = S::default();
                    cancel.watch(|| worker.serve(|job| produce(&mut state, job)));
                };
                started += usize::from(thread::Builder::new().spawn_scoped(scope, serve).is_ok());
            }
            if started == 0 {
                consume(produce(&mut state, job?)?)?;
                continue;
            }
            jobs.submit(job?);
            if jobs.submitted - results.taken >= ahead * started {
                next(&mut results)?.map_or(Ok(()), &mut consume)?;
            }
        }
        drop((jobs, worker));
        while let Some(product) = next(&mut results)? {
            consume(product)?;
        }
        Ok(())
    })
}

/// [`run_stream`] for numbered jobs. One thread means the caller's alone.
pub(crate) fn run_in_order<S: Default, T: Send>(
    threads: usize,
    jobs: usize,
    produce: impl Fn(&mut S, usize) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    if threads.min(jobs) <= 1 {
        let mut state = S::default();
        return (0..jobs).try_for_each(|job| consume(produce(&mut state, job)?));
    }
    run_stream(threads, 5, (0..jobs).map(Ok), produce, consume)
}

/// Runs numbered jobs that have no product, in any order, until one fails. They need no queue, and
/// the caller's thread takes its share, running `between` before each.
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
    if threads.min(jobs) <= 1 {
        return work(&between);
    }
    let (cancel, work) = (&Cancel::of_helpers(), &work);
    thread::scope(|scope| {
        // Nothing is sent. The channel closes when the last helper ends.
        let (working, ended) = bounded::<()>(0);
        let spawn = |working| {
            let help = move || (cancel.watch(|| work(&|| Ok(()))), working).0;
            thread::Builder::new().spawn_scoped(scope, help).ok()
        };
        let helpers: Vec<_> =
            std::iter::repeat_n(working, threads.min(jobs) - 1).map_while(spawn).collect();
        let running = CancelOnDrop(cancel.clone());
        let have_ended = |step| ended.recv_timeout(step) == Err(RecvTimeoutError::Disconnected);
        let result = work(&between).and_then(|()| cancel.join(have_ended));
        next.store(jobs, Relaxed);
        drop(running);
        helpers.into_iter().fold(result, |result, helper| {
            result.and(helper.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
        })
    })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::{Error, ErrorKind};

    #[test]
    fn products_come_in_order_and_few_jobs_are_drawn_ahead() {
        for threads in [0, 1, 3] {
            let (drawn, mut taken) = (Cell::new(0), 0);
            let stream = (0..500).inspect(|_| drawn.set(drawn.get() + 1)).map(Ok);
            let consume = |job: usize| {
                assert!(job == taken && drawn.get() - taken <= 2 * threads.max(1));
                taken += 1;
                Ok(())
            };
            run_stream(threads, 2, stream, |(): &mut (), job| Ok(job), consume).unwrap();
            assert_eq!(taken, 500);
        }
    }

    #[test]
    fn a_failure_ends_an_endless_stream() {
        let produce = |(): &mut (), job| match job {
            7 => Err(Error::new(ErrorKind::Io, "the eighth")),
            _ => Ok(()),
        };
        let error = run_stream(3, 2, (0u64..).map(Ok), produce, Ok).unwrap_err();
        assert_eq!(error.message(), "the eighth");
    }

    #[test]
    #[should_panic(expected = "the job's own bug")]
    fn a_panic_reaches_the_caller() {
        let produce = |(): &mut (), job| {
            assert!(job != 7, "the job's own bug");
            Ok(())
        };
        drop(run_in_order(2, 100, produce, Ok));
    }
}
