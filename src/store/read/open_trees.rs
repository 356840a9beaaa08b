//! The trees that a write transaction has opened, with their current roots.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use crate::format::NodePtr;
use crate::format::root::Root;

/// Names a tree within one transaction, even across a rename. It is never used for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TreeId(usize);

impl TreeId {
    pub(in crate::store) const MAIN: Self = Self(0);
    pub(in crate::store) const CATALOG: Self = Self(1);
}

pub(crate) struct OpenTree {
    pub(crate) root: NodePtr,
    pub(crate) metadata: Vec<u8>,
    /// Whether its catalog entry is out of date.
    pub(in crate::store) changed: bool,
}

pub(crate) struct OpenTrees {
    trees: Vec<OpenTree>,
    /// By catalog key. A removed tree has none.
    pub(in crate::store) ids: BTreeMap<Vec<u8>, TreeId>,
}

impl OpenTrees {
    pub(in crate::store) fn new(base: &Root) -> Self {
        let trees = [base.main, base.catalog].map(|root| OpenTree {
            root,
            metadata: Vec::new(),
            changed: false,
        });
        Self { trees: trees.into(), ids: BTreeMap::new() }
    }

    pub(crate) fn named(&self, key: &[u8]) -> Option<&OpenTree> {
        self.ids.get(key).map(|&id| &self[id])
    }

    pub(in crate::store) fn add(&mut self, key: Vec<u8>, tree: OpenTree) -> TreeId {
        let id = TreeId(self.trees.len());
        self.trees.push(tree);
        self.ids.insert(key, id);
        id
    }

    pub(in crate::store) fn any_changed(&self) -> bool {
        self.trees.iter().any(|tree| tree.changed)
    }

    pub(in crate::store) fn roots_mut(&mut self) -> impl Iterator<Item = &mut NodePtr> {
        self.trees.iter_mut().map(|tree| &mut tree.root)
    }
}

impl Index<TreeId> for OpenTrees {
    type Output = OpenTree;

    #[inline]
    fn index(&self, id: TreeId) -> &OpenTree {
        &self.trees[id.0]
    }
}

impl IndexMut<TreeId> for OpenTrees {
    #[inline]
    fn index_mut(&mut self, id: TreeId) -> &mut OpenTree {
        &mut self.trees[id.0]
    }
}
