//! The size of a tree in LMDB's terms, for an LMDB file and for a store's table.

use crate::format::PAGE;
use crate::tree::Pages;
use crate::{Result, Table};

/// The size of a tree, as `mdb_stat` gives it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// Bytes in a page.
    pub page_size: u64,
    /// Levels of pages.
    pub depth: u64,
    /// Pages that point to other pages.
    pub branch_pages: u64,
    /// Pages that hold keys.
    pub leaf_pages: u64,
    /// Pages that hold large values.
    pub overflow_pages: u64,
    /// Keys.
    pub entries: u64,
}

impl Shape {
    /// The shape of a store's table, from one descent, because scripts ask for it to learn a length.
    ///
    /// Beyond two levels the numbers of pages are estimates. Values have no pages of their own.
    pub fn of_table(table: Table<'_>) -> Result<Self> {
        let mut shape = Self { page_size: PAGE, entries: table.len(), ..Self::default() };
        if table.is_empty() {
            return Ok(shape);
        }
        let mut node = table.pager.named(table.pager.node(table.root))?;
        (shape.depth, shape.leaf_pages) = (u64::from(node.level()) + 1, 1);
        for _ in 1..shape.depth {
            shape.branch_pages = shape.branch_pages.saturating_add(shape.leaf_pages);
            shape.leaf_pages = shape.leaf_pages.saturating_mul(node.len() as u64);
            if node.level() <= 1 {
                break;
            }
            let child = node.child((node.len().max(1) - 1) / 2);
            node = table.pager.named(child.and_then(|child| table.pager.node(child)))?;
        }
        Ok(shape)
    }
}
