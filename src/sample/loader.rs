//! Reads coming batches on background threads.
//!
//! One planning thread sizes each batch and admits it, in order, once it fits the memory bound.
//! Workers read admitted batches. The consumer holds a ticket for each, so batches arrive in
//! order however the reads finish, and closing its channels ends every thread.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, mem, panic, process};

use crossbeam::channel::{Receiver, Select, Sender, bounded, unbounded};

use super::Dataset;
use crate::{Error, ErrorKind, Result};

/// Reading further ahead than this gains nothing, however small the batches are.
const MAX_BATCHES_AHEAD: usize = 64;

const MAX_THREADS: usize = MAX_BATCHES_AHEAD;

/// How a [`Loader`] batches and reads ahead.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct LoaderOptions {
    batch_size: usize,
    drop_last: bool,
    threads: usize,
    memory: u64,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        Self { batch_size: 1, drop_last: false, threads: 2, memory: 256 << 20 }
    }
}

impl LoaderOptions {
    /// Sets the samples in a batch: 1 unless told.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Leaves out a last batch that is short.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Sets the number of reading threads, from 1 to 64: 2 unless told.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Bounds the bytes in batches that are being read or wait to be taken: 256 MiB unless told.
    /// A batch that is larger than the bound is read alone.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Starts reading the samples of `data` that `indices` names.
    pub fn start<D, I>(self, data: D, indices: I) -> Result<Loader<D::Batch>>
    where
        D: Dataset,
        I: IntoIterator<Item = u64, IntoIter: Send + 'static>,
    {
        if self.batch_size == 0 {
            return Err(Error::new(ErrorKind::InvalidInput, "a batch needs at least one sample"));
        }
        if !(1..=MAX_THREADS).contains(&self.threads) {
            let message =
                format!("a loader takes 1 to {MAX_THREADS} threads, not {}", self.threads);
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let (ticket_sender, tickets) = bounded(MAX_BATCHES_AHEAD);
        let (freed, freed_receiver) = unbounded();
        let queue = Queue { tickets, next: None, freed };
        // Declared before the job channel, so that a failure below closes that before joining.
        let mut loader = Loader { queue: Some(queue), threads: Vec::new(), process: process::id() };
        let (job_sender, jobs) = bounded::<Job<D::Batch>>(0);
        let data = Arc::new(data);
        for _ in 0..self.threads {
            let (data, jobs) = (Arc::clone(&data), jobs.clone());
            loader.threads.push(spawn(move || {
                for job in jobs {
                    // Nobody listens once the loader has been dropped.
                    let _ = job.batch.send(data.read(&job.indices));
                }
            })?);
        }
        let planner = Planner {
            options: self,
            tickets: ticket_sender,
            jobs: job_sender,
            freed: freed_receiver,
        };
        let indices = indices.into_iter();
        loader.threads.push(spawn(move || {
            planner.run(&*data, indices);
        })?);
        Ok(loader)
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name("chunkwell-loader".into());
    thread.spawn(work).map_err(|error| Error::io("start a loader thread", error))
}

struct Job<B> {
    indices: Vec<u64>,
    batch: Sender<Result<B>>,
}

struct Ticket<B> {
    bytes: u64,
    batch: Receiver<Result<B>>,
}

struct Planner<B> {
    options: LoaderOptions,
    tickets: Sender<Ticket<B>>,
    jobs: Sender<Job<B>>,
    freed: Receiver<u64>,
}

impl<B> Planner<B> {
    /// Returns `None` as soon as the other end of a channel has gone.
    fn run(
        self,
        data: &impl Dataset<Batch = B>,
        mut order: impl Iterator<Item = u64>,
    ) -> Option<()> {
        let LoaderOptions { batch_size, drop_last, memory, .. } = self.options;
        let mut held = 0u64;
        loop {
            let mut indices = Vec::new();
            // Pushed one by one, because `collect` would reserve room for any `batch_size`.
            for index in order.by_ref().take(batch_size) {
                indices.push(index);
            }
            if indices.is_empty() || (drop_last && indices.len() < batch_size) {
                return Some(());
            }
            let (sender, batch) = bounded(1);
            let bytes = match data.batch_bytes(&indices) {
                Ok(bytes) => bytes,
                Err(error) => {
                    sender.send(Err(error)).ok()?;
                    self.tickets.send(Ticket { bytes: 0, batch }).ok()?;
                    continue;
                }
            };
            held -= self.freed.try_iter().sum::<u64>();
            while held > 0 && held.checked_add(bytes).is_none_or(|total| total > memory) {
                held -= self.freed.recv().ok()?;
            }
            held += bytes;
            self.tickets.send(Ticket { bytes, batch }).ok()?;
            self.jobs.send(Job { indices, batch: sender }).ok()?;
        }
    }
}

/// An iterator over batches that were read ahead on background threads.
///
/// Batches come in the order of their indices. One that cannot be read gives an error in its
/// place, and the rest follow. Dropping the loader stops its threads. They do not cross `fork`,
/// so start a loader in the process that uses it.
pub struct Loader<B> {
    queue: Option<Queue<B>>,
    threads: Vec<JoinHandle<()>>,
    process: u32,
}

struct Queue<B> {
    tickets: Receiver<Ticket<B>>,
    next: Option<Ticket<B>>,
    freed: Sender<u64>,
}

impl Loader<()> {
    /// The options from which a loader [starts](LoaderOptions::start).
    pub fn options() -> LoaderOptions {
        LoaderOptions::default()
    }
}

impl<B> Loader<B> {
    /// Waits at most `timeout`, and says whether `next` would now return at once.
    #[doc(hidden)]
    pub fn wait(&mut self, timeout: Duration) -> bool {
        let Some(queue) = self.queue.as_mut().filter(|_| self.process == process::id()) else {
            return true;
        };
        let began = Instant::now();
        if queue.next.is_none() {
            match queue.tickets.recv_timeout(timeout) {
                Ok(ticket) => queue.next = Some(ticket),
                Err(error) => return error.is_disconnected(),
            }
        }
        queue.next.as_ref().is_none_or(|ticket| {
            let mut select = Select::new();
            select.recv(&ticket.batch);
            select.ready_timeout(timeout.saturating_sub(began.elapsed())).is_ok()
        })
    }

    /// Ends the threads, and returns the panic of one that panicked.
    fn stop(&mut self) -> thread::Result<()> {
        let ends = (self.queue.take(), mem::take(&mut self.threads));
        if self.process != process::id() {
            // The threads are the parent's, and may have held the channels' locks at the fork.
            mem::forget(ends);
            return Ok(());
        }
        drop(ends.0);
        let outcomes: Vec<_> = ends.1.into_iter().map(JoinHandle::join).collect();
        outcomes.into_iter().collect()
    }
}

impl<B> Iterator for Loader<B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        let queue = self.queue.as_mut()?;
        if self.process != process::id() {
            let message = "a loader's threads do not cross fork; start a new loader in the child";
            return self.stop().ok().map(|()| Err(Error::new(ErrorKind::Forked, message)));
        }
        if let Some(ticket) = queue.next.take().or_else(|| queue.tickets.recv().ok())
            && let Ok(batch) = ticket.batch.recv()
        {
            // The planner has gone if it has admitted the last batch.
            let _ = queue.freed.send(ticket.bytes);
            return Some(batch);
        }
        // A panic in the dataset or the indices must not pass for the end of the epoch.
        self.stop().unwrap_or_else(|payload| panic::resume_unwind(payload));
        None
    }
}

impl<B> Drop for Loader<B> {
    fn drop(&mut self) {
        // A panic in a batch that nobody asked for concerns nobody.
        let _ = self.stop();
    }
}

impl<B> fmt::Debug for Loader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("finished", &self.queue.is_none()).finish_non_exhaustive()
    }
}
