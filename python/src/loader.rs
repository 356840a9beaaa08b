//! The crate's loader, for `chunkwell._loader`.

use std::sync::{Mutex, MutexGuard, mpsc};

use chunkwell::sample::{Column, ColumnBatch, ColumnsBatch, Dataset, Loader};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::array::index::{integers, positions};
use crate::array::read;
use crate::buffer::own_array;
use crate::errors::{OrRaise, TransactionError};
use crate::interrupt::SIGNAL_INTERVAL;
use crate::opened::numpy_dtype;
use crate::sample::{Order, Samples};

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
    loader: Loader<ColumnsBatch>,
    indices: Vec<u64>,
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
        let (options, data) = (options.threads(threads).memory(memory), samples.get().data.clone());
        let (feed, loader) = if let Some(order) = order {
            (None, options.start(data, order.0))
        } else {
            let (feed, queue) = mpsc::channel::<Vec<u64>>();
            (Some(feed), options.start(data, queue.into_iter().flatten()))
        };
        let running = Running { feed, loader: loader.or_raise()?, indices: Vec::new() };
        Ok(Self { running: Mutex::new(running), samples, keys })
    }

    /// Adds indices to those that are to be read. None may follow the `last`.
    fn feed(&self, indices: &Bound<'_, PyAny>, last: bool) -> PyResult<()> {
        let indices = positions(&integers(indices)?, self.samples.get().data.len())?;
        let mut running = self.running()?;
        // The loader has gone only if it has panicked, which the next batch reports.
        running.feed = running.feed.take().filter(|feed| feed.send(indices).is_ok() && !last);
        Ok(())
    }

    /// The index of one sample of the latest batch.
    fn index(&self, place: usize) -> PyResult<Option<u64>> {
        Ok(self.running()?.indices.get(place).copied())
    }

    fn __iter__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
        let Running { loader, indices, .. } = &mut *self.running()?;
        while !py.detach(|| loader.wait(SIGNAL_INTERVAL)) {
            py.check_signals()?;
        }
        let Some(batch) = loader.next().transpose().or_raise()? else { return Ok(None) };
        *indices = batch.indices;
        let columns = batch.columns.into_iter().zip(self.samples.get().data.columns());
        let columns = columns.map(|(batch, column)| self.convert(py, column, batch, indices.len()));
        columns.collect::<PyResult<_>>().map(Some)
    }
}

impl Batches {
    fn running(&self) -> PyResult<MutexGuard<'_, Running>> {
        let busy = |_| TransactionError::new_err("another thread is iterating over this loader");
        self.running.try_lock().map_err(busy)
    }

    fn convert<'py>(
        &self,
        py: Python<'py>,
        column: &Column,
        batch: ColumnBatch,
        rows: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        match (batch, column) {
            (ColumnBatch::Records(records), _) if self.keys => records.into_bound_py_any(py),
            (ColumnBatch::Records(records), _) => {
                let values = records.into_iter().map(|(_, value)| PyBytes::new(py, &value));
                values.collect::<Vec<_>>().into_bound_py_any(py)
            }
            (ColumnBatch::Fixed(bytes), Column::Rows(array)) => {
                let shape = read::batch_shape(&array.as_array_ref(), rows);
                Ok(own_array(bytes.into(), &numpy_dtype(py, array.dtype())?, &shape)?.into_any())
            }
            (ColumnBatch::Variable(items), Column::Rows(array)) => {
                let shape = read::batch_shape(&array.as_array_ref(), rows);
                Ok(read::from_items(py, array.dtype(), &items, &shape)?.into_any())
            }
            _ => unreachable!("a column gives batches of its own kind"),
        }
    }
}
