//! The parts of a composed dataset, and the bound on how many shards a process keeps open.
//!
//! All shards of the process share one allowance of descriptors. Past it, those that have not been
//! read for longest are closed, unless they are being read. No lock is held over a system call.
//!
//! The cache of remote stores evicts only what nobody has open. So while remote shards exceed it,
//! opening one closes all that are not being read.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use crate::Result;
use crate::os::sync::{Mutex, once, take_inherited};
use crate::os::{self, PerProcess};
use crate::remote::shards_exceed_the_cache;

/// An open store has about three maps, of the 65,530 that Linux allows a process.
const MOST_DESCRIPTORS: u64 = 4096;

/// The descriptors that open shards have, and how many they may have.
static DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);
static ALLOWANCE: AtomicUsize = AtomicUsize::new(usize::MAX);

/// What an open shard keeps from others. For the binding.
#[derive(Clone, Copy, Debug)]
pub struct Holds {
    /// How many descriptors it has.
    pub descriptors: usize,
    /// Whether it has a file in the cache of remote stores.
    pub is_remote: bool,
}

pub(super) enum Part<D> {
    Held(D),
    Shard(Arc<Shard<D>>),
}

/// Opens a shard at the same commit each time, and says what that holds.
type Opener<D> = Box<dyn Fn() -> Result<(D, Holds)> + Send + Sync>;

pub(super) struct Shard<D> {
    opener: Opener<D>,
    open: PerProcess<Mutex<Option<Arc<Open<D>>>>>,
    was_read: AtomicBool,
}

pub(super) struct Open<D> {
    data: D,
    holds: Holds,
}

impl<D> Drop for Open<D> {
    fn drop(&mut self) {
        DESCRIPTORS.fetch_sub(self.holds.descriptors, Relaxed);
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
        Self::Shard(Arc::new(Shard { opener, open, was_read: false.into() }))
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

    /// For a look at the part, which no more need follow.
    pub(super) fn lease(&self) -> Result<Lease<'_, D>> {
        self.lease_or_open(false)
    }

    pub(super) fn lease_for_batch(&self) -> Result<Lease<'_, D>> {
        self.lease_or_open(true)
    }

    fn lease_or_open(&self, is_for_batch: bool) -> Result<Lease<'_, D>> {
        match self {
            Self::Held(data) => Ok(Lease::Held(data)),
            Self::Shard(shard) => self
                .lease_if_open()
                .map_or_else(|| shard.reopen(is_for_batch).map(Lease::Shard), Ok),
        }
    }
}

impl<D: Send + Sync + 'static> Shard<D> {
    #[inline]
    fn slot(&self) -> &Mutex<Option<Arc<Open<D>>>> {
        self.open.get(|parent| Mutex::new(take_inherited(parent)))
    }

    fn close_if(&self, is_chosen: impl Fn(&Open<D>) -> bool) -> bool {
        let closed = self.slot().lock().take_if(|it| Arc::strong_count(it) == 1 && is_chosen(it));
        closed.is_some()
    }

    fn reopen(self: &Arc<Self>, is_for_batch: bool) -> Result<Arc<Open<D>>> {
        let (data, holds) = (self.opener)()?;
        DESCRIPTORS.fetch_add(holds.descriptors, Relaxed);
        let opened = Arc::new(Open { data, holds });
        if holds.is_remote && shards_exceed_the_cache() {
            close_remote_shards();
            if !is_for_batch {
                return Ok(opened);
            }
        }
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

    /// Closes a remote shard, unless it is being read.
    fn close_if_remote(&self) -> bool;
}

impl<D: Send + Sync + 'static> Close for Shard<D> {
    fn close_if_idle(&self) -> bool {
        !self.was_read.swap(false, Relaxed) && self.close_if(|_| true)
    }

    fn close_if_remote(&self) -> bool {
        self.close_if(|open| open.holds.is_remote)
    }
}

type Queue = Mutex<VecDeque<Weak<dyn Close>>>;

fn open_shards() -> &'static Queue {
    static OPEN: OnceLock<PerProcess<Queue>> = OnceLock::new();
    let queue = once(&OPEN, || PerProcess::new(Mutex::default()));
    queue.get(|parent| Mutex::new(take_inherited(parent)))
}

fn close_remote_shards() {
    let mut open = std::mem::take(&mut *open_shards().lock());
    open.retain(|shard| shard.upgrade().is_some_and(|it| !it.close_if_remote()));
    open_shards().lock().append(&mut open);
}

/// Counts a shard among the open ones, and closes others to make room for it.
fn admit(shard: Weak<dyn Close>) {
    let open = open_shards();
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
