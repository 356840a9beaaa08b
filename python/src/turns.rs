//! The lock by which Python threads take turns with a write transaction.
//!
//! A thread has it for one native *call*, or *holds* it across several. Waiters are served in order,
//! release the GIL and notice Ctrl-C. The fields change only under the GIL.
//!
//! A holder may run the program's own code, such as an iterator or a Dask graph, which in turn waits
//! for a thread that needs the transaction. So a hold under which no call is made for about a second
//! has *stalled*: it lets reads pass from then on, and ends if it is revocable.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Thread, ThreadId};
use std::{process, ptr};

use pyo3::prelude::*;

use crate::errors::TransactionError;
use crate::interrupt::{SIGNAL_INTERVAL, lock};

/// A hold has stalled once a waiter has woken this often without seeing a call.
const STALL_WAKEUPS: u32 = 20;
const NOBODY: usize = 0;

/// What a thread wants its turn for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Read,
    Write,
}

#[derive(Default)]
pub(crate) struct Turns {
    /// The thread that is inside a native call, and how many calls have ended.
    caller: AtomicUsize,
    calls: AtomicUsize,
    /// The thread that holds the lock across calls, and how many holds it has nested.
    holder: AtomicUsize,
    depth: AtomicUsize,
    is_revocable: AtomicBool,
    has_stalled: AtomicBool,
    queue: Mutex<VecDeque<Waiter>>,
    has_waiters: AtomicBool,
    /// Who began the transaction.
    process: u32,
    thread: Option<ThreadId>,
}

struct Waiter {
    id: usize,
    thread: Thread,
    purpose: Purpose,
}

/// The turn of one native call.
pub(crate) struct Call<'a>(&'a Turns);

/// Keeps other threads out until it is dropped. Its own thread may make calls, and nest holds.
pub(crate) struct Hold<P: Deref<Target = Turns>> {
    turns: P,
    thread: usize,
}

impl Turns {
    pub(crate) fn new() -> Self {
        Self { process: process::id(), thread: Some(thread::current().id()), ..Self::default() }
    }

    #[inline]
    pub(crate) fn call(&self, py: Python<'_>, purpose: Purpose) -> PyResult<Call<'_>> {
        self.caller.store(self.enter(py, purpose)?, Relaxed);
        Ok(Call(self))
    }

    /// The turn of a call that must not fall between the steps of another, as from a signal handler.
    pub(crate) fn outermost_call(&self, py: Python<'_>) -> PyResult<Call<'_>> {
        if self.holder.load(Relaxed) == this_thread() {
            return Err(reentered());
        }
        self.call(py, Purpose::Write)
    }

    pub(crate) fn is_in_call(&self) -> bool {
        self.caller.load(Relaxed) != NOBODY
    }

    /// Whether a call is running that this thread can wait for.
    pub(crate) fn is_in_foreign_call(&self) -> bool {
        self.is_in_call() && self.caller.load(Relaxed) != this_thread() && !self.is_inherited()
    }

    pub(crate) fn began_here(&self) -> bool {
        self.thread == Some(thread::current().id())
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.process != process::id()
    }

    /// Returns this thread's id once it may go ahead.
    #[inline]
    fn enter(&self, py: Python<'_>, purpose: Purpose) -> PyResult<usize> {
        let (id, holder) = (this_thread(), self.holder.load(Relaxed));
        let is_free = holder == NOBODY && !self.has_waiters.load(Relaxed);
        if self.is_in_call() || !(is_free || holder == id) {
            self.wait(py, id, purpose)?;
        }
        Ok(id)
    }

    #[cold]
    fn wait(&self, py: Python<'_>, id: usize, purpose: Purpose) -> PyResult<()> {
        if self.is_inherited() {
            return Err(TransactionError::new_err(
                "a forked child cannot use its parent's write transaction; begin one in the child",
            ));
        }
        if self.caller.load(Relaxed) == id {
            return Err(reentered());
        }
        lock(&self.queue).push_back(Waiter { id, thread: thread::current(), purpose });
        self.has_waiters.store(true, Relaxed);
        let outcome = self.wait_in_queue(py, id);
        let mut queue = lock(&self.queue);
        // A signal handler may have queued the thread again, and has left by now.
        if let Some(place) = queue.iter().rposition(|waiter| waiter.id == id) {
            queue.remove(place);
        }
        self.has_waiters.store(!queue.is_empty(), Relaxed);
        drop(queue);
        outcome.inspect_err(|_| self.wake_next())
    }

    fn wait_in_queue(&self, py: Python<'_>, id: usize) -> PyResult<()> {
        let (mut seen, mut idle_wakeups) = (self.calls.load(Relaxed), 0);
        while self.next(&lock(&self.queue)).is_none_or(|waiter| waiter.id != id) {
            py.detach(|| thread::park_timeout(SIGNAL_INTERVAL));
            py.check_signals()?;
            let calls = self.calls.load(Relaxed);
            idle_wakeups = if calls == seen && !self.is_in_call() { idle_wakeups + 1 } else { 0 };
            seen = calls;
            if idle_wakeups >= STALL_WAKEUPS {
                self.has_stalled.store(true, Relaxed);
                if self.is_revocable.load(Relaxed) && self.depth.load(Relaxed) == 1 {
                    self.leave_hold();
                }
            }
        }
        Ok(())
    }

    /// The waiter that may go ahead now.
    fn next<'q>(&self, queue: &'q VecDeque<Waiter>) -> Option<&'q Waiter> {
        let passes =
            |waiter: &&Waiter| waiter.purpose == Purpose::Read && self.has_stalled.load(Relaxed);
        match self.holder.load(Relaxed) {
            _ if self.is_in_call() => None,
            NOBODY => queue.front(),
            holder => (queue.iter().find(|waiter| waiter.id == holder))
                .or_else(|| queue.iter().find(passes)),
        }
    }

    #[inline]
    fn wake_next(&self) {
        if self.has_waiters.load(Relaxed)
            && let Some(waiter) = self.next(&lock(&self.queue))
        {
            waiter.thread.unpark();
        }
    }

    #[inline]
    fn leave_hold(&self) {
        let depth = self.depth.load(Relaxed) - 1;
        self.depth.store(depth, Relaxed);
        if depth == 0 {
            self.holder.store(NOBODY, Relaxed);
            self.wake_next();
        }
    }
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        let turns = self.0;
        turns.caller.store(NOBODY, Relaxed);
        turns.calls.store(turns.calls.load(Relaxed).wrapping_add(1), Relaxed);
        turns.wake_next();
    }
}

impl<P: Deref<Target = Turns>> Hold<P> {
    /// A `revocable` hold suits steps that do no harm if others write between them.
    #[inline]
    pub(crate) fn new(py: Python<'_>, turns: P, revocable: bool) -> PyResult<Self> {
        let thread = turns.enter(py, Purpose::Write)?;
        let depth = turns.depth.load(Relaxed);
        if depth == 0 {
            turns.holder.store(thread, Relaxed);
            turns.is_revocable.store(revocable, Relaxed);
            turns.has_stalled.store(false, Relaxed);
        }
        turns.depth.store(depth + 1, Relaxed);
        Ok(Self { turns, thread })
    }
}

impl<P: Deref<Target = Turns>> Drop for Hold<P> {
    #[inline]
    fn drop(&mut self) {
        if self.turns.holder.load(Relaxed) == self.thread {
            self.turns.leave_hold();
        }
    }
}

#[cold]
fn reentered() -> PyErr {
    TransactionError::new_err("a write transaction cannot be used from inside one of its own calls")
}

/// A number that no other running thread has, and that is not [`NOBODY`].
#[inline]
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}
