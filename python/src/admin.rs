//! The calls on a whole store: checking, counting, copying and compacting it.

use std::path::Path;

use chunkwell::{Compaction, Copying, Error, ErrorKind, Store};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::OrRaise;
use crate::interrupt::{Interrupt, interruptible};
use crate::origin::warn_of_tags;

/// A dict of a struct's fields.
macro_rules! fields {
    ($py:expr, $from:ident: $($field:ident),+) => {{
        let dict = PyDict::new($py);
        $(dict.set_item(stringify!($field), $from.$field)?;)+
        dict
    }};
}

pub(crate) fn check<'py>(py: Python<'py>, store: &Store) -> PyResult<Bound<'py, PyDict>> {
    let report = interruptible(py, |interrupt| store.check_with(|_| interrupt.check()))?;
    report.warnings.iter().try_for_each(|warning| warn_of_tags(py, store, warning))?;
    Ok(fields!(py, report: commit, entries, nodes, value_bytes, rolled_back, tags, tag_bytes,
        dead_tags))
}

pub(crate) fn stats<'py>(py: Python<'py>, store: &Store) -> PyResult<Bound<'py, PyDict>> {
    let stats = py.detach(|| store.stats()).or_raise()?;
    let dict = fields!(py, stats: format_version, commit, durable_commit, file_bytes, used_bytes,
        free_bytes, held_bytes, tag_bytes, unsynced_bytes, entries, tables, tags, pinned_commits,
        rolled_back);
    dict.set_item("io", stats.io.to_string())?;
    dict.set_item("io_reason", stats.io_reason)?;
    Ok(dict)
}

pub(crate) fn copy_to(py: Python<'_>, store: &Store, path: &Path, tags: bool) -> PyResult<()> {
    let (interrupt, how) = (Interrupt::new(), Copying { drops_tags: !tags, skips_damage: false });
    let report = match py.detach(|| store.copy(path, how, &mut |_| interrupt.check())) {
        Err(error) if error.kind() == ErrorKind::Interrupted => interrupt.finish(Err(error)),
        copied => copied.or_raise_for_path(),
    }?;
    report.warnings.iter().try_for_each(|it| warn_of_tags(py, store, &format!("not copied: {it}")))
}

fn compaction(py: Python<'_>, done: Compaction) -> PyResult<Bound<'_, PyDict>> {
    Ok(fields!(py, done: freed_bytes, moved_bytes, file_bytes, disk_bytes, tag_bytes, reader_bytes,
        blocked_bytes, tags, readers, lacked_room))
}

/// `progress` is given the figures so far whenever they have changed, and may raise.
pub(crate) fn compact<'py>(
    py: Python<'py>,
    store: &Store,
    progress: Option<&Py<PyAny>>,
) -> PyResult<Bound<'py, PyDict>> {
    let (mut shown, mut raised) = (None, None);
    let done = interruptible(py, |interrupt| {
        store.compact_with(|so_far| {
            if let Some(progress) = progress.filter(|_| shown.as_ref() != Some(so_far)) {
                shown = Some(so_far.clone());
                let show = |py: Python<'_>| progress.call1(py, (compaction(py, so_far.clone())?,));
                raised = Python::try_attach(show).and_then(Result::err);
            }
            if raised.is_some() {
                return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
            }
            interrupt.check()
        })
    });
    compaction(py, raised.map_or(done, Err)?)
}
