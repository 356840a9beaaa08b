//! The store: a handle on one file, which hands out snapshots and write transactions.
//!
//! - `file` is what everyone with the file open shares: root slots, maps and pins.
//! - `read` is reading, by the same code for a snapshot and a write transaction.
//! - `write` is the writer's lock, the transaction, the commit and recovery.
//! - `upkeep` visits whole commits, to check or copy them.

mod cached;
mod file;
mod handle;
#[cfg(all(test, chunkwell_loom))]
mod loom_tests;
mod open;
mod options;
mod read;
mod stats;
mod upkeep;
mod write;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use handle::Handle;
#[cfg(feature = "testing")]
pub use options::Tuning;
pub use options::{Durability, Options, Verify};
pub(crate) use read::{Catalog, ValueId, fetching_ahead, prefetch_parts};
pub use read::{Cursor, Found, Iter, KeyRange, Keys, OwnedTable, Snapshot, Table, Value};
pub use stats::Stats;
#[cfg(feature = "convert")]
pub(crate) use upkeep::Draft;
pub use upkeep::{Damage, Report};
pub(crate) use write::{Attachment, TreeId};
pub use write::{TableMut, WriteTxn};

pub(crate) use crate::format::catalog::Kind;
use crate::os::Wait;
use crate::{Error, Result};

/// A handle on a store. Clones share it, between threads and across `fork`.
///
/// Dropping the last clone does what [`close`](Self::close) does, but cannot report a failure.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let store = chunkwell::Store::open_or_create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.put("key", "value")?;
/// txn.commit()?;
/// assert_eq!(store.read()?.get("key")?, Some(&b"value"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Store(Arc<Owner>);

/// Closes the handle when its last user goes.
struct Owner(Arc<Handle>);

impl Drop for Owner {
    fn drop(&mut self) {
        // The wait is bounded because this very thread may be writing through another handle.
        let _ = write::close(&self.0, Wait::Until(Instant::now() + Duration::from_secs(1)));
    }
}

impl Store {
    /// Opens an existing store, for writing too if the file's permissions allow.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    /// Opens a store, and creates it first if there is no such file.
    pub fn open_or_create(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().create(true).open(path)
    }

    /// Creates a store. Fails if the file exists.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().create_new(true).open(path)
    }

    /// The default options, to change before opening.
    pub fn options() -> Options {
        Options::new()
    }

    fn handle(&self) -> &Arc<Handle> {
        &self.0.0
    }

    /// The file's absolute path, as it was when the store was opened.
    pub fn path(&self) -> &Path {
        self.handle().file.path()
    }

    /// A random number that the store was given when it was created.
    pub fn id(&self) -> u128 {
        self.handle().file.store_id
    }

    /// Whether this handle refuses to write.
    pub fn is_read_only(&self) -> bool {
        self.handle().refusal.is_some()
    }

    /// A snapshot of the newest commit. It never waits for a writer.
    #[inline]
    pub fn read(&self) -> Result<Snapshot> {
        self.handle().newest()
    }

    /// The snapshot that gave `token` from [`Snapshot::token`], in this process or another.
    ///
    /// Fails with [`ErrorKind::Expired`](crate::ErrorKind::Expired) unless it is still the newest or someone still holds it.
    pub fn read_at(&self, token: &[u8]) -> Result<Snapshot> {
        let file = &self.handle().file;
        file.named(Snapshot::from_token(file, token))
    }

    /// Begins a write transaction, waiting for the one in progress anywhere to end.
    ///
    /// A thread that calls this while it holds a transaction on the same file waits for ever.
    pub fn write(&self) -> Result<WriteTxn> {
        WriteTxn::begin(self, Wait::Forever)?.ok_or_else(|| self.busy())
    }

    /// Begins a write transaction, unless one is in progress.
    pub fn try_write(&self) -> Result<Option<WriteTxn>> {
        WriteTxn::begin(self, Wait::Until(Instant::now()))
    }

    /// Begins a write transaction, or fails with [`ErrorKind::Busy`](crate::ErrorKind::Busy) once `timeout` has passed.
    pub fn write_timeout(&self, timeout: Duration) -> Result<WriteTxn> {
        WriteTxn::begin(self, within(timeout))?.ok_or_else(|| self.busy())
    }

    fn busy(&self) -> Error {
        write::busy().in_file(self.path())
    }

    /// Makes every deferred commit durable. If there is one, this waits as [`write`](Self::write) does.
    pub fn sync(&self) -> Result<()> {
        self.handle().file.named(write::sync(self.handle(), Wait::Forever))
    }

    /// As [`sync`](Self::sync), but fails with [`ErrorKind::Busy`](crate::ErrorKind::Busy) after waiting `timeout` for a writer.
    pub fn sync_timeout(&self, timeout: Duration) -> Result<()> {
        self.handle().file.named(write::sync(self.handle(), within(timeout)))
    }

    /// Syncs what this handle has committed, and gives the free end of the file back to the disk.
    ///
    /// Snapshots and clones stay usable. A handle that never wrote or synced leaves the file untouched.
    pub fn close(self) -> Result<()> {
        self.handle().file.named(write::close(self.handle(), Wait::Forever))
    }

    /// Lets go of the snapshot that the handle keeps to make [`read`](Self::read) fast.
    ///
    /// An idle handle otherwise keeps that one commit's space from being reused by other handles.
    pub fn release(&self) {
        self.handle().release();
    }
}

fn within(timeout: Duration) -> Wait {
    Instant::now().checked_add(timeout).map_or(Wait::Forever, Wait::Until)
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("path", &self.path())
            .field("read_only", &self.is_read_only())
            .finish()
    }
}
