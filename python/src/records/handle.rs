//! The native half of `chunkwell.RecordSet`. Like an array, it is only a source and a path.

use chunkwell::array::{Codec, RecordSetMut, RecordSetRef, Schema};
use chunkwell::{Snapshot, WriteTxn};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use super::read::{Records, describe};
use super::write::Struct;
use crate::array::delete::with_rows;
use crate::array::index::{Axes, is_integer, resolve};
use crate::errors::OrRaise;
use crate::interrupt::{Interrupt, interruptible};
use crate::once::intern;
use crate::source::{Source, State};

/// The base of `chunkwell.RecordSet`.
#[pyclass(frozen, subclass, mapping, module = "chunkwell._native")]
pub(crate) struct RecordSet {
    #[pyo3(get, name = "_source")]
    source: Py<Source>,
    /// The path of the records' group.
    #[pyo3(get)]
    name: String,
    /// The names that each call of `select` was given.
    #[pyo3(get, name = "_selections")]
    selections: Vec<Vec<String>>,
    /// What the source keeps the opened records under.
    key: String,
}

impl RecordSet {
    /// The records in the commit that a read sees now.
    pub(crate) fn open(&self, _py: Python<'_>) -> PyResult<chunkwell::array::RecordSet> {
        self.source.get().open_records(&self.key, |snapshot: Snapshot| {
            let all = snapshot.records(&self.name)?;
            self.selections.iter().try_fold(all, |records, names| records.select(names))
        })
    }

    fn open_in<'a>(&self, txn: &'a WriteTxn) -> PyResult<RecordSetRef<'a>> {
        let all = txn.read_records(&self.name).or_raise()?;
        self.selections.iter().try_fold(all, |records, names| records.select(names)).or_raise()
    }

    fn read<T>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&Records<'_>) -> PyResult<T>,
    ) -> PyResult<T> {
        macro_rules! call_on {
            ($records:expr) => {{
                let records = &$records;
                let array = &|index: usize| records.arrays()[index].as_array_ref();
                let (schema, own_index) = (records.schema(), records.own_index());
                call(&Records { schema, len: records.len(), own_index, array })
            }};
        }
        if !self.source.get().is_transaction() {
            return call_on!(self.open(py)?);
        }
        self.source.get().read(py, |state| match state {
            State::Uncommitted(txn) => call_on!(self.open_in(txn)?),
            State::Committed(_) => unreachable!("the source is a transaction"),
        })
    }

    fn write(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&mut RecordSetMut<'_>) -> chunkwell::Result<()> + Send,
    ) -> PyResult<()> {
        self.source.get().write(py, |txn| {
            interruptible(py, |interrupt| {
                change(&mut txn.records(&self.name)?.with_interrupt(&|| interrupt.check()))
            })
        })
    }
}

fn borrowed(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

#[pymethods]
impl RecordSet {
    #[new]
    #[pyo3(signature = (source, name, selections=None))]
    fn new(
        py: Python<'_>,
        source: Py<Source>,
        name: &str,
        selections: Option<Vec<Vec<String>>>,
    ) -> PyResult<Self> {
        let (name, selections) =
            (name.trim_matches('/').to_owned(), selections.unwrap_or_default());
        let records = Self { source, key: format!("{name:?}{selections:?}"), name, selections };
        records.read(py, |_| Ok(()))?;
        Ok(records)
    }

    /// Creates records without columns.
    #[staticmethod]
    fn _create(py: Python<'_>, source: &Source, path: &str, codec: Option<&str>) -> PyResult<()> {
        let schema = Schema::default().codec(codec.map_or(Ok(Codec::None), str::parse).or_raise()?);
        source.write(py, |txn| txn.create_records(path, &schema).map(drop).or_raise())
    }

    /// The paths of the groups that were created as records.
    #[staticmethod]
    fn _names(py: Python<'_>, source: &Source) -> PyResult<Vec<String>> {
        source
            .read(py, |state| crate::source::on_either!(state, it => it.record_names()).or_raise())
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.read(py, |records| Ok(records.len as usize))
    }

    fn __getitem__<'py>(
        slf: &Bound<'py, Self>,
        key: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = slf.py();
        let found = slf.get().read(py, |records| {
            let fields = (&records.schema.fields[..], records.own_index);
            if is_integer(key) {
                return records.row(py, fields, resolve(key, records.len)?).map(Some);
            }
            if key.is_instance_of::<PyString>() || key.is_instance_of::<PyTuple>() {
                return Ok(None);
            }
            let rows = Axes::plain(key, &[records.len])?;
            rows.map(|rows| records.batch(py, fields, &rows)).transpose()
        })?;
        found.map_or_else(|| slf.call_method1(intern!(py, "_get"), (key,)), Ok)
    }

    fn _fields<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        self.read(py, |records| describe(py, &records.schema.fields))
    }

    /// The path of the field that `select` would find by `name`.
    fn _path_of(&self, py: Python<'_>, name: &str) -> PyResult<String> {
        self.read(py, |records| Ok(records.schema.field(name).or_raise()?.path().to_owned()))
    }

    fn _codec(&self, py: Python<'_>) -> PyResult<String> {
        self.read(py, |records| Ok(records.schema.codec.to_string()))
    }

    /// Where the rows from `start` on must end to hold about `size` bytes, but at least one row.
    fn _end_within(&self, py: Python<'_>, start: u64, size: u64) -> PyResult<u64> {
        if !self.source.get().is_transaction() {
            let records = self.open(py)?;
            return py.detach(|| records.end_within(start, size)).or_raise();
        }
        self.source.get().write(py, |txn| self.open_in(txn)?.end_within(start, size).or_raise())
    }

    /// Appends `len` rows. Unless it is `strict`, the fields widen to hold them.
    fn _add(
        &self,
        py: Python<'_>,
        columns: Struct<'_>,
        len: usize,
        first_row: u64,
        strict: bool,
    ) -> PyResult<()> {
        let columns = columns.columns(len)?.first_row(first_row);
        self.write(py, |it| if strict { it.append(&columns) } else { it.extend(&columns) })
    }

    fn _delete(&self, key: &Bound<'_, PyAny>) -> PyResult<u64> {
        self.source.get().write(key.py(), |txn| {
            let interrupt = Interrupt::new();
            let check = || interrupt.check();
            let mut records = txn.records(&self.name).or_raise()?.with_interrupt(&check);
            let deleted = with_rows(key, records.len(), |rows| records.delete_rows(rows));
            interrupt.finish(Ok(())).and(deleted)
        })
    }

    fn _extend_from(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        let other = other.open(py)?;
        self.write(py, |records| records.extend_from(&other))
    }

    fn _truncate(&self, py: Python<'_>, len: u64) -> PyResult<()> {
        self.write(py, |records| records.truncate(len))
    }

    fn _allow_nulls(&self, py: Python<'_>, names: Vec<String>) -> PyResult<()> {
        self.write(py, |records| records.allow_nulls(&names))
    }

    fn _set_metadata(
        &self,
        py: Python<'_>,
        names: Vec<String>,
        key: &str,
        value: &str,
    ) -> PyResult<()> {
        self.write(py, |records| records.set_metadata(&borrowed(&names), key, value))
    }

    fn _set_row_shape(
        &self,
        py: Python<'_>,
        names: Vec<String>,
        row_shape: Vec<Option<u64>>,
    ) -> PyResult<()> {
        self.write(py, |records| records.set_row_shape(&borrowed(&names), &row_shape))
    }
}
