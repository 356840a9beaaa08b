//! The write transaction.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::close::Owner;
use super::workspace::Workspace;
use crate::format::NodePtr;
use crate::os::Wait;
use crate::store::read::{Catalog, OpenTrees, Table, TreeId, forward_reads};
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
    _owner: Arc<Owner>,
}

/// State that a layer above the store keeps for the length of a transaction.
pub(crate) trait Attachment: Any + Send + Sync {
    /// The last chance to write.
    fn before_commit(self: Box<Self>, txn: &mut WriteTxn) -> Result<()>;
}

impl WriteTxn {
    pub(in crate::store) fn begin(owner: &Arc<Owner>, wait: Wait) -> Result<Option<Self>> {
        let work = owner.0.file.named(Workspace::begin(&owner.0, wait))?;
        Ok(work.map(|work| Self {
            trees: OpenTrees::new(&work.writer.base),
            work: Box::new(work),
            attachment: None,
            has_only_appended: true,
            _owner: owner.clone(),
        }))
    }

    /// The main table, for reading.
    #[inline]
    pub fn as_table(&self) -> Table<'_> {
        self.tree(TreeId::MAIN)
    }

    pub(crate) fn catalog(&self) -> Catalog<'_> {
        Catalog { tree: self.tree(TreeId::CATALOG), open: Some(&self.trees) }
    }

    #[inline]
    pub(crate) fn tree(&self, id: TreeId) -> Table<'_> {
        Table { pager: &self.work.pager, root: self.trees[id].root }
    }

    /// The path of the store's file.
    pub fn path(&self) -> &Path {
        self.work.pager.file.path()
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
            if self.work.uncommitted().dirty_nodes() > budget { self.spill() } else { Ok(()) }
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
        self.work.pager.named(self.work.uncommitted().ensure_usable())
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
        self.work.pager.file.shared()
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
