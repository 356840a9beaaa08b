//! An open store or LMDB file, and the calls on it that need the crate.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use chunkwell::convert::lmdb::LmdbFile;
use chunkwell::limits::MAX_KEY_LEN;
use chunkwell::{Durability, ErrorKind, Options, Store};
use pyo3::prelude::*;

use super::args::{Flag, UNSET};
use super::database::Database;
use super::failure::{Failure, Result};
use super::session::{WriterSlot, lock};
use super::transaction::Transaction;
use super::tree::View;
use super::writer::Writer;
use crate::errors::TransactionError;
use crate::writer;

#[derive(Clone)]
enum File {
    Store(Store),
    Lmdb(Arc<LmdbFile>),
}

/// The compiled base of `chunkwell.lmdb.Environment`.
#[pyclass(frozen, subclass, weakref, name = "BaseEnvironment", module = "chunkwell.lmdb._core")]
pub(super) struct Environment {
    file: Mutex<Option<File>>,
    is_closed: AtomicBool,
    is_deferred: bool,
    /// Whether the environment was opened with `readonly=True`.
    #[pyo3(get)]
    readonly: bool,
    /// For an LMDB file, what to tell someone who writes to it.
    how_to_write: Option<String>,
    writer: Mutex<Weak<WriterSlot>>,
}

/// Scripts pass `lock=False` by habit, so locks are given up only where there are none.
fn open_store(options: Options, path: &Path, needs_locks: bool) -> chunkwell::Result<Store> {
    let store = options.open(path)?;
    let lacks_locks = || store.try_write().is_err_and(|error| error.kind() == ErrorKind::NoLocks);
    if !needs_locks && store.is_read_only() && lacks_locks() {
        return options.without_locks(true).open(path);
    }
    Ok(store)
}

impl Environment {
    #[inline]
    pub(super) fn ensure_open(&self) -> Result<()> {
        if self.is_closed.load(Relaxed) { Err(Failure::closed()) } else { Ok(()) }
    }

    fn file(&self) -> Result<File> {
        lock(&self.file).clone().ok_or_else(Failure::closed)
    }

    /// The newest commit.
    #[inline]
    pub(super) fn view(&self) -> Result<View> {
        match lock(&self.file).as_mut().ok_or_else(Failure::closed)? {
            File::Store(store) => Ok(View::of(store.read()?)),
            File::Lmdb(file) => {
                if !file.is_current() {
                    *file = Arc::new(LmdbFile::open(file.path())?);
                }
                Ok(View::Lmdb(Arc::clone(file)))
            }
        }
    }

    /// The commit that `token` names, which only a store has.
    pub(super) fn view_at(&self, token: &[u8]) -> Result<View> {
        match self.file()? {
            File::Store(store) => Ok(View::of(store.read_at(token)?)),
            File::Lmdb(_) => self.view(),
        }
    }

    /// The refusal of a write, which for an LMDB file says how to convert it.
    pub(super) fn refusal(&self, otherwise: &'static str) -> Failure {
        match &self.how_to_write {
            Some(how) => Failure::new("ReadonlyError", how.clone()),
            None => Failure::new("ReadonlyError", otherwise),
        }
    }

    /// Waits for the store's writer. An LMDB file has none: it can be read in a write transaction.
    pub(super) fn begin_writing(&self, py: Python<'_>) -> Result<Option<Arc<WriterSlot>>> {
        if self.readonly {
            return Err(self.refusal("the environment was opened with readonly=True"));
        }
        let File::Store(store) = self.file()? else { return Ok(None) };
        let (txn, held) = writer::begin(py, &store, None).map_err(|error| {
            // A handle that a failed sync has poisoned raises the same class, but is not busy.
            if error.is_instance_of::<TransactionError>(py) && matches!(store.try_write(), Ok(None)) {
                let what = "this thread already has a write transaction on the file, and would wait for itself";
                Failure::new("Error", what)
            } else {
                error.into()
            }
        })?;
        self.ensure_open()?;
        let slot = Arc::new(WriterSlot::new(Writer::new(txn, held)));
        *lock(&self.writer) = Arc::downgrade(&slot);
        Ok(Some(slot))
    }

    /// Notes that the write transaction is ending.
    pub(super) fn forget_writer(&self) {
        *lock(&self.writer) = Weak::new();
    }
}

#[pymethods]
impl Environment {
    /// Opens the data file at `path`, which is an LMDB file if `how_to_write` is given.
    #[new]
    #[pyo3(signature = (path, *, readonly, deferred, locks, how_to_write))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        readonly: bool,
        deferred: bool,
        locks: bool,
        how_to_write: Option<String>,
    ) -> Result<Self> {
        let durability = if deferred { Durability::Deferred } else { Durability::Durable };
        let options = Store::options().read_only(readonly).create(!readonly).durability(durability);
        let file = py.detach(|| match how_to_write {
            Some(_) => LmdbFile::open(&path).map(|file| File::Lmdb(Arc::new(file))),
            None => open_store(options, &path, locks).map(File::Store),
        })?;
        let (file, writer) = (Mutex::new(Some(file)), Mutex::default());
        Ok(Self {
            file,
            is_closed: false.into(),
            is_deferred: deferred,
            readonly,
            how_to_write,
            writer,
        })
    }

    /// Begins a transaction, whose calls use `db` unless they name another database.
    ///
    /// With `write=True` it waits for any other writer. With `buffers=True` it returns read-only
    /// `memoryview`s, which stay valid after it ends.
    #[pyo3(signature = (db = None, parent = None, write = UNSET, buffers = UNSET))]
    fn begin(
        slf: Bound<'_, Self>,
        db: Option<Py<Database>>,
        parent: Option<&Transaction>,
        write: Flag,
        buffers: Flag,
    ) -> Result<Transaction> {
        Transaction::new(slf, db, parent, write, buffers)
    }

    /// Ends every transaction without committing, makes deferred commits durable and closes the file.
    fn close(&self, py: Python<'_>) -> Result<()> {
        self.is_closed.store(true, Relaxed);
        let (file, writer) = (lock(&self.file).take(), lock(&self.writer).upgrade());
        self.forget_writer();
        if let Some(writer) = writer {
            writer.abort(py);
        }
        match file {
            Some(File::Store(store)) => Ok(writer::close(py, store, self.is_deferred)?),
            _ => Ok(()),
        }
    }

    /// The length of the longest key that can be stored.
    fn max_key_size(&self) -> Result<usize> {
        Ok(match self.file()? {
            File::Store(_) => MAX_KEY_LEN,
            File::Lmdb(file) => file.max_key_len(),
        })
    }

    #[pyo3(name = "_ensure_open")]
    fn check_open(&self) -> Result<()> {
        self.ensure_open()
    }

    #[pyo3(name = "_is_writing")]
    fn is_writing(&self) -> bool {
        let writer = lock(&self.writer).upgrade();
        writer.is_some_and(|writer| !writer.is_inherited())
    }

    /// The data format, recorded map size and last page of an LMDB file.
    #[pyo3(name = "_lmdb_header")]
    fn lmdb_header(&self) -> Result<Option<(u32, u64, u64)>> {
        Ok(match self.view()? {
            View::Store(_) => None,
            View::Lmdb(file) => Some((file.format(), file.map_size(), file.last_page())),
        })
    }

    #[pyo3(name = "_used_bytes")]
    fn used_bytes(&self, py: Python<'_>) -> Result<u64> {
        Ok(match self.file()? {
            File::Store(store) => py.detach(|| store.stats())?.used_bytes,
            File::Lmdb(file) => (file.last_page() + 1) * file.main().shape().page_size,
        })
    }

    #[pyo3(name = "_sync")]
    fn sync(&self, py: Python<'_>) -> Result<()> {
        match self.file()? {
            _ if self.readonly => {
                Err(self.refusal("the environment was opened with readonly=True"))
            }
            File::Store(store) => match writer::sync(py, &store) {
                // This thread is writing. Closing a clone syncs as soon as its transaction ends.
                Err(error) if error.is_instance_of::<TransactionError>(py) && self.is_writing() => {
                    Ok(writer::close(py, store, self.is_deferred)?)
                }
                outcome => Ok(outcome?),
            },
            File::Lmdb(_) => Ok(()),
        }
    }
}
