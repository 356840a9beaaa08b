//! The crate's sampler, datasets and loader, for `chunkwell._sampler` and `chunkwell._dataset`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use chunkwell::sample::{
    Column, ColumnBatch, Columns, ColumnsBatch, Dataset, Loader, Records, Sampler, Shuffle,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::array::index::{integers, positions};
use crate::array::{self, read};
use crate::batch::find_in_runs;
use crate::errors::{OrRaise, TransactionError};
use crate::interrupt::SIGNAL_INTERVAL;
use crate::opened::{Opened, numpy_dtype};
use crate::table::{self, Table};
use crate::values;

/// One rank's share of one epoch.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Order(Sampler);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    length: u64,
    seed: u64,
    epoch: u64,
    position: u64,
    shuffle: bool,
    block_size: Option<u64>,
    window: u64,
}

#[pymethods]
impl Order {
    #[new]
    fn new(settings: Settings, ranks: (u64, u64), drop_last: bool, pad: bool) -> PyResult<Self> {
        let Settings { length, seed, epoch, position, shuffle, block_size, window } = settings;
        let shuffle = match (shuffle, block_size) {
            (false, _) => Shuffle::None,
            (true, None) => Shuffle::Full,
            (true, Some(size)) => Shuffle::Blocks { size, window },
        };
        let sampler = Sampler::new(length).seed(seed).epoch(epoch).shuffle(shuffle);
        let sampler = sampler.drop_last(drop_last).pad(pad).resume(position);
        sampler.shard(ranks.0, ranks.1).map(Self).or_raise()
    }

    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    fn indices(&self, skip: usize, count: u16) -> Vec<u64> {
        self.0.iter().skip(skip).take(count.into()).collect()
    }

    fn position_after(&self, taken: u64) -> u64 {
        self.0.position_after(taken)
    }
}

/// The columns of a dataset, each fixed at one snapshot.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Samples {
    data: Arc<Columns>,
    /// For each column that is an array, what converts its rows.
    arrays: Vec<Option<Py<Opened>>>,
    mismatch_taken: AtomicBool,
}

#[pymethods]
impl Samples {
    #[new]
    fn new(parts: Vec<Bound<'_, PyAny>>, prefix: &[u8]) -> PyResult<Self> {
        let columns = parts.iter().map(|part| {
            if let Ok(table) = part.cast::<Table>() {
                let records = Records::with_prefix(table.get().to_owned_table()?, prefix);
                return Ok((Column::Records(records.or_raise()?), None));
            }
            let opened = part.cast::<array::Array>()?.get().open(part.py())?;
            Ok((Column::Rows(opened.get().array().clone()), Some(opened.unbind())))
        });
        let (columns, arrays): (Vec<_>, _) = columns.collect::<PyResult<_>>()?;
        let data = Arc::new(Columns::by_position(columns).or_raise()?);
        Ok(Self { data, arrays, mismatch_taken: AtomicBool::new(false) })
    }

    fn __len__(&self) -> usize {
        self.data.len() as usize
    }

    /// Says, once, where the tables were seen to have different keys.
    fn take_mismatch(&self) -> Option<&str> {
        self.data.mismatch().filter(|_| !self.mismatch_taken.swap(true, Relaxed))
    }

    /// The size of one sample.
    fn nbytes(&self, py: Python<'_>, index: u64) -> PyResult<u64> {
        py.detach(|| self.data.batch_bytes(&[index])).or_raise()
    }

    /// Each column's samples at `indices`: one array for an array; for a table, a list of values,
    /// or with `keys` of pairs. They are read straight into Python's objects.
    fn read<'py>(
        &self,
        indices: &Bound<'py, PyAny>,
        keys: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (py, rows) = (indices.py(), positions(&integers(indices)?, self.data.len())?);
        let (mut batch, mut tables) = (Vec::with_capacity(self.arrays.len()), Vec::new());
        for (column, opened) in self.data.columns().iter().zip(&self.arrays) {
            if let Some(opened) = opened {
                batch.push(read::take(opened.bind(py), rows.clone())?.into_any());
            } else if let Column::Records(records) = column {
                let found = find_in_runs(py, &rows, |run| records.find(run))?;
                batch.push(if keys {
                    table::entries(py, &found)?.into_bound_py_any(py)?
                } else {
                    values::copy_all(py, &found)?.into_bound_py_any(py)?
                });
                if self.arrays.len() > 1 {
                    tables.push(found);
                }
            }
        }
        self.data.check_keys(&rows, &tables).or_raise()?;
        Ok(batch)
    }

    /// Starts reading an `Order` on background threads, or without one, what the batches are fed.
    fn load(
        slf: Py<Self>,
        order: Option<&Order>,
        keys: bool,
        options: (usize, bool, usize, u64),
    ) -> PyResult<Batches> {
        let (batch_size, drop_last, threads, memory) = options;
        let options = Loader::options().batch_size(batch_size).drop_last(drop_last);
        let (options, data) = (options.threads(threads).memory(memory), slf.get().data.clone());
        let (feed, loader) = if let Some(order) = order {
            (None, options.start(data, order.0))
        } else {
            let (feed, queue) = mpsc::channel::<Vec<u64>>();
            (Some(feed), options.start(data, queue.into_iter().flatten()))
        };
        let running = Running { feed, loader: loader.or_raise()?, indices: Vec::new() };
        Ok(Batches { running: Mutex::new(running), samples: slf, keys })
    }
}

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
                Ok(read::from_bytes(&numpy_dtype(py, array.dtype())?, &bytes, &shape)?.into_any())
            }
            (ColumnBatch::Variable(items), Column::Rows(array)) => {
                let shape = read::batch_shape(&array.as_array_ref(), rows);
                Ok(read::from_items(py, array.dtype(), &items, &shape)?.into_any())
            }
            _ => unreachable!("a column gives batches of its own kind"),
        }
    }
}
