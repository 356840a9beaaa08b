//! Looking up and listing the named trees.

use super::open_trees::OpenTrees;
use super::range::{KeyRange, starting_with};
use super::table::Table;
use crate::error::Printable;
use crate::format::catalog::{self, Kind};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub(crate) struct Catalog<'a> {
    /// Always has the right names, though a write transaction brings the values up to date only at commit.
    pub(in crate::store) tree: Table<'a>,
    pub(in crate::store) open: Option<&'a OpenTrees>,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) table: Table<'a>,
    pub(crate) metadata: &'a [u8],
}

impl<'a> Catalog<'a> {
    /// The number of entries of every kind.
    #[cfg(feature = "convert")]
    pub(crate) fn len(&self) -> u64 {
        self.tree.len()
    }

    pub(crate) fn get(&self, kind: Kind, name: &str) -> Result<Option<Entry<'a>>> {
        let (key, pager) = (kind.key(name), self.tree.pager);
        let (root, metadata) = match self.open.and_then(|open| open.named(&key)) {
            Some(tree) => (tree.root, &tree.metadata[..]),
            None => match self.tree.get(&key)? {
                Some(value) => pager.named(catalog::decode(value))?,
                None => return Ok(None),
            },
        };
        Ok(Some(Entry { table: Table { pager, root }, metadata }))
    }

    pub(in crate::store) fn table(&self, name: &str) -> Result<Table<'a>> {
        self.get(Kind::TABLE, name)?
            .map(|entry| entry.table)
            .ok_or_else(|| self.no_such_table(name))
    }

    pub(in crate::store) fn no_such_table(&self, name: &str) -> Error {
        let message = format!("there is no table \"{}\"", Printable(name.as_bytes()));
        Error::new(ErrorKind::NotFound, message).in_file(self.tree.pager.file.path())
    }

    /// The names that start with `prefix`, in order.
    pub(crate) fn names(&self, kind: Kind, prefix: &str) -> Result<Vec<String>> {
        let names = self
            .tree
            .prefix(kind.key(prefix))
            .keys()
            .map(|key| Ok(catalog::name_of(key?)?.to_owned()));
        self.tree.pager.named(names.collect())
    }

    /// How many names start with `prefix`.
    pub(crate) fn count(&self, kind: Kind, prefix: &str) -> Result<u64> {
        let ordinals = self.tree.ordinals(starting_with(&kind.key(prefix)).bounds())?;
        Ok(ordinals.end - ordinals.start)
    }
}
