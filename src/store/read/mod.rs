//! Reading. A [`Table`] is a tree in a [`Source`], and everything else that reads forwards to one.

mod blob;
mod catalog;
mod cursor;
mod fetch;
mod iter;
mod range;
mod scan;
mod snapshot;
mod source;
mod table;
mod value;

pub(super) use blob::BlobReader;
pub(crate) use catalog::Catalog;
pub use cursor::Cursor;
pub(crate) use fetch::{fetching_ahead, prefetch_parts};
pub use iter::{Found, Iter, Keys};
pub use range::KeyRange;
pub use snapshot::{OwnedTable, Snapshot};
pub(super) use source::Source;
pub use table::Table;
pub(super) use table::forward_reads;
pub use value::Value;
pub(crate) use value::ValueId;

/// A key and its value.
pub(super) type Pair<'a> = (&'a [u8], &'a [u8]);
