//! The locks and atomics that threads share, which become loom's under `--cfg chunkwell_loom`.
//!
//! Loom cannot see `parking_lot` and would pass any test of it, so shared state uses only these names.
//!
//! `parking_lot` queues all of a process's waiting threads in one table. A forked child inherits
//! that table with the parent's waiters in it, and reuses their memory for its own threads, which
//! then hang. So no thread of a child ever waits there.

use std::sync::OnceLock;

use super::fork::PerProcess;

#[cfg(not(chunkwell_loom))]
mod real {
    pub(crate) use std::sync::atomic::AtomicU64;
    pub(crate) use std::sync::{Condvar, Mutex as WaitMutex};

    use parking_lot::MutexGuard;

    use crate::os::Process;

    /// A lock that is held only for moments. Long waits are for [`WaitMutex`] and [`Condvar`].
    #[derive(Default)]
    pub(crate) struct Mutex<T>(parking_lot::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(parking_lot::Mutex::new(value))
        }

        #[inline]
        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.try_lock().unwrap_or_else(|| self.wait())
        }

        #[inline]
        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock()
        }

        #[cold]
        fn wait(&self) -> MutexGuard<'_, T> {
            if Process::current().depth() == 0 {
                return self.0.lock();
            }
            let backoff = crossbeam::utils::Backoff::new();
            loop {
                match self.try_lock() {
                    Some(guard) => return guard,
                    None if backoff.is_completed() => {
                        std::thread::sleep(std::time::Duration::from_micros(50));
                    }
                    None => backoff.snooze(),
                }
            }
        }
    }

    /// Zeroed words whose pages cost nothing until they are touched, or `None` if memory is short.
    pub(crate) fn zeroed_words(len: usize) -> Option<Box<[AtomicU64]>> {
        let words = Box::into_raw(bytemuck::try_zeroed_slice_box::<u64>(len).ok()?);
        const { assert!(align_of::<u64>() == align_of::<AtomicU64>()) };
        // SAFETY: `AtomicU64` has the size and bit validity of `u64`, and here its alignment too.
        Some(unsafe { Box::from_raw(words as *mut [AtomicU64]) })
    }
}

#[cfg(chunkwell_loom)]
mod real {
    use std::sync::PoisonError;

    use loom::sync::MutexGuard;
    pub(crate) use loom::sync::atomic::AtomicU64;
    pub(crate) use loom::sync::{Condvar, Mutex as WaitMutex};

    #[derive(Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap_or_else(PoisonError::into_inner)
        }

        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }

    /// At most eight words, since loom tracks each one and collisions are what it should explore.
    pub(crate) fn zeroed_words(len: usize) -> Option<Box<[AtomicU64]>> {
        Some((0..len.min(8)).map(|_| AtomicU64::new(0)).collect())
    }
}

pub(crate) use real::{AtomicU64, Condvar, Mutex, WaitMutex, zeroed_words};

/// Empties a mutex inherited through `fork`, unless a thread of the parent held it.
///
/// It stays locked for good: unlocking could look for waiters that exist only in the parent.
pub(crate) fn take_inherited<T: Default>(mutex: &Mutex<T>) -> T {
    mutex.try_lock().map_or_else(T::default, |mut guard| {
        let value = std::mem::take(&mut *guard);
        std::mem::forget(guard);
        value
    })
}

/// A static that each process makes for itself, on first use.
pub(crate) struct ProcessLocal<T>(OnceLock<PerProcess<T>>);

impl<T: Send + Sync> ProcessLocal<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn get(&self, make: impl Fn() -> T) -> &T {
        once(&self.0, || PerProcess::new(make())).get(|_| make())
    }
}

/// As `get_or_init`, but the value is made outside the cell's lock, which a fork could catch held.
pub(crate) fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = make();
        cell.get_or_init(|| value)
    })
}
