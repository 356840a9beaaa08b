//! Adding, listing and deleting tags.

use std::time::SystemTime;

use chunkwell::{Durability, Tag};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::source::Source;

/// The fields of `chunkwell.Tag`, in order.
type Fields = (String, String, u64, SystemTime, String, bool);

fn fields(tag: Tag) -> Fields {
    (tag.name, tag.id, tag.commit, tag.time, tag.message, tag.dead)
}

#[pyfunction]
fn add_tag(py: Python<'_>, source: &Source, name: &str, message: &str) -> PyResult<Fields> {
    let txn = source.begin_write(py, None, Durability::Durable)?;
    py.detach(|| txn.commit_tag(name, message, SystemTime::now())).map(fields).or_raise()
}

#[pyfunction]
fn delete_tag(py: Python<'_>, source: &Source, name: &str) -> PyResult<()> {
    let mut txn = source.begin_write(py, None, Durability::Durable)?;
    py.detach(|| txn.delete_tag(name).and_then(|()| txn.commit())).or_raise()
}

#[pyfunction]
fn find_tag(source: &Source, name: &str) -> PyResult<Fields> {
    source.store()?.find_tag(name).map(fields).or_raise()
}

#[pyfunction]
fn list_tags(py: Python<'_>, source: &Source) -> PyResult<Vec<Fields>> {
    let store = source.store()?;
    Ok(py.detach(|| store.tags()).or_raise()?.into_iter().map(fields).collect())
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(add_tag, module)?)?;
    module.add_function(wrap_pyfunction!(delete_tag, module)?)?;
    module.add_function(wrap_pyfunction!(find_tag, module)?)?;
    module.add_function(wrap_pyfunction!(list_tags, module)?)
}
