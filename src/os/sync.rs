//! The locks and atomics that threads share: `parking_lot`'s, or loom's under `--cfg chunkwell_loom`.
//!
//! Loom cannot see `parking_lot` and would pass any test of it, so shared state uses only these names.

#[cfg(not(chunkwell_loom))]
mod real {
    use std::time::Instant;

    pub(crate) use parking_lot::{Mutex, MutexGuard};

    #[derive(Default)]
    pub(crate) struct Condvar(parking_lot::Condvar);

    impl Condvar {
        pub(crate) fn wait<'a, T>(
            &self,
            mut guard: MutexGuard<'a, T>,
            deadline: Option<Instant>,
        ) -> MutexGuard<'a, T> {
            match deadline {
                Some(deadline) => drop(self.0.wait_until(&mut guard, deadline)),
                None => self.0.wait(&mut guard),
            }
            guard
        }

        pub(crate) fn notify_one(&self) {
            self.0.notify_one();
        }
    }

    pub(crate) use std::sync::atomic::AtomicU64;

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
    use std::time::Instant;

    pub(crate) use loom::sync::MutexGuard;
    pub(crate) use loom::sync::atomic::AtomicU64;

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

    #[derive(Default)]
    pub(crate) struct Condvar(loom::sync::Condvar);

    impl Condvar {
        /// Loom has no clock, so a deadline never wakes a waiter.
        pub(crate) fn wait<'a, T>(
            &self,
            guard: MutexGuard<'a, T>,
            _deadline: Option<Instant>,
        ) -> MutexGuard<'a, T> {
            self.0.wait(guard).unwrap_or_else(PoisonError::into_inner)
        }

        pub(crate) fn notify_one(&self) {
            self.0.notify_one();
        }
    }

    /// At most eight words, since loom tracks each one and collisions are what it should explore.
    pub(crate) fn zeroed_words(len: usize) -> Option<Box<[AtomicU64]>> {
        Some((0..len.min(8)).map(|_| AtomicU64::new(0)).collect())
    }
}

pub(crate) use real::{AtomicU64, Condvar, Mutex, zeroed_words};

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
