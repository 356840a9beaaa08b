//! Pack, unpack, import, export and merge. Each runs without the GIL, and Ctrl-C stops it.

mod delegate;
mod spare;
mod zarr;

use std::path::{Path, PathBuf};
use std::time::Instant;

use chunkwell::convert::{
    self, ExportOptions, ImportOptions, MergeOptions, PackOptions, Progress, Summary, UnpackOptions,
};
use chunkwell::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::interrupt::SIGNAL_INTERVAL;
use crate::remote::Remote;
use crate::source::Source;

/// Entries, arrays, bytes, the name and reason of whatever was skipped, the stores that were
/// rolled back, the records with their lengths, and warnings.
type Counts =
    (u64, u64, u64, Vec<(Vec<u8>, String)>, Vec<PathBuf>, Vec<(String, u64)>, Vec<String>);

type Report<'a> = &'a mut dyn FnMut(Progress) -> chunkwell::Result<()>;

/// Adds this module's functions and classes.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    convert::delegate::install(&delegate::Formats);
    module.add_function(wrap_pyfunction!(pack, module)?)?;
    module.add_function(wrap_pyfunction!(unpack, module)?)?;
    module.add_function(wrap_pyfunction!(import_, module)?)?;
    module.add_function(wrap_pyfunction!(export, module)?)?;
    module.add_function(wrap_pyfunction!(merge, module)?)?;
    module.add_function(wrap_pyfunction!(zarr::read_slice, module)?)?;
    module.add_function(wrap_pyfunction!(zarr::write_values, module)?)?;
    module.add_class::<zarr::ZarrView>()
}

#[pyfunction]
fn pack(
    py: Python<'_>,
    folder: PathBuf,
    store: PathBuf,
    settings: (Option<String>, Vec<u8>, bool, bool, String),
    choice: (Vec<String>, Vec<String>, bool, Option<String>),
    progress: Option<Py<PyAny>>,
) -> PyResult<Counts> {
    let (mut options, rule) = (PackOptions::default(), settings.4.parse().or_raise()?);
    (options.table, options.prefix, options.follow_links, options.strict, _) = settings;
    options.on_conflict = rule;
    (options.include, options.exclude, options.labels, options.name) = choice;
    run(py, progress, None, |report| convert::pack(folder, store, &options, report))
}

#[pyfunction]
fn unpack(
    py: Python<'_>,
    source: &Source,
    folder: PathBuf,
    settings: (Option<String>, Vec<u8>, bool),
    progress: Option<Py<PyAny>>,
) -> PyResult<Counts> {
    let (snapshot, mut options) = (source.snapshot()?, UnpackOptions::default());
    (options.table, options.prefix, options.overwrite) = settings;
    run(py, progress, Some(&folder), |report| convert::unpack(&snapshot, &folder, &options, report))
}

#[pyfunction]
fn import_(
    py: Python<'_>,
    sources: Vec<PathBuf>,
    store: PathBuf,
    settings: (Option<String>, Option<String>, bool, bool),
    progress: Option<Py<PyAny>>,
) -> PyResult<Counts> {
    let mut options = ImportOptions::default();
    options.codec = settings.1.as_deref().map(str::parse).transpose().or_raise()?;
    (options.name, _, options.skip_unsupported, options.samples) = settings;
    run(py, progress, None, |report| convert::import_many(&sources, store, &options, report))
}

#[pyfunction]
fn export(
    py: Python<'_>,
    source: &Source,
    destination: PathBuf,
    settings: (Option<String>, Option<String>),
    progress: Option<Py<PyAny>>,
) -> PyResult<Counts> {
    let (snapshot, mut options) = (source.snapshot()?, ExportOptions::default());
    options.format = settings.0.as_deref().map(str::parse).transpose().or_raise()?;
    options.name = settings.1;
    run(py, progress, Some(&destination), |report| {
        convert::export(&snapshot, &destination, &options, report)
    })
}

#[pyfunction]
fn merge(
    py: Python<'_>,
    destination: PathBuf,
    sources: Vec<PathBuf>,
    on_conflict: &str,
    opening: (Option<String>, Remote),
    progress: Option<Py<PyAny>>,
) -> PyResult<Counts> {
    let mut options = MergeOptions::default();
    options.on_conflict = on_conflict.parse().or_raise()?;
    (options.tag, options.sources) = (opening.0, opening.1.options());
    run(py, progress, Some(&destination), |report| {
        convert::merge(&destination, &sources, &options, report)
    })
}

/// Runs a conversion. Now and then, and at its end, it handles signals and calls `progress`; an
/// exception from either stops it. `fresh` is a path that the conversion refuses to replace.
fn run(
    py: Python<'_>,
    progress: Option<Py<PyAny>>,
    fresh: Option<&Path>,
    work: impl FnOnce(Report<'_>) -> chunkwell::Result<Summary> + Send,
) -> PyResult<Counts> {
    let look = |py: Python<'_>, now: Progress| {
        py.check_signals()?;
        progress.as_ref().map_or(Ok(()), |call| call.call1(py, (now.done, now.total)).map(drop))
    };
    let (mut raised, mut last_look, mut was_whole) = (None, Instant::now(), false);
    delegate::RAISED.take();
    let outcome = py.detach(|| {
        work(&mut |now| {
            // The total is 0 while the source is being listed.
            let is_whole = now.total > 0 && now.done == now.total;
            if raised.is_none()
                && (is_whole && !was_whole || last_look.elapsed() >= SIGNAL_INTERVAL)
            {
                raised = Python::try_attach(|py| look(py, now).err()).flatten();
                last_look = Instant::now();
            }
            was_whole = is_whole;
            match raised {
                Some(_) => Err(Error::new(ErrorKind::Interrupted, "interrupted")),
                None => Ok(()),
            }
        })
    });
    if let Some(exception) = raised.or(delegate::RAISED.take()) {
        return Err(exception);
    }
    let about_path = outcome.as_ref().is_err_and(|error| is_about_path(error, fresh));
    let summary = if about_path { outcome.or_raise_for_path() } else { outcome.or_raise() }?;
    let skipped = summary.skipped.into_iter().map(|it| (it.name, it.reason)).collect();
    Ok((
        summary.entries,
        summary.arrays,
        summary.bytes,
        skipped,
        summary.rolled_back,
        summary.records,
        summary.warnings,
    ))
}

/// Whether what "exists" or is "not found" is a file, rather than a key, table or array.
fn is_about_path(error: &Error, fresh: Option<&Path>) -> bool {
    match error.kind() {
        ErrorKind::AlreadyExists => fresh.is_some_and(|path| path.symlink_metadata().is_ok()),
        ErrorKind::NotFound => {
            error.path().is_some_and(|path| !path.exists() && !chunkwell::remote::is_address(path))
        }
        _ => false,
    }
}
