//! Brings the bytes of one object into its cache file.
//!
//! A fill writes only units that are missing, and records them before anything reads them.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::cache::{Cache, CacheFile, UNIT};
use super::claims::{Claim, Claims};
use super::net::{self, Client};
use super::settings::Purpose;
use super::shard::Version;
use crate::error::Printable;
use crate::format::Extent;
use crate::os::PerProcess;
use crate::os::sync::Mutex;
use crate::wait::wait;
use crate::{Error, ErrorKind, Result};

/// The longest request, in units. A batch's misses are rounded up to it if the object fits the cache.
const LONG_UNITS: u64 = (4 << 20) / UNIT;
/// How often a process looks whether another has finished a fetch.
const POLL: Duration = Duration::from_millis(2);
/// After the cache has had no room, it is not asked again for this long.
const REST: Duration = Duration::from_millis(250);

/// Requests hold it too, so it may outlive the store.
pub(super) struct Filler {
    pub(super) client: Arc<Client>,
    pub(super) version: Version,
    pub(super) file: CacheFile,
    /// Where the file is, or why it is a nameless one.
    cache: Result<Cache, String>,
    is_shard: bool,
    is_closed: AtomicBool,
    local: PerProcess<Local>,
}

#[derive(Default)]
struct Local {
    claims: Arc<Claims>,
    /// When and why the cache last had no room.
    shortage: Mutex<Option<(Instant, String)>>,
    /// The last time that a request failed for good.
    failure: Mutex<Option<Failure>>,
}

struct Failure {
    /// When the youngest request to have failed was queued.
    queued: Instant,
    failed: Instant,
    /// Nothing, if it was the cache that failed.
    error: Option<Error>,
}

impl Filler {
    pub(super) fn new(
        client: Arc<Client>,
        version: Version,
        (file, cache): (CacheFile, Result<Cache, String>),
        is_shard: bool,
    ) -> Arc<Self> {
        let (is_closed, local) = (false.into(), PerProcess::new(Local::default()));
        Arc::new(Self { client, version, file, cache, is_shard, is_closed, local })
    }

    fn local(&self) -> &Local {
        self.local.get(|_| Local::default())
    }

    /// Gives up the requests that have not been sent, unless it is a shard, which will be reopened.
    pub(super) fn close(&self) {
        self.is_closed.store(!self.is_shard, Relaxed);
    }

    fn units_of(&self, extent: Extent) -> Range<u64> {
        let end = extent.offset.saturating_add(extent.len).min(self.version.len);
        if extent.offset < end { extent.offset / UNIT..end.div_ceil(UNIT) } else { 0..0 }
    }

    fn first_missing(&self, extent: Extent) -> Option<u64> {
        self.units_of(extent).find(|&unit| !self.file.has(unit))
    }

    pub(super) fn has(&self, extent: Extent) -> bool {
        self.first_missing(extent).is_none()
    }

    /// Waits until the file has `extents`. Returns false if it has no room for them.
    pub(super) fn fill(self: &Arc<Self>, extents: &[Extent], purpose: Purpose) -> Result<bool> {
        let Some(first) = extents.iter().position(|&extent| !self.has(extent)) else {
            return Ok(true);
        };
        let (mut left, began) = (&extents[first..], Instant::now());
        if !self.start(left, purpose)? {
            return Ok(false);
        }
        let (claims, mut since) = (&self.local().claims, began);
        wait(|step| {
            let end = Instant::now() + step;
            while let Some(step) = end.checked_duration_since(Instant::now()) {
                let Some(&extent) = left.first() else { return Some(Ok(true)) };
                let Some(unit) = self.first_missing(extent) else {
                    (left, since) = (&left[1..], Instant::now());
                    continue;
                };
                if let Some(outcome) = self.failure_since(began) {
                    return Some(outcome);
                }
                if claims.wait_for(unit, step) {
                    since = Instant::now();
                    continue;
                }
                // Another process has it, or the request for it was given up.
                match self.start(&[extent], purpose) {
                    Ok(true) if since.elapsed() < self.client.patience() => {
                        std::thread::sleep(POLL);
                    }
                    Ok(true) => return Some(Ok(self.note_shortage("another process holds it up"))),
                    outcome => return Some(outcome),
                }
            }
            None
        })?
    }

    /// What a fill returns if a request has failed since then. Its own would fail likewise.
    /// A request that is left over from long before has not had the whole time limit since.
    fn failure_since(&self, time: Instant) -> Option<Result<bool>> {
        let failure = self.local().failure.lock();
        let is_recent =
            |it: &&Failure| it.failed >= time && time - it.queued <= self.client.patience() / 2;
        let Failure { error, .. } = failure.as_ref().filter(is_recent)?;
        Some(error.as_ref().map_or(Ok(false), |error| Err(error.duplicate())))
    }

    /// Starts requests for what nobody is fetching yet. Returns false if the cache has no room.
    pub(super) fn start(self: &Arc<Self>, extents: &[Extent], purpose: Purpose) -> Result<bool> {
        let is_short = |shortage: &(Instant, _)| shortage.0.elapsed() < REST;
        let limit = match &self.cache {
            cache if purpose == Purpose::Index => cache.as_ref().map_or(0, Cache::limit),
            Ok(cache) if !self.local().shortage.lock().as_ref().is_some_and(is_short) => {
                cache.limit_for_values()
            }
            _ => return Ok(false),
        };
        let rounds_up = purpose == Purpose::Batch && self.version.len <= limit;
        let claimed = match self.reserve(extents, rounds_up, limit) {
            Err(_) if rounds_up => self.reserve(extents, false, limit),
            claimed => claimed,
        };
        match claimed {
            Ok(claimed) => claimed.into_iter().try_for_each(|it| self.fetch(it)).map(|()| true),
            Err(error) => Ok(self.note_shortage(error)),
        }
    }

    /// Claims the missing units of `extents`, and room for them.
    fn reserve(&self, extents: &[Extent], rounds_up: bool, limit: u64) -> io::Result<Vec<Claim>> {
        let (file, all) = (&self.file, self.version.len.div_ceil(UNIT));
        let longest = if self.client.has_ranges() { LONG_UNITS } else { u64::MAX };
        let step = if rounds_up { longest } else { 1 };
        let round = |&extent: &Extent| {
            let units = self.units_of(extent);
            units.start / step * step..units.end.div_ceil(step).saturating_mul(step).min(all)
        };
        let mut wanted: Vec<_> = extents.iter().filter(|&&it| !self.has(it)).map(round).collect();
        wanted.sort_unstable_by_key(|units| units.start);
        wanted.dedup_by(|next, run| {
            (next.start <= run.end).then(|| run.end = run.end.max(next.end)).is_some()
        });

        let mut claimed = Vec::new();
        for units in wanted {
            self.local().claims.claim(file, units, longest, &mut claimed)?;
        }
        let ranges = || claimed.iter().map(|claim| file.bytes_of(&claim.units));
        let allocate =
            || ranges().try_for_each(|it| file.data.allocate(it.start, it.end - it.start));
        match (&self.cache, claimed.iter().map(|it| (it.units.end - it.units.start) * UNIT).sum()) {
            (Ok(cache), bytes @ 1..) => cache.reserve((bytes, limit), allocate)?,
            _ => allocate()?,
        }
        Ok(claimed)
    }

    fn fetch(self: &Arc<Self>, claim: Claim) -> Result<()> {
        let (this, queued) = (Arc::clone(self), Instant::now());
        net::spawn(async move {
            let Self { client, version, file, is_closed, .. } = &*this;
            let turn = net::Turn::wait_for(file.bytes_of(&claim.units)).await;
            if is_closed.load(Relaxed) || this.failure_since(queued).is_some() {
                return;
            }
            let mut is_written = true;
            let mut note = |written: io::Result<()>| {
                written.map_err(|error| {
                    is_written = this.note_shortage(error);
                    this.no_room()
                })
            };
            let write = &mut |offset, bytes: &[u8]| note(file.data.write_all_at(bytes, offset));
            let fetched = client.get(turn, version, write).await;
            if let Err(error) = fetched.and_then(|()| note(file.record(&claim.units))) {
                let (failed, error) = (Instant::now(), is_written.then_some(error));
                let mut failure = this.local().failure.lock();
                let queued = failure.as_ref().map_or(queued, |other| other.queued.max(queued));
                *failure = Some(Failure { queued, failed, error });
            }
            drop(claim);
        })
    }

    /// Always false, which is what a fill then returns.
    pub(super) fn note_shortage(&self, cause: impl std::fmt::Display) -> bool {
        *self.local().shortage.lock() = Some((Instant::now(), cause.to_string()));
        false
    }

    /// The error for a read that cannot do without the cache.
    pub(super) fn no_room(&self) -> Error {
        let shortage = self.local().shortage.lock();
        let cause = shortage.as_ref().map_or("it is too small", |shortage| &shortage.1);
        match &self.cache {
            Ok(cache) => no_room(&format!("{}: {cause}", cache.folder().display())),
            Err(cause) => no_room(cause),
        }
    }
}

pub(super) fn no_room(cause: &str) -> Error {
    let message = format!(
        "this read needs room in the cache, which has none ({}); set CHUNKWELL_CACHE_DIR to \
         another folder or raise CHUNKWELL_CACHE_SIZE, or use a call that copies",
        Printable(cause.as_bytes())
    );
    Error::new(ErrorKind::DiskFull, message)
}
