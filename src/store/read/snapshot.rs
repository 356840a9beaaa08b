//! A snapshot: one commit, pinned, with a map that covers it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::catalog::Catalog;
use super::forward::forward_reads;
use super::table::Table;
use super::tags::Tag;
use crate::format::NodePtr;
use crate::format::catalog::Kind;
use crate::format::header::{SEARCH_LOCK, WRITER_LOCK};
use crate::format::root::Root;
use crate::os::Process;
use crate::pager::{Pager, StoreFile};
use crate::store::pin::{Pin, failed};
use crate::store::rollback::lost_roots;
use crate::{Error, ErrorKind, Result};

/// The store as it was at one commit, whatever is written afterwards. Its read calls are those of
/// the main table.
///
/// It is cheap to clone, outlives its [`Store`](crate::Store), and can be used in a forked child.
/// While it lives, that commit's space is not reused. On Linux's local file systems it needs no
/// file descriptor of its own, and elsewhere one.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let before = store.read()?;
/// let mut txn = store.write()?;
/// txn.put("key", "value")?;
/// txn.commit()?;
///
/// assert!(!before.contains("key")? && !before.is_newest());
/// assert!(store.read()?.contains("key")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Snapshot(Arc<Pinned>);

struct Pinned {
    pager: Pager,
    root: Root,
    /// What the root slots looked like when this was last known to be the newest commit.
    stamp: AtomicU64,
    process: Process,
    pin: Arc<Pin>,
    is_doubted: bool,
}

impl Snapshot {
    pub(in crate::store) fn newest(file: &Arc<StoreFile>) -> Result<Self> {
        let (root, pin) = Pin::claim_newest(file)?;
        Self::confirm(file, root, pin)
    }

    /// The result may be [doubted](Self::is_doubted).
    pub(in crate::store) fn from_token(file: &Arc<StoreFile>, token: &[u8]) -> Result<Self> {
        let root = Root::decode(token)
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, "this is not a snapshot's token"))?;
        if root.store_id != file.store_id {
            return Err(Error::new(
                ErrorKind::Expired,
                "the snapshot is of another store, which this file may have replaced",
            ));
        }
        let pin = Pin::claim(file, root.id.number)?;
        if file.newest_in(&file.slots())?.id == root.id || Pin::is_confirmed(file, root.id)? {
            return Self::confirm(file, root, pin);
        }
        let newest = Self::newest(file)?;
        if newest.tags()?.iter().any(|tag| tag.root.id == root.id && !tag.dead) {
            return newest.tagged(root, pin);
        }
        let message = format!(
            "the snapshot of commit {} has expired: the store has changed and nobody holds it; \
             keep the original alive until its copies are open, or keep a tag on it",
            root.id.number.0
        );
        Err(Error::new(ErrorKind::Expired, message))
    }

    /// The commit of one of this commit's tags, unless the tag is dead or has gone since. The
    /// result may be [doubted](Self::is_doubted).
    pub(crate) fn pin_tag(&self, tag: &Tag) -> Result<Option<Self>> {
        if tag.dead {
            return Ok(None);
        }
        let file = &self.0.pager.file;
        let pin = Pin::claim(file, tag.root.id.number)?;
        // A writer that does not count the tag begins after a later commit, and so sees the claim.
        let newest = if self.is_newest() { self.clone() } else { Self::newest(file)? };
        let stands = newest.tag(&tag.name)?.is_some_and(|now| now.root == tag.root);
        stands.then(|| newest.tagged(tag.root, pin)).transpose()
    }

    /// The snapshot of a commit that was claimed before this one, the newest, showed a tag on it.
    fn tagged(&self, root: Root, pin: Pin) -> Result<Self> {
        let file = &self.0.pager.file;
        let tagged = if self.0.root.doubts(root.id.number) {
            // A confirmation would tell others that the commit has been pinned without a break.
            Self::new(file, root, Arc::new(pin), true)
        } else {
            Self::confirm(file, root, pin)
        };
        // The handle may read this commit too, so an old one must not make the file count as short.
        file.origin.set_len(self.0.pager.limit());
        tagged
    }

    /// Whether this is a tag's commit whose space the first release may have reused. Every read of
    /// it is verified, but it is not fit to borrow from until all of it has been.
    pub(in crate::store) fn is_doubted(&self) -> bool {
        self.0.is_doubted
    }

    /// The tags that this commit lists, oldest first, verified whatever the handle's options say.
    pub(crate) fn tags(&self) -> Result<Vec<Tag>> {
        Catalog::of(&self.0.pager.strict(), &self.0.root).tags()
    }

    pub(in crate::store) fn tag(&self, name: &str) -> Result<Option<Tag>> {
        Catalog::of(&self.0.pager.strict(), &self.0.root).tag(name)
    }

    /// The later commits that were rolled back and are still in the file, newest first. Any part
    /// of them may be damaged.
    pub(in crate::store) fn rolled_back_successors(&self) -> Result<Vec<Self>> {
        let file = &self.0.pager.file;
        let mut successors = Vec::new();
        for root in lost_roots(file, self.root()).into_iter().filter(|_| file.rolled_back()) {
            let pinned =
                Pin::claim(file, root.id.number).and_then(|pin| Self::confirm(file, root, pin));
            successors.push(file.named(pinned)?);
        }
        // A writer that began before they were pinned may be reusing their space.
        let is_written = || file.data.locked_bytes(WRITER_LOCK..WRITER_LOCK + 1, SEARCH_LOCK);
        if !successors.is_empty()
            && file.has_locks()
            && !file.named(is_written().map_err(failed))?.is_empty()
        {
            let message = "a writer is making the rollback final; try again when it has ended";
            return Err(Error::new(ErrorKind::Busy, message).in_file(file.path()));
        }
        let remaining = lost_roots(file, self.root());
        let is_untouched = file.slots().durable().is_some_and(|root| root.id == self.root().base);
        successors.retain(|later| is_untouched && remaining.contains(later.root()));
        Ok(successors)
    }

    fn confirm(file: &Arc<StoreFile>, root: Root, mut pin: Pin) -> Result<Self> {
        pin.confirm(file, &root)?;
        Self::new(file, root, Arc::new(pin), false)
    }

    /// A forked child's own snapshot under the pin that it has inherited. A new pin would make NFS
    /// and FUSE drop the file from the cache.
    pub(in crate::store) fn adopt(&self) -> Result<Self> {
        Self::new(&self.0.pager.file, self.0.root, self.0.pin.clone(), self.0.is_doubted)
    }

    fn new(file: &Arc<StoreFile>, root: Root, pin: Arc<Pin>, is_doubted: bool) -> Result<Self> {
        root.features.ensure_readable()?;
        let pager =
            Pager::new(file, root.id.number, root.end.min(file.len()?))?.reading(root.base.number);
        Ok(Self(Arc::new(Pinned {
            pager: if is_doubted { pager.strict() } else { pager },
            root,
            stamp: AtomicU64::new(0),
            process: Process::current(),
            pin,
            is_doubted,
        })))
    }

    pub(in crate::store) fn root(&self) -> &Root {
        &self.0.root
    }

    pub(in crate::store) fn pager(&self) -> &Pager {
        &self.0.pager
    }

    /// The main table.
    #[inline]
    pub fn as_table(&self) -> Table<'_> {
        Table { pager: &self.0.pager, root: self.0.root.main }
    }

    /// A named table. Fails with [`ErrorKind::NotFound`] if there is none.
    pub fn table(&self, name: &str) -> Result<Table<'_>> {
        self.catalog().table(name)
    }

    /// A named table that keeps this snapshot alive instead of borrowing it.
    pub fn owned_table(&self, name: &str) -> Result<OwnedTable> {
        Ok(self.own(self.table(name)?))
    }

    /// The names of the tables, in order.
    pub fn table_names(&self) -> Result<Vec<String>> {
        self.catalog().names(Kind::TABLE, "")
    }

    /// The commit's number. Later commits have higher ones.
    pub fn commit_number(&self) -> u64 {
        self.0.root.id.number.0
    }

    /// Text that stands for this commit and no other, in this store or any. A checkpoint can record
    /// it, to say which data it has seen.
    pub fn id(&self) -> String {
        self.0.root.id.to_string()
    }

    /// Bytes from which [`Store::read_at`](crate::Store::read_at) makes this snapshot again.
    pub fn token(&self) -> Vec<u8> {
        self.0.root.encode().to_vec()
    }

    /// Whether nothing has been committed since. Always false in a child forked since.
    #[inline]
    pub fn is_newest(&self) -> bool {
        self.0.process.is_current()
            && (self.0.stamp.load(Relaxed) == self.0.pager.file.stamp() || self.restamp())
    }

    /// Takes the pages that have been read out of the process's resident size. For the binding.
    #[doc(hidden)]
    pub fn shed_pages(&self) {
        self.0.pager.shed();
    }

    fn restamp(&self) -> bool {
        let file = &self.0.pager.file;
        let (slots, stamp) = file.stamped_slots();
        let is_newest = file.newest_in(&slots).is_ok_and(|root| root.id == self.0.root.id);
        if let (true, Some(stamp)) = (is_newest, stamp) {
            self.0.stamp.store(stamp, Relaxed);
        }
        is_newest
    }

    /// The path of the store's file.
    pub fn path(&self) -> &Path {
        self.0.pager.file.path()
    }

    pub(crate) fn catalog(&self) -> Catalog<'_> {
        Catalog::of(&self.0.pager, &self.0.root)
    }

    pub(crate) fn own(&self, table: Table<'_>) -> OwnedTable {
        debug_assert!(
            std::ptr::eq(table.pager, &raw const self.0.pager),
            "the table is of another snapshot"
        );
        OwnedTable { snapshot: self.clone(), root: table.root }
    }

    /// What keeps the commit pinned once the file is closed, unless that costs a descriptor.
    pub(crate) fn idle_pin(&self) -> Option<Arc<dyn Send + Sync>> {
        (!self.0.pin.costs_a_descriptor()).then(|| self.0.pin.clone() as _)
    }

    /// What keeps the file counted among those that share the memory, once it is closed.
    pub(crate) fn idle_count(&self) -> Arc<dyn Send + Sync> {
        self.0.pager.file.origin.count()
    }

    /// The handle's one `T` in this process.
    pub(crate) fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.0.pager.file.shared()
    }
}

forward_reads!(Snapshot);

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("path", &self.path())
            .field("commit", &self.commit_number())
            .finish()
    }
}

/// A table together with its snapshot, to keep in a struct or send to a thread.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_table("labels")?.put("cat", "7")?;
/// txn.commit()?;
///
/// let labels = store.read()?.owned_table("labels")?;
/// assert_eq!(std::thread::spawn(move || labels.len()).join().unwrap(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct OwnedTable {
    snapshot: Snapshot,
    root: NodePtr,
}

impl OwnedTable {
    /// The table, borrowed.
    #[inline]
    pub fn as_table(&self) -> Table<'_> {
        Table { pager: self.snapshot.pager(), root: self.root }
    }

    /// The snapshot that it belongs to.
    #[inline]
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }
}

/// The snapshot's main table.
impl From<Snapshot> for OwnedTable {
    fn from(snapshot: Snapshot) -> Self {
        Self { root: snapshot.root().main, snapshot }
    }
}

forward_reads!(OwnedTable);

impl fmt::Debug for OwnedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedTable")
            .field("snapshot", &self.snapshot)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
