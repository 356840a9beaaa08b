//! An open store or LMDB file, and the calls on it that need the crate.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use chunkwell::convert::lmdb::LmdbFile;
use chunkwell::limits::MAX_KEY_LEN;
use chunkwell::{Durability, ErrorKind, Options, Store};
use pyo3::prelude::*;

use super::failure::{Failure, Result};
use super::view::View;
use super::writer::Writer;
use crate::interrupt::{interruptible, lock};
use crate::rollback::{Occasion, RollbackWarnings};
use crate::transaction::SharedTxn;
use crate::writer;

#[derive(Clone)]
enum File {
    Store(Store),
    Lmdb(Arc<LmdbFile>),
}

/// The base of `BaseEnvironment`, which is all that a transaction or database needs of one.
#[pyclass(frozen, subclass, name = "_Handle", module = "chunkwell.lmdb._core")]
pub(super) struct Handle {
    file: Mutex<Option<File>>,
    is_closed: AtomicBool,
    is_deferred: bool,
    /// Whether the environment was opened with `readonly=True`.
    #[pyo3(get)]
    readonly: bool,
    /// For an LMDB file, what to tell someone who writes to it.
    how_to_write: Option<String>,
    writer: Mutex<Weak<SharedTxn<Writer>>>,
    /// The store, if it is to be synced when the write transaction ends.
    pending_sync: Mutex<Option<Store>>,
    rollback: RollbackWarnings,
}

/// Scripts pass `lock=False` by habit, so a writer gives up locks only where there are none.
fn open_store(options: Options, path: &Path, needs_locks: bool) -> chunkwell::Result<Store> {
    let store = options.open(path)?;
    let lacks_locks = || store.try_write().is_err_and(|error| error.kind() == ErrorKind::NoLocks);
    if !needs_locks && store.is_read_only() && lacks_locks() {
        return options.without_locks(true).open(path);
    }
    Ok(store)
}

impl Handle {
    pub(super) fn open(
        py: Python<'_>,
        path: &Path,
        readonly: bool,
        deferred: bool,
        locks: bool,
        how_to_write: Option<String>,
    ) -> Result<Self> {
        let durability = if deferred { Durability::Deferred } else { Durability::Durable };
        let options = Store::options().read_only(readonly).create(!readonly).durability(durability);
        let options = options.detect_self_waits(true).without_locks(readonly && !locks);
        let file = py.detach(|| match how_to_write {
            Some(_) => LmdbFile::open(path).map(|file| File::Lmdb(Arc::new(file))),
            None => open_store(options, path, locks).map(File::Store),
        })?;
        let handle = Self {
            file: Mutex::new(Some(file)),
            is_closed: false.into(),
            is_deferred: deferred,
            readonly,
            how_to_write,
            writer: Mutex::default(),
            pending_sync: Mutex::default(),
            rollback: RollbackWarnings::default(),
        };
        handle.warn_of_rollback(py, Occasion::Open).map(|()| handle)
    }

    pub(super) fn warn_of_rollback(&self, py: Python<'_>, occasion: Occasion) -> Result<()> {
        match self.file()? {
            File::Store(store) => Ok(self.rollback.give(py, &store, occasion)?),
            File::Lmdb(_) => Ok(()),
        }
    }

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
    pub(super) fn begin_writing(&self, py: Python<'_>) -> Result<Option<Arc<SharedTxn<Writer>>>> {
        if self.readonly {
            return Err(self.refusal("the environment was opened with readonly=True"));
        }
        let File::Store(store) = self.file()? else { return Ok(None) };
        let txn =
            interruptible(py, |interrupt| match store.write_with(None, || interrupt.check()) {
                Err(error) if error.kind() == ErrorKind::Deadlock => Ok(None),
                txn => txn.map(Some),
            })?;
        let txn = txn.ok_or_else(Failure::self_wait)?;
        let writer = Writer::new(txn);
        self.rollback.give(py, &store, Occasion::Write)?;
        self.ensure_open()?;
        let shared = Arc::new(SharedTxn::new(writer));
        *lock(&self.writer) = Arc::downgrade(&shared);
        Ok(Some(shared))
    }

    /// The write transaction, while it has the writer lock.
    fn writer(&self) -> Option<Arc<SharedTxn<Writer>>> {
        lock(&self.writer).upgrade().filter(|txn| !txn.is_gone() && !txn.turns.is_inherited())
    }

    /// Makes the sync that was put off until the write transaction had ended, if it has.
    pub(super) fn sync_if_pending(&self, py: Python<'_>) -> Result<()> {
        // A forked child owes no sync, and must not wait for its parent's transaction.
        let is_over = |txn: Arc<SharedTxn<Writer>>| txn.is_gone() && !txn.turns.is_inherited();
        let store =
            lock(&self.pending_sync).take_if(|_| lock(&self.writer).upgrade().is_none_or(is_over));
        let Some(store) = store else { return Ok(()) };
        let synced = writer::sync(py, &store);
        writer::let_go(py, store);
        Ok(synced?)
    }
}

#[pymethods]
impl Handle {
    /// Ends every transaction without committing, makes deferred commits durable and closes the file.
    fn close(&self, py: Python<'_>) -> Result<()> {
        self.is_closed.store(true, Relaxed);
        if let Some(writer) = self.writer() {
            writer.abort(py)?;
        }
        let Some(File::Store(store)) = lock(&self.file).take() else { return Ok(()) };
        let owes_a_sync = lock(&self.pending_sync).take().is_some() || self.is_deferred;
        if owes_a_sync && self.writer().is_some() {
            // This is a signal handler, and the call that it interrupted has the writer lock.
            *lock(&self.pending_sync) = Some(store);
            return Ok(());
        }
        Ok(writer::close(py, store, owes_a_sync)?)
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
        self.writer().is_some()
    }

    /// The data format, recorded map size and last page of an LMDB file.
    #[pyo3(name = "_lmdb_header")]
    fn lmdb_header(&self) -> Result<Option<(u32, u64, u64)>> {
        Ok(match self.view()? {
            View::Store(..) => None,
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
            File::Store(store) if self.writer().is_some_and(|txn| txn.turns.began_here()) => {
                *lock(&self.pending_sync) = Some(store);
                Ok(())
            }
            File::Store(store) => {
                writer::sync(py, &store)?;
                Ok(self.rollback.give(py, &store, Occasion::Write)?)
            }
            File::Lmdb(_) => Ok(()),
        }
    }
}
