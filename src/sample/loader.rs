//! Reads coming batches on background threads.
//!
//! One planning thread sizes each batch and admits it, in order, once it fits the memory bound.
//! The pool's workers read admitted batches. Closing the consumer's channels ends every thread.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, mem, panic, process};

use crossbeam::channel::{Receiver, Sender, TryRecvError, unbounded};

use super::dataset::Dataset;
use crate::workers::{self, Jobs, Results};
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
        let (free, freed) = unbounded();
        // Declared before the jobs, so that a failure below closes their queue before joining.
        let mut loader = Loader { queue: None, threads: Vec::new(), process: process::id() };
        let (jobs, worker, batches) = workers::pool();
        loader.queue = Some(Queue { batches, free });
        let data = Arc::new(data);
        for _ in 0..self.threads {
            let (data, worker) = (Arc::clone(&data), worker.clone());
            let read = move |job: Admitted<Vec<u64>>| Admitted {
                bytes: job.bytes,
                batch: job.batch.and_then(|indices| data.read(&indices)),
            };
            loader.threads.push(spawn(move || worker.serve(read))?);
        }
        let planner = Planner { options: self, jobs, freed };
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

/// A batch, first as indices and then as samples, with the bytes that are set aside for it.
struct Admitted<B> {
    bytes: u64,
    batch: Result<B>,
}

struct Planner {
    options: LoaderOptions,
    jobs: Jobs<Admitted<Vec<u64>>>,
    /// The bytes of each batch that the consumer has taken.
    freed: Receiver<u64>,
}

impl Planner {
    /// Returns `None` as soon as the consumer has gone.
    fn run(mut self, data: &impl Dataset, mut order: impl Iterator<Item = u64>) -> Option<()> {
        let LoaderOptions { batch_size, drop_last, memory, .. } = self.options;
        let (mut held, mut ahead) = (0u64, 0);
        loop {
            let mut indices = Vec::new();
            // Pushed one by one, because `collect` would reserve room for any `batch_size`.
            for index in order.by_ref().take(batch_size) {
                indices.push(index);
            }
            if indices.is_empty() || (drop_last && indices.len() < batch_size) {
                return Some(());
            }
            let job = match data.batch_bytes(&indices) {
                Ok(bytes) => Admitted { bytes, batch: Ok(indices) },
                Err(error) => Admitted { bytes: 0, batch: Err(error) },
            };
            loop {
                let fits = held.checked_add(job.bytes).is_some_and(|total| total <= memory);
                let has_room = ahead < MAX_BATCHES_AHEAD && (fits || held == 0);
                held -= match self.freed.try_recv() {
                    Ok(bytes) => bytes,
                    Err(TryRecvError::Empty) if has_room => break,
                    Err(_) => self.freed.recv().ok()?,
                };
                ahead -= 1;
            }
            (held, ahead) = (held + job.bytes, ahead + 1);
            self.jobs.submit(job);
        }
    }
}

/// An iterator over batches that were read ahead on background threads.
///
/// Batches come in the order of their indices. One that cannot be read gives an error in its
/// place, and the rest follow. Dropping the loader stops its threads. They do not cross `fork`,
/// so start a loader in the process that uses it.
///
/// ```
/// use chunkwell::array::ArraySpec;
/// use chunkwell::sample::{Loader, Rows};
///
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_array("y", ArraySpec::new::<u8>(&[0]))?.append(&[10u8, 11, 12])?;
/// txn.commit()?;
///
/// let data = Rows::<u8>::new(store.read()?.array("y")?)?;
/// let loader = Loader::options().batch_size(2).start(data, [2, 0, 1])?;
/// assert_eq!(loader.collect::<Result<Vec<_>, _>>()?, [vec![12, 10], vec![11]]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Loader<B> {
    queue: Option<Queue<B>>,
    threads: Vec<JoinHandle<()>>,
    process: u32,
}

struct Queue<B> {
    batches: Results<Admitted<B>>,
    free: Sender<u64>,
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
        let queue = self.queue.as_mut().filter(|_| self.process == process::id());
        queue.is_none_or(|queue| queue.batches.wait(timeout))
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
        if self.queue.is_some() && self.process != process::id() {
            let message = "a loader's threads do not cross fork; start a new loader in the child";
            return self.stop().ok().map(|()| Err(Error::new(ErrorKind::Forked, message)));
        }
        // Taken out, so that a panic in the dataset, which resumes here, ends the loader.
        let mut queue = self.queue.take()?;
        if let Some(Admitted { bytes, batch }) = queue.batches.next() {
            // The planner has gone if it has admitted the last batch.
            let _ = queue.free.send(bytes);
            self.queue = Some(queue);
            return Some(batch);
        }
        // A panic in the planner must not pass for the end of the epoch.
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
