//! Waits for a store's one writer, without the GIL and in a way that Ctrl-C can end.

use std::time::Duration;

use chunkwell::{ErrorKind, Store, WriteTxn};
use pyo3::prelude::*;

use crate::interrupt::interruptible;

/// Begins a write transaction. `timeout` bounds the wait for another writer.
pub(crate) fn begin(
    py: Python<'_>,
    store: &Store,
    timeout: Option<Duration>,
) -> PyResult<WriteTxn> {
    with_txn(py, store, timeout, Ok)
}

/// Begins a write transaction and gives it to `work`, before the GIL is taken again.
pub(crate) fn with_txn<T: Send>(
    py: Python<'_>,
    store: &Store,
    timeout: Option<Duration>,
    work: impl FnOnce(WriteTxn) -> chunkwell::Result<T> + Send,
) -> PyResult<T> {
    interruptible(py, |interrupt| work(store.write_with(timeout, || interrupt.check())?))
}

/// Makes every deferred commit durable.
pub(crate) fn sync(py: Python<'_>, store: &Store) -> PyResult<()> {
    interruptible(py, |interrupt| store.sync_with(|| interrupt.check()))
}

/// Closes a handle, and with `syncs_all` also syncs what other handles have committed. If this
/// thread is writing to the same file, the handle closes when that transaction ends.
pub(crate) fn close(py: Python<'_>, store: Store, syncs_all: bool) -> PyResult<()> {
    interruptible(py, |interrupt| {
        let synced = if syncs_all { store.sync_with(|| interrupt.check()) } else { Ok(()) };
        match synced {
            Err(error) if error.kind() != ErrorKind::Deadlock => Err(error),
            _ => store.close_with(|| interrupt.check()),
        }
    })
}

/// Drops a handle, which waits at most a second for another writer and reports no failure.
pub(crate) fn let_go(py: Python<'_>, store: Store) {
    py.detach(|| drop(store));
}
