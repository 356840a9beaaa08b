//! A dataset of many files, of which only so many are open at a time.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::composed::Composed;
use super::dataset::Dataset;
use super::part::{Holds, Part};
use crate::address::is_address;
use crate::{Options, Result, Snapshot};

/// A pin without a descriptor is a map, of the 65,530 that Linux allows a process.
const MOST_IDLE_PINS: usize = 32_768;

static IDLE_PINS: AtomicUsize = AtomicUsize::new(0);

/// One commit of a store, which can be opened again and again. For the binding.
#[expect(missing_debug_implementations, reason = "no user holds one")]
pub struct ShardFile {
    path: PathBuf,
    options: Options,
    token: OnceLock<Vec<u8>>,
    idle: OnceLock<Idle>,
    rolled_back: AtomicBool,
}

/// What stays of a shard while its file is closed.
struct Idle {
    pin: Option<Arc<dyn Send + Sync>>,
    _count: Arc<dyn Send + Sync>,
}

impl Drop for Idle {
    fn drop(&mut self) {
        IDLE_PINS.fetch_sub(usize::from(self.pin.is_some()), Relaxed);
    }
}

impl ShardFile {
    /// Without a snapshot's token, the commit is the newest when the file is first opened.
    pub fn new(path: &Path, options: &Options, token: Option<Vec<u8>>) -> Self {
        let (mut options, is_remote) = (options.clone().read_only(true), is_address(path));
        options.remote.shard = is_remote.then(Arc::<crate::remote::Shard>::default);
        let absolute = std::path::absolute(path).ok().filter(|_| !is_remote);
        Self {
            path: absolute.unwrap_or_else(|| path.to_owned()),
            options,
            token: token.map_or_else(OnceLock::new, OnceLock::from),
            idle: OnceLock::new(),
            rolled_back: AtomicBool::new(false),
        }
    }

    /// The commit's token, once the file has been opened.
    pub fn token(&self) -> Option<&[u8]> {
        self.token.get().map(Vec::as_slice)
    }

    /// See [`Store::rolled_back`](crate::Store::rolled_back).
    pub fn rolled_back(&self) -> bool {
        self.rolled_back.load(Relaxed)
    }

    /// The snapshot, and what it holds. Every shard is opened here.
    pub fn open(&self) -> Result<(Snapshot, Holds)> {
        // The token names the commit, whatever has become of its tag.
        let options = self.options.clone();
        let store = if self.token().is_some() { options.without_tag() } else { options }
            .open(&self.path)?;
        let snapshot = self.token().map_or_else(|| store.read(), |token| store.read_at(token))?;
        self.rolled_back.fetch_or(store.rolled_back(), Relaxed);
        let is_remote = self.options.remote.shard.is_some();
        // Nobody writes a remote store, and its pin would keep its cache from being evicted.
        let pin = if is_remote { None } else { snapshot.idle_pin() };
        let descriptors = 1 + usize::from(pin.is_none());
        if self.idle.get().is_none() {
            let pin = pin.filter(|_| IDLE_PINS.load(Relaxed) < MOST_IDLE_PINS);
            IDLE_PINS.fetch_add(usize::from(pin.is_some()), Relaxed);
            // Another thread may have been quicker, with the same commit.
            let _ = self.idle.set(Idle { pin, _count: snapshot.idle_count() });
            let _ = self.token.set(snapshot.token());
        }
        Ok((snapshot, Holds { descriptors, is_remote }))
    }
}

impl<D: Dataset> Composed<D> {
    /// The datasets that `dataset` finds in the stores at `paths`, one after another.
    ///
    /// Each store is opened now, and keeps that commit. The shards of a process use at most 3/8 of
    /// its limit on descriptors, and 4,096: others are closed, and `dataset` is called again when
    /// one is reopened. On Linux's local file systems a closed shard stays pinned. Elsewhere,
    /// reading one that has changed meanwhile fails with [`Expired`](crate::ErrorKind::Expired).
    /// [Remote](crate::remote) shards that exceed their cache are open only while they are being
    /// read, so that the others can be evicted.
    ///
    /// ```
    /// use chunkwell::Store;
    /// use chunkwell::sample::{Composed, Dataset, Records};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let paths = ["a.cw", "b.cw"].map(|name| dir.path().join(name));
    /// for (path, key) in paths.iter().zip(["cat", "dog"]) {
    ///     let mut txn = Store::create(path)?.write()?;
    ///     txn.put(key, "")?;
    ///     txn.commit()?;
    /// }
    ///
    /// let data = Composed::shards(paths, &Store::options(), |snap| Ok(Records::new(snap)))?;
    /// assert_eq!(data.read(&[1])?[0].0, b"dog");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shards(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: &Options,
        dataset: impl Fn(Snapshot) -> Result<D> + Send + Sync + 'static,
    ) -> Result<Self> {
        let dataset = Arc::new(dataset);
        let shards = paths.into_iter().map(|path| {
            let (file, dataset) = (ShardFile::new(path.as_ref(), options, None), dataset.clone());
            Self::shard(None, move || {
                let (snapshot, holds) = file.open()?;
                Ok((dataset(snapshot).map_err(|error| error.in_file(&file.path))?, holds))
            })
        });
        Self::concat(shards.collect::<Result<Vec<_>>>()?)
    }

    /// One shard, which is opened now unless its length is known. `open` gives the same samples
    /// each time, and says what they hold. For the binding.
    #[doc(hidden)]
    pub fn shard(
        len: Option<u64>,
        open: impl Fn() -> Result<(D, Holds)> + Send + Sync + 'static,
    ) -> Result<Self> {
        let part = Part::shard(Box::new(open));
        let len = len.map_or_else(|| part.lease().map(|data| data.len()), Ok)?;
        Ok(Self::of_part(len, part))
    }
}
