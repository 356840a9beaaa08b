//! Creating, opening, renaming and removing the catalog's entries in a write transaction.

use super::table_mut::TableMut;
use super::txn::WriteTxn;
use crate::format::NodePtr;
use crate::format::catalog::{self, Described, Kind};
use crate::limits::check_name;
use crate::store::read::{OpenTree, Table, TreeId};
use crate::{Error, ErrorKind, Result};

impl WriteTxn {
    /// Opens a named table, and creates it first if there is none.
    pub fn create_table(&mut self, name: &str) -> Result<TableMut<'_>> {
        let id = match self.open_entry(Kind::TABLE, name)? {
            Some(id) => id,
            None => self.create_entry(Kind::TABLE, name, &[])?,
        };
        Ok(self.tree_mut(id))
    }

    /// Opens a named table. Fails with [`ErrorKind::NotFound`] if there is none.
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

    pub(in crate::store) fn metadata(&self, id: TreeId) -> &[u8] {
        &self.trees[id].metadata
    }

    /// Kept in memory until the commit, so it may be called often.
    pub(crate) fn set_metadata(&mut self, id: TreeId, metadata: &[u8]) {
        metadata.clone_into(&mut self.trees[id].metadata);
        self.trees[id].changed = true;
    }

    pub(crate) fn open_entry(&mut self, kind: Kind, name: &str) -> Result<Option<TreeId>> {
        self.open_key(kind.key(name))
    }

    pub(in crate::store) fn open_key(&mut self, key: Vec<u8>) -> Result<Option<TreeId>> {
        self.ensure_usable()?;
        if let Some(&id) = self.trees.ids.get(&key) {
            return Ok(Some(id));
        }
        let Some(value) = self.tree(TreeId::CATALOG).get(&key)? else { return Ok(None) };
        let (root, metadata) = self.work.pager.named(catalog::decode(value))?;
        let tree = OpenTree { root, metadata: metadata.to_vec(), changed: false };
        Ok(Some(self.trees.add(key, tree)))
    }

    pub(crate) fn create_entry(
        &mut self,
        kind: Kind,
        name: &str,
        metadata: &[u8],
    ) -> Result<TreeId> {
        self.work.pager.named(check_name(name))?;
        self.create_key(kind.key(name), metadata)
    }

    pub(in crate::store) fn create_key(&mut self, key: Vec<u8>, metadata: &[u8]) -> Result<TreeId> {
        self.claim_key(&key)?;
        Ok(self.trees.add(
            key,
            OpenTree { root: NodePtr::EMPTY, metadata: metadata.to_vec(), changed: true },
        ))
    }

    /// Enters a new name, with a value that the commit replaces.
    fn claim_key(&mut self, key: &[u8]) -> Result<()> {
        if self.tree(TreeId::CATALOG).contains(key)? {
            let message = format!("{} exists already", Described(key));
            return Err(Error::new(ErrorKind::AlreadyExists, message).in_file(self.path()));
        }
        self.tree_mut(TreeId::CATALOG).put(key, NodePtr::EMPTY.encode())
    }

    /// Removes an entry and frees its tree. Returns false if there was none.
    pub(crate) fn remove_entry(&mut self, kind: Kind, name: &str) -> Result<bool> {
        self.remove_key(&kind.key(name))
    }

    fn remove_key(&mut self, key: &[u8]) -> Result<bool> {
        let Some(id) = self.open_key(key.to_vec())? else { return Ok(false) };
        self.tree_mut(id).clear()?;
        self.trees.ids.remove(key);
        self.tree_mut(TreeId::CATALOG).delete(key).map_err(|error| self.ended_by(error))
    }

    pub(crate) fn rename_entry(&mut self, kind: Kind, from: &str, to: &str) -> Result<()> {
        self.work.pager.named(check_name(to))?;
        let (from, to) = (kind.key(from), kind.key(to));
        let Some(id) = self.open_key(from.clone())? else {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no {}", Described(&from)),
            )
            .in_file(self.path()));
        };
        self.attach(to, id)?;
        self.detach(&from).map(drop).map_err(|error| self.ended_by(error))
    }

    /// Enters a tree under a new name.
    pub(super) fn attach(&mut self, key: Vec<u8>, id: TreeId) -> Result<()> {
        self.claim_key(&key)?;
        self.trees.ids.insert(key, id);
        self.trees[id].changed = true;
        Ok(())
    }

    /// Removes a name and returns its tree, which must be given another or be cleared.
    pub(super) fn detach(&mut self, key: &[u8]) -> Result<Option<TreeId>> {
        let id = self.open_key(key.to_vec())?;
        self.trees.ids.remove(key);
        self.tree_mut(TreeId::CATALOG).delete(key).map(|_| id)
    }

    /// Stores an entry of any kind, for tests.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn forge_entry(
        &mut self,
        kind: u8,
        name: &str,
        metadata: &[u8],
        entries: &[(&[u8], &[u8])],
    ) -> Result<()> {
        let tree = self.create_entry(Kind(kind), name, metadata)?;
        entries.iter().try_for_each(|(key, value)| self.tree_mut(tree).put(key, value))
    }

    /// Removes everything: the main table's entries, and every table, array and group. Tags stay.
    pub fn clear_all(&mut self) -> Result<()> {
        let keys = self
            .tree(TreeId::CATALOG)
            .keys()
            .map(|key| key.map(<[u8]>::to_vec))
            .collect::<Result<Vec<_>>>()?;
        self.clear()?;
        self.attachments.clear();
        keys.iter()
            .filter(|key| !Kind::TAG.has(key))
            .try_for_each(|key| self.remove_key(key).map(drop))
            .map_err(|error| self.ended_by(error))
    }
}
