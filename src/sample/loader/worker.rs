//! One thread's share of a loader's work.
//!
//! A worker reads a whole batch. Then all workers transform runs of its samples, and the one that
//! ends last collates them. So the first batch comes early, and many threads need few batches.
//!
//! A worker hands out tasks and calls no transform itself. That lets a binding run foreign code with
//! no Rust frames beneath it, on threads of its own.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{mem, thread};

use crossbeam::channel::{Receiver, Sender, TryRecvError, never, select_biased};
use parking_lot::Mutex;

use super::planner::{Job, News};
use super::stats::{Meter, Timer};
use crate::sample::buffers::Buffers;
use crate::sample::dataset::Dataset;
use crate::wait::Cancel;
use crate::{Result, workers};

/// Runs of samples are sized to take about this long, so that threads end together and stop soon.
const RUN_TIME: Duration = Duration::from_millis(2);

/// What the workers of a loader have in common.
pub(super) struct Common<D> {
    pub(super) data: D,
    pub(super) buffers: Buffers,
    pub(super) threads: usize,
    /// How many are reading.
    pub(super) readers: AtomicUsize,
    pub(super) meter: Arc<Meter>,
    pub(super) news: Sender<News>,
    pub(super) stop: Receiver<()>,
    pub(super) cancel: Cancel,
}

/// A batch on its way to the consumer.
pub(super) struct Done<O> {
    pub(super) batch: Result<O>,
    pub(super) samples: u64,
    pub(super) bytes: u64,
    pub(super) at: Instant,
}

/// The duty to [finish](Worker::finish) one batch.
#[derive(Debug)]
pub struct Ticket {
    /// The batch's place in the order.
    pub number: usize,
    /// Its samples.
    pub indices: Vec<u64>,
    bytes: u64,
}

/// A batch whose samples are being transformed.
pub(super) type Shared<S, T> = Arc<Mutex<Progress<S, T>>>;

pub(super) struct Progress<S, T> {
    /// Taken by the worker that collates.
    batch: Option<(Ticket, Arc<S>)>,
    unclaimed: Range<usize>,
    unfinished: usize,
    /// What each run has made, after its first sample's place.
    made: Vec<(usize, T)>,
}

/// What a [`Worker`] is to do next.
#[derive(Debug)]
pub enum Task<B, S> {
    /// [Share](Worker::share) or [finish](Worker::finish) a batch that has been read.
    Read(Ticket, B),
    /// Transform these samples of a shared batch, and say what was [made](Worker::made).
    Transform(Arc<S>, Range<usize>),
}

/// One thread's end of a loader. A batch of `D` is shared as `S`, each run of its samples is made
/// into a `T`, and those are collated into an `O`.
#[expect(missing_debug_implementations, reason = "only bindings see it")]
pub struct Worker<D, S, T, O> {
    common: Arc<Common<D>>,
    pool: workers::Worker<Job<Shared<S, T>>, Done<O>>,
    calls: Receiver<Shared<S, T>>,
    /// Held from reading a batch until the next task.
    help: Option<Sender<Shared<S, T>>>,
    run: Option<(Shared<S, T>, Range<usize>)>,
    run_len: usize,
    since: Instant,
}

impl<D: Dataset, S, T, O> Worker<D, S, T, O> {
    pub(super) fn new(
        common: Arc<Common<D>>,
        pool: workers::Worker<Job<Shared<S, T>>, Done<O>>,
        calls: Receiver<Shared<S, T>>,
    ) -> Self {
        Self { common, pool, calls, help: None, run: None, run_len: 1, since: Instant::now() }
    }

    /// Waits for a task. There is none once the work is done or the loader has been dropped.
    pub fn task(&mut self) -> Option<Task<D::Batch, S>> {
        let mut shared = self.run.take().map(|(shared, _)| shared);
        let mut has_jobs = true;
        loop {
            if self.help.take().is_some() {
                self.common.readers.fetch_sub(1, Relaxed);
            }
            if self.common.stop.try_recv() == Err(TryRecvError::Disconnected) {
                return None;
            }
            if let Some(task) = shared.take().and_then(|shared| self.claim(shared)) {
                return Some(task);
            }
            let (queue, none) = (self.pool.queue(), never());
            // Transforming comes first, but one read goes on meanwhile.
            let is_unread = self.common.readers.load(Relaxed) == 0;
            let mut job = is_unread.then(|| queue.try_recv().ok()).flatten();
            if job.is_none() {
                select_biased! {
                    recv(self.common.stop) -> _ => return None,
                    // Every job holds this channel open.
                    recv(self.calls) -> call => shared = Some(call.ok()?),
                    recv(if has_jobs { queue } else { &none }) -> next => {
                        (has_jobs, job) = (next.is_ok(), next.ok());
                    }
                }
            }
            if let Some(task) = job.and_then(|(number, job)| self.read(number, job)) {
                return Some(task);
            }
        }
    }

    /// A batch that cannot be read is finished here.
    fn read(&mut self, number: usize, job: Job<Shared<S, T>>) -> Option<Task<D::Batch, S>> {
        self.common.readers.fetch_add(1, Relaxed);
        (self.help, self.since) = (Some(job.help), Instant::now());
        let bytes = *job.bytes.as_ref().unwrap_or(&0);
        let ticket = Ticket { number, indices: job.indices, bytes };
        let Common { data, buffers, cancel, .. } = &*self.common;
        let read = || job.bytes.and_then(|_| data.read_with(&ticket.indices, buffers));
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| cancel.watch(read)));
        self.count_as_reading();
        match outcome {
            Ok(Ok(batch)) => return Some(Task::Read(ticket, batch)),
            Ok(Err(error)) => self.finish(ticket, Ok(Err(error))),
            Err(panic) => self.finish(ticket, Err(panic)),
        }
        None
    }

    fn claim(&mut self, shared: Shared<S, T>) -> Option<Task<D::Batch, S>> {
        let mut progress = shared.lock();
        let left = progress.unclaimed.clone();
        let source = Arc::clone(&progress.batch.as_ref().filter(|_| !left.is_empty())?.1);
        let run =
            left.start..left.start + self.run_len.min(left.len().div_ceil(self.common.threads));
        progress.unclaimed.start = run.end;
        drop(progress);
        (self.run, self.since) = (Some((shared, run.clone())), Instant::now());
        Some(Task::Transform(source, run))
    }

    /// Gives all workers the samples of the batch that this one has just read.
    pub fn share(&mut self, ticket: Ticket, source: S) {
        self.count_as_reading();
        let len = ticket.indices.len();
        let batch = Some((ticket, Arc::new(source)));
        let progress = Progress { batch, unclaimed: 0..len, unfinished: len, made: Vec::new() };
        let shared = Arc::new(Mutex::new(progress));
        for _ in 0..self.common.threads.min(len) {
            // This worker is a receiver, so the channel is open.
            let _ = self.help.as_ref().map(|help| help.send(Arc::clone(&shared)));
        }
    }

    /// Ends a run. After a batch's last, returns what all have made, in order, to be collated.
    pub fn made(&mut self, made: T) -> Option<(Ticket, Arc<S>, Vec<T>)> {
        let time = self.lap(|meter| &meter.transforming);
        let (shared, run) = self.run.as_ref()?;
        let fitting = RUN_TIME.as_nanos() * run.len() as u128 / time.as_nanos().max(1);
        self.run_len = (fitting as usize).clamp(1, self.run_len.max(run.len() * 2));
        let mut progress = shared.lock();
        progress.made.push((run.start, made));
        progress.unfinished -= run.len();
        let is_last = progress.unfinished == 0;
        let (ticket, source) = progress.batch.take_if(|_| is_last)?;
        let mut made = mem::take(&mut progress.made);
        made.sort_unstable_by_key(|(start, _)| *start);
        Some((ticket, source, made.into_iter().map(|(_, made)| made).collect()))
    }

    /// Says how many bytes a batch needs beside those that were read, for the memory bound.
    pub fn grew(&self, bytes: u64) {
        // The planner has gone if it has admitted the last batch.
        let _ = self.common.news.send(News::Grew(bytes));
    }

    /// Sends the consumer a batch, an error or a panic.
    pub fn finish(&mut self, ticket: Ticket, outcome: thread::Result<Result<O>>) {
        self.lap(|meter| &meter.collating);
        let (Ticket { number, indices, bytes }, at) = (ticket, self.since);
        let samples = indices.len() as u64;
        self.pool.finish(number, outcome.map(|batch| Done { batch, samples, bytes, at }));
    }

    /// Counts the time since the last step as reading.
    pub fn count_as_reading(&mut self) {
        self.lap(|meter| &meter.reading);
    }

    fn lap(&mut self, timer: impl FnOnce(&Meter) -> &Timer) -> Duration {
        let since = mem::replace(&mut self.since, Instant::now());
        timer(&self.common.meter).add(self.since - since);
        self.since - since
    }
}
