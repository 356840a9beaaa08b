//! Reading. A [`Table`] is a tree in a pager, and everything else that reads forwards to one.

mod across;
mod catalog;
mod compare;
mod cursor;
mod forward;
mod iter;
mod moves;
mod open_trees;
mod range;
mod scan;
mod snapshot;
mod table;
mod tags;
mod value;
pub(super) mod walk;

pub(crate) use catalog::Catalog;
pub(crate) use compare::Comparison;
pub(super) use compare::{CatalogEntry, Difference};
pub use cursor::Cursor;
pub(super) use forward::forward_reads;
pub use iter::{Found, Iter, Keys};
pub(super) use moves::Moves;
pub(crate) use open_trees::TreeId;
pub(super) use open_trees::{OpenTree, OpenTrees};
pub use range::KeyRange;
pub use snapshot::{OwnedTable, Snapshot};
pub use table::Table;
pub use tags::Tag;
pub use value::Value;
pub(crate) use value::ValueId;
pub use walk::Damage;
