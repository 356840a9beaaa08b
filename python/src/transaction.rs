//! A write transaction that Python threads and signal handlers may share.
//!
//! Calls take turns. Aborting needs no turn, so that nothing can keep the writer lock held: a
//! transaction that is aborted during a call is dropped when that call returns.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

use crate::errors::{ClosedError, TransactionError};
use crate::interrupt::lock;
use crate::turns::{Purpose, Turns};

const OPEN: u8 = 0;
/// Aborted because a write stopped half-way. Later calls raise, and so does the commit.
const FAILED: u8 = 1;
const ENDED: u8 = 2;

/// Shares `T`, which aborts when it is dropped.
pub(crate) struct SharedTxn<T> {
    pub(crate) turns: Arc<Turns>,
    /// Locked only by the thread whose call it is. Between calls it is empty unless `OPEN`.
    txn: Mutex<Option<T>>,
    status: AtomicU8,
}

/// The transaction for the length of a call.
struct Borrowed<'a, T> {
    txn: MutexGuard<'a, Option<T>>,
    status: &'a AtomicU8,
}

impl<T: Send> SharedTxn<T> {
    pub(crate) fn new(txn: T) -> Self {
        Self { turns: Arc::new(Turns::new()), txn: Mutex::new(Some(txn)), status: OPEN.into() }
    }

    #[inline]
    pub(crate) fn call<R, E: From<PyErr>>(
        &self,
        py: Python<'_>,
        purpose: Purpose,
        call: impl FnOnce(&mut T) -> Result<R, E>,
    ) -> Result<R, E> {
        let _turn = self.turns.call(py, purpose)?;
        let mut borrowed = Borrowed { txn: lock(&self.txn), status: &self.status };
        call(borrowed.txn.as_mut().ok_or_else(|| refusal(self.status.load(Relaxed)))?)
    }

    /// Ends the transaction with `commit`, which runs without the GIL.
    pub(crate) fn commit<R: Send>(
        &self,
        py: Python<'_>,
        commit: impl FnOnce(T) -> R + Send,
    ) -> PyResult<R> {
        let _turn = self.turns.outermost_call(py)?;
        let status = self.status.swap(ENDED, Relaxed);
        let txn = lock(&self.txn).take().ok_or_else(|| refusal(status))?;
        Ok(py.detach(|| commit(txn)))
    }

    /// Discards the changes. It fails only if a signal ends its wait for another thread's call.
    pub(crate) fn abort(&self, py: Python<'_>) -> PyResult<()> {
        self.status.store(ENDED, Relaxed);
        self.discard(py)
    }

    /// The same after a write that stopped half-way.
    pub(crate) fn fail(&self, py: Python<'_>) -> PyResult<()> {
        self.status.fetch_max(FAILED, Relaxed);
        self.discard(py)
    }

    fn discard(&self, py: Python<'_>) -> PyResult<()> {
        while self.turns.is_in_foreign_call() {
            py.detach(|| thread::sleep(Duration::from_millis(1)));
            py.check_signals()?;
        }
        let txn = if self.turns.is_in_call() { None } else { lock(&self.txn).take() };
        if let Some(txn) = txn {
            py.detach(|| drop(txn));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.status.load(Relaxed) == ENDED
    }

    /// Whether the writer lock has been given up, which waits for a running call.
    pub(crate) fn is_gone(&self) -> bool {
        self.status.load(Relaxed) != OPEN && !self.turns.is_in_call()
    }
}

impl<T> Drop for Borrowed<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if thread::panicking() {
            self.status.fetch_max(FAILED, Relaxed);
        }
        if self.status.load(Relaxed) != OPEN {
            *self.txn = None;
        }
    }
}

#[cold]
fn refusal(status: u8) -> PyErr {
    match status {
        FAILED => TransactionError::new_err(
            "the transaction was aborted because a write in it stopped half-way; begin a new one",
        ),
        _ => ClosedError::new_err("the transaction has ended; use the store, or begin a new one"),
    }
}
