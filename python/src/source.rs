//! What a table or array reads from and writes to: a store, a snapshot or a write transaction.
//!
//! The mutexes here are held only together with the GIL and never across Python code, so nobody
//! waits for them and `fork` never finds one locked.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chunkwell::array::RecordSet;
use chunkwell::remote::{is_address, without_secrets};
use chunkwell::{Durability, Snapshot, Store, WriteTxn};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use crate::errors::{
    BusyError, ClosedError, ExpiredError, InvalidError, OrRaise, ReadOnlyError, WrongTypeError,
};
use crate::interrupt::lock;
use crate::opened::Opened;
use crate::origin::{Origin, parse_io, read_tag};
use crate::remote::Remote;
use crate::rollback::{self, Occasion, RollbackWarnings};
use crate::transaction::SharedTxn;
use crate::turns::{Purpose, Turns};
use crate::{admin, handle_cache, writer, writes};

const MAX_OPENED_ARRAYS: usize = 1024;

/// A store, a snapshot or a write transaction, shared by the objects that were got from it.
#[pyclass(frozen, weakref, module = "chunkwell._native")]
pub(crate) struct Source {
    access: Access,
    origin: Origin,
    /// Arrays of the current snapshot, kept so that reading a row needs no catalog lookup.
    opened: Mutex<BTreeMap<String, Py<Opened>>>,
    /// The same for records, by their path and selection.
    records: Mutex<BTreeMap<String, RecordSet>>,
    /// The process whose commit through this store may not be durable yet, or zero. A forked child
    /// owes no sync for its parent, and must not wait for its transaction.
    deferred_by: AtomicU32,
    /// The process that pickled this store, or zero. A pickle may write again after any sync.
    pickled_by: AtomicU32,
    /// Whether the handle is one that unpickled stores share.
    pub(crate) is_shared: bool,
    rollback: RollbackWarnings,
    /// The tag that a store was opened at. Its newest commit is then always that tag's.
    #[pyo3(get)]
    tag: Option<String>,
}

impl Drop for Source {
    fn drop(&mut self) {
        let Access::Newest(store) = &self.access else { return };
        match lock(store).take() {
            // The handle stays, but must hold no commit while it is idle.
            Some(store) if self.is_shared => store.release(),
            // Dask unpickles a store in its own process, only to name it.
            Some(store) => {
                drop(handle_cache::forget(&self.origin.path));
                if self.deferred_by.load(Relaxed) == process::id() {
                    rollback::report_if_lost(&store);
                }
            }
            None => {}
        }
    }
}

enum Access {
    Newest(Mutex<Option<Store>>),
    Fixed(Mutex<Option<Snapshot>>),
    Writing(SharedTxn<Box<Writer>>),
}

struct Writer {
    txn: WriteTxn,
    durability: Durability,
}

/// The state that one read call sees.
#[derive(Clone, Copy)]
pub(crate) enum State<'a> {
    Committed(&'a Snapshot),
    Uncommitted(&'a WriteTxn),
}

/// Makes the same call on a snapshot or on a write transaction.
macro_rules! on_either {
    ($state:expr, $reader:ident => $call:expr) => {
        match $state {
            $crate::source::State::Committed($reader) => $call,
            $crate::source::State::Uncommitted($reader) => $call,
        }
    };
}
pub(crate) use on_either;

impl Source {
    fn new(access: Access, origin: Origin) -> Self {
        Self {
            access,
            origin,
            opened: Mutex::default(),
            records: Mutex::default(),
            deferred_by: AtomicU32::new(0),
            pickled_by: AtomicU32::new(0),
            is_shared: false,
            rollback: RollbackWarnings::default(),
            tag: None,
        }
    }

    /// Lends a conversion's transaction to Python, until [`take_txn`](Self::take_txn).
    pub(crate) fn of_txn(txn: WriteTxn) -> Self {
        let origin = Origin::at(txn.path());
        let writer = Box::new(Writer { txn, durability: Durability::Durable });
        Self::new(Access::Writing(SharedTxn::new(writer)), origin)
    }

    pub(crate) fn take_txn(&self, py: Python<'_>) -> PyResult<WriteTxn> {
        self.transaction()?.commit(py, |writer| writer.txn)
    }

    pub(crate) fn of_snapshot(snapshot: Snapshot) -> Self {
        let origin = Origin::at(snapshot.path());
        Self::new(Access::Fixed(Mutex::new(Some(snapshot))), origin)
    }

    /// The store's handle. Snapshots and transactions have none.
    pub(crate) fn store(&self) -> PyResult<Store> {
        match &self.access {
            Access::Newest(store) => lock(store).clone().ok_or_else(store_closed),
            Access::Fixed(_) => Err(ReadOnlyError::new_err(
                "a snapshot cannot be changed; write through the store or a transaction",
            )),
            Access::Writing(_) => Err(WrongTypeError::new_err("a transaction is not a store")),
        }
    }

    /// The commit that a read sees now. A write transaction has none.
    #[inline]
    pub(crate) fn snapshot(&self) -> PyResult<Snapshot> {
        match &self.access {
            Access::Newest(store) => {
                lock(store).as_ref().ok_or_else(store_closed)?.read().or_raise()
            }
            Access::Fixed(snapshot) => lock(snapshot).clone().ok_or_else(|| {
                ClosedError::new_err("the snapshot is closed; use the store, or take a new one")
            }),
            Access::Writing(_) => Err(WrongTypeError::new_err(
                "a write transaction has no fixed state to share; commit it and use the store",
            )),
        }
    }

    #[inline]
    pub(crate) fn read<T>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(State<'_>) -> PyResult<T>,
    ) -> PyResult<T> {
        match &self.access {
            Access::Writing(txn) => {
                txn.call(py, Purpose::Read, |writer| call(State::Uncommitted(&writer.txn)))
            }
            _ => call(State::Committed(&self.snapshot()?)),
        }
    }

    /// Makes a change in the transaction, or as a deferred commit of its own.
    pub(crate) fn write<T>(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&mut WriteTxn) -> PyResult<T>,
    ) -> PyResult<T> {
        if let Access::Writing(txn) = &self.access {
            return txn.call(py, Purpose::Write, |writer| change(&mut writer.txn));
        }
        let mut txn = self.begin_write(py, None, Durability::Deferred)?;
        let result = change(&mut txn)?;
        py.detach(|| txn.commit_with(Durability::Deferred)).or_raise()?;
        Ok(result)
    }

    /// Makes a change as a deferred commit, without the GIL, so that other writers never wait for it.
    pub(crate) fn write_detached(
        &self,
        py: Python<'_>,
        timeout: Option<Duration>,
        change: impl Fn(&mut WriteTxn) -> chunkwell::Result<()> + Sync,
    ) -> PyResult<()> {
        let store = self.store()?;
        self.forget_arrays();
        let written = writer::with_txn(py, &store, timeout, |mut txn| {
            change(&mut txn)?;
            txn.commit_with(Durability::Deferred)
        });
        if written.is_ok() {
            self.deferred_by.store(process::id(), Relaxed);
        }
        written.inspect_err(|error| self.write_failed(py, error))?;
        self.rollback.give(py, &store, Occasion::Write)
    }

    /// The handle may write no more, and then the next pickle needs a new one.
    fn write_failed(&self, py: Python<'_>, error: &PyErr) {
        if self.is_shared && !error.is_instance_of::<BusyError>(py) {
            drop(handle_cache::forget(&self.origin.path));
        }
    }

    pub(crate) fn begin_write(
        &self,
        py: Python<'_>,
        timeout: Option<Duration>,
        durability: Durability,
    ) -> PyResult<WriteTxn> {
        let store = self.store()?;
        self.forget_arrays();
        let begun =
            writer::begin(py, &store, timeout).inspect_err(|error| self.write_failed(py, error))?;
        self.rollback.give(py, &store, Occasion::Write)?;
        if durability == Durability::Deferred {
            self.deferred_by.store(process::id(), Relaxed);
        }
        Ok(begun)
    }

    /// The array at `path` in the commit that a read sees now.
    #[inline]
    pub(crate) fn open_array<'py>(
        &self,
        py: Python<'py>,
        path: &str,
    ) -> PyResult<Bound<'py, Opened>> {
        let known = lock(&self.opened).get(path).map(|opened| opened.bind(py).clone());
        let fixed = matches!(self.access, Access::Fixed(_)) || self.tag.is_some();
        match known {
            Some(opened) if fixed || opened.get().array().snapshot().is_newest() => Ok(opened),
            stale => self.open_array_anew(py, path, stale.is_some()),
        }
    }

    #[cold]
    fn open_array_anew<'py>(
        &self,
        py: Python<'py>,
        path: &str,
        stale: bool,
    ) -> PyResult<Bound<'py, Opened>> {
        if stale || lock(&self.opened).len() >= MAX_OPENED_ARRAYS {
            self.forget_arrays();
        }
        let opened = Bound::new(py, Opened::new(py, self.snapshot()?.array(path).or_raise()?)?)?;
        lock(&self.opened).insert(path.to_owned(), opened.clone().unbind());
        Ok(opened)
    }

    /// The records known by `key` in the commit that a read sees now, opened by `open` if need be.
    pub(crate) fn open_records(
        &self,
        key: &str,
        open: impl FnOnce(Snapshot) -> chunkwell::Result<RecordSet>,
    ) -> PyResult<RecordSet> {
        let known = lock(&self.records).get(key).cloned();
        let fixed = matches!(self.access, Access::Fixed(_));
        match known {
            Some(records) if fixed || records.snapshot().is_newest() => return Ok(records),
            None if lock(&self.records).len() < MAX_OPENED_ARRAYS => {}
            _ => self.forget_arrays(),
        }
        let records = open(self.snapshot()?).or_raise()?;
        lock(&self.records).insert(key.to_owned(), records.clone());
        Ok(records)
    }

    fn forget_arrays(&self) {
        lock(&self.opened).clear();
        lock(&self.records).clear();
    }

    /// The lock by which threads share this source, if it is a transaction.
    pub(crate) fn turns(&self) -> Option<&Arc<Turns>> {
        match &self.access {
            Access::Writing(txn) => Some(&txn.turns),
            _ => None,
        }
    }

    /// Ends a `with` block. A transaction commits if the block `succeeded`, and never stays open.
    pub(crate) fn exit(&self, py: Python<'_>, succeeded: bool) -> PyResult<()> {
        let commits = succeeded && self.is_transaction() && !self.closed();
        let committed = if commits { self.commit(py) } else { Ok(()) };
        committed.and(self.close(py))
    }

    fn transaction(&self) -> PyResult<&SharedTxn<Box<Writer>>> {
        match &self.access {
            Access::Writing(txn) => Ok(txn),
            _ => Err(WrongTypeError::new_err("only a transaction can be committed or aborted")),
        }
    }
}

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
    fn closed(&self) -> bool {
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

    fn commit(&self, py: Python<'_>) -> PyResult<()> {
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
    fn close(&self, py: Python<'_>) -> PyResult<()> {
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

#[cold]
fn store_closed() -> PyErr {
    ClosedError::new_err("the store is closed; open it again")
}
