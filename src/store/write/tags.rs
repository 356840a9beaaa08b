//! Adding and deleting tags.

use std::time::SystemTime;

use super::txn::WriteTxn;
use super::workspace::TagChange;
use crate::Result;
use crate::format::catalog::Kind;
use crate::format::features::Features;
use crate::format::tag;
use crate::limits::check_tag;
use crate::store::options::{Durability, Safeguard};
use crate::store::read::{Tag, TreeId};

impl WriteTxn {
    /// Ends a transaction that has changed nothing by tagging the commit that it began from.
    /// For the command and the binding, which begin it in their own ways.
    #[doc(hidden)]
    pub fn commit_tag(mut self, name: &str, message: &str, time: SystemTime) -> Result<Tag> {
        assert!(!self.trees.any_changed(), "only a new transaction can make a tag");
        let file = self.work.pager.file.clone();
        file.named(check_tag(name, message))?;
        if self.tree(TreeId::CATALOG).contains(Kind::TAG.key(name))? {
            return Err(self.catalog().tag_exists(name));
        }
        let writer = &mut self.work.writer;
        // The tag's own commit is durable, and so makes this one durable before the tag exists.
        let tagged = writer.base.made_durable();
        let metadata = tag::encode(&tagged, time, message);
        // Only a commit that came after the sync of page 0 has a version.
        if writer.base.tags.version == 0 {
            file.named(writer.require(Features::TAGS))?;
            self.work.id = file.named(writer.next_id())?;
        }
        self.create_entry(Kind::TAG, name, &metadata)?;
        self.work.tag_change = Some(TagChange::Added(tagged.id.number));
        let is_durable = self.work.writer.handle.tuning.keeps(Safeguard::DurableTags);
        self.commit_with(if is_durable { Durability::Durable } else { Durability::Deferred })?;
        Tag::decode(name, &metadata, file.store_id)
    }

    /// Deletes a tag. What only it held is free once that is durable and no snapshot sees it.
    ///
    /// Fails with [`ErrorKind::NotFound`](crate::ErrorKind::NotFound) if there is none.
    pub fn delete_tag(&mut self, name: &str) -> Result<()> {
        // Its tree is empty, so the entry is not read, and a malformed one goes too.
        if !self.tree_mut(TreeId::CATALOG).delete(Kind::TAG.key(name))? {
            return Err(self.catalog().no_such_tag(name));
        }
        self.work.tag_change = Some(TagChange::Deleted);
        Ok(())
    }
}
