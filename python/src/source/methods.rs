//! What Python can call on a source.

use std::path::PathBuf;
use std::process;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chunkwell::Durability;
use chunkwell::remote::{is_address, without_secrets};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use super::{Access, Source, Writer, on_either};
use crate::errors::{ExpiredError, InvalidError, OrRaise, WrongTypeError};
use crate::interrupt::lock;
use crate::origin::{Origin, parse_io, read_tag};
use crate::remote::Remote;
use crate::rollback::{Occasion, RollbackWarnings};
use crate::transaction::SharedTxn;
use crate::{admin, handle_cache, writer, writes};

#[pymethods]
impl Source {
    /// Opens a store, or with `token` one of its snapshots. Pickles ask for a `shared` handle.
    /// A store at a `tag` is at the commit of `token`, if there is one. A remote store must
    /// still have the commit whose token is `newest`.
    #[new]
    #[pyo3(signature = (path, mode, verify, locks, token=None, shared=false, io="auto", tag=None, remote=None, newest=None))]
    #[expect(clippy::too_many_arguments, reason = "a pickle passes each by position")]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        mode: &str,
        verify: String,
        locks: bool,
        token: Option<&[u8]>,
        shared: bool,
        io: &str,
        tag: Option<String>,
        remote: Option<Remote>,
        newest: Option<&[u8]>,
    ) -> PyResult<Self> {
        if tag.is_some() && mode != "r" {
            let message = format!("a tag never changes, so the mode must be 'r', not {mode:?}");
            return Err(InvalidError::new_err(message));
        }
        let remote = is_address(&path).then(|| remote.unwrap_or_default());
        let (is_local, origin) =
            (remote.is_none(), Origin { path, verify, locks, io: parse_io(io)?, remote });
        let rollback = RollbackWarnings::default();
        let open = |shared| {
            let store = origin.open(py, mode, shared)?;
            rollback.give(py, &store, Occasion::Open).map(|()| store)
        };
        let store = if shared && is_local && tag.is_none() && matches!(mode, "r" | "r+") {
            handle_cache::find_or(py, &origin, mode == "r", || open(true))?
        } else {
            open(false)?
        };
        // A handle from the cache has warned before.
        rollback.claim(&store, Occasion::Open);
        let origin =
            if is_local { Origin { path: store.path().to_owned(), ..origin } } else { origin };
        if newest.is_some_and(|token| store.read().is_ok_and(|now| now.token() != token)) {
            let path = store.path().as_os_str().into_pyobject(py)?.repr()?;
            let cause = "the object has been replaced since the store was pickled; open it again";
            return Err(ExpiredError::new_err(format!("{path}: {cause}")));
        }
        let snapshot = token.map(|token| store.read_at(token)).transpose().or_raise()?;
        let access = match (snapshot, &tag) {
            (snapshot, Some(name)) => {
                let tagged = snapshot.map_or_else(|| read_tag(py, &store, name), Ok)?;
                Access::Newest(Mutex::new(Some(store.fixed_at(name, tagged))))
            }
            (None, None) => Access::Newest(Mutex::new(Some(store))),
            (snapshot, None) => Access::Fixed(Mutex::new(snapshot)),
        };
        let mut source = Self::new(access, origin);
        (source.is_shared, source.rollback, source.tag) = (shared, rollback, tag);
        Ok(source)
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        let (py, this) = (slf.py(), slf.get());
        let (mode, token) = match &this.access {
            Access::Newest(_) if this.tag.is_none() => {
                (if this.store()?.is_read_only() { "r" } else { "r+" }, None)
            }
            Access::Writing(_) => {
                let message = "cannot pickle a write transaction; commit it and pickle the store";
                return Err(WrongTypeError::new_err(message));
            }
            _ => ("r", Some(PyBytes::new(py, &this.snapshot()?.token()))),
        };
        if mode == "r+" {
            this.pickled_by.store(process::id(), Relaxed);
        }
        let Origin { path, verify, locks, io, remote } = &this.origin;
        let newest = if remote.is_some() && token.is_none() {
            Some(PyBytes::new(py, &this.snapshot()?.token()))
        } else {
            None
        };
        (
            slf.get_type(),
            (
                path.as_os_str(),
                mode,
                verify,
                locks,
                token,
                true,
                io.to_string(),
                &this.tag,
                remote,
                newest,
            ),
        )
            .into_pyobject(py)
    }

    /// A `Path`, or for a remote store the text of its address without secrets.
    #[getter]
    fn path(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let path = without_secrets(&self.origin.path);
        if is_address(&path) { path.as_os_str().into_py_any(py) } else { path.into_py_any(py) }
    }

    /// What opens the same store again: its path or whole address, and a remote one's options.
    #[getter]
    fn location(&self) -> (&std::ffi::OsStr, Option<&Remote>) {
        (self.origin.path.as_os_str(), self.origin.remote.as_ref())
    }

    #[getter]
    fn read_only(&self) -> PyResult<bool> {
        match &self.access {
            Access::Newest(_) => Ok(self.store()?.is_read_only()),
            access => Ok(matches!(access, Access::Fixed(_))),
        }
    }

    #[getter]
    #[inline]
    pub(crate) fn is_transaction(&self) -> bool {
        matches!(self.access, Access::Writing(_))
    }

    #[getter]
    pub(super) fn closed(&self) -> bool {
        match &self.access {
            Access::Newest(store) => lock(store).is_none(),
            Access::Fixed(snapshot) => lock(snapshot).is_none(),
            Access::Writing(txn) => txn.has_ended(),
        }
    }

    /// Whether this is an open transaction that this process began.
    #[getter]
    fn is_open_here(&self) -> bool {
        self.turns().is_some_and(|turns| !turns.is_inherited()) && !self.closed()
    }

    #[getter]
    fn commit_number(&self) -> PyResult<u64> {
        Ok(self.snapshot()?.commit_number())
    }

    #[getter]
    fn commit_id(&self) -> PyResult<String> {
        Ok(self.snapshot()?.id())
    }

    /// A source of its own for the commit that this one sees now, or for that of a store's `tag`.
    #[pyo3(signature = (tag=None))]
    fn pin(&self, py: Python<'_>, tag: Option<&str>) -> PyResult<Self> {
        let snapshot = match tag {
            Some(name) => read_tag(py, &self.store()?, name),
            None => self.snapshot(),
        }?;
        Ok(Self::new(Access::Fixed(Mutex::new(Some(snapshot))), self.origin.clone()))
    }

    pub(crate) fn begin(
        &self,
        py: Python<'_>,
        timeout: Option<f64>,
        durable: bool,
    ) -> PyResult<Self> {
        if timeout.is_some_and(|seconds| seconds.is_nan() || seconds < 0.0) {
            return Err(InvalidError::new_err("timeout must be None or at least 0 seconds"));
        }
        let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let durability = if durable { Durability::Durable } else { Durability::Deferred };
        let txn = self.begin_write(py, timeout, durability)?;
        let txn = SharedTxn::new(Box::new(Writer { txn, durability }));
        Ok(Self::new(Access::Writing(txn), self.origin.clone()))
    }

    pub(super) fn commit(&self, py: Python<'_>) -> PyResult<()> {
        self.transaction()?
            .commit(py, |writer| writer.txn.commit_with(writer.durability))?
            .or_raise()
    }

    /// Aborts a transaction in which a write stopped half-way. A store's own never commits then.
    pub(crate) fn fail(&self, py: Python<'_>) -> PyResult<()> {
        match &self.access {
            Access::Writing(txn) => txn.fail(py),
            _ => Ok(()),
        }
    }

    /// Closes a store or a snapshot, or aborts a transaction. Closing twice is harmless.
    pub(super) fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.forget_arrays();
        match &self.access {
            Access::Newest(store) => {
                let Some(store) = lock(store).take() else { return Ok(()) };
                let owes_a_sync = [&self.deferred_by, &self.pickled_by]
                    .iter()
                    .any(|by| by.load(Relaxed) == process::id());
                // What others have left unsynced in a shared handle is no reason to wait.
                let closed = if self.is_shared && !owes_a_sync {
                    store.release();
                    writer::let_go(py, store);
                    Ok(())
                } else {
                    writer::close(py, store, owes_a_sync)
                };
                handle_cache::drop_cached(py, self.origin.path.clone());
                closed
            }
            Access::Fixed(snapshot) => {
                *lock(snapshot) = None;
                Ok(())
            }
            Access::Writing(txn) => txn.abort(py),
        }
    }

    fn sync(&self, py: Python<'_>) -> PyResult<()> {
        let store = self.store()?;
        writer::sync(py, &store)?;
        self.deferred_by.store(0, Relaxed);
        self.rollback.give(py, &store, Occasion::Write)
    }

    fn release(&self) -> PyResult<()> {
        self.forget_arrays();
        self.store().map(|store| store.release())
    }

    fn check<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let store = self.store()?;
        self.rollback.give(py, &store, Occasion::Check)?;
        admin::check(py, &store)
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        admin::stats(py, &self.store()?)
    }

    fn copy_to(&self, py: Python<'_>, path: PathBuf, tags: bool) -> PyResult<()> {
        let store = self.store()?;
        self.rollback.give(py, &store, Occasion::Copy)?;
        admin::copy_to(py, &store, &path, tags)
    }

    fn compact<'py>(
        &self,
        py: Python<'py>,
        progress: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let store = self.store()?;
        self.forget_arrays();
        let done = admin::compact(py, &store, progress.map(Bound::unbind).as_ref());
        let done = done.inspect_err(|error| self.write_failed(py, error))?;
        self.rollback.give(py, &store, Occasion::Write).map(|()| done)
    }

    fn table_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.read(py, |state| on_either!(state, reader => reader.table_names()).or_raise())
    }

    fn create_table(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.write(py, |txn| txn.create_table(name).map(drop).or_raise())
    }

    fn drop_table(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        self.write(py, |txn| {
            writes::all_or_nothing(py, || self.fail(py), |deletion| deletion.table(txn, name))
        })
    }
}
