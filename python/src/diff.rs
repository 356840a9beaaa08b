//! Comparing two commits, and going back to one.

use chunkwell::array::NodeKind;
use chunkwell::{Change, Subject};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyRange, PyTuple};

use crate::interrupt::interruptible;
use crate::source::Source;

/// The changes from one commit to another.
#[pyclass(module = "chunkwell._native")]
pub(crate) struct Diff(chunkwell::Diff);

#[pymethods]
impl Diff {
    #[new]
    fn new(old: &Source, new: &Source) -> PyResult<Self> {
        Ok(Self(old.snapshot()?.diff(&new.snapshot()?)))
    }

    /// The fields of the next few changes; none at the end.
    fn take<'py>(&mut self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let changes: Vec<Change> = interruptible(py, |interrupt| {
            let first = self.0.next_with(|| interrupt.check());
            let (found, _) = self.0.size_hint();
            first.into_iter().chain(self.0.by_ref().take(found)).collect()
        })?;
        changes.iter().map(|change| fields(py, change)).collect()
    }
}

fn fields<'py>(py: Python<'py>, change: &Change) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("change", change.change.to_string())?;
    fields.set_item("kind", change.subject.noun())?;
    match &change.subject {
        Subject::Key { table, key } => {
            fields.set_item("table", table)?;
            fields.set_item("key", PyBytes::new(py, key))?;
        }
        Subject::Table(name) => fields.set_item("table", name)?,
        Subject::Array { path, properties } => {
            fields.set_item("array", path)?;
            fields.set_item("properties", PyTuple::new(py, properties)?)?;
        }
        Subject::Rows { array, rows } => {
            fields.set_item("array", array)?;
            fields.set_item(
                "rows",
                PyRange::new(py, rows.start.try_into()?, rows.end.try_into()?)?,
            )?;
        }
        Subject::Group(path) => fields.set_item("group", path)?,
        Subject::Attribute { owner, path, name } => {
            fields.set_item(if *owner == NodeKind::Array { "array" } else { "group" }, path)?;
            fields.set_item("attribute", name)?;
        }
        Subject::Entry { name, .. } => fields.set_item("entry", name)?,
        _ => {}
    }
    Ok(fields)
}

/// Gives a transaction that has changed nothing the contents of a snapshot.
#[pyfunction]
fn restore(py: Python<'_>, txn: &Source, snapshot: &Source) -> PyResult<()> {
    let snapshot = snapshot.snapshot()?;
    txn.write(py, |txn| {
        interruptible(py, |interrupt| txn.restore_with(&snapshot, |_| interrupt.check()))
    })
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Diff>()?;
    module.add_function(wrap_pyfunction!(restore, module)?)
}
