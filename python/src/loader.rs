//! The crate's loader, for `chunkwell._loader`.

use std::sync::{Mutex, MutexGuard, mpsc};

use chunkwell::sample::{Loader, PooledBatch};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::index::{integers, positions};
use crate::errors::{OrRaise, TransactionError};
use crate::interrupt::SIGNAL_INTERVAL;
use crate::sample::{Order, Samples, to_python};

/// Yields what `Samples.read` would, for each batch that the loader has read.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Batches {
    running: Mutex<Running>,
    samples: Py<Samples>,
    keys: bool,
}

struct Running {
    /// Dropped before the loader, which joins a thread that may be waiting for indices.
    feed: Option<mpsc::Sender<Vec<u64>>>,
    loader: Loader<PooledBatch>,
}

#[pymethods]
impl Batches {
    /// Starts reading an `Order` on background threads, or without one, what the batches are fed.
    #[new]
    fn new(
        samples: Py<Samples>,
        order: Option<&Order>,
        keys: bool,
        options: (usize, bool, usize, u64),
    ) -> PyResult<Self> {
        let (batch_size, drop_last, threads, memory) = options;
        let options = Loader::options().batch_size(batch_size).drop_last(drop_last);
        let (options, data) = (options.threads(threads).memory(memory), samples.get().at_epoch(0));
        let (feed, loader) = if let Some(order) = order {
            (None, options.start(data, order.0))
        } else {
            let (feed, queue) = mpsc::channel::<Vec<u64>>();
            (Some(feed), options.start(data, queue.into_iter().flatten()))
        };
        let running = Running { feed, loader: loader.or_raise()? };
        Ok(Self { running: Mutex::new(running), samples, keys })
    }

    /// Adds indices to those that are to be read. None may follow the `last`.
    fn feed(&self, indices: &Bound<'_, PyAny>, last: bool) -> PyResult<()> {
        let indices = positions(&integers(indices)?, self.samples.get().len())?;
        let mut running = self.running()?;
        // The loader has gone only if it has panicked, which the next batch reports.
        running.feed = running.feed.take().filter(|feed| feed.send(indices).is_ok() && !last);
        Ok(())
    }

    fn __iter__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let Running { loader, .. } = &mut *self.running()?;
        while !py.detach(|| loader.wait(SIGNAL_INTERVAL)) {
            py.check_signals()?;
        }
        let Some(batch) = loader.next().transpose().or_raise()? else { return Ok(None) };
        to_python(py, batch, self.keys).map(Some)
    }
}

impl Batches {
    fn running(&self) -> PyResult<MutexGuard<'_, Running>> {
        let busy = |_| TransactionError::new_err("another thread is iterating over this loader");
        self.running.try_lock().map_err(busy)
    }
}
