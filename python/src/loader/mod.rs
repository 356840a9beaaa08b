//! The crate's loader, for `chunkwell._loader`.

mod buffers;
mod worker;

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

pub(crate) use buffers::Buffers;
use chunkwell::sample::{Dataset, Loader, Meter, Workload};
use pyo3::prelude::*;
pub(crate) use worker::Worker;
use worker::{Batch, Reader};

use crate::array::index::{integers, positions};
use crate::errors::{ClosedError, OrRaise, TransactionError};
use crate::interrupt::{SIGNAL_INTERVAL, lock};
use crate::sample::{Order, Samples};

#[derive(FromPyObject)]
#[pyo3(from_item_all, crate = "crate::derives")]
#[expect(clippy::struct_excessive_bools, reason = "they are named arguments")]
struct Settings {
    batch_size: usize,
    drop_last: bool,
    threads: usize,
    memory: u64,
    /// Without one, nothing is read here: each index carries its own.
    epoch: Option<u64>,
    keys: bool,
    /// Whether Python's threads will do the work, and whether they transform.
    has_workers: bool,
    transforms: bool,
}

/// One iteration of a loader. It yields what has been read, or what its workers have made of that.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Batches {
    running: Mutex<Option<Running>>,
    workers: Mutex<Vec<Worker>>,
    meter: Arc<Meter>,
    len: u64,
    keys: bool,
}

struct Running {
    /// Dropped before the loader, which joins a thread that may be waiting for indices.
    feed: Option<mpsc::Sender<Vec<u64>>>,
    loader: Loader<Batch>,
}

#[pymethods]
impl Batches {
    /// Starts on an `Order`, or without one, on what the batches are fed.
    #[new]
    fn new(
        samples: &Bound<'_, Samples>,
        order: Option<&Order>,
        buffers: &Buffers,
        settings: Settings,
    ) -> PyResult<Self> {
        let Settings { batch_size, drop_last, threads, memory, epoch, keys, .. } = settings;
        let options = Loader::options().batch_size(batch_size).drop_last(drop_last);
        let options = options.threads(threads).memory(memory).buffers(buffers.0.clone());
        let data = samples.get().at_epoch(epoch.unwrap_or(0));
        let (len, data) = (data.len(), Reader { data, reads: epoch.is_some() });
        let (feed, queue) = mpsc::channel::<Vec<u64>>();
        let indices: Box<dyn Iterator<Item = u64> + Send> = match order {
            Some(order) => Box::new(order.0.into_iter()),
            None => Box::new(queue.into_iter().flatten()),
        };
        let (loader, workers) = if settings.has_workers {
            let work = if settings.transforms { Workload::Transform } else { Workload::Collate };
            options.prepare(data, indices, work).or_raise()?
        } else {
            (options.start(data, indices).or_raise()?, Vec::new())
        };
        let workers = workers.into_iter().map(|worker| Worker::new(worker, keys)).collect();
        let (meter, feed) = (loader.meter(), order.is_none().then_some(feed));
        let running = Mutex::new(Some(Running { feed, loader }));
        Ok(Self { running, workers: Mutex::new(workers), meter, len, keys })
    }

    /// The workers that need a thread each, once.
    fn take_workers(&self) -> Vec<Worker> {
        mem::take(&mut lock(&self.workers))
    }

    /// Adds indices to those that are to be read. None may follow the `last`.
    fn feed(&self, indices: &Bound<'_, PyAny>, last: bool) -> PyResult<()> {
        let indices = positions(&integers(indices)?, self.len)?;
        if let Some(Running { feed, .. }) = &mut *self.running()? {
            // The loader has gone only if it has panicked, which the next batch reports.
            *feed = feed.take().filter(|feed| feed.send(indices).is_ok() && !last);
        }
        Ok(())
    }

    /// The counts and the seconds, in the order of the fields of `LoaderStats`.
    fn stats(&self) -> ([u64; 2], [f64; 5]) {
        let it = self.meter.stats();
        let (work, waits) = (it.reading, [it.waiting_for_consumer, it.waiting_for_loader]);
        let times = [work, it.transforming, it.collating, waits[0], waits[1]];
        ([it.batches, it.samples], times.map(|time| time.as_secs_f64()))
    }

    /// Ends the crate's threads, and leaves the workers without tasks.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let running = self.running()?.take();
        py.detach(|| drop(running));
        Ok(())
    }

    fn __iter__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(Running { loader, .. }) = &mut *self.running()? else {
            return Err(ClosedError::new_err("the loader has been stopped"));
        };
        // A batch that is ready is taken without giving up the GIL to the workers.
        if !loader.wait(std::time::Duration::ZERO) {
            while !py.detach(|| loader.wait(SIGNAL_INTERVAL)) {
                py.check_signals()?;
            }
        }
        let batch = loader.next().transpose().or_raise()?;
        batch.map(|batch| batch.into_python(py, self.keys)).transpose()
    }
}

impl Batches {
    fn running(&self) -> PyResult<MutexGuard<'_, Option<Running>>> {
        let busy = |_| TransactionError::new_err("another thread is iterating over this loader");
        self.running.try_lock().map_err(busy)
    }
}
