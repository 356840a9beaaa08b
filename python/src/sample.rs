//! The crate's sampler and datasets, for `chunkwell._sampler` and `chunkwell._dataset`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chunkwell::sample::{Column, Columns, Dataset, Records, Sampler, Shuffle};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::array::index::{integers, positions};
use crate::array::{self, read};
use crate::batch::find_in_runs;
use crate::errors::OrRaise;
use crate::opened::Opened;
use crate::table::{self, Table};
use crate::values;

/// One rank's share of one epoch.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Order(pub(crate) Sampler);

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
    pub(crate) data: Arc<Columns>,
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
}
