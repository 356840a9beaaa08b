//! py-lmdb's `Transaction`.

use std::path::PathBuf;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyList, PyTuple, PyType};

use super::args::{self, Flag, Object, UNSET, not_empty};
use super::cursor::Cursor;
use super::database::Database;
use super::failure::{Failure, Result};
use super::handle::Handle;
use super::position::Position;
use super::session::Session;
use super::view::{View, tree};
use super::writer::PutRule;
use crate::buffer::{Input, new_list};
use crate::interrupt::interruptible;
use crate::rollback::Occasion;

/// One fixed state of an environment, or the changes that will make its next one.
///
/// As a context manager it commits, unless an exception ends the block.
#[pyclass(frozen, weakref, generic, extends = Session, module = "chunkwell.lmdb")]
pub(super) struct Transaction;

#[inline]
fn session<'a>(txn: &'a Bound<'_, Transaction>) -> &'a Session {
    txn.as_super().get()
}

#[pymethods]
impl Transaction {
    #[new]
    #[pyo3(signature = (env, db = None, parent = None, write = UNSET, buffers = UNSET))]
    pub(super) fn new(
        env: Bound<'_, Handle>,
        db: Option<Py<Database>>,
        parent: Option<&Transaction>,
        write: Flag,
        buffers: Flag,
    ) -> Result<PyClassInitializer<Self>> {
        env.get().ensure_open()?;
        if parent.is_some() {
            return Err(Failure::new(
                "InvalidParameterError",
                "nested transactions are not supported",
            ));
        }
        let session = Session::begin(env, db, write.or(false), buffers.or(false))?;
        Ok(PyClassInitializer::from(session).add_subclass(Self))
    }

    fn __enter__(slf: Bound<'_, Self>) -> Result<Bound<'_, Self>> {
        session(&slf).ensure_open()?;
        Ok(slf)
    }

    #[pyo3(signature = (kind = None, _error = None, _traceback = None, /))]
    fn __exit__(
        slf: &Bound<'_, Self>,
        py: Python<'_>,
        kind: Option<&Object<'_>>,
        _error: Option<&Object<'_>>,
        _traceback: Option<&Object<'_>>,
    ) -> Result<()> {
        let txn = session(slf);
        let commits = kind.is_none() && txn.ensure_open().is_ok();
        let committed = if commits { txn.commit(py) } else { Ok(()) };
        committed.and(txn.abort(py))
    }

    /// Makes the changes visible, and durable unless the environment defers that.
    fn commit(slf: &Bound<'_, Self>, py: Python<'_>) -> Result<()> {
        session(slf).commit(py)
    }

    /// Ends the transaction and discards its changes. Does nothing if it has ended.
    fn abort(slf: &Bound<'_, Self>, py: Python<'_>) -> Result<()> {
        session(slf).abort(py)
    }

    /// The number of the commit that is read, or that will be written.
    fn id(slf: &Bound<'_, Self>) -> Result<u64> {
        let txn = session(slf);
        txn.ensure_open()?;
        match txn.view() {
            Some(view) => Ok(view.commit_number()),
            None => Ok(txn.env.get().view()?.commit_number() + 1),
        }
    }

    /// The number of entries of a database, and the size of its tree.
    #[pyo3(signature = (db = None))]
    fn stat<'py>(
        slf: &Bound<'_, Self>,
        py: Python<'py>,
        db: Option<&Database>,
    ) -> Result<Bound<'py, PyDict>> {
        let txn = session(slf);
        let name = txn.name(db)?;
        let shape = txn.read_tree(py, name, |tree| Ok(tree.shape()?))?;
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
        slf: &Bound<'_, Self>,
        key: &Object<'py>,
        default: Option<Object<'py>>,
        db: Option<&Database>,
    ) -> Result<Option<Object<'py>>> {
        let txn = session(slf);
        let name = txn.name(db)?;
        Ok(txn.value_of(key.py(), name, not_empty(args::key(key)?.as_bytes())?)?.or(default))
    }

    /// The value of each key, or `None`. The disk is asked for all of them at once.
    ///
    /// py-lmdb has no such call.
    #[pyo3(signature = (keys, db = None))]
    fn get_many<'py>(
        slf: &Bound<'_, Self>,
        keys: &Object<'py>,
        db: Option<&Database>,
    ) -> Result<Bound<'py, PyList>> {
        let txn = session(slf);
        let name = txn.name(db)?;
        Ok(new_list(keys.py(), txn.values_of(keys.py(), name, &args::keys(keys)?, true)?)?)
    }

    /// Stores a record, and says whether it did.
    ///
    /// `overwrite=False` keeps a key that exists. `append=True` takes only a key beyond the last.
    #[pyo3(signature = (key = None, value = None, dupdata = UNSET, overwrite = UNSET, append = UNSET, db = None))]
    #[expect(clippy::too_many_arguments, reason = "they are py-lmdb's")]
    fn put<'py>(
        slf: &Bound<'_, Self>,
        py: Python<'py>,
        key: Option<&Object<'py>>,
        value: Option<&Object<'py>>,
        dupdata: Flag,
        overwrite: Flag,
        append: Flag,
        db: Option<&Database>,
    ) -> Result<bool> {
        let txn = session(slf);
        let name = txn.name(db)?;
        let (key, value) = (args::key_or_empty(py, key)?, args::value_or_empty(py, value));
        let (value, rule) = (Input::new(&value)?, PutRule::new(dupdata, overwrite, append));
        txn.write(py, |writer| writer.put(py, name, key.as_bytes(), &value, rule))
    }

    /// Stores a record, and returns the value that it replaces or `None`.
    #[pyo3(signature = (key = None, value = None, db = None))]
    fn replace<'py>(
        slf: &Bound<'_, Self>,
        py: Python<'py>,
        key: Option<&Object<'py>>,
        value: Option<&Object<'py>>,
        db: Option<&Database>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        let txn = session(slf);
        let name = txn.name(db)?;
        let (key, value) = (args::key_or_empty(py, key)?, args::value_or_empty(py, value));
        txn.replace(name, &key, &Input::new(&value)?)
    }

    /// Deletes `key`, and returns its value or `None`.
    #[pyo3(signature = (key = None, db = None))]
    fn pop<'py>(
        slf: &Bound<'_, Self>,
        py: Python<'py>,
        key: Option<&Object<'py>>,
        db: Option<&Database>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        let txn = session(slf);
        txn.pop(txn.name(db)?, &args::key_or_empty(py, key)?)
    }

    /// Deletes `key`, and says whether it was there. `value` is ignored, as keys are unique.
    #[pyo3(signature = (key = None, value = None, db = None))]
    fn delete<'py>(
        slf: &Bound<'_, Self>,
        py: Python<'py>,
        key: Option<&Object<'py>>,
        value: Option<&Object<'py>>,
        db: Option<&Database>,
    ) -> Result<bool> {
        let txn = session(slf);
        let name = txn.name(db)?;
        let key = args::key_or_empty(py, key)?;
        value.map(Input::new).transpose()?;
        txn.write(py, |writer| writer.delete(py, name, not_empty(key.as_bytes())?))
    }

    /// Empties a database and, unless `delete=False`, removes it.
    ///
    /// Emptying the main database removes the named ones too.
    #[pyo3(signature = (db, delete = UNSET))]
    fn drop(slf: &Bound<'_, Self>, py: Python<'_>, db: &Database, delete: Flag) -> Result<()> {
        let txn = session(slf);
        let name = txn.name(Some(db))?;
        txn.write(py, |writer| writer.drop_database(py, name, delete.or(true), || txn.fail(py)))
    }

    /// A cursor with no position yet.
    #[pyo3(signature = (db = None))]
    fn cursor(slf: Bound<'_, Self>, db: Option<&Database>) -> Result<Cursor> {
        Position::new(db, slf.into_super()).map(Cursor)
    }

    /// Makes sure that the named database `db` exists.
    #[pyo3(name = "_open")]
    fn open(slf: &Bound<'_, Self>, py: Python<'_>, db: &Database, create: bool) -> Result<()> {
        let txn = session(slf);
        let Some(name) = txn.name(Some(db))? else { return Ok(()) };
        not_empty(&name.bytes)?;
        let _turn = txn.hold(py, false)?;
        let exists = txn.read(py, |databases| {
            let exists = databases.tree(Some(name))?.is_some();
            if !exists && tree(databases, None)?.find(&name.bytes)?.is_some() {
                let what = "the name is an ordinary key of the main database";
                return Err(Failure::new("IncompatibleError", what));
            }
            Ok(exists)
        })?;
        match (exists, create) {
            (true, _) => Ok(()),
            (false, true) => txn.write(py, |writer| writer.create(name)),
            (false, false) => {
                Err(Failure::new("NotFoundError", format!("there is no database {:?}", name.table)))
            }
        }
    }

    #[pyo3(name = "_database_names")]
    fn database_names(slf: &Bound<'_, Self>, py: Python<'_>) -> Result<Vec<Vec<u8>>> {
        let txn = session(slf);
        txn.ensure_open()?;
        txn.read(py, |databases| {
            Ok(interruptible(py, |interrupt| databases.names(|| interrupt.check()))?)
        })
    }

    /// Writes what this read transaction sees to a new file of the same format.
    #[pyo3(name = "_copy_to")]
    fn copy_to(slf: &Bound<'_, Self>, py: Python<'_>, path: PathBuf) -> Result<()> {
        let txn = session(slf);
        txn.ensure_open()?;
        let view = txn.view().ok_or_else(|| {
            Failure::new("InvalidParameterError", "only a read transaction can be copied")
        })?;
        txn.env.get().warn_of_rollback(py, Occasion::Copy)?;
        Ok(interruptible(py, |interrupt| match &*view {
            View::Store(snapshot, _) => snapshot.copy_to_with(&path, |_| interrupt.check()),
            View::Lmdb(file) => file.copy_to(&path, || interrupt.check()),
        })?)
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> Result<Bound<'py, PyTuple>> {
        let (py, this) = (slf.py(), session(slf));
        this.ensure_open()?;
        let token = match this.view().as_deref() {
            Some(View::Store(snapshot, _)) => snapshot.token(),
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
    fn resume<'py>(
        class: &Bound<'py, PyType>,
        env: Py<Handle>,
        db: Option<Py<Database>>,
        buffers: bool,
        token: &[u8],
    ) -> Result<Bound<'py, Self>> {
        let view = env.get().view_at(token)?;
        let session = Session::reading(env, db, buffers, view);
        Ok(Bound::new(class.py(), PyClassInitializer::from(session).add_subclass(Self))?)
    }
}
