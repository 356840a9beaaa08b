//! Waits for a store's one writer, in a way that Ctrl-C can end and that never waits for itself.

use std::cell::RefCell;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{fs, process};

use chunkwell::{ErrorKind, Store, WriteTxn};
use pyo3::prelude::*;

use crate::errors::{OrRaise, TransactionError};
use crate::interrupt::{PATIENCE, lock};

thread_local! {
    /// The write transactions that this thread began. Whichever thread ends one drops its `Held`.
    static BEGUN: RefCell<Vec<Weak<Claim>>> = const { RefCell::new(Vec::new()) };
}

/// Marks the thread that began a write transaction as its holder, until it is dropped.
pub(crate) struct Held {
    _claim: Arc<Claim>,
}

struct Claim {
    store: Store,
    process: u32,
    /// Handles that were closed meanwhile. Dropping them finishes that.
    closing: Mutex<Vec<Store>>,
}

/// Begins a write transaction. `timeout` bounds the wait for another writer.
pub(crate) fn begin(
    py: Python<'_>,
    store: &Store,
    timeout: Option<Duration>,
) -> PyResult<(WriteTxn, Held)> {
    let txn = match py.detach(|| store.try_write()).or_raise()? {
        Some(txn) => txn,
        None => wait(py, store, timeout, |patience| store.write_timeout(patience))?,
    };
    let claim =
        Arc::new(Claim { store: store.clone(), process: process::id(), closing: Mutex::default() });
    BEGUN.with_borrow_mut(|begun| {
        begun.retain(|claim| claim.strong_count() > 0);
        begun.push(Arc::downgrade(&claim));
    });
    Ok((txn, Held { _claim: claim }))
}

/// Makes every deferred commit durable.
pub(crate) fn sync(py: Python<'_>, store: &Store) -> PyResult<()> {
    match py.detach(|| store.sync_timeout(Duration::ZERO)) {
        Err(error) if error.kind() == ErrorKind::Busy => {
            wait(py, store, None, |patience| store.sync_timeout(patience))
        }
        outcome => outcome.or_raise(),
    }
}

/// Closes a handle, which may have made `deferred` commits. If this thread is writing to the same
/// file, that happens when its transaction ends.
pub(crate) fn close(py: Python<'_>, store: Store, deferred: bool) -> PyResult<()> {
    if let Some(claim) = claim_on(&store) {
        lock(&claim.closing).push(store);
        return Ok(());
    }
    if deferred {
        sync(py, &store)?;
    }
    py.detach(|| store.close()).or_raise()
}

/// Drops a handle, which waits at most a second for another writer and reports no failure.
pub(crate) fn let_go(py: Python<'_>, store: Store) {
    match claim_on(&store) {
        Some(claim) => lock(&claim.closing).push(store),
        None => py.detach(|| drop(store)),
    }
}

/// Repeats `attempt`, with a short time to wait, for as long as another writer is busy.
pub(crate) fn wait<T: Send>(
    py: Python<'_>,
    store: &Store,
    timeout: Option<Duration>,
    attempt: impl Fn(Duration) -> chunkwell::Result<T> + Sync,
) -> PyResult<T> {
    if claim_on(store).is_some() {
        return Err(TransactionError::new_err(
            "this thread already has a write transaction on the store and would wait for itself; \
             write through that transaction (txn[key], txn.arrays[name]) or end it first",
        ));
    }
    let began = Instant::now();
    loop {
        let left = timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(began.elapsed()));
        match py.detach(|| attempt(left.min(PATIENCE))) {
            Err(error) if error.kind() == ErrorKind::Busy && left > PATIENCE => {
                py.check_signals()?;
            }
            outcome => return outcome.or_raise(),
        }
    }
}

/// This thread's write transaction on the same file, through any handle.
fn claim_on(store: &Store) -> Option<Arc<Claim>> {
    BEGUN.with_borrow(|begun| {
        begun.iter().filter_map(Weak::upgrade).find(|claim| {
            claim.process == process::id()
                && claim.store.id() == store.id()
                && !differ(claim.store.path(), store.path())
        })
    })
}

/// Whether two paths are known to be different files. A copy of a store has the same id.
fn differ(a: &Path, b: &Path) -> bool {
    #[cfg(unix)]
    let identity = |path: &Path| {
        use std::os::unix::fs::MetadataExt;
        fs::metadata(path).map(|file| (file.dev(), file.ino()))
    };
    #[cfg(not(unix))]
    let identity = |path: &Path| fs::canonicalize(path);
    matches!((identity(a), identity(b)), (Ok(a), Ok(b)) if a != b)
}
