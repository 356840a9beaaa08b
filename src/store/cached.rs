//! A value that threads share for as long as it is fresh.

use crate::Result;
use crate::os::sync::{Mutex, take_inherited};

/// The lock is never held while a value is made or dropped, since both take system calls.
pub(super) struct Cached<T>(Mutex<Option<T>>);

impl<T: Clone> Cached<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// The cached value if it is fresh, or else a new one, which replaces it.
    #[inline]
    pub(super) fn get(
        &self,
        is_fresh: impl FnOnce(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let cached = self.0.lock().clone();
        if let Some(fresh) = cached.filter(is_fresh) {
            return Ok(fresh);
        }
        // The stale value goes first, as it may hold the address space that the new one needs.
        self.clear();
        let new = make()?;
        let replaced = self.0.lock().replace(new.clone());
        drop(replaced);
        Ok(new)
    }

    pub(super) fn clear(&self) {
        let cached = self.0.lock().take();
        drop(cached);
    }

    /// A forked child's cache, which holds what `adopt` makes of the parent's value.
    pub(super) fn inherit(&self, adopt: impl FnOnce(T) -> Option<T>) -> Self {
        Self(Mutex::new(take_inherited(&self.0).and_then(adopt)))
    }
}
