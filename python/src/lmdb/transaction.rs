//! py-lmdb's `Transaction`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyMemoryView, PyTuple, PyType};

use super::args::{self, Flag, Object, UNSET, not_empty};
use super::cursor::Cursor;
use super::database::{Database, Name};
use super::environment::Environment;
use super::failure::{Failure, Result};
use super::session::{Session, lock};
use super::tree::{Source, View};
use super::writer::{PutRule, Writer};
use crate::buffer::{Input, lend};

/// One fixed state of an environment, or the changes that will make its next one.
///
/// As a context manager it commits, unless an exception ends the block.
#[pyclass(frozen, weakref, generic, module = "chunkwell.lmdb")]
pub(super) struct Transaction {
    /// The environment that the transaction belongs to.
    #[pyo3(get)]
    pub(super) env: Py<Environment>,
    db: Option<Py<Database>>,
    buffers: bool,
    pub(super) session: Session,
    has_ended: AtomicBool,
    /// Counts attempts to change something. A cursor looks again when this has moved.
    changes: AtomicU64,
}

impl Transaction {
    fn with(
        env: Py<Environment>,
        db: Option<Py<Database>>,
        buffers: bool,
        session: Session,
    ) -> Self {
        Self { env, db, buffers, session, has_ended: false.into(), changes: 0.into() }
    }

    #[inline]
    pub(super) fn ensure_open(&self) -> Result<()> {
        if self.has_ended.load(Relaxed) {
            Err(Failure::closed())
        } else {
            self.env.get().ensure_open()
        }
    }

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
    fn view(&self) -> Option<Arc<View>> {
        match &self.session {
            Session::Read(view) => lock(view).clone(),
            Session::Write(_) => None,
        }
    }

    /// `read` must run no Python code.
    #[inline]
    pub(super) fn read<T>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(Source<'_>) -> Result<T>,
    ) -> Result<T> {
        match &self.session {
            Session::Read(_) => read(self.view().ok_or_else(Failure::closed)?.source()),
            Session::Write(slot) => {
                read(Source::Store(slot.lock(py)?.as_ref().ok_or_else(Failure::closed)?))
            }
        }
    }

    /// `write` must run no Python code.
    pub(super) fn write<T>(
        &self,
        py: Python<'_>,
        write: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        let Session::Write(slot) = &self.session else {
            self.changes.fetch_add(1, Relaxed);
            return Err(self
                .env
                .get()
                .refusal("the transaction is read-only; begin it with write=True"));
        };
        let mut writer = slot.lock(py)?;
        self.changes.fetch_add(1, Relaxed);
        write(writer.as_mut().ok_or_else(Failure::closed)?)
    }

    /// A key or value as this transaction returns them.
    #[inline]
    pub(super) fn output<'py>(&self, bytes: Bound<'py, PyBytes>) -> Result<Object<'py>> {
        Ok(if self.buffers { PyMemoryView::from(&bytes)?.into_any() } else { bytes.into_any() })
    }

    #[inline]
    fn copy_of<'py>(
        &self,
        py: Python<'py>,
        name: Option<&Name>,
        key: &[u8],
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        self.read(py, |source| {
            let found = source.tree(name)?.find(key)?;
            found.map(|found| found.to_bytes(py)).transpose()
        })
    }

    /// The value as this transaction returns them. Nothing pins a writer's bytes, so it lends none.
    #[inline]
    pub(super) fn value_of<'py>(
        &self,
        py: Python<'py>,
        name: Option<&Name>,
        key: &[u8],
    ) -> Result<Option<Object<'py>>> {
        let Some(view) = self.buffers.then(|| self.view()).flatten() else {
            return self.copy_of(py, name, key)?.map(|bytes| self.output(bytes)).transpose();
        };
        let loan = lend(py, view, |view| {
            let find = || -> Result<_> {
                Ok(view.source().tree(name)?.find(key)?.map(|found| found.bytes()).transpose()?)
            };
            Ok(py.detach(find)?)
        });
        Ok(loan?.map(Bound::into_any))
    }

    /// Looks keys up as a batch. Gives each one's value or, without `reads_values`, the key itself.
    pub(super) fn values_of<'py>(
        &self,
        py: Python<'py>,
        name: Option<&Name>,
        keys: &[Bound<'py, PyBytes>],
        reads_values: bool,
    ) -> Result<Vec<Option<Object<'py>>>> {
        let slices: Vec<_> =
            keys.iter().map(|key| not_empty(key.as_bytes())).collect::<Result<_>>()?;
        let copies = reads_values && !self.buffers;
        let found: Vec<_> = self.read(py, |source| {
            let found = py.detach(|| source.tree(name)?.find_many(&slices, reads_values))?;
            (found.into_iter().zip(keys))
                .map(|(found, key)| {
                    found
                        .map(|found| if copies { found.to_bytes(py) } else { Ok(key.clone()) })
                        .transpose()
                })
                .collect::<Result<_>>()
        })?;
        let finish = |found: Option<Bound<'py, PyBytes>>| match found {
            Some(key) if reads_values && !copies => self.value_of(py, name, key.as_bytes()),
            found => found.map(|bytes| self.output(bytes)).transpose(),
        };
        found.into_iter().map(finish).collect()
    }

    pub(super) fn replace_in<'py>(
        &self,
        name: Option<&Name>,
        key: &Bound<'py, PyBytes>,
        value: &Input<'_>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        let (py, key) = (key.py(), key.as_bytes());
        self.write(py, |writer| {
            let old = writer.tree(name)?.find(key)?.map(|found| found.to_bytes(py)).transpose()?;
            writer.put(py, name, key, value, PutRule::ALWAYS)?;
            Ok(old)
        })
    }

    pub(super) fn pop_from<'py>(
        &self,
        name: Option<&Name>,
        key: &Bound<'py, PyBytes>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        let (py, key) = (key.py(), not_empty(key.as_bytes())?);
        if self.read(py, |source| Ok(source.tree(name)?.find(key)?.is_none()))? {
            return Ok(None);
        }
        self.write(py, |writer| {
            let old = writer.tree(name)?.find(key)?.map(|found| found.to_bytes(py)).transpose()?;
            writer.delete(py, name, key)?;
            Ok(old)
        })
    }

    fn end(&self, py: Python<'_>, commits: bool) -> Result<()> {
        self.has_ended.store(true, Relaxed);
        let slot = match &self.session {
            Session::Read(view) => {
                lock(view).take();
                return Ok(());
            }
            Session::Write(slot) => slot,
        };
        self.env.get().forget_writer();
        if !commits {
            slot.abort(py);
            return Ok(());
        }
        let writer = slot.lock(py)?.take().ok_or_else(Failure::closed)?;
        Ok(py.detach(|| writer.commit())?)
    }
}

#[inline]
fn ensure_belongs(db: &Database, env: &Py<Environment>) -> Result<()> {
    if db.env.is(env) {
        return Ok(());
    }
    Err(Failure::new("Error", "the database was opened by another environment"))
}

#[pymethods]
impl Transaction {
    #[new]
    #[pyo3(signature = (env, db = None, parent = None, write = UNSET, buffers = UNSET))]
    pub(super) fn new(
        env: Bound<'_, Environment>,
        db: Option<Py<Database>>,
        parent: Option<&Transaction>,
        write: Flag,
        buffers: Flag,
    ) -> Result<Self> {
        let (py, env) = (env.py(), env.unbind());
        env.get().ensure_open()?;
        if let Some(db) = &db {
            ensure_belongs(db.get(), &env)?;
        }
        if parent.is_some() {
            return Err(Failure::new(
                "InvalidParameterError",
                "nested transactions are not supported",
            ));
        }
        let writer = if write.or(false) { env.get().begin_writing(py)? } else { None };
        let session = match writer {
            Some(writer) => Session::Write(writer),
            None => Session::Read(Mutex::new(Some(Arc::new(env.get().view()?)))),
        };
        Ok(Self::with(env, db, buffers.or(false), session))
    }

    fn __enter__(slf: Bound<'_, Self>) -> Result<Bound<'_, Self>> {
        slf.get().ensure_open()?;
        Ok(slf)
    }

    #[pyo3(signature = (kind = None, _error = None, _traceback = None, /))]
    fn __exit__(
        &self,
        py: Python<'_>,
        kind: Option<&Object<'_>>,
        _error: Option<&Object<'_>>,
        _traceback: Option<&Object<'_>>,
    ) -> Result<()> {
        if self.has_ended.load(Relaxed) {
            return Ok(());
        }
        self.end(py, kind.is_none() && self.env.get().ensure_open().is_ok())
    }

    /// Makes the changes visible, and durable unless the environment defers that.
    fn commit(&self, py: Python<'_>) -> Result<()> {
        self.ensure_open()?;
        self.end(py, true)
    }

    /// Ends the transaction and discards its changes. Does nothing if it has ended.
    fn abort(&self, py: Python<'_>) -> Result<()> {
        if self.has_ended.load(Relaxed) { Ok(()) } else { self.end(py, false) }
    }

    /// The number of the commit that is read, or that will be written.
    fn id(&self) -> Result<u64> {
        self.ensure_open()?;
        match self.view() {
            Some(view) => Ok(view.commit_number()),
            None => Ok(self.env.get().view()?.commit_number() + 1),
        }
    }

    /// The number of entries of a database, and the size of its tree.
    #[pyo3(signature = (db = None))]
    fn stat<'py>(&self, py: Python<'py>, db: Option<&Database>) -> Result<Bound<'py, PyDict>> {
        let name = self.name(db)?;
        let shape = self.read(py, |source| source.tree(name)?.shape())?;
        let fields = [
            ("psize", shape.page_size),
            ("depth", shape.depth),
            ("branch_pages", shape.branch_pages),
            ("leaf_pages", shape.leaf_pages),
            ("overflow_pages", shape.overflow_pages),
            ("entries", shape.entries),
        ];
        Ok(fields.into_py_dict(py)?)
    }

    /// The value of `key`, or `default` if it is absent.
    #[pyo3(signature = (key, default = None, db = None))]
    fn get<'py>(
        &self,
        key: &Object<'py>,
        default: Option<Object<'py>>,
        db: Option<&Database>,
    ) -> Result<Option<Object<'py>>> {
        let name = self.name(db)?;
        Ok(self.value_of(key.py(), name, not_empty(args::key(key)?.as_bytes())?)?.or(default))
    }

    /// The value of each key, or `None`. The disk is asked for all of them at once.
    ///
    /// py-lmdb has no such call.
    #[pyo3(signature = (keys, db = None))]
    fn get_many<'py>(
        &self,
        keys: &Object<'py>,
        db: Option<&Database>,
    ) -> Result<Vec<Option<Object<'py>>>> {
        let name = self.name(db)?;
        self.values_of(keys.py(), name, &args::keys(keys)?, true)
    }

    /// Stores a record, and says whether it did.
    ///
    /// `overwrite=False` keeps a key that exists. `append=True` takes only a key beyond the last.
    #[pyo3(signature = (key = None, value = None, dupdata = UNSET, overwrite = UNSET, append = UNSET, db = None))]
    #[expect(clippy::too_many_arguments, reason = "they are py-lmdb's")]
    fn put<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Object<'py>>,
        value: Option<&Object<'py>>,
        dupdata: Flag,
        overwrite: Flag,
        append: Flag,
        db: Option<&Database>,
    ) -> Result<bool> {
        let name = self.name(db)?;
        let (key, value) = (args::key_or_empty(py, key)?, args::value_or_empty(py, value));
        let (value, rule) = (Input::new(&value)?, PutRule::new(dupdata, overwrite, append));
        self.write(py, |writer| writer.put(py, name, key.as_bytes(), &value, rule))
    }

    /// Stores a record, and returns the value that it replaces or `None`.
    #[pyo3(signature = (key = None, value = None, db = None))]
    fn replace<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Object<'py>>,
        value: Option<&Object<'py>>,
        db: Option<&Database>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        let name = self.name(db)?;
        let (key, value) = (args::key_or_empty(py, key)?, args::value_or_empty(py, value));
        self.replace_in(name, &key, &Input::new(&value)?)
    }

    /// Deletes `key`, and returns its value or `None`.
    #[pyo3(signature = (key = None, db = None))]
    fn pop<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Object<'py>>,
        db: Option<&Database>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        self.pop_from(self.name(db)?, &args::key_or_empty(py, key)?)
    }

    /// Deletes `key`, and says whether it was there. `value` is ignored, as keys are unique.
    #[pyo3(signature = (key = None, value = None, db = None))]
    fn delete<'py>(
        &self,
        py: Python<'py>,
        key: Option<&Object<'py>>,
        value: Option<&Object<'py>>,
        db: Option<&Database>,
    ) -> Result<bool> {
        let name = self.name(db)?;
        let key = args::key_or_empty(py, key)?;
        value.map(Input::new).transpose()?;
        self.write(py, |writer| writer.delete(py, name, not_empty(key.as_bytes())?))
    }

    /// Empties a database and, unless `delete=False`, removes it.
    ///
    /// Emptying the main database removes the named ones too.
    #[pyo3(signature = (db, delete = UNSET))]
    fn drop(&self, py: Python<'_>, db: &Database, delete: Flag) -> Result<()> {
        let name = self.name(Some(db))?;
        self.write(py, |writer| writer.drop_database(py, name, delete.or(true)))
    }

    /// A cursor with no position yet.
    #[pyo3(signature = (db = None))]
    fn cursor(slf: Bound<'_, Self>, db: Option<&Database>) -> Result<Cursor> {
        Cursor::open(db, slf)
    }

    /// Makes sure that the named database `db` exists.
    #[pyo3(name = "_open")]
    fn open(&self, py: Python<'_>, db: &Database, create: bool) -> Result<()> {
        let Some(name) = self.name(Some(db))? else { return Ok(()) };
        not_empty(&name.bytes)?;
        let exists = self.read(py, |source| {
            let exists = source.named(name)?.is_some();
            if !exists && source.tree(None)?.find(&name.bytes)?.is_some() {
                let what = "the name is an ordinary key of the main database";
                return Err(Failure::new("IncompatibleError", what));
            }
            Ok(exists)
        })?;
        match (exists, create) {
            (true, _) => Ok(()),
            (false, true) => self.write(py, |writer| writer.create(name)),
            (false, false) => {
                Err(Failure::new("NotFoundError", format!("there is no database {:?}", name.table)))
            }
        }
    }

    #[pyo3(name = "_database_names")]
    fn database_names(&self, py: Python<'_>) -> Result<Vec<Vec<u8>>> {
        self.ensure_open()?;
        self.read(py, |source| py.detach(|| source.names()))
    }

    /// Writes what this read transaction sees to a new file of the same format.
    #[pyo3(name = "_copy_to")]
    fn copy_to(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        self.ensure_open()?;
        let view = self.view().ok_or_else(|| {
            Failure::new("InvalidParameterError", "only a read transaction can be copied")
        })?;
        Ok(py.detach(|| match &*view {
            View::Store(commit) => commit.snapshot.copy_to(&path),
            View::Lmdb(file) => file.copy_to(&path),
        })?)
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> Result<Bound<'py, PyTuple>> {
        let (py, this) = (slf.py(), slf.get());
        this.ensure_open()?;
        let token = match this.view().as_deref() {
            Some(View::Store(commit)) => commit.snapshot.token(),
            Some(View::Lmdb(_)) => Vec::new(),
            None => {
                return Err(PyTypeError::new_err("a write transaction cannot be pickled").into());
            }
        };
        let arguments = (&this.env, &this.db, this.buffers, token);
        Ok((slf.get_type().getattr("_resume")?, arguments).into_pyobject(py)?)
    }

    #[classmethod]
    #[pyo3(name = "_resume")]
    fn resume(
        _class: &Bound<'_, PyType>,
        env: Py<Environment>,
        db: Option<Py<Database>>,
        buffers: bool,
        token: &[u8],
    ) -> Result<Self> {
        let view = Arc::new(env.get().view_at(token)?);
        Ok(Self::with(env, db, buffers, Session::Read(Mutex::new(Some(view)))))
    }
}
