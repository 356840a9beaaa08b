//! Growth. A map is never resized: a larger one is published beside it, and each *generation*
//! lives until the last snapshot that uses it ends. So growth waits for no reader and moves no byte.

use std::sync::Arc;

use super::verified::Verified;
use crate::os::sync::{Mutex, take_inherited};
use crate::os::{self, DataFile, Map};
use crate::{Error, ErrorKind, Result};

pub(super) struct Generation {
    pub(super) map: Map,
    /// Sized for this map, so a larger generation verifies its data again.
    pub(super) verified: Verified,
}

impl Generation {
    pub(super) fn new(data: &DataFile, len: u64) -> Result<Self> {
        let map = data
            .map(len)
            .map_err(|error| Error::io(format_args!("map {len} bytes of the file"), error))?;
        let verified = Verified::new(len)
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "out of memory"))?;
        Ok(Self { map, verified })
    }
}

/// How much to map so that `needed` bytes are covered and the next growth is some way off.
/// `is_held` says that someone will keep the old map.
pub(super) fn map_ahead(needed: u64, is_held: bool) -> u64 {
    if !os::MAPS_PAST_THE_END {
        return needed;
    }
    // Under `ulimit -v`, address space that the map does not need is the program's to use. But
    // maps that are kept add up, and doubling keeps their sum lowest.
    let ahead = if !is_held && os::address_space_limit().is_some() { needed / 16 } else { needed };
    needed.saturating_add(ahead.clamp(256 << 10, 64 << 30))
}

pub(super) struct Generations<G = Generation> {
    /// The resize lock, around the newest generation and its length. It covers a swap, never a read.
    newest: Mutex<Option<(u64, Arc<G>)>>,
}

impl<G> Generations<G> {
    pub(super) fn new() -> Self {
        Self { newest: Mutex::new(None) }
    }

    /// A generation of at least `needed` bytes. If `map` must make one, it tries `wished` bytes
    /// first, which is told whether others hold the old one.
    pub(super) fn covering(
        &self,
        needed: u64,
        wished: impl FnOnce(bool) -> u64,
        map: impl Fn(u64) -> Result<G>,
    ) -> Result<Arc<G>> {
        let mut newest = self.newest.lock();
        if let Some((_, generation)) = newest.as_ref().filter(|(len, _)| *len >= needed) {
            return Ok(generation.clone());
        }
        let is_held = newest.as_ref().is_some_and(|(_, old)| Arc::strong_count(old) > 1);
        let attempt = |len| map(len).map(|generation| (len, Arc::new(generation)));
        let (len, generation) = attempt(wished(is_held)).or_else(|_| {
            // Address space is short, so give up the old map's share of it and ask for no spare.
            *newest = None;
            attempt(needed)
        })?;
        let old = newest.replace((len, generation.clone()));
        // Unmapping is slow, and must not hold up others.
        drop(newest);
        drop(old);
        Ok(generation)
    }

    pub(super) fn release(&self) {
        let old = self.newest.lock().take();
        drop(old);
    }

    /// A forked child keeps the parent's generation, under a lock of its own.
    pub(super) fn inherit(&self) -> Self {
        Self { newest: Mutex::new(take_inherited(&self.newest)) }
    }
}
