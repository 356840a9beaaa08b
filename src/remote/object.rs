//! One remote object, and the file that stands for it on this machine.
//!
//! A *fill* writes only units that are missing, and records them before anything reads them. A
//! *repair* writes only bytes that have passed their checksum, into units that are recorded. So no
//! fill overwrites a repair, and no byte that has been borrowed ever changes.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use elsa::sync::FrozenMap;
use futures_util::future::try_join_all;

use super::address::without_secrets;
use super::cache::{Cache, CacheFile, UNIT};
use super::claims::{Claim, Claims};
use super::net::{self, Client, Head, Version};
use super::settings::{Purpose, Settings};
use super::wait::wait;
use crate::format::{Extent, MAX_FILE_LEN};
use crate::os::sync::Mutex;
use crate::os::{DataFile, PerProcess};
use crate::{Error, ErrorKind, Result};

/// The longest request, in units. A batch's misses are rounded up to it if the object fits the cache.
const LONG_UNITS: u64 = (4 << 20) / UNIT;
/// This share of the cache is kept for nodes.
const INDEX_SHARE: u64 = 16;
/// How often a process looks whether another has finished a fetch.
const POLL: Duration = Duration::from_millis(2);
/// After the cache has had no room, it is not asked again for this long.
const REST: Duration = Duration::from_millis(250);
/// Small values that must be borrowed, such as an array's attributes, may take this much memory
/// when the cache has no room.
const SPARE_BYTES: u64 = 16 << 20;

pub(crate) struct Remote {
    shared: Arc<Shared>,
    address: PathBuf,
    /// Nothing, if the file is a nameless one.
    cache: Option<Cache>,
    head: Vec<u8>,
    local: PerProcess<Local>,
}

/// What requests use, which may outlive the store.
struct Shared {
    client: Arc<Client>,
    version: Version,
    file: CacheFile,
    is_closed: AtomicBool,
}

#[derive(Default)]
struct Local {
    claims: Arc<Claims>,
    /// When and why the cache last had no room.
    shortage: Arc<Mutex<Option<(Instant, String)>>>,
    spare: FrozenMap<(u64, u64), Vec<u8>>,
    spare_bytes: AtomicU64,
}

/// The first failure among the requests of one fill. `None` inside means that the cache failed.
type Failure = Arc<Mutex<Option<Option<Error>>>>;

impl Remote {
    /// Opens the object at `address`, if `identify` accepts its first bytes and its length.
    pub(crate) fn open<T>(
        address: &Path,
        settings: &Settings,
        identify: impl FnOnce(&[u8], u64) -> Result<T>,
    ) -> Result<(Self, T)> {
        let cache = Cache::open(settings.cache_dir.as_deref(), settings.cache_size)?;
        let client = Arc::new(Client::new(address, &settings.storage_options)?);
        let Head { version, bytes: head } = head_of(&client)?;
        let (identity, len) = (identify(&head, version.len)?, version.len);
        if len > MAX_FILE_LEN {
            return Err(Error::new(ErrorKind::TooLarge, format!("the object has {len} bytes")));
        }
        let (address, local) = (without_secrets(address), Local::default());
        let id = [address.as_os_str().as_encoded_bytes(), version.tag.as_bytes(), &head].concat();
        let (cache, file) = match cache.file(xxhash_rust::xxh3::xxh3_128(&id), &address, len, &head)
        {
            Ok(file) => (Some(cache), file),
            Err(error) => {
                let cause = format!("{}: {error}", cache.folder().display());
                let file =
                    Cache::nameless_file(&address, len, &head).map_err(|_| no_room(&cause))?;
                *local.shortage.lock() = Some((Instant::now(), cause));
                (None, file)
            }
        };
        let shared = Arc::new(Shared { client, version, file, is_closed: false.into() });
        let remote = Self { shared, address, cache, head, local: PerProcess::new(local) };
        if !remote.shared.client.has_ranges()
            && !remote.fill(&[Extent { offset: 0, len }], Purpose::Values)?
        {
            return Err(remote.no_room().context("the server sends only whole files"));
        }
        Ok((remote, identity))
    }

    fn local(&self) -> &Local {
        self.local.get(|parent| {
            let shortage = parent.shortage.try_lock().and_then(|shortage| shortage.clone());
            Local { shortage: Arc::new(Mutex::new(shortage)), ..Local::default() }
        })
    }

    /// The cache's file, which is longer than the object.
    pub(crate) fn data(&self) -> &Arc<DataFile> {
        &self.shared.file.data
    }

    /// The address, without secrets.
    pub(crate) fn address(&self) -> &Path {
        &self.address
    }

    pub(crate) fn len(&self) -> u64 {
        self.shared.version.len
    }

    fn units_of(&self, extent: Extent) -> Range<u64> {
        let end = extent.offset.saturating_add(extent.len).min(self.len());
        if extent.offset < end { extent.offset / UNIT..end.div_ceil(UNIT) } else { 0..0 }
    }

    fn first_missing(&self, extent: Extent) -> Option<u64> {
        self.units_of(extent).find(|&unit| !self.shared.file.has(unit))
    }

    /// Whether the record says that the cache's file has these bytes.
    pub(crate) fn has(&self, extent: Extent) -> bool {
        self.first_missing(extent).is_none()
    }

    /// Starts to fill an extent. A failure is left for the read to meet.
    pub(crate) fn prefetch(&self, extent: Extent, purpose: Purpose) {
        if !self.has(extent) {
            let _ = self.start(&[extent], purpose, &Failure::default());
        }
    }

    /// Brings extents into the cache's file, unverified. Returns false if it has no room for them.
    pub(crate) fn fill(&self, extents: &[Extent], purpose: Purpose) -> Result<bool> {
        let Some(first) = extents.iter().position(|&extent| !self.has(extent)) else {
            return Ok(true);
        };
        let (mut left, failure) = (&extents[first..], Failure::default());
        if !self.start(left, purpose, &failure)? {
            return Ok(false);
        }
        let (claims, mut since) = (&self.local().claims, Instant::now());
        wait(|step| {
            let began = Instant::now();
            while began.elapsed() < step {
                let Some(&extent) = left.first() else { return Some(Ok(true)) };
                let Some(unit) = self.first_missing(extent) else {
                    (left, since) = (&left[1..], Instant::now());
                    continue;
                };
                if let Some(failure) = failure.lock().take() {
                    return Some(failure.map_or(Ok(false), Err));
                }
                if claims.wait_for(unit, step) {
                    since = Instant::now();
                    continue;
                }
                // Another process has it, or a fetch that was not this call's has failed.
                match self.start(&[extent], purpose, &failure) {
                    Ok(true) if since.elapsed() < self.shared.client.patience() => {
                        std::thread::sleep(POLL)
                    }
                    Ok(true) => return Some(Ok(self.note_shortage("another process holds it up"))),
                    outcome => return Some(outcome),
                }
            }
            None
        })?
    }

    /// Starts requests for what nobody is fetching yet. Returns false if the cache has no room.
    fn start(&self, extents: &[Extent], purpose: Purpose, failure: &Failure) -> Result<bool> {
        let limit = self.cache.as_ref().map_or(0, Cache::limit);
        let limit = if purpose == Purpose::Index { limit } else { limit - limit / INDEX_SHARE };
        let is_resting =
            self.local().shortage.lock().as_ref().is_some_and(|it| it.0.elapsed() < REST);
        if purpose != Purpose::Index && (is_resting || self.cache.is_none()) {
            return Ok(false);
        }
        let longest = if self.shared.client.has_ranges() { LONG_UNITS } else { u64::MAX };
        let rounds_up = purpose == Purpose::Batch && self.len() <= limit;
        let claimed =
            match self.reserve(extents, if rounds_up { longest } else { 1 }, longest, limit) {
                Err(_) if rounds_up => self.reserve(extents, 1, longest, limit),
                claimed => claimed,
            };
        match claimed {
            Ok(claimed) => {
                claimed.into_iter().try_for_each(|claim| self.fetch(claim, failure)).map(|()| true)
            }
            Err(error) => Ok(self.note_shortage(error)),
        }
    }

    /// Claims the missing units of `extents`, rounded to multiples of `step`, and room for them.
    fn reserve(
        &self,
        extents: &[Extent],
        step: u64,
        longest: u64,
        limit: u64,
    ) -> std::io::Result<Vec<Claim>> {
        let (file, all) = (&self.shared.file, self.len().div_ceil(UNIT));
        let missing = extents
            .iter()
            .filter(|&&extent| !self.has(extent))
            .map(|&extent| self.units_of(extent));
        let round = |units: Range<u64>| {
            units.start / step * step..units.end.div_ceil(step).saturating_mul(step).min(all)
        };
        let mut wanted: Vec<_> = missing.map(round).collect();
        wanted.sort_unstable_by_key(|units| units.start);
        wanted.dedup_by(|next, run| {
            (next.start <= run.end).then(|| run.end = run.end.max(next.end)).is_some()
        });

        let mut claimed = Vec::new();
        wanted
            .into_iter()
            .try_for_each(|units| self.local().claims.claim(file, units, longest, &mut claimed))?;
        let ranges = || claimed.iter().map(|claim| file.bytes_of(&claim.units));
        let allocate =
            || ranges().try_for_each(|it| file.data.allocate(it.start, it.end - it.start));
        match (&self.cache, claimed.iter().map(|it| (it.units.end - it.units.start) * UNIT).sum()) {
            (Some(cache), bytes @ 1..) => cache.reserve((bytes, limit), allocate)?,
            _ => allocate()?,
        }
        Ok(claimed)
    }

    fn fetch(&self, claim: Claim, failure: &Failure) -> Result<()> {
        let (shared, failure) = (Arc::clone(&self.shared), Arc::clone(failure));
        let shortage = Arc::clone(&self.local().shortage);
        net::spawn(async move {
            let Shared { client, version, file, is_closed } = &*shared;
            let mut unwritten = None;
            let mut note = |written: std::io::Result<()>| {
                written.map_err(|error| no_room(unwritten.insert(error.to_string())))
            };
            // Once one request has failed for good, those that wait behind it would too.
            let is_wanted = || !is_closed.load(Relaxed) && failure.lock().is_none();
            let write = &mut |offset, bytes: &[u8]| note(file.data.write_all_at(bytes, offset));
            let fetched =
                client.get((file.bytes_of(&claim.units), version), is_wanted, write).await;
            if let Err(error) = fetched.and_then(|()| note(file.record(&claim.units))) {
                let error = unwritten.is_none().then_some(error);
                unwritten
                    .into_iter()
                    .for_each(|cause| *shortage.lock() = Some((Instant::now(), cause)));
                failure.lock().get_or_insert(error);
            }
            drop(claim);
        })
    }

    /// Always false, which is what a fill then returns.
    fn note_shortage(&self, cause: impl std::fmt::Display) -> bool {
        if let Some(cache) = &self.cache {
            let cause = format!("{}: {cause}", cache.folder().display());
            *self.local().shortage.lock() = Some((Instant::now(), cause));
        }
        false
    }

    /// Fetches extents into memory, past the cache and unverified.
    pub(crate) fn download(&self, extents: &[Extent]) -> Result<Vec<Vec<u8>>> {
        let (shared, extents) = (Arc::clone(&self.shared), extents.to_vec());
        net::run(async move {
            try_join_all(extents.iter().map(|&extent| shared.download(extent))).await
        })
    }

    /// Writes verified bytes over recorded ones that were not. Returns whether it could.
    pub(crate) fn repair(&self, offset: u64, bytes: &[u8]) -> bool {
        self.has(Extent { offset, len: bytes.len() as u64 })
            && (self.data().write_all_at(bytes, offset))
                .map_or_else(|error| self.note_shortage(error), |()| true)
    }

    /// Fails if the object starts otherwise now, which a server without `ETag`s does not tell.
    pub(crate) fn ensure_unchanged(&self) -> Result<()> {
        if head_of(&self.shared.client)?.bytes == self.head { Ok(()) } else { Err(net::replaced()) }
    }

    /// The bytes that `keep_spare` was given for this extent.
    pub(crate) fn spare(&self, extent: Extent) -> Option<&[u8]> {
        self.local().spare.get(&(extent.offset, extent.len))
    }

    /// Keeps in memory verified bytes that must be borrowed, and that the cache has no room for.
    pub(crate) fn keep_spare(
        &self,
        extent: Extent,
        bytes: Vec<u8>,
        purpose: Purpose,
    ) -> Result<&[u8]> {
        let local = self.local();
        let add = |used: u64| Some(used + extent.len).filter(|&used| used <= SPARE_BYTES);
        if purpose != Purpose::Index
            && local.spare_bytes.fetch_update(Relaxed, Relaxed, add).is_err()
        {
            return Err(self.no_room());
        }
        Ok(local.spare.insert((extent.offset, extent.len), bytes))
    }

    /// The error for a read that cannot do without the cache.
    pub(crate) fn no_room(&self) -> Error {
        no_room(self.local().shortage.lock().as_ref().map_or("it is too small", |it| &it.1))
    }
}

impl Shared {
    async fn download(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        if extent.end() > self.version.len || all.try_reserve_exact(extent.len as usize).is_err() {
            return Err(Error::corrupt(format!("cannot fetch {extent}")));
        }
        let sink = &mut |_, bytes: &[u8]| {
            all.extend_from_slice(bytes);
            Ok(())
        };
        self.client.get((extent.offset..extent.end(), &self.version), || true, sink).await?;
        Ok(all)
    }
}

fn head_of(client: &Arc<Client>) -> Result<Head> {
    let client = Arc::clone(client);
    net::run(async move { client.head(UNIT).await })
}

fn no_room(cause: &str) -> Error {
    let message = format!(
        "this read needs room in the cache, which has none ({}); set CHUNKWELL_CACHE_DIR to \
         another folder or raise CHUNKWELL_CACHE_SIZE, or use a call that copies",
        crate::error::Printable(cause.as_bytes())
    );
    Error::new(ErrorKind::DiskFull, message)
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Relaxed);
    }
}
