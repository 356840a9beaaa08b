//! A store's calls that add, list, open and delete tags.

use std::time::SystemTime;

use super::Store;
use super::admin::tags::{TAGS_IN_DOUBT, pin_named, tags_in_doubt, unharmed};
use super::read::{Snapshot, Tag};
use crate::Result;
use crate::limits::check_tag;

/// Tags.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// store.tag("empty", "")?;
/// let mut txn = store.write()?;
/// txn.put("key", "value")?;
/// txn.commit()?;
///
/// assert!(store.read_tag("empty")?.is_empty());
/// store.delete_tag("empty")?;
/// assert!(store.tags()?.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Store {
    /// Names the newest commit and makes it durable. It waits as [`write`](Self::write) does, and
    /// fails with [`ErrorKind::AlreadyExists`](crate::ErrorKind::AlreadyExists) if the name is taken.
    ///
    /// From its first tag on, version 0.1.0 refuses to write the store. Close the programs of that
    /// version that have it open before then.
    pub fn tag(&self, name: &str, message: &str) -> Result<Tag> {
        self.handle().file.named(check_tag(name, message))?;
        self.write()?.commit_tag(name, message, SystemTime::now())
    }

    /// The tags, oldest first.
    pub fn tags(&self) -> Result<Vec<Tag>> {
        self.handle().newest()?.tags()
    }

    /// The tag of this name. Fails with [`ErrorKind::NotFound`](crate::ErrorKind::NotFound) if there is none.
    pub fn find_tag(&self, name: &str) -> Result<Tag> {
        let newest = self.handle().newest()?;
        newest.tag(name)?.ok_or_else(|| newest.catalog().no_such_tag(name))
    }

    /// A snapshot of a tag's commit, which stays as it is if the tag is deleted.
    pub fn read_tag(&self, name: &str) -> Result<Snapshot> {
        self.read_tag_with(name, |_| Ok(()))
    }

    /// As [`read_tag`](Self::read_tag), with a `progress` as in [`check_with`](Self::check_with)
    /// for a tag that is [in doubt](Self::tags_in_doubt). For the binding.
    #[doc(hidden)]
    pub fn read_tag_with(
        &self,
        name: &str,
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<Snapshot> {
        let file = &self.handle().file;
        file.named(pin_named(file, name).and_then(|found| unharmed(found, &mut progress)))
    }

    /// Makes a new, read-only handle one that was opened at a tag. For the binding, whose pickles
    /// must find the same commit whatever has become of the name.
    #[doc(hidden)]
    #[must_use]
    pub fn fixed_at(self, name: &str, tagged: Snapshot) -> Self {
        assert!(self.is_read_only(), "a store at a tag cannot be written");
        self.handle().at_tag.get_or_init(|| (name.to_owned(), tagged));
        self
    }

    /// Deletes a tag in a commit of its own, as [`WriteTxn::delete_tag`](crate::WriteTxn::delete_tag) does.
    pub fn delete_tag(&self, name: &str) -> Result<()> {
        let mut txn = self.write()?;
        txn.delete_tag(name)?;
        txn.commit()
    }

    /// Gives the store a tag's contents again, in one commit, as
    /// [`WriteTxn::restore`](crate::WriteTxn::restore) does.
    pub fn restore(&self, tag: &str) -> Result<()> {
        let snapshot = self.read_tag(tag)?;
        let mut txn = self.write()?;
        txn.restore(&snapshot)?;
        txn.commit()
    }

    /// The [tag](crate::Options::tag) that the store was opened at.
    pub(crate) fn opened_at(&self) -> Option<&str> {
        self.handle().at_tag.get().map(|(name, _)| name.as_str())
    }

    /// Whether version 0.1.0, through a handle that was open before the first tag, has written the
    /// store since. It may have reused the space of the tags that it met, so each of those is
    /// verified in full whenever it is opened.
    pub fn tags_in_doubt(&self) -> Result<bool> {
        let file = &self.handle().file;
        file.named(tags_in_doubt(file))
    }

    /// What the command and the binding say on opening a store whose tags are in doubt.
    #[doc(hidden)]
    pub fn warning_of_tags(&self) -> Option<&'static str> {
        self.tags_in_doubt().unwrap_or(false).then_some(TAGS_IN_DOUBT)
    }
}
