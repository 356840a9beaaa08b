//! The cache's folder: its files, its limit, and eviction.
//!
//! A file is evicted by unlinking it, never by cutting it, and only while nobody has it open.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::file::{CacheFile, Idle, UNIT};
use super::ledger::Ledger;
use crate::{Error, ErrorKind, Result, os};

const SUFFIX: &str = ".cwcache";
/// This share of the cache is kept for nodes.
const INDEX_SHARE: u64 = 16;
/// Opening a store and its arrays fetches less than this.
const OPENED_BYTES: u64 = 1 << 20;

/// The folder in which this user's processes keep what they have fetched of remote stores.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let cache = chunkwell::remote::Cache::open(Some(dir.path()), Some(1 << 30))?;
/// assert_eq!((cache.objects()?.len(), cache.limit()), (0, 1 << 30));
/// assert_eq!(cache.clear()?, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
}

/// What the cache holds of one object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CachedObject {
    /// Its address, without any secret. It is empty for a file that is damaged.
    pub address: String,
    /// The size of the whole object.
    pub object_bytes: u64,
    /// The disk space that its cache takes.
    pub cached_bytes: u64,
    /// Whether some process has it open.
    pub in_use: bool,
    /// When it was last opened or added to.
    pub last_used: SystemTime,
    file: PathBuf,
}

impl Cache {
    /// The cache in `dir`, of at most `size` bytes. Nothing is created yet.
    ///
    /// The defaults are `CHUNKWELL_CACHE_DIR` and `CHUNKWELL_CACHE_SIZE`; without those, the user's
    /// cache folder and half of the space that its disk has for it.
    pub fn open(dir: Option<&Path>, size: Option<u64>) -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let dir =
            dir.map(Path::to_owned).or_else(|| variable("CHUNKWELL_CACHE_DIR").map(Into::into));
        let dir = dir.unwrap_or_else(|| {
            dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("chunkwell")
        });
        let dir = std::path::absolute(&dir).map_err(|error| failed(error, &dir))?;
        let mut cache = Self { folder: dir.join(format!("objects-{}", os::user())), limit: 0 };
        cache.limit = match (size, variable("CHUNKWELL_CACHE_SIZE")) {
            (Some(size), _) => size,
            (None, Some(text)) => Self::parse_size(&text.to_string_lossy())
                .map_err(|error| error.context("CHUNKWELL_CACHE_SIZE"))?,
            (None, None) => cache.default_limit(),
        };
        Ok(cache)
    }

    /// Reads a size such as `1000000`, `20GB` or `1.5 GiB`.
    #[doc(hidden)]
    pub fn parse_size(text: &str) -> Result<u64> {
        text.trim().parse().map(|size: bytesize::ByteSize| size.as_u64()).map_err(|_| {
            let message = format!("{text:?} is not a size; give one such as 500MB or 20GiB");
            Error::new(ErrorKind::InvalidInput, message)
        })
    }

    fn default_limit(&self) -> u64 {
        let free = self.folder.ancestors().find_map(|folder| fs2::available_space(folder).ok());
        let ledger = self.folder.exists().then(|| self.lock().ok()).flatten();
        free.unwrap_or(0).saturating_add(ledger.and_then(|it| it.bytes()).unwrap_or(0)) / 2
    }

    /// Where the files are. It is a folder of this user's own, inside the one that was asked for.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The most disk space that it takes.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub(in crate::remote) fn limit_for_values(&self) -> u64 {
        self.limit - self.limit / INDEX_SHARE
    }

    /// What it holds, from the least recently used on.
    pub fn objects(&self) -> Result<Vec<CachedObject>> {
        self.if_present(|_| self.list())
    }

    /// Deletes all that no process has open. Returns the bytes that this frees.
    pub fn clear(&self) -> Result<u64> {
        self.if_present(|ledger| {
            let before: u64 = self.list()?.iter().map(|object| object.cached_bytes).sum();
            let after = self.evict_down_to(0, true)?;
            ledger.set_bytes(after).map(|()| before.saturating_sub(after))
        })
    }

    fn if_present<T: Default>(&self, call: impl FnOnce(&Ledger) -> io::Result<T>) -> Result<T> {
        if !self.folder.exists() {
            return Ok(T::default());
        }
        self.lock().and_then(|ledger| call(&ledger)).map_err(|error| failed(error, &self.folder))
    }

    fn lock(&self) -> io::Result<Ledger> {
        os::create_private_folder(&self.folder)?;
        Ledger::lock(&self.folder)
    }

    fn list(&self) -> io::Result<Vec<CachedObject>> {
        let mut objects = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let stem = name.to_str().and_then(|name| name.strip_suffix(SUFFIX));
            let is_ours =
                stem.is_some_and(|it| it.len() == 32 && u128::from_str_radix(it, 16).is_ok());
            if is_ours && entry.file_type()?.is_file() {
                match examine(entry.path()) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    object => objects.push(object?),
                }
            }
        }
        objects.sort_by_key(|object| object.last_used);
        Ok(objects)
    }

    /// Evicts the oldest files until at most `most` bytes are left. Returns what is left.
    /// If that cannot be reached, it evicts only `anyway`.
    fn evict_down_to(&self, most: u64, anyway: bool) -> io::Result<u64> {
        let mut objects = self.list()?;
        // A store that has only been opened frees little, and takes several requests to reopen.
        let is_only_opened =
            |it: &CachedObject| it.cached_bytes <= OPENED_BYTES.min(it.object_bytes / 16);
        let opened = objects.iter().filter(|it| is_only_opened(it)).map(|it| it.cached_bytes);
        if opened.sum::<u64>() <= self.limit / INDEX_SHARE {
            objects.sort_by_key(is_only_opened);
        }
        let bytes = |in_use| {
            objects.iter().filter(|it| it.in_use == in_use).map(|it| it.cached_bytes).sum::<u64>()
        };
        let (mut total, is_worth_it) = (bytes(true) + bytes(false), anyway || bytes(true) <= most);
        for object in objects.iter().filter(|object| is_worth_it && !object.in_use) {
            if (total > most || anyway) && fs::remove_file(&object.file).is_ok() {
                total -= object.cached_bytes;
            }
        }
        Ok(total)
    }

    fn count(&self, ledger: &Ledger, bytes: u64, limit: u64) -> io::Result<()> {
        let full =
            || io::Error::new(io::ErrorKind::QuotaExceeded, "it is full of stores that are open");
        let most = limit.checked_sub(bytes).ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::QuotaExceeded,
                format!("it may take only {} bytes", self.limit),
            )
        })?;
        let used = match ledger.bytes() {
            Some(used) if used <= most => used,
            _ => self.evict_down_to(most, false)?,
        };
        if used > most {
            return ledger.set_bytes(used).and(Err(full()));
        }
        ledger.set_bytes(used + bytes)
    }

    /// Counts `bytes` more, if they fit below `limit`, and has `allocate` take them on the disk.
    /// Where the disk is full before the cache is, files that nobody has open make room.
    pub(in crate::remote) fn reserve(
        &self,
        (bytes, limit): (u64, u64),
        allocate: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let ledger = self.lock()?;
        self.count(&ledger, bytes, limit)?;
        allocate().or_else(|_| {
            let used: u64 = self.list()?.iter().map(|object| object.cached_bytes).sum();
            self.evict_down_to(used.saturating_sub(bytes), false)?;
            allocate()
        })
    }

    fn path_of(&self, id: u128) -> PathBuf {
        self.folder.join(format!("{id:032x}{SUFFIX}"))
    }

    /// The first unit in the file of the object that `id` stands for, unverified.
    pub(in crate::remote) fn head(&self, id: u128, len: u64) -> io::Result<Vec<u8>> {
        let mut head = vec![0; len.min(UNIT) as usize];
        fs::File::open(self.path_of(id))?.read_exact(&mut head).map(|()| head)
    }

    /// Opens or makes the file of the object that `id` stands for, which starts with `head`.
    pub(in crate::remote) fn file(
        &self,
        id: u128,
        address: &Path,
        len: u64,
        head: &[u8],
    ) -> io::Result<CacheFile> {
        let (ledger, path) = (self.lock()?, self.path_of(id));
        if path.exists() {
            if let Some(file) = CacheFile::open(&path, len, head)? {
                fs::File::options().write(true).open(&path)?.set_modified(SystemTime::now())?;
                // The limit may be lower than that of whoever came before.
                let _ = self.count(&ledger, 0, self.limit);
                return Ok(file);
            }
            fs::remove_file(&path)?;
        }
        self.count(&ledger, CacheFile::least_bytes(len), self.limit)?;
        os::create_private_file(&path)?;
        CacheFile::create(&path, address, len, head).inspect_err(|_| drop(fs::remove_file(&path)))
    }

    /// A file without a name, for an object that has no place in the cache. It takes only nodes.
    pub(in crate::remote) fn nameless_file(
        address: &Path,
        len: u64,
        head: &[u8],
    ) -> io::Result<CacheFile> {
        let create = |folder: &Path| {
            let name = tempfile::Builder::new().prefix("chunkwell-").tempfile_in(folder)?;
            CacheFile::create(name.path(), address, len, head)
        };
        create(&std::env::temp_dir()).or_else(|error| create(Path::new("/dev/shm")).or(Err(error)))
    }
}

fn examine(file: PathBuf) -> io::Result<CachedObject> {
    let idle = Idle::open(&file)?;
    let (address, object_bytes) = idle.describe().unwrap_or_default();
    Ok(CachedObject {
        address: address.to_string_lossy().into_owned(),
        object_bytes,
        cached_bytes: idle.disk_use()?,
        in_use: idle.is_in_use()?,
        last_used: file.metadata()?.modified()?,
        file,
    })
}

fn failed(error: io::Error, folder: &Path) -> Error {
    Error::io("use the cache", error).in_file(folder)
}
