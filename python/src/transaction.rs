//! A write transaction that Python threads may share.
//!
//! Calls take turns. A thread gives up the GIL while it waits for its turn, because the thread
//! whose turn it is may need the GIL to finish.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::{mem, process, ptr};

use chunkwell::{Durability, WriteTxn};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use crate::errors::{ClosedError, OrRaise, TransactionError};
use crate::writer::Held;

pub(crate) struct Transaction {
    state: Mutex<State>,
    /// The thread whose turn it is, or zero.
    user: AtomicUsize,
    process: u32,
    durability: Durability,
}

enum State {
    Open(Box<WriteTxn>, Held),
    /// Aborted because a write stopped half-way.
    Failed,
    Ended,
}

/// One thread's turn with the transaction.
pub(crate) struct Turn<'a> {
    state: MutexGuard<'a, State>,
    user: &'a AtomicUsize,
}

impl Transaction {
    pub(crate) fn new((txn, held): (WriteTxn, Held), durability: Durability) -> Self {
        let state = Mutex::new(State::Open(Box::new(txn), held));
        Self { state, user: AtomicUsize::new(0), process: process::id(), durability }
    }

    pub(crate) fn turn(&self, py: Python<'_>) -> PyResult<Turn<'_>> {
        let locked = match self.state.try_lock() {
            Ok(state) => Ok(state),
            Err(TryLockError::Poisoned(poisoned)) => Err(poisoned),
            Err(TryLockError::WouldBlock) => {
                self.refuse_endless_wait()?;
                self.state.lock_py_attached(py)
            }
        };
        let state = locked.unwrap_or_else(|poisoned: PoisonError<MutexGuard<'_, State>>| {
            self.state.clear_poison();
            let mut state = poisoned.into_inner();
            *state = State::Failed;
            state
        });
        self.user.store(this_thread(), Relaxed);
        Ok(Turn { state, user: &self.user })
    }

    fn refuse_endless_wait(&self) -> PyResult<()> {
        let message = if self.process != process::id() {
            "a forked child cannot use its parent's write transaction; begin one in the child"
        } else if self.user.load(Relaxed) == this_thread() {
            "a write transaction cannot be used from inside one of its own calls"
        } else {
            return Ok(());
        };
        Err(TransactionError::new_err(message))
    }

    pub(crate) fn commit(&self, py: Python<'_>) -> PyResult<()> {
        let state = mem::replace(&mut *self.turn(py)?.state, State::Ended);
        match state {
            State::Open(txn, _held) => py.detach(|| txn.commit_with(self.durability)).or_raise(),
            over => Err(over.refusal()),
        }
    }

    /// Discards the changes. After a failure, later calls raise, and so does the commit.
    pub(crate) fn abort(&self, py: Python<'_>, failed: bool) -> PyResult<()> {
        let next = if failed { State::Failed } else { State::Ended };
        let state = mem::replace(&mut *self.turn(py)?.state, next);
        py.detach(|| drop(state));
        Ok(())
    }

    pub(crate) fn has_ended(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(matches!(*self.turn(py)?.state, State::Ended))
    }
}

impl State {
    fn refusal(&self) -> PyErr {
        match self {
            Self::Failed => TransactionError::new_err(
                "the transaction was aborted because a write in it stopped half-way; begin a new one",
            ),
            _ => {
                ClosedError::new_err("the transaction has ended; use the store, or begin a new one")
            }
        }
    }
}

impl Turn<'_> {
    pub(crate) fn txn(&mut self) -> PyResult<&mut WriteTxn> {
        match &mut *self.state {
            State::Open(txn, _) => Ok(txn),
            over => Err(over.refusal()),
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.user.store(0, Relaxed);
    }
}

/// A number that no other running thread has, and that is not zero.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}
