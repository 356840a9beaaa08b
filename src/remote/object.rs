//! One remote object, and the file that stands for it on this machine.
//!
//! A *fill* writes only units that are missing. A *repair* writes only bytes that have passed their
//! checksum, into units that are recorded. So no fill overwrites a repair, and no byte that has
//! been borrowed ever changes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use elsa::sync::FrozenMap;
use futures_util::future::try_join_all;

use super::cache::{Cache, UNIT};
use super::fill::{Filler, no_room};
use super::net::{self, Client, Head, Task, Turn};
use super::settings::{Purpose, Settings};
use crate::address::without_secrets;
use crate::format::root::Slots;
use crate::format::{Extent, MAX_FILE_LEN};
use crate::os::{DataFile, PerProcess};
use crate::{Error, ErrorKind, Result};

/// Small values that must be borrowed, such as an array's attributes, may take this much memory
/// when the cache has no room.
const SPARE_BYTES: u64 = 16 << 20;

pub(crate) struct Remote {
    filler: Arc<Filler>,
    address: PathBuf,
    slots: Slots,
    spares: PerProcess<Spares>,
}

#[derive(Default)]
struct Spares {
    by_extent: FrozenMap<(u64, u64), Vec<u8>>,
    bytes: AtomicU64,
}

/// Extents on their way into memory. Dropping it gives them up.
pub(crate) type Download = Task<Vec<Vec<u8>>>;

impl Remote {
    /// Opens the object at `address`, if `identify` accepts its first bytes and its length.
    pub(crate) fn open<T>(
        address: &Path,
        settings: &Settings,
        identify: impl Fn(&[u8], u64) -> Result<T>,
    ) -> Result<(Self, T)> {
        let cache = Cache::open(settings.cache_dir.as_deref(), settings.cache_size)?;
        let client = Arc::new(Client::new(address, &settings.storage_options)?);
        let address = without_secrets(address);
        let cached = settings.shard.as_ref().and_then(|shard| {
            let (version, id) = shard.known()?;
            let head = Head { version: version.clone(), bytes: cache.head(id, version.len).ok()? };
            (id_of(&address, &head) == id).then_some(head)
        });
        let mut head = cached.map_or_else(|| head_of(&client), Ok)?;
        if identify(&head.bytes, head.version.len).is_err() || Slots::has_damage(&head.bytes) {
            head = head_of(&client)?;
        }
        let (id, len) = (id_of(&address, &head), head.version.len);
        let accepted = identify(&head.bytes, len)?;
        if len > MAX_FILE_LEN {
            return Err(Error::new(ErrorKind::TooLarge, format!("the object has {len} bytes")));
        }
        if let Some(shard) = &settings.shard {
            shard.open(&head.version, id, cache.limit_for_values());
        }
        let file = match cache.file(id, &address, len, &head.bytes) {
            Ok(file) => (file, Ok(cache)),
            Err(error) => {
                let cause = format!("{}: {error}", cache.folder().display());
                let file = Cache::nameless_file(&address, len, &head.bytes);
                (file.map_err(|_| no_room(&cause))?, Err(cause))
            }
        };
        let slots = Slots::in_header(&head.bytes);
        let filler = Filler::new(client, head.version, file, settings.shard.is_some());
        let remote = Self { filler, address, slots, spares: PerProcess::new(Spares::default()) };
        if !remote.filler.client.has_ranges()
            && !remote.fill(&[Extent { offset: 0, len }], Purpose::Values)?
        {
            return Err(remote.no_room().context("the server sends only whole files"));
        }
        Ok((remote, accepted))
    }

    /// The cache's file, which is longer than the object.
    pub(crate) fn data(&self) -> &Arc<DataFile> {
        &self.filler.file.data
    }

    /// The address, without secrets.
    pub(crate) fn address(&self) -> &Path {
        &self.address
    }

    pub(crate) fn len(&self) -> u64 {
        self.filler.version.len
    }

    /// Whether the record says that the cache's file has these bytes.
    pub(crate) fn has(&self, extent: Extent) -> bool {
        self.filler.has(extent)
    }

    /// Starts to fill extents. A failure is left for the read to meet.
    pub(crate) fn prefetch(&self, extents: &[Extent], purpose: Purpose) {
        if !extents.iter().all(|&extent| self.has(extent)) {
            let _ = self.filler.start(extents, purpose);
        }
    }

    /// Brings extents into the cache's file, unverified. Returns false if it has no room for them.
    pub(crate) fn fill(&self, extents: &[Extent], purpose: Purpose) -> Result<bool> {
        self.filler.fill(extents, purpose).map_err(|error| error.in_file(&self.address))
    }

    /// Starts to fetch extents into memory, past the cache and unverified.
    pub(crate) fn download(&self, extents: &[Extent]) -> Result<Download> {
        let (filler, extents) = (Arc::clone(&self.filler), extents.to_vec());
        let address = self.address.clone();
        Task::start(async move {
            let all = try_join_all(extents.iter().map(|&extent| download(&filler, extent))).await;
            all.map_err(|error| error.in_file(&address))
        })
    }

    /// Writes verified bytes over recorded ones that were not. Returns whether it could.
    pub(crate) fn repair(&self, offset: u64, bytes: &[u8]) -> bool {
        self.has(Extent { offset, len: bytes.len() as u64 })
            && (self.data().write_all_at(bytes, offset))
                .map_or_else(|error| self.filler.note_shortage(error), |()| true)
    }

    /// Turns damage into expiry if the object has another root now, which a server without `ETag`s
    /// does not tell.
    pub(crate) fn explain(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Corruption {
            return error;
        }
        let is_replaced = |now: Head| {
            let mut roots = Slots::in_header(&now.bytes).0.into_iter();
            now.version != self.filler.version
                || roots.any(|root| root.is_some() && !self.slots.0.contains(&root))
        };
        match head_of(&self.filler.client).map(is_replaced) {
            Ok(true) => net::replaced(),
            Ok(false) => error,
            Err(failure) => failure,
        }
    }

    fn spares(&self) -> &Spares {
        self.spares.get(|_| Spares::default())
    }

    /// The bytes that `keep_spare` was given for this extent.
    pub(crate) fn spare(&self, extent: Extent) -> Option<&[u8]> {
        self.spares().by_extent.get(&(extent.offset, extent.len))
    }

    /// Keeps in memory verified bytes that must be borrowed, and that the cache has no room for.
    pub(crate) fn keep_spare(
        &self,
        extent: Extent,
        bytes: Vec<u8>,
        purpose: Purpose,
    ) -> Result<&[u8]> {
        let spares = self.spares();
        let add = |used: u64| Some(used + extent.len).filter(|&used| used <= SPARE_BYTES);
        if purpose != Purpose::Index && spares.bytes.fetch_update(Relaxed, Relaxed, add).is_err() {
            return Err(self.no_room());
        }
        Ok(spares.by_extent.insert((extent.offset, extent.len), bytes))
    }

    /// The error for a read that cannot do without the cache.
    pub(crate) fn no_room(&self) -> Error {
        self.filler.no_room()
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.filler.close();
    }
}

/// An object is known by its address, its `ETag` and its root.
fn id_of(address: &Path, Head { version, bytes }: &Head) -> u128 {
    let parts = [address.as_os_str().as_encoded_bytes(), version.tag.as_bytes(), bytes];
    xxhash_rust::xxh3::xxh3_128(&parts.concat())
}

fn head_of(client: &Arc<Client>) -> Result<Head> {
    let client = Arc::clone(client);
    Task::start(async move { client.head(UNIT).await })?.wait()
}

async fn download(filler: &Filler, extent: Extent) -> Result<Vec<u8>> {
    let (mut all, range) = (Vec::new(), extent.offset..extent.end());
    if range.end > filler.version.len || all.try_reserve_exact(extent.len as usize).is_err() {
        return Err(Error::corrupt(format!("cannot fetch {extent}")));
    }
    let sink = &mut |_, bytes: &[u8]| {
        all.extend_from_slice(bytes);
        Ok(())
    };
    filler.client.get(Turn::wait_for(range).await, &filler.version, sink).await?;
    Ok(all)
}
