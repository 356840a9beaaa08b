//! Runs the generators of `chunkwell._formats` for the crate's conversions.

use std::cell::Cell;
use std::path::Path;

use chunkwell::convert::delegate::{Advance, Delegate, Sources};
use chunkwell::convert::{ImportOptions, Summary};
use chunkwell::{Error, ErrorKind, Result, Snapshot, WriteTxn};
use pyo3::prelude::*;

use crate::source::Source;

thread_local! {
    /// The exception that ended this thread's conversion. The crate passes on only its text.
    pub(super) static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

pub(super) struct Formats;

/// Entries, arrays, bytes, records with their lengths, and what was skipped and why.
type Counts = (u64, u64, u64, Vec<(String, u64)>, Vec<(Vec<u8>, String)>);

impl Delegate for Formats {
    fn import(
        &self,
        format: &str,
        sources: Sources<'_>,
        options: &ImportOptions,
        txn: &mut Option<WriteTxn>,
        advance: Advance<'_>,
    ) -> Result<Summary> {
        attached(|py| {
            let source = txn.take().map(|txn| Py::new(py, Source::of_txn(txn))).transpose()?;
            let codec = options.codec.map(|codec| codec.to_string());
            let settings = (&options.name, codec, options.skip_unsupported);
            let formats = py.import("chunkwell._formats")?;
            let begun = formats.call_method1("begin_import", (format, sources, &source, settings));
            let outcome = begun.and_then(|begun| drive(&begun, advance));
            // Also after a failure, since a traceback would keep the writer's lock.
            let returned = source.map(|source| source.get().take_txn(py)).transpose();
            let outcome = outcome?;
            *txn = returned?;
            Ok(outcome)
        })
    }

    fn export(
        &self,
        format: &str,
        snapshot: &Snapshot,
        name: Option<&str>,
        paths: (&Path, &Path),
        advance: Advance<'_>,
    ) -> Result<Summary> {
        attached(|py| {
            let arguments = (format, Source::of_snapshot(snapshot.clone()), name, paths);
            drive(
                &py.import("chunkwell._formats")?.call_method1("begin_export", arguments)?,
                advance,
            )
        })
    }
}

fn attached(work: impl FnOnce(Python<'_>) -> PyResult<Result<Summary>>) -> Result<Summary> {
    Python::attach(|py| {
        work(py).unwrap_or_else(|exception| {
            let value = exception.value(py);
            // `str` would put a `KeyError` in quotes, and a number before an `OSError`.
            let last = value.getattr("args").and_then(|args| args.get_item(-1)?.extract());
            let message: String = last.unwrap_or_else(|_| exception.to_string());
            RAISED.set(Some(exception));
            Err(Error::new(ErrorKind::Io, message))
        })
    })
}

/// Runs a job's generator until it ends, or `advance` stops it.
fn drive(begun: &Bound<'_, PyAny>, advance: Advance<'_>) -> PyResult<Result<Summary>> {
    let (job, steps): (Bound<'_, PyAny>, Bound<'_, PyAny>) = begun.extract()?;
    for bytes in steps.try_iter()? {
        if let Err(error) = advance(bytes?.extract()?, job.getattr("total")?.extract()?) {
            steps.call_method0("close")?;
            return Ok(Err(error));
        }
    }
    let mut summary = Summary::default();
    let skipped;
    (summary.entries, summary.arrays, summary.bytes, summary.records, skipped) =
        job.call_method0("counts")?.extract::<Counts>()?;
    for (name, reason) in skipped {
        summary.skip(name, reason);
    }
    Ok(Ok(summary))
}
