//! Arrays and groups by path. Every ancestor of an array or group is a group with a catalog entry
//! of its own, except the root, which always exists; and no path is both an array and a group.

use std::sync::Arc;

use super::descriptor;
use super::errors::{in_array, invalid};
use super::handle::{Array, ArrayRef, Held};
use super::handle_mut::ArrayMut;
use super::interrupt::Interrupt;
use super::layout::Layout;
use super::origin::Origin;
use super::path::{NodeKind, missing, normalise};
use super::pending::{OpenArrays, with_open_arrays};
use super::read::{BlockSource, Reader};
use super::spec::ArraySpec;
use crate::limits::MAX_NAME_LEN;
use crate::store::Kind;
use crate::{Result, Snapshot, Table, WriteTxn};

impl<'a> Origin<'a> {
    fn open(self, path: &str) -> Result<(Table<'a>, Layout)> {
        self.call(|| {
            let path = normalise(path)?;
            let entry =
                if path.is_empty() { None } else { self.catalog().get(Kind::ARRAY, path)? };
            let entry = entry.ok_or_else(|| missing("array", path))?;
            let layout = descriptor::decode(path, entry.metadata);
            Ok((entry.table, layout.map_err(|error| in_array(error, path, self.file()))?))
        })
    }

    /// An array as it lies in its tree.
    pub(super) fn stored_array(self, path: &str) -> Result<ArrayRef<'a>> {
        let (table, layout) = self.open(path)?;
        Ok(ArrayRef {
            layout: Held::Owned(Arc::new(layout)),
            source: BlockSource::new(self, table),
        })
    }

    /// Everything below a group, with full paths.
    fn descendants(self, group: &str) -> Result<Vec<(String, NodeKind)>> {
        let prefix = if group.is_empty() { String::new() } else { format!("{group}/") };
        let mut nodes = Vec::new();
        if prefix.len() < MAX_NAME_LEN {
            for kind in NodeKind::ALL {
                let names = self.catalog().names(kind.in_catalog(), &prefix)?;
                nodes.extend(names.into_iter().map(|name| (name, kind)));
            }
        }
        Ok(nodes)
    }

    pub(super) fn children(self, group: &str) -> Result<Vec<(String, NodeKind)>> {
        let group = normalise(group)?;
        if self.node_kind(group)? != Some(NodeKind::Group) {
            return Err(missing("group", group));
        }
        let mut children: Vec<_> = (self.descendants(group)?.into_iter())
            .filter_map(|(path, kind)| {
                let (parent, name) = path.rsplit_once('/').unwrap_or(("", &path));
                (parent == group).then(|| (name.to_owned(), kind))
            })
            .collect();
        children.sort_unstable();
        Ok(children)
    }

    /// Checks that `path` is free, and lists the groups above it that must be created.
    fn absent_parents(self, path: &str) -> Result<Vec<&str>> {
        if let Some(kind) = self.node_kind(path)? {
            return Err(kind.is_in_the_way(path));
        }
        let mut absent = Vec::new();
        for parent in path.rmatch_indices('/').map(|(end, _)| &path[..end]) {
            match self.node_kind(parent)? {
                Some(NodeKind::Group) => break,
                Some(kind) => return Err(kind.is_in_the_way(parent)),
                None => absent.push(parent),
            }
        }
        Ok(absent)
    }
}

macro_rules! listing_calls {
    ($state:ty, $origin:path) => {
        impl $state {
            /// The path of every array, sorted.
            pub fn array_names(&self) -> Result<Vec<String>> {
                self.catalog().names(Kind::ARRAY, "")
            }

            /// The path of every group but the root, sorted.
            pub fn group_names(&self) -> Result<Vec<String>> {
                self.catalog().names(Kind::GROUP, "")
            }

            /// Whether `path` is an array, a group or neither. The empty path is the root group.
            pub fn node_kind(&self, path: &str) -> Result<Option<NodeKind>> {
                $origin(self).node_kind(path)
            }

            /// The arrays and groups directly in `group`, sorted, each by the last part of its path.
            pub fn children(&self, group: &str) -> Result<Vec<(String, NodeKind)>> {
                $origin(self).call(|| $origin(self).children(group))
            }

            /// The attributes of an array or group: the JSON text that was set, or `{}`.
            pub fn attributes(&self, path: &str) -> Result<String> {
                $origin(self).attributes(path)
            }
        }
    };
}

listing_calls!(Snapshot, Origin::Snapshot);
listing_calls!(WriteTxn, Origin::Txn);

impl Snapshot {
    /// Opens the array at `path`, whose parts are separated by `/`.
    pub fn array(&self, path: &str) -> Result<Array> {
        let (table, layout) = Origin::Snapshot(self).open(path)?;
        Ok(Array { table: self.own(table), layout: Arc::new(layout), directory: Arc::default() })
    }
}

impl WriteTxn {
    fn change_hierarchy<T>(
        &mut self,
        change: impl FnOnce(&mut Self, &mut OpenArrays) -> Result<T>,
    ) -> Result<T> {
        with_open_arrays(self, change).map_err(|error| error.in_file(self.path()))
    }

    /// Runs several changes to the catalog, which must not be committed in part.
    fn all_or_poison<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        change(self).inspect_err(|error| self.poison(error))
    }

    fn create_groups(&mut self, paths: &[&str]) -> Result<()> {
        paths.iter().try_for_each(|path| self.create_entry(Kind::GROUP, path, &[]).map(drop))
    }

    /// Creates an array, and any groups above it that are missing. It stores no data yet.
    ///
    /// ```
    /// use chunkwell::array::{ArraySpec, DType};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
    /// let mut txn = store.write()?;
    /// let mut labels = txn.create_array("train/labels", ArraySpec::with_dtype(DType::Text, &[0]))?;
    /// labels.append_bytes(&["cat", "dog"])?;
    /// txn.commit()?;
    /// assert_eq!(store.read()?.array("train/labels")?.read_text(&[1..2])?, ["dog"]);
    /// # Ok::<(), chunkwell::Error>(())
    /// ```
    pub fn create_array(&mut self, path: &str, spec: ArraySpec) -> Result<ArrayMut<'_>> {
        let slot = self.change_hierarchy(|txn, arrays| {
            let path = normalise(path)?;
            if path.is_empty() {
                return Err(invalid("an array needs a name"));
            }
            let parents = Origin::Txn(txn).absent_parents(path)?;
            let layout =
                spec.into_layout(path).map_err(|error| in_array(error, path, txn.path()))?;
            let tree = txn.all_or_poison(|txn| {
                txn.create_groups(&parents)?;
                txn.create_entry(Kind::ARRAY, path, &descriptor::encode(&layout))
            })?;
            Ok(arrays.add(tree, layout))
        })?;
        Ok(ArrayMut::new(self, slot))
    }

    /// Stores any bytes as an array's descriptor and blocks, under sound checksums, for fuzzers.
    #[cfg(any(test, feature = "testing"))]
    #[doc(hidden)]
    pub fn forge_array(
        &mut self,
        path: &str,
        descriptor: &[u8],
        blocks: &[(&[u8], &[u8])],
    ) -> Result<()> {
        let tree = self.create_entry(Kind::ARRAY, path, descriptor)?;
        blocks.iter().try_for_each(|(key, value)| self.tree_mut(tree).put(key, value))
    }

    /// Opens the array at `path` for changing. Opening it again later costs little.
    pub fn array(&mut self, path: &str) -> Result<ArrayMut<'_>> {
        let slot = self.change_hierarchy(|txn, arrays| {
            if let Some(slot) = arrays.slot(path.trim_matches('/')) {
                return Ok(slot);
            }
            let (_, layout) = Origin::Txn(txn).open(path)?;
            let tree = txn.open_entry(Kind::ARRAY, &layout.name)?;
            Ok(arrays.add(tree.ok_or_else(|| missing("array", path))?, layout))
        })?;
        Ok(ArrayMut::new(self, slot))
    }

    /// Opens the array at `path` for reading, with this transaction's changes.
    pub fn read_array(&self, path: &str) -> Result<ArrayRef<'_>> {
        self.ensure_usable()?;
        if let Some(arrays) = self.attachment::<OpenArrays>()
            && let Some(slot) = arrays.slot(path.trim_matches('/'))
        {
            let Reader { layout, source } = arrays.slots[slot].reader(self, Interrupt::default());
            return Ok(ArrayRef { layout: Held::Borrowed(layout), source });
        }
        Origin::Txn(self).stored_array(path)
    }

    /// Creates a group and any groups above it, unless it exists.
    pub fn create_group(&mut self, path: &str) -> Result<()> {
        self.change_hierarchy(|txn, _| {
            let path = normalise(path)?;
            if txn.node_kind(path)? == Some(NodeKind::Group) {
                return Ok(());
            }
            let mut groups = Origin::Txn(txn).absent_parents(path)?;
            groups.push(path);
            txn.all_or_poison(|txn| txn.create_groups(&groups))
        })
    }

    /// Deletes an array and its attributes. Returns whether there was one.
    pub fn drop_array(&mut self, path: &str) -> Result<bool> {
        self.drop_node(path, NodeKind::Array)
    }

    /// Deletes a group and everything below it. Returns whether there was one.
    pub fn drop_group(&mut self, path: &str) -> Result<bool> {
        self.drop_node(path, NodeKind::Group)
    }

    fn drop_node(&mut self, path: &str, kind: NodeKind) -> Result<bool> {
        self.change_hierarchy(|txn, arrays| {
            if txn.node_kind(path)? != Some(kind) {
                return Ok(false);
            }
            let nodes = txn.subtree(normalise(path)?, kind)?;
            txn.all_or_poison(|txn| {
                for (path, kind) in &nodes {
                    arrays.forget(path);
                    txn.remove_entry(kind.in_catalog(), path)?;
                    txn.remove_entry(Kind::ATTRIBUTES, path)?;
                }
                Ok(true)
            })
        })
    }

    /// Moves an array, or a group with everything below it, to a path that is free.
    /// No data is copied.
    pub fn rename(&mut self, from: &str, to: &str) -> Result<()> {
        self.change_hierarchy(|txn, arrays| {
            let (from, to) = (normalise(from)?, normalise(to)?);
            let kind = txn.node_kind(from)?.ok_or_else(|| missing("array or group", from))?;
            let nodes = txn.subtree(from, kind)?;
            let parents = Origin::Txn(txn).absent_parents(to)?;
            if to.strip_prefix(from).is_some_and(|rest| rest.starts_with('/')) {
                return Err(invalid("a group cannot be moved into itself"));
            }
            let moved = |path: &str| format!("{to}{}", path.strip_prefix(from).unwrap_or(path));
            nodes.iter().try_for_each(|(path, _)| normalise(&moved(path)).map(drop))?;
            txn.all_or_poison(|txn| {
                txn.create_groups(&parents)?;
                for (old, kind) in &nodes {
                    let new = moved(old);
                    txn.rename_entry(kind.in_catalog(), old, &new)?;
                    if txn.catalog().get(Kind::ATTRIBUTES, old)?.is_some() {
                        txn.rename_entry(Kind::ATTRIBUTES, old, &new)?;
                    }
                    arrays.rename(old, &new);
                }
                Ok(())
            })
        })
    }

    /// A node that is about to be moved or deleted, and everything below it.
    fn subtree(&self, path: &str, kind: NodeKind) -> Result<Vec<(String, NodeKind)>> {
        if path.is_empty() {
            return Err(invalid("the root group cannot be moved or deleted"));
        }
        let mut nodes = vec![(path.to_owned(), kind)];
        if kind == NodeKind::Group {
            nodes.extend(Origin::Txn(self).descendants(path)?);
        }
        Ok(nodes)
    }
}
