//! The native half of `chunkwell.Dataset`: any composition of columns.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chunkwell::sample::{Buffers, Column, ColumnKind, Columns, Composed, Dataset, Plan, Pooled};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyTuple};

use super::batches::to_python;
use super::items;
use super::parts::{self, Content, Fields, Keys, Known};
use crate::array::index::{integers, positions, resolve};
use crate::batch::collect;
use crate::errors::OrRaise;
use crate::interrupt::interruptible;
use crate::once::intern;
use crate::records::RecordSet;
use crate::remote::Remote;

#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Samples {
    data: Composed<Columns>,
    mismatch_taken: AtomicBool,
}

impl From<Composed<Columns>> for Samples {
    fn from(data: Composed<Columns>) -> Self {
        Self { data, mismatch_taken: AtomicBool::new(false) }
    }
}

impl Samples {
    pub(crate) fn len(&self) -> u64 {
        self.data.len()
    }

    /// What a loader reads in an epoch.
    pub(crate) fn at_epoch(&self, epoch: u64) -> Pooled {
        Pooled(self.data.at_epoch(epoch))
    }

    /// The positions of `indices` and their plan, and whether an index lacked the epoch that it needs.
    fn plan(
        &self,
        indices: &Bound<'_, PyAny>,
        epoch: Option<u64>,
    ) -> PyResult<(Vec<u64>, Plan<'_, Columns>, bool)> {
        if epoch.is_some() || self.data.epochs_to_cover().is_none() {
            let indices = positions(&integers(indices)?, self.len())?;
            let plan = self.data.plan_at(&indices, |_| epoch.unwrap_or(0)).or_raise()?;
            return Ok((indices, plan, false));
        }
        // Each epoch has a subclass of `int`, so a batch seldom needs more than one look.
        let (name, mut last) =
            (intern!(indices.py(), "epoch"), None::<(Bound<'_, PyAny>, Option<u64>)>);
        let both = collect(indices, |index| {
            if last.as_ref().is_none_or(|(other, _)| other.get_type_ptr() != index.get_type_ptr()) {
                let epoch =
                    index.get_type().getattr_opt(name)?.filter(|_| index.is_instance_of::<PyInt>());
                last = Some((index.clone(), epoch.map(|epoch| epoch.extract()).transpose()?));
            }
            PyResult::Ok((resolve(&index, self.len())?, last.as_ref().and_then(|last| last.1)))
        })?;
        let indices: Vec<_> = both.iter().map(|pair| pair.0).collect();
        let plan = self.data.plan_at(&indices, |at| both[at].1.unwrap_or(0)).or_raise()?;
        Ok((indices, plan, both.iter().any(|pair| pair.1.is_none())))
    }
}

fn made(data: chunkwell::Result<Composed<Columns>>) -> PyResult<Samples> {
    data.map(Samples::from).or_raise()
}

#[pymethods]
impl Samples {
    #[new]
    fn new(parts: Vec<(Bound<'_, PyAny>, Option<Keys>)>) -> PyResult<Self> {
        Ok(Composed::new(parts::hold(parts)?).into())
    }

    /// Samples whose only column is their own numbers.
    #[staticmethod]
    fn numbers(len: u64) -> Self {
        Composed::new(Columns::without_columns(len)).into()
    }

    /// A shard, with what a pickle needs to know of it, its fields, and whether it was rolled back.
    #[staticmethod]
    fn shard(
        py: Python<'_>,
        path: PathBuf,
        content: Content,
        known: Option<Known>,
    ) -> PyResult<(Self, Known, Fields, bool)> {
        let (data, found) = parts::shard(py, &path, content, known)?;
        let known = (found.token, data.len(), found.is_lmdb);
        Ok((data.into(), known, found.fields, found.rolled_back))
    }

    #[staticmethod]
    fn expand(py: Python<'_>, pattern: PathBuf, remote: Remote) -> PyResult<Vec<OsString>> {
        let paths = interruptible(py, |it| {
            Ok(chunkwell::convert::expand_pattern(&pattern, &remote.options(), || it.check()))
        })?;
        Ok(paths.or_raise_for_path()?.into_iter().map(Into::into).collect())
    }

    #[staticmethod]
    fn lmdb_token(path: PathBuf) -> PyResult<Option<Vec<u8>>> {
        parts::lmdb_token(&path)
    }

    /// The fields of records, and how many columns they have.
    #[staticmethod]
    fn fields(py: Python<'_>, records: &RecordSet) -> PyResult<(Fields, usize)> {
        records.open(py).map(|records| (Fields::of(&records), records.arrays().len()))
    }

    #[staticmethod]
    fn concat(parts: Vec<PyRef<'_, Self>>) -> PyResult<Self> {
        made(Composed::concat(parts.iter().map(|part| part.data.clone())))
    }

    #[staticmethod]
    fn mix(
        parts: Vec<PyRef<'_, Self>>,
        weights: Vec<f64>,
        len: Option<u64>,
        seed: u64,
    ) -> PyResult<Self> {
        made(Composed::mix(parts.iter().map(|part| part.data.clone()).zip(weights), len, seed))
    }

    fn stride(&self, start: u64, step: i64, count: u64) -> PyResult<Self> {
        made(self.data.stride(start, step, count))
    }

    fn subset(&self, indices: &Bound<'_, PyAny>) -> PyResult<Self> {
        made(self.data.subset(positions(&integers(indices)?, self.len())?))
    }

    fn split(&self, weights: Vec<f64>, seed: u64, part: usize) -> PyResult<Self> {
        made(self.data.split(&weights, seed).map(|mut parts| parts.swap_remove(part)))
    }

    fn windows(&self, py: Python<'_>, size: u64, stride: u64) -> PyResult<Self> {
        made(py.detach(|| self.data.windows(size, stride)))
    }

    fn fixed_at(&self, epoch: u64) -> Self {
        self.data.at_epoch(epoch).into()
    }

    fn labelled(&self, label: u32) -> Self {
        self.data.labelled(label).into()
    }

    fn __len__(&self) -> usize {
        self.len() as usize
    }

    fn counts(&self) -> Option<Vec<u64>> {
        self.data.counts()
    }

    fn epochs_to_cover(&self) -> Option<u64> {
        self.data.epochs_to_cover()
    }

    /// If all parts are alike: each column's type, whether it is ragged, and whether it has nulls.
    fn kinds(&self, py: Python<'_>) -> PyResult<Option<Vec<(String, bool, bool)>>> {
        let describe = |kind: &ColumnKind| match kind {
            ColumnKind::Records => ("bytes".to_owned(), false, false),
            ColumnKind::Fixed(dtype, _) | ColumnKind::Variable(dtype, _) => {
                (dtype.to_string(), false, false)
            }
            ColumnKind::Packed { dtype, row_shape, nullable, .. } => {
                (dtype.to_string(), row_shape.contains(&None), *nullable)
            }
        };
        Ok(py
            .detach(|| self.data.kinds())
            .or_raise()?
            .map(|kinds| kinds.iter().map(describe).collect()))
    }

    fn is_alike(&self) -> PyResult<bool> {
        Ok(self.data.kinds().or_raise()?.is_some())
    }

    /// Says, once, where the tables were seen to have different keys.
    fn take_mismatch(&self) -> Option<&str> {
        self.data.as_part()?.mismatch().filter(|_| !self.mismatch_taken.swap(true, Relaxed))
    }

    /// The size of one sample.
    fn nbytes(&self, py: Python<'_>, index: u64) -> PyResult<u64> {
        let plan = self.data.plan(&[index]).or_raise()?;
        py.detach(|| plan.batch_bytes()).or_raise()
    }

    /// Where a sample is: its key if it has one, else its row, and its file if that is known.
    fn locate<'py>(
        &self,
        index: &Bound<'py, PyAny>,
        epoch: Option<u64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = index.py();
        let (_, plan, _) = self.plan(PyTuple::new(py, [index])?.as_any(), epoch)?;
        let wave = plan.waves().next().transpose().or_raise()?.unwrap_or_default();
        let (columns, rows) = (wave[0].part().columns(), wave[0].rows);
        let key = columns.iter().find_map(|column| match column {
            Column::Records(records) => {
                Some(records.find(rows).map(|found| found[0].key().to_vec()))
            }
            Column::Foreign(records) => {
                Some(records.entries(rows).map(|mut found| found.remove(0).0))
            }
            _ => None,
        });
        (
            key.transpose().or_raise()?,
            rows[0],
            columns.first().and_then(Column::path).map(OsString::from),
        )
            .into_bound_py_any(py)
    }

    /// The samples at `indices`, read straight into Python's objects: for each column a sequence of
    /// what `x[i]` gives. Then come the keys, the labels, and whether an index lacked its epoch.
    #[pyo3(signature = (indices, epoch, keys))]
    fn read<'py>(
        &self,
        indices: &Bound<'py, PyAny>,
        epoch: Option<u64>,
        keys: bool,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let (py, (indices, plan, is_plain)) = (indices.py(), self.plan(indices, epoch)?);
        let (columns, keys) = items::read(py, &plan, indices.len(), keys)?;
        let labels = Some(plan.labels()).filter(|labels| !labels.is_empty());
        (columns, keys, labels, is_plain).into_pyobject(py)
    }

    /// The same as a loader gives it, and whether an index lacked its epoch.
    #[pyo3(signature = (indices, epoch, keys))]
    fn fetch<'py>(
        &self,
        indices: &Bound<'py, PyAny>,
        epoch: Option<u64>,
        keys: bool,
    ) -> PyResult<(Bound<'py, PyTuple>, bool)> {
        let (py, (indices, plan, is_plain)) = (indices.py(), self.plan(indices, epoch)?);
        let data = Pooled(self.data.clone());
        let batch =
            py.detach(|| data.read_plan(&plan, &indices, &Buffers::default())).or_raise()?;
        Ok((to_python(py, batch, keys)?, is_plain))
    }
}
