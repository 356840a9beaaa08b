//! The parts of a composed dataset, and the bound on how many shards a process keeps open.
//!
//! All shards of the process share one allowance of descriptors. Past it, those that have not been
//! read for longest are closed, unless they are being read. No lock is held over a system call.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use crate::Result;
use crate::os::sync::{Mutex, once, take_inherited};
use crate::os::{self, PerProcess};

/// An open store has about three maps, of the 65,530 that Linux allows a process.
const MOST_DESCRIPTORS: u64 = 4096;

/// The descriptors that open shards have, and how many they may have.
static DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);
static ALLOWANCE: AtomicUsize = AtomicUsize::new(usize::MAX);

pub(super) enum Part<D> {
    Held(D),
    Shard(Arc<Shard<D>>),
}

/// Opens a shard at the same commit each time, and says how many descriptors that takes.
type Opener<D> = Box<dyn Fn() -> Result<(D, usize)> + Send + Sync>;

pub(super) struct Shard<D> {
    opener: Opener<D>,
    open: PerProcess<Mutex<Option<Arc<Open<D>>>>>,
    was_read: AtomicBool,
}

pub(super) struct Open<D> {
    data: D,
    descriptors: usize,
}

impl<D> Drop for Open<D> {
    fn drop(&mut self) {
        DESCRIPTORS.fetch_sub(self.descriptors, Relaxed);
    }
}

/// A part that stays open for as long as this is held.
pub(super) enum Lease<'a, D> {
    Held(&'a D),
    Shard(Arc<Open<D>>),
}

impl<D> Deref for Lease<'_, D> {
    type Target = D;

    #[inline]
    fn deref(&self) -> &D {
        match self {
            Self::Held(data) => data,
            Self::Shard(open) => &open.data,
        }
    }
}

/// Whether more shards are being read than the allowance has room for.
#[inline]
pub(super) fn is_overdrawn() -> bool {
    DESCRIPTORS.load(Relaxed) > ALLOWANCE.load(Relaxed)
}

impl<D: Send + Sync + 'static> Part<D> {
    pub(super) fn shard(opener: Opener<D>) -> Self {
        let open = PerProcess::new(Mutex::default());
        Self::Shard(Arc::new(Shard { opener, open, was_read: AtomicBool::new(false) }))
    }

    #[inline]
    pub(super) fn lease_if_open(&self) -> Option<Lease<'_, D>> {
        match self {
            Self::Held(data) => Some(Lease::Held(data)),
            Self::Shard(shard) => {
                shard.was_read.store(true, Relaxed);
                shard.slot().lock().clone().map(Lease::Shard)
            }
        }
    }

    pub(super) fn lease(&self) -> Result<Lease<'_, D>> {
        match self {
            Self::Held(data) => Ok(Lease::Held(data)),
            Self::Shard(shard) => {
                self.lease_if_open().map_or_else(|| shard.reopen().map(Lease::Shard), Ok)
            }
        }
    }
}

impl<D: Send + Sync + 'static> Shard<D> {
    #[inline]
    fn slot(&self) -> &Mutex<Option<Arc<Open<D>>>> {
        self.open.get(|parent| Mutex::new(take_inherited(parent)))
    }

    fn reopen(self: &Arc<Self>) -> Result<Arc<Open<D>>> {
        let (data, descriptors) = (self.opener)()?;
        DESCRIPTORS.fetch_add(descriptors, Relaxed);
        let opened = Arc::new(Open { data, descriptors });
        // Another thread may have been quicker.
        let kept = self.slot().lock().get_or_insert_with(|| opened.clone()).clone();
        if Arc::ptr_eq(&kept, &opened) {
            self.was_read.store(false, Relaxed);
            admit(Arc::downgrade(self) as Weak<dyn Close>);
        }
        Ok(kept)
    }
}

trait Close: Send + Sync {
    /// Closes the shard, unless it is being read or has been since the last call.
    fn close_if_idle(&self) -> bool;
}

impl<D: Send + Sync + 'static> Close for Shard<D> {
    fn close_if_idle(&self) -> bool {
        let is_idle = |open: &mut Arc<Open<D>>| Arc::strong_count(open) == 1;
        !self.was_read.swap(false, Relaxed) && {
            let closed = self.slot().lock().take_if(is_idle);
            closed.is_some()
        }
    }
}

/// Counts a shard among the open ones, and closes others to make room for it.
fn admit(shard: Weak<dyn Close>) {
    type Queue = VecDeque<Weak<dyn Close>>;
    static OPEN: OnceLock<PerProcess<Mutex<Queue>>> = OnceLock::new();
    let open = once(&OPEN, || PerProcess::new(Mutex::default()));
    let open = open.get(|parent| Mutex::new(take_inherited(parent)));
    // The rest is for the program, for direct reads, and for shards that are being opened.
    let allowance = (os::descriptor_limit().unwrap_or(u64::MAX) / 8 * 3).min(MOST_DESCRIPTORS);
    ALLOWANCE.store(allowance as usize, Relaxed);
    let count = {
        let mut open = open.lock();
        if open.len() == open.capacity() {
            open.retain(|shard| shard.strong_count() > 0);
        }
        open.push_back(shard);
        open.len()
    };
    for _ in (0..2 * count).take_while(|_| is_overdrawn()) {
        let Some(oldest) = open.lock().pop_front() else { return };
        if oldest.upgrade().is_some_and(|shard| !shard.close_if_idle()) {
            open.lock().push_back(oldest);
        }
    }
}
