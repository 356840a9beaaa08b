//! The crate's sampler, datasets and loader, for `chunkwell._sampler` and `chunkwell._dataset`.

use std::sync::Mutex;

use chunkwell::array::{Array, Select, Selection};
use chunkwell::sample::{Dataset, Loader, Records, Sampler, Shuffle};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::array::index::{integers, positions};
use crate::array::{self, Opened, numpy_dtype, read};
use crate::batch::find_in_runs;
use crate::errors::{OrRaise, TransactionError};
use crate::interrupt::PATIENCE;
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
    fn new(settings: Settings, rank: u64, world_size: u64, drop_last: bool) -> PyResult<Self> {
        let Settings { length, seed, epoch, position, shuffle, block_size, window } = settings;
        let shuffle = match (shuffle, block_size) {
            (false, _) => Shuffle::None,
            (true, None) => Shuffle::Full,
            (true, Some(size)) => Shuffle::Blocks { size, window },
        };
        let sampler = Sampler::new(length).seed(seed).epoch(epoch).shuffle(shuffle);
        sampler.drop_last(drop_last).resume(position).shard(rank, world_size).map(Self).or_raise()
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
    columns: Vec<Column>,
}

enum Column {
    Records(Records),
    Rows(Py<Opened>),
}

impl Column {
    fn len(&self) -> u64 {
        match self {
            Self::Records(records) => records.len(),
            Self::Rows(opened) => opened.get().array().len(),
        }
    }
}

impl Samples {
    fn len(&self) -> u64 {
        self.columns.iter().map(Column::len).min().unwrap_or(0)
    }
}

#[pymethods]
impl Samples {
    #[new]
    fn new(parts: Vec<Bound<'_, PyAny>>, prefix: &[u8]) -> PyResult<Self> {
        let columns = parts.iter().map(|part| match part.cast::<Table>() {
            Ok(table) => {
                let records = Records::with_prefix(table.get().to_owned_table()?, prefix);
                records.map(Column::Records).or_raise()
            }
            Err(_) => {
                Ok(Column::Rows(part.cast::<array::Array>()?.get().open(part.py())?.unbind()))
            }
        });
        Ok(Self { columns: columns.collect::<PyResult<_>>()? })
    }

    fn lengths(&self) -> Vec<u64> {
        self.columns.iter().map(Column::len).collect()
    }

    /// Each column's samples at `indices`: one array for an array; for a table, a list of values,
    /// or with `keys` of pairs.
    fn read<'py>(
        &self,
        indices: &Bound<'py, PyAny>,
        keys: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (py, rows) = (indices.py(), positions(&integers(indices)?, self.len())?);
        let columns = self.columns.iter().map(|column| match column {
            Column::Rows(opened) => read::take(opened.bind(py), rows.clone()).map(Bound::into_any),
            Column::Records(records) => {
                let found = find_in_runs(py, &rows, |run| records.find(run))?;
                if keys {
                    table::entries(py, &found)?.into_bound_py_any(py)
                } else {
                    values::copy_all(py, &found)?.into_bound_py_any(py)
                }
            }
        });
        columns.collect()
    }

    /// Starts reading an `Order`, or any iterable of indices, on background threads.
    fn load(
        &self,
        order: &Bound<'_, PyAny>,
        keys: bool,
        options: (usize, bool, usize, u64),
    ) -> PyResult<Batches> {
        let (batch_size, drop_last, threads, memory) = options;
        let indices: Box<dyn Iterator<Item = u64> + Send> = match order.cast::<Order>() {
            Ok(order) => Box::new(order.get().0.iter()),
            Err(_) => Box::new(positions(&integers(order)?, self.len())?.into_iter()),
        };
        let parts = self.columns.iter().map(|column| match column {
            Column::Records(records) => Part::Records(records.clone()),
            Column::Rows(opened) => Part::Rows(opened.get().array().clone()),
        });
        let data = Parts { parts: parts.collect(), len: self.len() };
        let options = Loader::options().batch_size(batch_size).drop_last(drop_last);
        let loader = options.threads(threads).memory(memory).start(data, indices).or_raise()?;
        Ok(Batches { loader: Mutex::new(loader), keys })
    }
}

/// The columns without anything of Python's, for the loader's threads.
struct Parts {
    parts: Vec<Part>,
    len: u64,
}

enum Part {
    Records(Records),
    Rows(Array),
}

enum Loaded {
    Records(Vec<(Vec<u8>, Vec<u8>)>),
    Plain(Array, Vec<u64>, Vec<u8>),
    Items(Array, Vec<u64>, Vec<Vec<u8>>),
}

impl Dataset for Parts {
    type Batch = Vec<Loaded>;

    fn len(&self) -> u64 {
        self.len
    }

    fn batch_bytes(&self, indices: &[u64]) -> chunkwell::Result<u64> {
        self.parts.iter().try_fold(0u64, |total, part| {
            let bytes = match part {
                Part::Records(records) => records.batch_bytes(indices)?,
                Part::Rows(array) => match array.row_bytes() {
                    Some(bytes) => bytes.saturating_mul(indices.len()) as u64,
                    // Only reading tells how long texts are.
                    None => read_items(array, indices)?.iter().map(|item| item.len() as u64).sum(),
                },
            };
            Ok(total.saturating_add(bytes))
        })
    }

    fn read(&self, indices: &[u64]) -> chunkwell::Result<Vec<Loaded>> {
        let loaded = self.parts.iter().map(|part| match part {
            Part::Records(records) => records.read(indices).map(Loaded::Records),
            Part::Rows(array) => {
                let shape = read::batch_shape(&array.as_array_ref(), indices.len());
                Ok(if array.row_bytes().is_some() {
                    let bytes = array.read_raw(Selection::axes(&[Select::List(indices)]))?;
                    Loaded::Plain(array.clone(), shape, bytes)
                } else {
                    Loaded::Items(array.clone(), shape, read_items(array, indices)?)
                })
            }
        });
        loaded.collect()
    }
}

fn read_items(array: &Array, rows: &[u64]) -> chunkwell::Result<Vec<Vec<u8>>> {
    array.read_bytes(Selection::axes(&[Select::List(rows)]))
}

/// Yields what `Samples.read` would, for each batch that the loader has read.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Batches {
    loader: Mutex<Loader<Vec<Loaded>>>,
    keys: bool,
}

#[pymethods]
impl Batches {
    fn __iter__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
        let Ok(mut guard) = self.loader.try_lock() else {
            return Err(TransactionError::new_err("another thread is iterating over this loader"));
        };
        let loader = &mut *guard;
        while !py.detach(|| loader.wait(PATIENCE)) {
            py.check_signals()?;
        }
        let Some(batch) = loader.next().transpose().or_raise()? else { return Ok(None) };
        batch
            .into_iter()
            .map(|loaded| self.to_python(py, loaded))
            .collect::<PyResult<_>>()
            .map(Some)
    }
}

impl Batches {
    fn to_python<'py>(&self, py: Python<'py>, loaded: Loaded) -> PyResult<Bound<'py, PyAny>> {
        match loaded {
            Loaded::Records(records) if self.keys => records.into_bound_py_any(py),
            Loaded::Records(records) => {
                let values = records.into_iter().map(|(_, value)| PyBytes::new(py, &value));
                values.collect::<Vec<_>>().into_bound_py_any(py)
            }
            Loaded::Plain(array, shape, bytes) => {
                read::from_bytes(&numpy_dtype(py, array.dtype())?, &bytes, &shape)
                    .map(Bound::into_any)
            }
            Loaded::Items(array, shape, items) => {
                read::from_items(py, array.dtype(), &items, &shape).map(Bound::into_any)
            }
        }
    }
}
