//! The store: a handle on one file, which hands out snapshots and write transactions.
//!
//! Its parts import downwards, in this order:
//!
//! - `admin` checks and copies whole commits, and opens tags.
//! - `open` decides whether a file is a store, and at which commit it stands.
//! - `write` is the write transaction, the commit and recovery.
//! - `handle` is what the clones of a store share: the writer's locks among threads (`writer_lock`)
//!   and among handles (`file_lock`), and what one transaction leaves for the next.
//! - `read` is reading, by the same code for a snapshot and a write transaction.
//! - `pin` keeps a commit's space from being reused, `rollback` notices lost commits, and
//!   `options` holds the choices made at open.

mod admin;
mod cached;
mod compact;
mod create;
mod file_lock;
mod forked_commits;
mod handle;
#[cfg(all(test, chunkwell_loom))]
mod loom_tests;
mod open;
mod options;
mod pin;
mod pin_list;
mod read;
mod rollback;
mod self_wait;
mod tag_pins;
mod tags;
mod wait;
mod write;
mod writer_lock;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use admin::tags::unharmed;
pub use admin::{Compaction, Copying, Report, Stats};
#[cfg(feature = "convert")]
pub(crate) use admin::{StagedFile, StagingPath};
#[cfg(feature = "convert")]
pub(crate) use create::link_into_place;
use handle::Handle;
pub use options::{Durability, Options};
#[cfg(feature = "testing")]
pub use options::{Safeguard, Tuning};
pub(crate) use read::{Catalog, Comparison, TreeId, ValueId};
pub use read::{
    Cursor, Damage, Found, Iter, KeyRange, Keys, OwnedTable, Snapshot, Table, Tag, Value,
};
use wait::{Wait, in_steps};
pub(crate) use write::Attachment;
use write::Owner;
pub use write::{TableMut, WriteTxn};

use crate::format::DATA_START;
pub(crate) use crate::format::catalog::Kind;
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

impl Options {
    /// Opens the store at `path`. A directory stands for the file `data.mdb` in it, if there is one.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Store> {
        let store = Store(open::open(self, path.as_ref())?);
        let Some(name) = &self.tag else { return Ok(store) };
        let file = &store.handle().file;
        // What is opened to be checked or salvaged may be damaged.
        let tagged = if self.allow_truncated {
            file.named(admin::tags::pin_named(file, name))
        } else {
            store.read_tag(name)
        }?;
        Ok(store.fixed_at(name, tagged))
    }
}

#[cfg(feature = "convert")]
impl StagedFile {
    pub(crate) fn store(&self) -> Store {
        Store(self.owner().clone())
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

    /// Whether this handle has found deferred commits incomplete or damaged, at open or on taking
    /// the writer's lock, and has gone back to an earlier commit.
    ///
    /// Until the store is next written, [`salvage_to`](Self::salvage_to) saves what is intact in them.
    pub fn rolled_back(&self) -> bool {
        self.handle().file.rolled_back()
    }

    /// Whether this handle refuses to write.
    pub fn is_read_only(&self) -> bool {
        self.handle().refusal.is_some()
    }

    /// A snapshot of the newest commit, or of the [tag](Options::tag) that the store was opened at.
    /// It never waits for a writer.
    #[inline]
    pub fn read(&self) -> Result<Snapshot> {
        match self.handle().at_tag.get() {
            Some((_, tagged)) => Ok(tagged.clone()),
            None => self.handle().newest(),
        }
    }

    /// The snapshot that gave `token` from [`Snapshot::token`], in this process or another.
    ///
    /// Fails with [`ErrorKind::Expired`](crate::ErrorKind::Expired) unless it is still the newest,
    /// someone still holds it, or it has a tag.
    pub fn read_at(&self, token: &[u8]) -> Result<Snapshot> {
        let file = &self.handle().file;
        file.named(
            Snapshot::from_token(file, token).and_then(|found| unharmed(found, &mut |_| Ok(()))),
        )
    }

    /// Begins a write transaction, waiting for the one in progress anywhere to end.
    ///
    /// Writers that have to wait are served in order. A thread that calls this while it holds a
    /// transaction on the same file waits for ever, unless [`Options::detect_self_waits`] is on.
    /// Another program's lock on the whole file gives [`ErrorKind::Busy`](crate::ErrorKind::Busy) after two seconds.
    pub fn write(&self) -> Result<WriteTxn> {
        self.or_busy(WriteTxn::begin(&self.0, Wait::Forever))
    }

    /// Begins a write transaction, unless one is in progress or another writer is next.
    pub fn try_write(&self) -> Result<Option<WriteTxn>> {
        WriteTxn::begin(&self.0, Wait::Never)
    }

    /// Begins a write transaction, or fails with [`ErrorKind::Busy`](crate::ErrorKind::Busy) once `timeout` has passed.
    pub fn write_timeout(&self, timeout: Duration) -> Result<WriteTxn> {
        self.or_busy(WriteTxn::begin(&self.0, Wait::within(timeout)))
    }

    /// As [`write`](Self::write) or [`write_timeout`](Self::write_timeout), and calls `check` every
    /// 25 ms while it waits. An error from that ends the wait.
    ///
    /// Unlike a series of short timeouts, this keeps its place among the waiting writers.
    pub fn write_with(
        &self,
        timeout: Option<Duration>,
        check: impl FnMut() -> Result<()>,
    ) -> Result<WriteTxn> {
        self.or_busy(in_steps(timeout, check, |wait| WriteTxn::begin(&self.0, wait)))
    }

    fn or_busy<T>(&self, outcome: Result<Option<T>>) -> Result<T> {
        self.handle().file.named(outcome.and_then(|done| done.ok_or_else(wait::busy)))
    }

    /// Makes every deferred commit durable. If there is one, this waits as [`write`](Self::write) does.
    pub fn sync(&self) -> Result<()> {
        self.or_busy(write::sync(self.handle(), Wait::Forever))
    }

    /// As [`sync`](Self::sync), but fails with [`ErrorKind::Busy`](crate::ErrorKind::Busy) after waiting `timeout` for a writer.
    pub fn sync_timeout(&self, timeout: Duration) -> Result<()> {
        self.or_busy(write::sync(self.handle(), Wait::within(timeout)))
    }

    /// As [`sync`](Self::sync), with a `check` as in [`write_with`](Self::write_with).
    pub fn sync_with(&self, check: impl FnMut() -> Result<()>) -> Result<()> {
        self.or_busy(in_steps(None, check, |wait| write::sync(self.handle(), wait)))
    }

    /// Syncs what this handle has committed, also in forked children, and gives the free end of the
    /// file back to the disk.
    ///
    /// Snapshots and clones stay usable. A handle that never wrote or synced leaves the file untouched.
    pub fn close(self) -> Result<()> {
        self.or_busy(write::close(self.handle(), Wait::Forever))
    }

    /// As [`close`](Self::close), with a `check` as in [`write_with`](Self::write_with).
    pub fn close_with(self, check: impl FnMut() -> Result<()>) -> Result<()> {
        self.or_busy(in_steps(None, check, |wait| write::close(self.handle(), wait)))
    }

    /// Whether the file has been deleted, replaced, cut short or overwritten with another store.
    /// For the binding, which keeps idle handles.
    #[doc(hidden)]
    pub fn is_stale(&self) -> bool {
        let file = &self.handle().file;
        // The header is read through a map, which a shorter file would answer with a signal.
        !(file.data.is_at_its_path().unwrap_or(false)
            && file.len().is_ok_and(|len| len >= DATA_START)
            && file.newest_in(&file.slots()).is_ok())
    }

    /// The store's size and state.
    pub fn stats(&self) -> Result<Stats> {
        admin::stats(self.handle())
    }

    /// Reads the whole newest commit and every tag, while others write, and fails if any of it is damaged.
    pub fn check(&self) -> Result<Report> {
        self.check_with(|_| Ok(()))
    }

    /// As [`check`](Self::check), telling `progress` the bytes of values read since its last call.
    /// An error from it stops the check.
    pub fn check_with(&self, mut progress: impl FnMut(u64) -> Result<()>) -> Result<Report> {
        let report = self.examine(&mut progress)?;
        let Some((first, others)) = report.damage.split_first() else { return Ok(report) };
        let more =
            if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
        let message = format!("{first}{more}; `chunkwell copy --salvage` saves what is intact");
        Err(Error::corrupt(message).in_file(self.path()))
    }

    /// As [`check`](Self::check), but damage is listed in the report instead of being an error.
    pub fn inspect(&self) -> Result<Report> {
        self.examine(&mut |_| Ok(()))
    }

    pub(crate) fn examine(&self, progress: &mut dyn FnMut(u64) -> Result<()>) -> Result<Report> {
        let check = if self.opened_at().is_some() { admin::check_at_tag } else { admin::check };
        check(&self.read()?, progress)
    }

    /// Writes the newest commit to a new store, densely and in key order, while others write.
    /// It keeps the tags and what they share, unless the store was [opened at one](Options::tag).
    ///
    /// Every checksum is verified on the way. The copy appears whole or not at all, and never
    /// replaces a file. It leaves out commits that were [rolled back](Self::rolled_back).
    pub fn copy_to(&self, destination: impl AsRef<Path>) -> Result<()> {
        self.copy(destination.as_ref(), Copying::default(), &mut |_| Ok(())).map(drop)
    }

    /// As [`copy_to`](Self::copy_to), but leaves out what is damaged and lists it. A tag is
    /// saved whole or not at all.
    ///
    /// It includes deferred commits that were [rolled back](Self::rolled_back). Where those are
    /// damaged, entries are saved as they were before, and the report counts them.
    pub fn salvage_to(&self, destination: impl AsRef<Path>) -> Result<Report> {
        let how = Copying { skips_damage: true, ..Copying::default() };
        self.copy(destination.as_ref(), how, &mut |_| Ok(()))
    }

    /// For the command and the binding.
    #[doc(hidden)]
    pub fn copy(
        &self,
        destination: &Path,
        mut how: Copying,
        progress: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<Report> {
        how.drops_tags |= self.opened_at().is_some();
        self.read()?.copy(destination, how, progress)
    }

    /// Lets go of the snapshot that the handle keeps to make [`read`](Self::read) fast.
    ///
    /// An idle handle otherwise keeps that one commit's space from being reused by other handles.
    pub fn release(&self) {
        self.handle().release();
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("path", &self.path())
            .field("read_only", &self.is_read_only())
            .field("tag", &self.opened_at())
            .finish()
    }
}
