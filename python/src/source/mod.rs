//! What a table or array reads from and writes to: a store, a snapshot or a write transaction.
//!
//! The mutexes here are held only together with the GIL and never across Python code, so nobody
//! waits for them and `fork` never finds one locked.

mod methods;

use std::collections::BTreeMap;
use std::process;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chunkwell::array::RecordSet;
use chunkwell::{Durability, Snapshot, Store, WriteTxn};
use pyo3::prelude::*;

use crate::errors::{BusyError, ClosedError, OrRaise, ReadOnlyError, WrongTypeError};
use crate::interrupt::lock;
use crate::opened::Opened;
use crate::origin::Origin;
use crate::rollback::{self, Occasion, RollbackWarnings};
use crate::transaction::SharedTxn;
use crate::turns::{Purpose, Turns};
use crate::{handle_cache, writer};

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

#[cold]
fn store_closed() -> PyErr {
    ClosedError::new_err("the store is closed; open it again")
}
