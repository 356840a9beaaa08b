//! Reads, transforms and collates coming batches on background threads.
//!
//! The planner admits batches, the workers make them, and the consumer gets them in their order.
//! Dropping the consumer's end closes a channel that every thread watches.

mod planner;
mod stats;
mod transform;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, mem, panic};

use crossbeam::channel::{Sender, unbounded};
use planner::{Budget, News, Planner};
pub use stats::{LoaderStats, Meter};
pub use transform::Transform;
use worker::{Common, Done};
pub use worker::{Task, Ticket, Worker};

use super::buffers::Buffers;
use super::dataset::Dataset;
use crate::os::Process;
use crate::wait::{Cancel, CancelOnDrop};
use crate::workers::{self, Results};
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
    buffers: Option<Buffers>,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        Self { batch_size: 1, drop_last: false, threads: 2, memory: 256 << 20, buffers: None }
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

    /// Sets the number of threads, from 1 to 64: 2 unless told.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Bounds the bytes in batches that are being made or wait to be taken: 256 MiB unless told.
    /// A batch that is larger than the bound is read alone.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Takes memory from `buffers`, so that the loaders of all epochs can reuse the same. Otherwise
    /// each has a pool of its own.
    pub fn buffers(self, buffers: Buffers) -> Self {
        Self { buffers: Some(buffers), ..self }
    }

    /// Starts reading the samples of `data` that `indices` names.
    pub fn start<D, I>(self, data: D, indices: I) -> Result<Loader<D::Batch>>
    where
        D: Dataset,
        I: IntoIterator<Item = u64, IntoIter: Send + 'static>,
    {
        let (loader, workers) = self.prepare(data, indices, Workload::Read)?;
        loader.staffed(workers, |mut worker: Worker<D, (), (), D::Batch>| {
            while let Some(Task::Read(ticket, batch)) = worker.task() {
                worker.finish(ticket, Ok(Ok(batch)));
            }
        })
    }

    /// As [`start`](Self::start), and the threads also run `transform`. They share the samples of
    /// each batch.
    pub fn start_with<D, I, X>(
        mut self,
        data: D,
        indices: I,
        transform: X,
    ) -> Result<Loader<X::Batch>>
    where
        D: Dataset<Batch: Sync>,
        I: IntoIterator<Item = u64, IntoIter: Send + 'static>,
        X: Transform<D::Batch>,
    {
        let (batch_size, buffers) = (self.batch_size, self.pool());
        let (loader, workers) = self.prepare(data, indices, Workload::Transform)?;
        loader.staffed(workers, move |worker| {
            transform::serve(worker, &transform, batch_size, &buffers);
        })
    }

    fn pool(&mut self) -> Buffers {
        self.buffers.get_or_insert_with(|| Buffers::new(self.memory)).clone()
    }

    /// Starts the planner alone. The caller gives each worker a thread.
    #[doc(hidden)]
    #[expect(clippy::type_complexity, reason = "a pair of the two ends")]
    pub fn prepare<D: Dataset, S: Send + Sync + 'static, T: Send + 'static, O>(
        mut self,
        data: D,
        indices: impl IntoIterator<Item = u64, IntoIter: Send + 'static>,
        workload: Workload,
    ) -> Result<(Loader<O>, Vec<Worker<D, S, T, O>>)> {
        if self.batch_size == 0 {
            return Err(Error::new(ErrorKind::InvalidInput, "a batch needs at least one sample"));
        }
        if !(1..=MAX_THREADS).contains(&self.threads) {
            let message =
                format!("a loader takes 1 to {MAX_THREADS} threads, not {}", self.threads);
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let buffers = self.pool();
        let Self { batch_size, drop_last, threads, .. } = self;
        let (jobs, pool, batches) = workers::pool();
        let ((tell, news), (help, calls), (running, stop)) =
            (unbounded(), unbounded(), unbounded());
        let (meter, readers) = (Arc::<Meter>::default(), AtomicUsize::new(0));
        let common = Arc::new(Common {
            data,
            buffers,
            threads,
            readers,
            meter: Arc::clone(&meter),
            news: tell.clone(),
            stop: stop.clone(),
            cancel: Cancel::default(),
        });
        let running = (running, CancelOnDrop(common.cancel.clone()));
        let workers =
            (0..threads).map(|_| Worker::new(Arc::clone(&common), pool.clone(), calls.clone()));
        let workers = workers.collect();
        let budget = self.budget(workload);
        let cancel = common.cancel.clone();
        let planner = Planner { batch_size, drop_last, budget, jobs, help, news, stop, cancel };
        let indices = indices.into_iter();
        let plan = move || common.cancel.watch(|| planner.run(&common.data, indices));
        let planner = Some(spawn(plan)?);
        let queue = Queue { batches, tell, _running: running, asked: None, last: Instant::now() };
        let (queue, threads, process) = (Some(queue), Vec::new(), Process::current());
        Ok((Loader { queue, planner, threads, meter, process }, workers))
    }

    fn budget(&self, workload: Workload) -> Budget {
        // Work that is done ahead is lost when a loop ends early, and its size is only an estimate.
        let few = (2 * self.threads).clamp(4, MAX_BATCHES_AHEAD);
        Budget {
            memory: self.memory,
            most_batches: if workload == Workload::Read { MAX_BATCHES_AHEAD } else { few } as u64,
            first_batches: self.threads.div_ceil(self.batch_size) as u64,
            growth: (workload != Workload::Transform).then_some(0),
            batches: 0,
            bytes: 0,
        }
    }
}

/// What the workers do with each batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// They only read it.
    Read,
    /// They also collate it.
    Collate,
    /// They also transform its samples, and [say](Worker::grew) what the first ones take.
    Transform,
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    let thread = thread::Builder::new().name("chunkwell-loader".into());
    thread.spawn(work).map_err(|error| Error::io("start a loader thread", error))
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
    planner: Option<JoinHandle<Option<u64>>>,
    threads: Vec<JoinHandle<()>>,
    meter: Arc<Meter>,
    process: Process,
}

struct Queue<B> {
    batches: Results<Done<B>>,
    tell: Sender<News>,
    /// Nothing is sent. The threads end when it closes.
    _running: (Sender<()>, CancelOnDrop),
    /// When the consumer first asked for the next batch, and when it got the last.
    asked: Option<Instant>,
    last: Instant,
}

impl Loader<()> {
    /// The options from which a loader [starts](LoaderOptions::start).
    pub fn options() -> LoaderOptions {
        LoaderOptions::default()
    }
}

impl<B> Loader<B> {
    /// How many samples were handed out, and where the time went.
    pub fn stats(&self) -> LoaderStats {
        self.meter.stats()
    }

    /// The source of [`stats`](Self::stats), for other threads.
    #[doc(hidden)]
    pub fn meter(&self) -> Arc<Meter> {
        Arc::clone(&self.meter)
    }

    /// Waits at most `timeout`, and says whether `next` would now return at once.
    #[doc(hidden)]
    pub fn wait(&mut self, timeout: Duration) -> bool {
        let queue = self.queue.as_mut().filter(|_| self.process.is_current());
        queue.is_none_or(|queue| {
            queue.asked.get_or_insert_with(Instant::now);
            queue.batches.wait(timeout)
        })
    }

    /// Gives each worker a thread.
    fn staffed<W: Send + 'static>(
        mut self,
        workers: Vec<W>,
        serve: impl Fn(W) + Send + Sync + 'static,
    ) -> Result<Self> {
        let serve = Arc::new(serve);
        for worker in workers {
            let serve = Arc::clone(&serve);
            self.threads.push(spawn(move || serve(worker))?);
        }
        Ok(self)
    }

    /// Ends the threads. Returns how many batches there were if the planner got to the end, or the
    /// panic of a thread that panicked.
    fn stop(&mut self) -> thread::Result<Option<u64>> {
        let (queue, planner) = (self.queue.take(), self.planner.take());
        let threads = mem::take(&mut self.threads);
        if !self.process.is_current() {
            // The threads are the parent's, and may have held the channels' locks at the fork.
            mem::forget((queue, planner, threads));
            return Ok(None);
        }
        drop(queue);
        let count = planner.map_or(Ok(None), JoinHandle::join);
        let outcomes: Vec<_> = threads.into_iter().map(JoinHandle::join).collect();
        outcomes.into_iter().collect::<thread::Result<()>>().and(count)
    }
}

impl<B> Iterator for Loader<B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        if self.queue.is_some() && !self.process.is_current() {
            let message = "a loader's threads do not cross fork; start a new loader in the child";
            return self.stop().ok().map(|_| Err(Error::new(ErrorKind::Forked, message)));
        }
        // Taken out, so that a panic in the dataset, which resumes here, ends the loader.
        let mut queue = self.queue.take()?;
        let asked = queue.asked.take().unwrap_or_else(Instant::now);
        if let Some(Done { batch, samples, bytes, at }) = queue.batches.next() {
            // The planner has gone if it has admitted the last batch.
            let _ = queue.tell.send(News::Taken(bytes));
            let last = mem::replace(&mut queue.last, Instant::now());
            self.meter.waiting_for_consumer.add(asked.saturating_duration_since(at.max(last)));
            self.meter.waiting_for_loader.add(queue.last - asked);
            self.meter.batches.fetch_add(1, Relaxed);
            self.meter.samples.fetch_add(samples, Relaxed);
            self.queue = Some(queue);
            return Some(batch);
        }
        drop(queue);
        // Neither a panic in the planner nor the loss of the workers may pass for the epoch's end.
        let planned = self.stop().unwrap_or_else(|payload| panic::resume_unwind(payload));
        let lost = || Err(Error::new(ErrorKind::Interrupted, "the loader's threads were stopped"));
        (planned != Some(self.stats().batches)).then(lost)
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
