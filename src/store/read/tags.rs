//! The list of tags in one commit's catalog.

use std::fmt;
use std::time::SystemTime;

use super::catalog::Catalog;
use super::table::Table;
use crate::error::Printable;
use crate::format::catalog::{self, Described, Kind};
use crate::format::root::Root;
use crate::format::tag;
use crate::pager::Pager;
use crate::{Error, ErrorKind, Result};

/// An error names at most so many tags: the newest.
const TAGS_NAMED: usize = 50;

/// A name for one commit, which keeps that commit readable until the tag is deleted.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let id = store.read()?.id();
/// store.tag("v1", "before the labels were fixed")?;
/// let tags = store.tags()?;
/// assert_eq!((tags[0].name.as_str(), &tags[0].id), ("v1", &id));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tag {
    /// Its name, which no other tag of the store has.
    pub name: String,
    /// The [id](crate::Snapshot::id) of the commit.
    pub id: String,
    /// The number of the commit.
    pub commit: u64,
    /// When the tag was made.
    pub time: SystemTime,
    /// What its maker had to say.
    pub message: String,
    /// Whether the commit is another store's, as after a copy by version 0.1.0. Such a tag holds
    /// no data, and can only be deleted.
    pub dead: bool,
    pub(crate) root: Root,
}

impl Tag {
    pub(in crate::store) fn decode(name: &str, metadata: &[u8], store_id: u128) -> Result<Self> {
        let (root, time, message) = tag::decode(metadata).ok_or_else(|| {
            Error::corrupt(format!("{} is malformed", Described(&Kind::TAG.key(name))))
        })?;
        Ok(Self {
            name: name.to_owned(),
            id: root.id.to_string(),
            commit: root.id.number.0,
            time,
            message: message.to_owned(),
            dead: root.store_id != store_id,
            root,
        })
    }

    /// As in `tag "v1"`.
    pub(crate) fn described(&self) -> String {
        Described(&Kind::TAG.key(&self.name)).to_string()
    }

    /// What to say of it if it is dead.
    pub(crate) fn obituary(&self) -> String {
        format!(
            "{} is dead: version 0.1.0 copied it from another store, without its data; \
             read it in that store, and delete it here",
            self.described()
        )
    }
}

impl fmt::Debug for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tag")
            .field("name", &self.name)
            .field("id", &self.id)
            .field("time", &self.time)
            .field("message", &self.message)
            .field("dead", &self.dead)
            .finish_non_exhaustive()
    }
}

impl<'a> Catalog<'a> {
    /// The catalog of a commit, whose nodes `pager` covers.
    pub(in crate::store) fn of(pager: &'a Pager, root: &Root) -> Self {
        Self { tree: Table { pager, root: root.catalog }, open: None }
    }

    /// Oldest first. Only in the newest commit are they sure to lead anywhere.
    pub(crate) fn tags(&self) -> Result<Vec<Tag>> {
        let decode = |entry: Result<(&[u8], &[u8])>| {
            let (key, value) = entry?;
            self.decode_tag(catalog::name_of(key)?, catalog::decode(value)?.1)
        };
        let tags = self.tree.prefix(Kind::TAG.key("")).map(decode).collect();
        let mut tags: Vec<Tag> = self.tree.pager.named(tags)?;
        // Dead tags have another store's numbers, and came before all of this one's.
        tags.sort_by_key(|tag| (!tag.dead, tag.commit));
        Ok(tags)
    }

    pub(in crate::store) fn tag(&self, name: &str) -> Result<Option<Tag>> {
        self.get(Kind::TAG, name)?.map(|entry| self.decode_tag(name, entry.metadata)).transpose()
    }

    fn decode_tag(&self, name: &str, metadata: &[u8]) -> Result<Tag> {
        let file = &self.tree.pager.file;
        file.named(Tag::decode(name, metadata, file.store_id))
    }

    pub(in crate::store) fn no_such_tag(&self, name: &str) -> Error {
        let name = Printable(name.as_bytes());
        self.listing_tags(ErrorKind::NotFound, format!("there is no tag \"{name}\""))
    }

    pub(in crate::store) fn tag_exists(&self, name: &str) -> Error {
        let name = Printable(name.as_bytes());
        self.listing_tags(ErrorKind::AlreadyExists, format!("tag \"{name}\" exists already"))
    }

    fn listing_tags(&self, kind: ErrorKind, problem: String) -> Error {
        let error = Error::new(kind, problem).in_file(self.tree.pager.file.path());
        let Ok(tags) = self.tags() else { return error };
        let (older, newest) = tags.split_at(tags.len().saturating_sub(TAGS_NAMED));
        let quoted = |tag: &Tag| format!("\"{}\"", Printable(tag.name.as_bytes()));
        let names = newest.iter().map(quoted).collect::<Vec<_>>().join(", ");
        let listing = match older.len() {
            _ if tags.is_empty() => "the store has no tags".to_owned(),
            0 => format!("the store's tags are {names}"),
            more => format!("the store's tags are {names}, and {more} older ones"),
        };
        error.leading_to(kind, &listing)
    }
}
