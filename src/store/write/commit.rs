//! Ending a write transaction.

use super::txn::WriteTxn;
use crate::format::catalog;
use crate::space::Checkpoint;
use crate::store::options::Durability;
use crate::store::read::TreeId;
use crate::{Error, ErrorKind, Result};

impl WriteTxn {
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
        while let Some(attachment) = self.attachments.pop() {
            attachment.before_commit(&mut self)?;
            self.ensure_usable()?;
        }
        if !self.trees.any_changed() && !self.work.space.log_is_lost() {
            return if durability == Durability::Durable {
                let outcome = self.work.writer.make_durable();
                self.work.pager.named(outcome)
            } else {
                Ok(())
            };
        }
        self.publish(durability, Checkpoint::IfDue)
    }

    /// Commits, even if no tree has changed.
    pub(super) fn publish(mut self, durability: Durability, checkpoint: Checkpoint) -> Result<()> {
        let file = self.work.pager.file.clone();
        file.named(self.write_trees())?;
        if file.data.is_deleted() {
            let message = "the file has been deleted or replaced since it was opened, so a commit \
                           would be lost; open the store again";
            return Err(Error::new(ErrorKind::NotFound, message).in_file(file.path()));
        }
        let (main, catalog) = (self.trees[TreeId::MAIN].root, self.trees[TreeId::CATALOG].root);
        file.named(self.work.commit(main, catalog, durability, checkpoint))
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
}
