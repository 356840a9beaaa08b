//! Surviving `fork`: telling a child from its parent, and giving the child state of its own.
//!
//! A child inherits mutexes that threads of the parent held, and those threads do not come along.
//! So nothing with a lock in it is used across a fork; the child makes its own at a new address.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::sys;

/// Tells a process from its ancestors, without a system call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Process(u64);

impl Process {
    pub(crate) fn current() -> Self {
        sys::watch_forks();
        Self(sys::fork_depth())
    }

    /// One more than the parent's, and zero in a process that was not forked.
    pub(crate) fn depth(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.0 == sys::fork_depth()
    }
}

/// A value that a forked child replaces on first use. The parent's copy is leaked there, because
/// it may be locked, half changed or still borrowed.
pub(crate) struct PerProcess<T> {
    current: AtomicPtr<(Process, T)>,
    owns: PhantomData<T>,
}

impl<T: Send + Sync> PerProcess<T> {
    pub(crate) fn new(value: T) -> Self {
        let boxed = Box::new((Process::current(), value));
        Self { current: AtomicPtr::new(Box::into_raw(boxed)), owns: PhantomData }
    }

    /// This process's value. In a new child, `inherit` makes it from the parent's.
    #[inline]
    pub(crate) fn get(&self, inherit: impl Fn(&T) -> T) -> &T {
        loop {
            let pointer = self.current.load(Ordering::Acquire);
            // SAFETY: a pointer that was ever published is freed only when `self` is dropped.
            let (process, value) = unsafe { &*pointer };
            if process.is_current() {
                return value;
            }
            self.replace(pointer, inherit(value));
        }
    }

    #[cold]
    fn replace(&self, old: *mut (Process, T), value: T) {
        let new = Box::into_raw(Box::new((Process::current(), value)));
        if self.current.compare_exchange(old, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: another thread won, so `new` was never published and is still ours.
            drop(unsafe { Box::from_raw(new) });
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `Box::into_raw`, and `&mut self` rules out borrows of it.
        let boxed = unsafe { Box::from_raw(*self.current.get_mut()) };
        if !boxed.0.is_current() {
            std::mem::forget(boxed);
        }
    }
}
