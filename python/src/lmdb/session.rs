//! What a transaction holds until it ends: a view, or a store's writer.
//!
//! Threads may share either. A view is taken out of its lock before it is read, so readers run side
//! by side; a writer's lock is held for the whole call, and waited for without the GIL.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use super::failure::{Failure, Result};
use super::tree::View;
use super::writer::Writer;

/// Takes a lock that is only ever held with the GIL, and so is never found taken, even after a fork.
#[inline]
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) enum Session {
    Read(Mutex<Option<Arc<View>>>),
    Write(Arc<WriterSlot>),
}

pub(super) struct WriterSlot {
    writer: Mutex<Option<Writer>>,
    process: u32,
}

impl WriterSlot {
    pub(super) fn new(writer: Writer) -> Self {
        Self { writer: Mutex::new(Some(writer)), process: std::process::id() }
    }

    pub(super) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub(super) fn lock(&self, py: Python<'_>) -> Result<MutexGuard<'_, Option<Writer>>> {
        if let Ok(guard) = self.writer.try_lock() {
            return Ok(guard);
        }
        // The thread that holds the lock does not exist in a forked child.
        if self.is_inherited() {
            let what = "a forked child cannot use its parent's write transaction";
            return Err(Failure::new("BadTxnError", what));
        }
        self.writer.lock_py_attached(py).map_err(|_| {
            Failure::new("BadTxnError", "an earlier call on this transaction panicked; abort it")
        })
    }

    pub(super) fn abort(&self, py: Python<'_>) {
        self.writer.clear_poison();
        if let Some(writer) = self.lock(py).ok().and_then(|mut writer| writer.take()) {
            py.detach(|| drop(writer));
        }
    }
}
