//! The tasks of a Python thread that works for a loader.
//!
//! Python calls the transform, so that no Rust frame lies beneath one that outlives the interpreter.

use chunkwell::sample::{self, Buffers, Dataset, Pooled, PooledBatch, Task, Ticket};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::errors::InvalidError;
use crate::sample::to_python;

pub(super) enum Batch {
    Read(PooledBatch),
    /// Left for a worker to read.
    Unread,
    Made(Py<PyAny>),
}

impl Batch {
    pub(super) fn into_python(self, py: Python<'_>, keys: bool) -> PyResult<Bound<'_, PyAny>> {
        match self {
            Self::Read(batch) => Ok(to_python(py, batch, keys)?.into_any()),
            Self::Unread => Ok(py.None().into_bound(py)),
            Self::Made(made) => Ok(made.into_bound(py)),
        }
    }
}

pub(super) struct Reader {
    pub(super) data: Pooled,
    pub(super) reads: bool,
}

impl Dataset for Reader {
    type Batch = Batch;

    fn len(&self) -> u64 {
        self.data.len()
    }

    fn batch_bytes(&self, indices: &[u64]) -> chunkwell::Result<u64> {
        self.data.batch_bytes(indices)
    }

    fn prefetch(&self, indices: &[u64]) -> chunkwell::Result<()> {
        if self.reads { self.data.prefetch(indices) } else { Ok(()) }
    }

    fn read(&self, indices: &[u64]) -> chunkwell::Result<Batch> {
        self.read_with(indices, &Buffers::default())
    }

    fn read_with(&self, indices: &[u64], buffers: &Buffers) -> chunkwell::Result<Batch> {
        if !self.reads {
            return Ok(Batch::Unread);
        }
        self.data.read_with(indices, buffers).map(Batch::Read)
    }
}

type Inner = sample::Worker<Reader, Py<PyAny>, Py<PyAny>, Batch>;

/// One thread's end of a loader.
#[pyclass(module = "chunkwell._native")]
pub(crate) struct Worker {
    inner: Option<Inner>,
    /// The batch that this thread must share or finish.
    ticket: Option<Ticket>,
    keys: bool,
}

#[pymethods]
impl Worker {
    /// Waits for a task: a batch's number with what was read, or a shared batch with the start and
    /// the stop of a run of its samples.
    fn task(&mut self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let inner = self.inner()?;
        match py.detach(|| inner.task()) {
            None => Ok(py.None()),
            Some(Task::Transform(shared, run)) => (&*shared, run.start, run.end).into_py_any(py),
            Some(Task::Read(ticket, batch)) => {
                let number = self.ticket.insert(ticket).number;
                (number, batch.into_python(py, self.keys)?).into_py_any(py)
            }
        }
    }

    /// The consumer's iteration ends once all its workers are closed.
    fn close(&mut self) {
        self.inner = None;
    }

    fn count_as_reading(&mut self) -> PyResult<()> {
        self.inner().map(Inner::count_as_reading)
    }

    fn share(&mut self, shared: Py<PyAny>) -> PyResult<()> {
        let ticket = self.ticket.take().ok_or_else(idle)?;
        self.inner().map(|inner| inner.share(ticket, shared))
    }

    /// After a batch's last run, returns what all its runs have made.
    fn made(&mut self, made: Py<PyAny>) -> PyResult<Option<Vec<Py<PyAny>>>> {
        let Some((ticket, _, runs)) = self.inner()?.made(made) else { return Ok(None) };
        self.ticket = Some(ticket);
        Ok(Some(runs))
    }

    fn grew(&mut self, bytes: u64) -> PyResult<()> {
        self.inner().map(|inner| inner.grew(bytes))
    }

    fn finish(&mut self, batch: Py<PyAny>) -> PyResult<()> {
        let ticket = self.ticket.take().ok_or_else(idle)?;
        self.inner().map(|inner| inner.finish(ticket, Ok(Ok(Batch::Made(batch)))))
    }
}

impl Worker {
    pub(super) fn new(inner: Inner, keys: bool) -> Self {
        Self { inner: Some(inner), ticket: None, keys }
    }

    fn inner(&mut self) -> PyResult<&mut Inner> {
        self.inner.as_mut().ok_or_else(idle)
    }
}

fn idle() -> PyErr {
    InvalidError::new_err("this worker has no task")
}
