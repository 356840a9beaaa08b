//! Lookups in one tree of an LMDB file. A descent takes as many steps as the tree is deep, so a
//! cycle of pages cannot hang it.

use std::ops::Bound;

use super::header::TreeRecord;
use super::page::{BRANCH, LEAF, Page};
use super::pages::Pages;
use super::record::Record;
use super::scan::Scan;
use super::shape::Shape;
use crate::Result;

/// The main database of an LMDB file, or a named one.
#[derive(Clone, Copy)]
pub struct Database<'a> {
    pub(super) pages: &'a Pages,
    pub(super) tree: TreeRecord,
}

impl<'a> Database<'a> {
    /// What the file says of this database's size.
    pub fn shape(&self) -> Shape {
        self.tree.shape
    }

    /// Looks `key` up without touching a large value's pages.
    pub fn find(&self, key: &[u8]) -> Result<Option<Record<'a>>> {
        let search = || {
            let Some(mut number) = self.tree.root else { return Ok(None) };
            for _ in 1..self.tree.shape.depth {
                let branch = self.pages.page(number, BRANCH)?;
                number = branch.child(branch.route(key)?)?;
            }
            self.find_in(&self.pages.page(number, LEAF)?, key)
        };
        search().map_err(|error| self.pages.with_path(error))
    }

    /// Looks keys up level by level, and asks the disk for each level's pages together.
    pub fn find_many(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Record<'a>>>> {
        let search = || {
            let Some(root) = self.tree.root else { return Ok(vec![None; keys.len()]) };
            let mut numbers = vec![root; keys.len()];
            for _ in 1..self.tree.shape.depth {
                for (number, key) in numbers.iter_mut().zip(keys) {
                    let branch = self.pages.page(*number, BRANCH)?;
                    *number = branch.child(branch.route(key.as_ref())?)?;
                }
                self.pages.prefetch(numbers.iter().copied());
            }
            (numbers.iter().zip(keys))
                .map(|(&number, key)| self.find_in(&self.pages.page(number, LEAF)?, key.as_ref()))
                .collect()
        };
        search().map_err(|error| self.pages.with_path(error))
    }

    #[inline]
    fn find_in(&self, leaf: &Page<'a>, key: &[u8]) -> Result<Option<Record<'a>>> {
        let index = leaf.partition(0, |other| other < key)?;
        if index == leaf.len() {
            return Ok(None);
        }
        let (found, data) = leaf.entry(index)?;
        (found == key).then(|| Record::new(self.pages, found, data)).transpose()
    }

    /// The records from `start` on in key order, or from `start` down if `reverse`.
    pub fn scan(&self, start: Bound<&[u8]>, reverse: bool) -> Result<Scan<'a>> {
        Scan::new(self.pages, self.tree, start, reverse)
            .map_err(|error| self.pages.with_path(error))
    }
}
