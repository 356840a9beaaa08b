//! What a transaction holds until it ends: a view, or a store's writer.
//!
//! Threads may share either. A view is taken out of its lock before it is read, so readers run side
//! by side. Calls on a writer take turns.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use chunkwell::convert::lmdb::{Databases, Found, Name, Tree};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

use super::args::{Object, not_empty};
use super::database::Database;
use super::failure::{Failure, Result};
use super::handle::Handle;
use super::place::Place;
use super::view::{self, View, tree};
use super::writer::{PutRule, Writer};
use crate::batch::in_runs;
use crate::buffer::{Input, borrowed_view};
use crate::errors::report_unraisable;
use crate::interrupt::{interruptible, lock};
use crate::transaction::SharedTxn;
use crate::turns::{Hold, Purpose, Turns};

enum Access {
    Read(Mutex<Option<Arc<View>>>),
    Write(Arc<SharedTxn<Writer>>),
}

/// The base of `Transaction`, which is all that a cursor needs of one.
#[pyclass(frozen, subclass, name = "_Session", module = "chunkwell.lmdb")]
pub(super) struct Session {
    /// The environment that the transaction belongs to.
    #[pyo3(get)]
    pub(super) env: Py<Handle>,
    pub(super) db: Option<Py<Database>>,
    pub(super) buffers: bool,
    access: Access,
    has_ended: AtomicBool,
    /// Counts attempts to change something. A cursor looks again when this has moved.
    changes: AtomicU64,
}

impl Drop for Session {
    fn drop(&mut self) {
        if matches!(self.access, Access::Write(_)) && !self.has_ended.load(Relaxed) {
            Python::try_attach(|py| report_unraisable(py, || Ok(self.abort(py)?)));
        }
    }
}

impl Session {
    pub(super) fn begin(
        env: Bound<'_, Handle>,
        db: Option<Py<Database>>,
        write: bool,
        buffers: bool,
    ) -> Result<Self> {
        let (py, env) = (env.py(), env.unbind());
        if let Some(db) = &db {
            ensure_belongs(db.get(), &env)?;
        }
        if write && let Some(writer) = env.get().begin_writing(py)? {
            return Ok(Self::new(env, db, buffers, Access::Write(writer)));
        }
        let view = env.get().view()?;
        Ok(Self::reading(env, db, buffers, view))
    }

    #[inline]
    pub(super) fn reading(
        env: Py<Handle>,
        db: Option<Py<Database>>,
        buffers: bool,
        view: View,
    ) -> Self {
        Self::new(env, db, buffers, Access::Read(Mutex::new(Some(Arc::new(view)))))
    }

    #[inline]
    fn new(env: Py<Handle>, db: Option<Py<Database>>, buffers: bool, access: Access) -> Self {
        Self { env, db, buffers, access, has_ended: false.into(), changes: 0.into() }
    }

    #[inline]
    pub(super) fn ensure_open(&self) -> Result<()> {
        if self.has_ended.load(Relaxed) {
            Err(Failure::closed())
        } else {
            self.env.get().ensure_open()
        }
    }

    #[inline]
    pub(super) fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    /// The name of `db`, or of the transaction's own database.
    #[inline]
    pub(super) fn name<'a>(&'a self, db: Option<&'a Database>) -> Result<Option<&'a Name>> {
        self.ensure_open()?;
        let Some(db) = db.or(self.db.as_ref().map(Py::get)) else { return Ok(None) };
        ensure_belongs(db, &self.env)?;
        Ok(db.name.as_ref())
    }

    /// What a read transaction sees.
    #[inline]
    pub(super) fn view(&self) -> Option<Arc<View>> {
        match &self.access {
            Access::Read(view) => lock(view).clone(),
            Access::Write(_) => None,
        }
    }

    pub(super) fn is_writer(&self) -> bool {
        matches!(self.access, Access::Write(_))
    }

    /// Keeps other threads out of a write transaction, so that several calls are one atomic step.
    #[inline]
    pub(super) fn hold(&self, py: Python<'_>, revocable: bool) -> Result<Option<Hold<&Turns>>> {
        Ok(match &self.access {
            Access::Read(_) => None,
            Access::Write(txn) => Some(Hold::new(py, &*txn.turns, revocable)?),
        })
    }

    #[inline]
    pub(super) fn read<T>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(Databases<'_>) -> Result<T>,
    ) -> Result<T> {
        match &self.access {
            Access::Read(_) => read(self.view().ok_or_else(Failure::closed)?.databases()),
            Access::Write(txn) => self.call(py, txn, Purpose::Read, |it| read(it.databases())),
        }
    }

    /// The same for one database.
    #[inline]
    pub(super) fn read_tree<T>(
        &self,
        py: Python<'_>,
        name: Option<&Name>,
        read: impl FnOnce(Tree<'_>) -> Result<T>,
    ) -> Result<T> {
        self.read(py, |databases| read(tree(databases, name)?))
    }

    #[inline]
    pub(super) fn write<T>(
        &self,
        py: Python<'_>,
        write: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        let Access::Write(txn) = &self.access else {
            self.changes.fetch_add(1, Relaxed);
            let why = "the transaction is read-only; begin it with write=True";
            return Err(self.env.get().refusal(why));
        };
        self.call(py, txn, Purpose::Write, |writer| {
            self.changes.fetch_add(1, Relaxed);
            write(writer)
        })
    }

    #[inline]
    fn call<T>(
        &self,
        py: Python<'_>,
        txn: &SharedTxn<Writer>,
        purpose: Purpose,
        call: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        let outcome = txn.call(py, purpose, call);
        if txn.has_ended() {
            // A signal handler may have ended it during the call.
            self.env.get().sync_if_pending(py)?;
        }
        outcome
    }

    /// Fails unless the database exists. A writer's deletes move the cursor from now on.
    pub(super) fn track(
        &self,
        py: Python<'_>,
        name: Option<&Name>,
        cursor: &Arc<Mutex<Place>>,
    ) -> Result<()> {
        let Access::Write(txn) = &self.access else { return self.read_tree(py, name, |_| Ok(())) };
        self.call(py, txn, Purpose::Read, |writer| {
            writer.tree(name)?;
            writer.track(name, cursor);
            Ok(())
        })
    }

    /// Aborts a write transaction in which a write stopped half-way.
    pub(super) fn fail(&self, py: Python<'_>) -> PyResult<()> {
        match &self.access {
            Access::Read(_) => Ok(()),
            Access::Write(txn) => txn.fail(py),
        }
    }

    /// Commits. The transaction goes on only if it could not have its turn.
    #[inline]
    pub(super) fn commit(&self, py: Python<'_>) -> Result<()> {
        self.ensure_open()?;
        let Access::Write(txn) = &self.access else { return self.abort(py) };
        let committed = txn.commit(py, Writer::commit);
        let ended = if txn.has_ended() { self.abort(py) } else { Ok(()) };
        committed??;
        ended
    }

    /// Ends the transaction, unless it has ended.
    #[inline]
    pub(super) fn abort(&self, py: Python<'_>) -> Result<()> {
        if self.has_ended.load(Relaxed) {
            return Ok(());
        }
        self.has_ended.store(true, Relaxed);
        match &self.access {
            Access::Read(view) => *lock(view) = None,
            Access::Write(txn) => {
                txn.abort(py)?;
                self.env.get().sync_if_pending(py)?;
            }
        }
        Ok(())
    }

    /// A key or value as this transaction returns them.
    #[inline]
    pub(super) fn output<'py>(&self, bytes: Bound<'py, PyBytes>) -> Result<Object<'py>> {
        Ok(if self.buffers { PyMemoryView::from(&bytes)?.into_any() } else { bytes.into_any() })
    }

    /// The value as this transaction returns them. Nothing pins a writer's bytes, so they are copied.
    #[inline]
    pub(super) fn value_of<'py>(
        &self,
        py: Python<'py>,
        name: Option<&Name>,
        key: &[u8],
    ) -> Result<Option<Object<'py>>> {
        let Some(view) = self.buffers.then(|| self.view()).flatten() else {
            let copy = self.read_tree(py, name, |tree| view::get(py, tree, key))?;
            return copy.map(|bytes| self.output(bytes)).transpose();
        };
        let borrowed = borrowed_view(py, view, |view| {
            let find = || -> Result<_> {
                Ok(tree(view.databases(), name)?.find(key)?.map(|it| it.bytes()).transpose()?)
            };
            Ok(py.detach(find)?)
        });
        Ok(borrowed?.map(Bound::into_any))
    }

    /// Looks keys up as a batch. Gives each one's value or, without `reads_values`, the key itself.
    pub(super) fn values_of<'py>(
        &self,
        py: Python<'py>,
        name: Option<&Name>,
        keys: &[Bound<'py, PyBytes>],
        reads_values: bool,
    ) -> Result<Vec<Option<Object<'py>>>> {
        let borrows = reads_values && self.buffers && !self.is_writer();
        self.read_tree(py, name, |tree| {
            in_runs(py, keys, |keys| {
                let slices = keys.iter().map(|key| not_empty(key.as_bytes()));
                let slices: Vec<_> = slices.collect::<Result<_>>()?;
                let (found, present) = interruptible(py, |interrupt| {
                    let found = tree.find_many(&slices)?;
                    let present: Vec<_> = found.iter().flatten().copied().collect();
                    if borrows {
                        Found::load_many(&present, || interrupt.check())?;
                    }
                    Ok((found, present))
                })?;
                let copies = reads_values && !borrows;
                let copies = if copies { view::copy_all(py, &present)? } else { Vec::new() };
                let mut copies = copies.into_iter();
                let answer = |(found, key): (Option<_>, &Bound<'py, PyBytes>)| match found {
                    None => Ok(None),
                    Some(_) if borrows => self.value_of(py, name, key.as_bytes()),
                    Some(_) => self.output(copies.next().unwrap_or_else(|| key.clone())).map(Some),
                };
                found.into_iter().zip(keys).map(answer).collect()
            })
        })
    }

    pub(super) fn replace<'py>(
        &self,
        name: Option<&Name>,
        key: &Bound<'py, PyBytes>,
        value: &Input<'_>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        let (py, key) = (key.py(), key.as_bytes());
        self.write(py, |writer| {
            let old = view::get(py, writer.tree(name)?, key)?;
            writer.put(py, name, key, value, PutRule::ALWAYS)?;
            Ok(old)
        })
    }

    pub(super) fn pop<'py>(
        &self,
        name: Option<&Name>,
        key: &Bound<'py, PyBytes>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        let (py, key) = (key.py(), not_empty(key.as_bytes())?);
        if self.read_tree(py, name, |tree| Ok(tree.find(key)?.is_none()))? {
            return Ok(None);
        }
        self.write(py, |writer| {
            let old = view::get(py, writer.tree(name)?, key)?;
            writer.delete(py, name, key)?;
            Ok(old)
        })
    }
}

#[inline]
fn ensure_belongs(db: &Database, env: &Py<Handle>) -> Result<()> {
    if db.env.is(env) {
        return Ok(());
    }
    Err(Failure::new("Error", "the database was opened by another environment"))
}
