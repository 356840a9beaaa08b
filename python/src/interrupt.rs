//! Lets Ctrl-C stop long work that runs without the GIL.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use chunkwell::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::errors::OrRaise;

/// How long a signal may go unnoticed. Each look may have to wait for the GIL.
pub(crate) const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs Python's signal handlers now and then, and keeps the exception that one raises.
pub(crate) struct Interrupt(Mutex<State>);

#[derive(Default)]
struct State {
    last_look: Option<Instant>,
    raised: Option<PyErr>,
}

impl Interrupt {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Fails once a signal handler has raised. Call it often, on the thread that Python called.
    pub(crate) fn check(&self) -> chunkwell::Result<()> {
        if lock(&self.0).last_look.get_or_insert_with(Instant::now).elapsed() < SIGNAL_INTERVAL {
            return Ok(());
        }
        let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
        let mut state = lock(&self.0);
        state.last_look = None;
        state.raised = state.raised.take().or(raised);
        match state.raised {
            Some(_) => Err(Error::new(ErrorKind::Interrupted, "interrupted")),
            None => Ok(()),
        }
    }

    /// The work's result, or the exception that stopped it.
    pub(crate) fn finish<T>(self, result: chunkwell::Result<T>) -> PyResult<T> {
        lock(&self.0).raised.take().map_or_else(|| result.or_raise(), Err)
    }
}

/// Runs `work` without the GIL. An exception from a signal handler takes the place of its result.
pub(crate) fn interruptible<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Interrupt) -> chunkwell::Result<T> + Send,
) -> PyResult<T> {
    let interrupt = Interrupt::new();
    let outcome = py.detach(|| work(&interrupt));
    interrupt.finish(outcome)
}

/// Locks a mutex whose data no panic can leave half-changed.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, and lets other threads run meanwhile if it is `slow`.
///
/// Taking the GIL back can cost a whole switch interval, which quick work must not risk.
#[inline]
pub(crate) fn detach_if<T: Send>(py: Python<'_>, slow: bool, work: impl FnOnce() -> T + Send) -> T {
    if slow { py.detach(work) } else { work() }
}
