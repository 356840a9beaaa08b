//! The write transaction.

use std::any::Any;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Arc;

use super::close::Owner;
use super::workspace::Workspace;
use crate::format::NodePtr;
use crate::store::read::{Catalog, OpenTrees, Table, TreeId, forward_reads};
use crate::store::self_wait::Begun;
use crate::store::wait::Wait;
use crate::{Error, ErrorKind, Result};

/// What a transaction that only appends keeps dirty: so many nodes, and the right edge of each tree.
pub(super) const APPENDED_NODES: usize = 2048;
const EDGE_NODES: usize = 8;

/// Changes that take effect together at [`commit`](Self::commit), or not at all if it is dropped.
///
/// Its read and write calls are those of the main table, and it reads its own writes. Values go to
/// the disk as they are put, so it may be far larger than memory.
///
/// A refused argument leaves it as it was. A failed write to the disk, damage met while changing
/// a tree, or a panic in mid-change ends it: every later call fails with [`ErrorKind::Poisoned`].
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.put("kept", "value")?;
/// txn.commit()?;
///
/// let mut txn = store.write()?;
/// assert!(txn.delete("kept")? && txn.is_empty());
/// txn.abort();
/// assert_eq!(store.read()?.len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a write transaction does nothing unless it is committed"]
pub struct WriteTxn {
    pub(super) work: Box<Workspace>,
    pub(super) trees: OpenTrees,
    pub(super) attachments: Vec<Box<dyn Attachment>>,
    has_only_appended: bool,
    /// These come last, so that handles close only after the lock is released.
    _begun: Option<Arc<Begun>>,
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
            attachments: Vec::new(),
            has_only_appended: true,
            _begun: owner.0.detects_self_waits.then(|| Begun::register(&owner.0.file)),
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
        let result = self.guarded(|txn| {
            let tree = &mut txn.trees[id];
            tree.changed = true;
            // Appends never return to a node, so keeping many of them saves nothing.
            txn.has_only_appended &= change(&mut txn.work, &mut tree.root)?;
            let budget = txn.work.writer.handle.tuning.dirty_nodes;
            let enough = APPENDED_NODES + EDGE_NODES * txn.trees.ids.len();
            let budget = if txn.has_only_appended { budget.min(enough) } else { budget };
            if txn.work.uncommitted().dirty_nodes() > budget { txn.spill() } else { Ok(()) }
        });
        result.map_err(|error| self.ended_by(error))
    }

    /// Runs a change of several steps. A panic may leave it half made, and so ends the transaction.
    #[inline]
    pub(super) fn guarded<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        panic::catch_unwind(AssertUnwindSafe(|| change(self))).unwrap_or_else(|payload| {
            self.poison(&Error::new(ErrorKind::Poisoned, "a call panicked while changing it"));
            panic::resume_unwind(payload)
        })
    }

    /// Writes out every dirty node, to bound the transaction's memory.
    #[cold]
    pub(super) fn spill(&mut self) -> Result<()> {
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

    /// Runs a change with the attachment of type `A`, which is made if there is none.
    pub(crate) fn with_attachment<A: Attachment + Default, T>(
        &mut self,
        change: impl FnOnce(&mut Self, &mut A) -> Result<T>,
    ) -> Result<T> {
        self.ensure_usable()?;
        let found = self.attachments.iter().position(|any| (&**any as &dyn Any).is::<A>());
        let taken = found.map(|index| self.attachments.swap_remove(index) as Box<dyn Any>);
        let mut attachment: Box<A> = taken.and_then(|any| any.downcast().ok()).unwrap_or_default();
        let outcome = self.guarded(|txn| change(txn, &mut attachment));
        self.attachments.push(attachment);
        outcome
    }

    pub(crate) fn attachment<A: Attachment>(&self) -> Option<&A> {
        self.attachments.iter().find_map(|any| (&**any as &dyn Any).downcast_ref())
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

#[cfg(all(test, not(chunkwell_loom)))]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Note<const KEY: u8>(u8);

    impl<const KEY: u8> Attachment for Note<KEY> {
        fn before_commit(self: Box<Self>, txn: &mut WriteTxn) -> Result<()> {
            txn.put([KEY], [self.0])
        }
    }

    #[expect(clippy::unnecessary_wraps, reason = "it is passed as a change")]
    fn count<const KEY: u8>(_: &mut WriteTxn, note: &mut Note<KEY>) -> Result<()> {
        note.0 += 1;
        assert!(note.0 < 3, "the third count panics");
        Ok(())
    }

    #[test]
    fn attachments_of_several_types_all_reach_the_commit() -> Result<()> {
        let dir = tempfile::tempdir().expect("a folder");
        let store = crate::Store::create(dir.path().join("data.cw"))?;
        let mut txn = store.write()?;
        txn.with_attachment(count::<1>)?;
        txn.with_attachment(count::<2>)?;
        txn.with_attachment(count::<1>)?;
        txn.commit()?;
        assert_eq!(store.read()?.get_many(&[[1], [2]])?, [Some(&[2][..]), Some(&[1][..])]);
        Ok(())
    }

    #[test]
    fn after_a_panic_in_a_change_a_transaction_can_only_abort() -> Result<()> {
        let dir = tempfile::tempdir().expect("a folder");
        let store = crate::Store::create(dir.path().join("data.cw"))?;
        let changes: [fn(&mut WriteTxn) -> Result<()>; 2] = [
            |txn| txn.change(TreeId::MAIN, |_, _| panic!("in a tree")),
            |txn| (0..3).try_for_each(|_| txn.with_attachment(count::<1>)),
        ];
        for change in changes {
            let mut txn = store.write()?;
            txn.put("key", "value")?;
            assert!(panic::catch_unwind(AssertUnwindSafe(|| change(&mut txn))).is_err());
            assert_eq!(txn.commit().map_err(|error| error.kind()), Err(ErrorKind::Poisoned));
            assert!(store.read()?.is_empty());
        }
        Ok(())
    }
}
