//! The choices made when a store is opened.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::os::{Disk, RealDisk};
use crate::pager::{Budget, Io, Verify};
use crate::remote;

/// When a commit reaches the disk. Either way it is atomic, and visible to all at once.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.put("step", "1")?;
/// txn.commit_with(chunkwell::Durability::Deferred)?;
/// assert!(store.stats()?.unsynced_bytes > 0);
/// store.sync()?;
/// assert_eq!(store.stats()?.unsynced_bytes, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// Before the commit returns.
    #[default]
    Durable,
    /// At the next durable commit, [`Store::sync`](crate::Store::sync) or close, or after 128 MiB of such commits.
    /// Until then it survives a killed process, but a power cut may undo it.
    Deferred,
}

/// How to open a store.
///
/// ```
/// use chunkwell::{Store, Verify};
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("data.cw");
/// # Store::create(&path)?;
/// let store = Store::options().read_only(true).verify(Verify::Always).open(path)?;
/// assert!(store.write().is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent option")]
pub struct Options {
    pub(super) read_only: bool,
    pub(super) create: bool,
    pub(super) create_new: bool,
    pub(super) without_locks: bool,
    pub(super) allow_truncated: bool,
    pub(super) trim_on_close: bool,
    pub(super) detect_self_waits: bool,
    pub(super) tag: Option<String>,
    pub(super) verify: Verify,
    pub(super) io: Io,
    pub(super) budget: Option<Arc<Budget>>,
    pub(super) durability: Durability,
    pub(super) disk: Arc<dyn Disk>,
    pub(super) tuning: Tuning,
    pub(crate) remote: remote::Settings,
}

impl Options {
    /// The defaults: an existing store, checksums verified once, durable commits.
    pub fn new() -> Self {
        Self {
            read_only: false,
            create: false,
            create_new: false,
            without_locks: false,
            allow_truncated: false,
            trim_on_close: true,
            detect_self_waits: false,
            tag: None,
            verify: Verify::default(),
            io: Io::default(),
            budget: None,
            durability: Durability::default(),
            disk: Arc::new(RealDisk),
            tuning: Tuning::default(),
            remote: remote::Settings::default(),
        }
    }

    /// Refuses every write.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Creates the store if there is no such file.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Creates the store, and fails if the file exists.
    pub fn create_new(self, create_new: bool) -> Self {
        Self { create_new, ..self }
    }

    /// Opens the store read-only at a tag: [`Store::read`](crate::Store::read) always gives the
    /// commit that has this tag now, and checking and copying cover that commit alone.
    pub fn tag(self, name: impl Into<String>) -> Self {
        Self { tag: Some(name.into()), ..self }
    }

    pub(crate) fn without_tag(self) -> Self {
        Self { tag: None, ..self }
    }

    /// When to verify checksums.
    pub fn verify(self, verify: Verify) -> Self {
        Self { verify, ..self }
    }

    /// Whether the calls that copy values read through the page cache or past it.
    pub fn io(self, io: Io) -> Self {
        Self { io, ..self }
    }

    /// Sets an option of a [remote](crate::remote) store's service, such as `endpoint`, `region` or
    /// `skip_signature`. The keys are those of the `object_store` crate, and `profile` for S3.
    /// `retry_timeout` is how many seconds a read goes on trying while nothing arrives.
    pub fn storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.remote.storage_options.push((key.into(), value.into()));
        self
    }

    /// The folder for the cache of a remote store, in place of `CHUNKWELL_CACHE_DIR`.
    pub fn cache_dir(mut self, dir: impl Into<std::path::PathBuf>) -> Self {
        self.remote.cache_dir = Some(dir.into());
        self
    }

    /// The most bytes in that folder, for all stores together, in place of `CHUNKWELL_CACHE_SIZE`.
    pub fn cache_size(mut self, bytes: u64) -> Self {
        self.remote.cache_size = Some(bytes);
        self
    }

    /// What [`WriteTxn::commit`](crate::WriteTxn::commit) does.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Allows writing on a file system that has no locks. Where locks work they are still taken,
    /// except on NFS, which drops a file from the cache for each one.
    ///
    /// While a handle writes with no locks, no other handle may have the file open, in any process.
    /// Nothing can check that, and breaking it damages the store.
    pub fn without_locks(self, without_locks: bool) -> Self {
        Self { without_locks, ..self }
    }

    /// Opens, for reading only, a file that is cut short or whose first page is damaged, so that
    /// it can be checked and salvaged.
    pub fn allow_truncated(self, allow_truncated: bool) -> Self {
        Self { allow_truncated, ..self }
    }

    /// Makes a wait for a transaction of this handle, by the thread that began it, fail with
    /// [`ErrorKind::Deadlock`](crate::ErrorKind::Deadlock). That thread can also close any handle on
    /// the file, which takes effect when the transaction ends.
    ///
    /// It is off by default, because a transaction may have moved to another thread.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// use chunkwell::{ErrorKind, Store};
    /// let options = Store::options().create(true).detect_self_waits(true);
    /// let store = options.open(dir.path().join("data.cw"))?;
    /// let _txn = store.write()?;
    /// assert_eq!(store.write().unwrap_err().kind(), ErrorKind::Deadlock);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn detect_self_waits(self, detect_self_waits: bool) -> Self {
        Self { detect_self_waits, ..self }
    }

    /// For the binding, whose workers' handles close long after their user thinks the file finished.
    #[doc(hidden)]
    pub fn trim_on_close(self, trim_on_close: bool) -> Self {
        Self { trim_on_close, ..self }
    }

    /// Puts a simulated disk under the store.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn disk(self, disk: Arc<dyn Disk>) -> Self {
        Self { disk, ..self }
    }

    /// Counts the store against this memory, in place of the process's.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn budget(self, budget: Arc<Budget>) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Changes the budgets, so that a small test reaches them.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn tuning(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }
}

// Options never change once they are made, and released types that hold them have these traits.
impl std::panic::UnwindSafe for Options {}
impl std::panic::RefUnwindSafe for Options {}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("read_only", &self.read_only)
            .field("create", &self.create)
            .field("create_new", &self.create_new)
            .field("without_locks", &self.without_locks)
            .field("allow_truncated", &self.allow_truncated)
            .field("detect_self_waits", &self.detect_self_waits)
            .field("tag", &self.tag)
            .field("verify", &self.verify)
            .field("io", &self.io)
            .field("durability", &self.durability)
            .finish_non_exhaustive()
    }
}

/// The writer's budgets.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "testing"), allow(unreachable_pub))]
pub struct Tuning {
    /// A transaction with more dirty nodes than this writes them out.
    pub dirty_nodes: usize,
    /// Small writes are gathered until there are this many bytes.
    pub write_buffer_bytes: usize,
    /// A deferred commit that would leave more than this unsynced is made durable.
    pub unsynced_bytes: u64,
    /// The file grows by at least this much, and a free end of this size is worth a commit to trim.
    pub growth_bytes: u64,
    /// A step of a compaction moves about this much.
    pub step_bytes: u64,
    /// A compaction gives the reader of an older commit this long to move on.
    pub reader_wait: Duration,
    /// Breaks recovery on purpose, to show that the crash tests notice.
    #[cfg(feature = "testing")]
    pub trust_deferred_roots: bool,
    /// Leaves out a safeguard, for the same reason.
    #[cfg(feature = "testing")]
    pub without: Option<Safeguard>,
}

impl Tuning {
    #[inline]
    #[cfg_attr(not(feature = "testing"), expect(unused_variables, clippy::unused_self))]
    pub(super) fn keeps(&self, safeguard: Safeguard) -> bool {
        #[cfg(feature = "testing")]
        if self.without == Some(safeguard) {
            return false;
        }
        true
    }
}

/// A step of the protocol that a test removes, to show that the tests notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "testing"), allow(unreachable_pub))]
pub enum Safeguard {
    /// A writer counts tags among its pins.
    TagsArePins,
    /// Those of the durable commit too.
    TagsOfTheDurableCommit,
    /// Adding or deleting a tag tells other writers to read the list again.
    VersionOfTheTags,
    /// A writer whose tags have changed searches for all readers again.
    SearchAfterTagsChange,
    /// A writer that cannot read the tags reclaims nothing.
    NoReclaimingWithoutTags,
    /// The commit that adds a tag is durable.
    DurableTags,
    /// A feature's bit is durable in the root before page 0 is written.
    BitsInTheRootFirst,
    /// Page 0 has the bit on the disk before the feature is used.
    FirstPageBeforeUse,
    /// Page 0 is written again if nothing proves that it was synced.
    FirstPageWrittenAgain,
    /// A writer mends a page 0 that is torn or lacks a bit of the root.
    MendingTheFirstPage,
    /// A restore copies values, so that no dropped extent returns to a tree.
    RestoreCopies,
    /// A restore leaves the tags as they are.
    RestoreKeepsTags,
    /// Pages that are held for a pin are not punched.
    HeldPagesStay,
    /// Both root copies are on the disk before a hole is punched.
    SyncBeforePunch,
    /// And before the file is cut.
    SyncBeforeCut,
    /// The new place of a long blob is held for a pin while it is filled.
    LeasesAreHeld,
    /// Each piece of such a blob is synced before the writer's lock is released.
    LeasesAreSynced,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            dirty_nodes: 64 << 10,
            write_buffer_bytes: 512 << 10,
            unsynced_bytes: 128 << 20,
            growth_bytes: 64 << 10,
            step_bytes: 16 << 20,
            reader_wait: Duration::from_millis(200),
            #[cfg(feature = "testing")]
            trust_deferred_roots: false,
            #[cfg(feature = "testing")]
            without: None,
        }
    }
}
