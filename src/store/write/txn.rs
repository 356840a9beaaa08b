//! The write transaction.

use std::any::Any;
use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::workspace::Workspace;
use super::{OpenTrees, TableMut, TreeId};
use crate::format::{NodePtr, catalog};
use crate::os::Wait;
use crate::store::read::forward_reads;
use crate::store::{Durability, KeyRange, Kind, Store, Table};
use crate::{Error, Result};

/// What a transaction that only appends keeps dirty: so many nodes, and the right edge of each tree.
const APPENDED_NODES: usize = 2048;
const EDGE_NODES: usize = 8;

/// Changes that take effect together at [`commit`](Self::commit), or not at all if it is dropped.
///
/// Its read and write calls are those of the main table, and it reads its own writes. Values go to
/// the disk as they are put, so it may be far larger than memory.
///
/// A refused argument leaves it as it was. A failed write to the disk, or damage met while changing
/// a tree, ends it: every later call fails with [`ErrorKind::Poisoned`](crate::ErrorKind::Poisoned).
#[must_use = "a write transaction does nothing unless it is committed"]
pub struct WriteTxn {
    pub(super) work: Box<Workspace>,
    pub(super) trees: OpenTrees,
    pub(super) attachment: Option<Box<dyn Attachment>>,
    has_only_appended: bool,
    /// Declared last, so that the store closes only after the lock is released.
    _store: Store,
}

/// State that a layer above the store keeps for the length of a transaction.
pub(crate) trait Attachment: Any + Send + Sync {
    /// The last chance to write.
    fn before_commit(self: Box<Self>, txn: &mut WriteTxn) -> Result<()>;
}

impl WriteTxn {
    pub(in crate::store) fn begin(store: &Store, wait: Wait) -> Result<Option<Self>> {
        let work = store.handle().file.named(Workspace::begin(store.handle(), wait))?;
        Ok(work.map(|work| Self {
            trees: OpenTrees::new(&work.writer.base),
            work: Box::new(work),
            attachment: None,
            has_only_appended: true,
            _store: store.clone(),
        }))
    }

    /// The main table, for reading.
    #[inline]
    pub fn as_table(&self) -> Table<'_> {
        self.tree(TreeId::MAIN)
    }

    /// The main table, for code that takes any [`TableMut`].
    #[inline]
    pub fn main_table(&mut self) -> TableMut<'_> {
        self.tree_mut(TreeId::MAIN)
    }

    /// See [`TableMut::put`].
    #[inline]
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.main_table().put(key, value)
    }

    /// See [`TableMut::put_reader`].
    pub fn put_reader(&mut self, key: impl AsRef<[u8]>, len: u64, reader: impl Read) -> Result<()> {
        self.main_table().put_reader(key, len, reader)
    }

    /// See [`TableMut::delete`].
    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.main_table().delete(key)
    }

    /// See [`TableMut::delete_range`].
    pub fn delete_range(&mut self, range: impl KeyRange) -> Result<u64> {
        self.main_table().delete_range(range)
    }

    /// See [`TableMut::clear`].
    pub fn clear(&mut self) -> Result<()> {
        self.main_table().clear()
    }

    /// Opens a named table, and creates it first if there is none.
    pub fn create_table(&mut self, name: &str) -> Result<TableMut<'_>> {
        let id = match self.open_entry(Kind::TABLE, name)? {
            Some(id) => id,
            None => self.create_entry(Kind::TABLE, name, &[])?,
        };
        Ok(self.tree_mut(id))
    }

    /// Opens a named table. Fails with [`ErrorKind::NotFound`](crate::ErrorKind::NotFound) if there is none.
    pub fn table(&mut self, name: &str) -> Result<TableMut<'_>> {
        let id = self
            .open_entry(Kind::TABLE, name)?
            .ok_or_else(|| self.catalog().no_such_table(name))?;
        Ok(self.tree_mut(id))
    }

    /// Opens a named table for reading, which several can be at once.
    pub fn read_table(&self, name: &str) -> Result<Table<'_>> {
        self.catalog().table(name)
    }

    /// Removes a named table with all its entries. Returns false if there was none.
    pub fn drop_table(&mut self, name: &str) -> Result<bool> {
        self.remove_entry(Kind::TABLE, name)
    }

    /// The names of the tables, in order.
    pub fn table_names(&self) -> Result<Vec<String>> {
        self.catalog().names(Kind::TABLE, "")
    }

    /// The path of the store's file.
    pub fn path(&self) -> &Path {
        self.work.source.file.path()
    }

    /// Commits, durably unless the store was opened with another [`Durability`].
    ///
    /// After an error nothing has changed, unless its kind is
    /// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
    pub fn commit(self) -> Result<()> {
        let durability = self.work.writer.handle.durability;
        self.commit_with(durability)
    }

    /// Commits with the given durability. A durable commit makes all earlier ones durable too.
    pub fn commit_with(mut self, durability: Durability) -> Result<()> {
        self.ensure_usable()?;
        if let Some(attachment) = self.attachment.take() {
            attachment.before_commit(&mut self)?;
            self.ensure_usable()?;
        }
        let file = self.work.source.file.clone();
        if !self.trees.any_changed() && !self.work.space.log_is_lost() {
            return if durability == Durability::Durable {
                file.named(self.work.writer.make_durable())
            } else {
                Ok(())
            };
        }
        file.named(self.write_trees())?;
        let (main, catalog) = (self.trees[TreeId::MAIN].root, self.trees[TreeId::CATALOG].root);
        file.named(self.work.commit(main, catalog, durability, false))
    }

    /// Discards every change, as dropping does.
    pub fn abort(self) {}

    /// Writes the named trees, then the catalog that points to them.
    fn write_trees(&mut self) -> Result<()> {
        self.work.write_tree(&mut self.trees[TreeId::MAIN].root)?;
        for (key, id) in std::mem::take(&mut self.trees.ids) {
            let tree = &mut self.trees[id];
            if tree.changed {
                self.work.write_tree(&mut tree.root)?;
                let value = catalog::encode(tree.root, &tree.metadata);
                self.tree_mut(TreeId::CATALOG).put(key, value)?;
            }
        }
        self.work.write_tree(&mut self.trees[TreeId::CATALOG].root)
    }

    /// Changes one tree; `change` says whether it only appended. An error may leave it half changed, and so ends the transaction.
    #[inline]
    pub(super) fn change(
        &mut self,
        id: TreeId,
        change: impl FnOnce(&mut Workspace, &mut NodePtr) -> Result<bool>,
    ) -> Result<()> {
        let tree = &mut self.trees[id];
        tree.changed = true;
        let result = change(&mut self.work, &mut tree.root).and_then(|appended| {
            // Appends never return to a node, so keeping many of them saves nothing.
            self.has_only_appended &= appended;
            let budget = self.work.writer.handle.tuning.dirty_nodes;
            let enough = APPENDED_NODES + EDGE_NODES * self.trees.ids.len();
            let budget = if self.has_only_appended { budget.min(enough) } else { budget };
            if self.work.own().dirty_nodes() > budget { self.spill() } else { Ok(()) }
        });
        result.map_err(|error| self.ended_by(error))
    }

    /// Writes out every dirty node, to bound the transaction's memory.
    #[cold]
    fn spill(&mut self) -> Result<()> {
        self.trees.roots_mut().try_for_each(|root| self.work.write_tree(root))?;
        self.work.flush()
    }

    #[cold]
    pub(super) fn ended_by(&mut self, error: Error) -> Error {
        self.poison(&error);
        error.in_file(self.path())
    }

    /// Ends the transaction, because `cause` has left a change half made.
    pub(crate) fn poison(&mut self, cause: &Error) {
        self.work.poison(cause);
    }

    #[inline]
    pub(crate) fn ensure_usable(&self) -> Result<()> {
        self.work.source.named(self.work.own().ensure_usable())
    }

    /// Takes the attachment out, or makes one. Put it back with [`Self::attach`].
    #[expect(clippy::unnecessary_box_returns, reason = "the box goes back in, without allocating")]
    pub(crate) fn take_attachment<T: Attachment + Default>(&mut self) -> Box<T> {
        self.attachment
            .take()
            .and_then(|any| (any as Box<dyn Any>).downcast().ok())
            .unwrap_or_default()
    }

    pub(crate) fn attach(&mut self, attachment: Box<dyn Attachment>) {
        self.attachment = Some(attachment);
    }

    pub(crate) fn attachment<T: Attachment>(&self) -> Option<&T> {
        (self.attachment.as_deref()? as &dyn Any).downcast_ref()
    }

    /// The handle's one `T` in this process.
    pub(crate) fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.work.source.file.shared()
    }
}

forward_reads!(WriteTxn);

impl fmt::Debug for WriteTxn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteTxn")
            .field("path", &self.path())
            .field("commit", &self.work.id.number.0)
            .finish_non_exhaustive()
    }
}
