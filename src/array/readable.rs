//! One trait for whatever can be read: a snapshot or a write transaction.

use super::handle::ArrayRef;
use super::origin::Origin;
use super::path::NodeKind;
use crate::{Result, Snapshot, Table, WriteTxn};

/// The tables and arrays of a [`Snapshot`], or of a [`WriteTxn`] with its own changes.
///
/// It is sealed: no other type can implement it.
///
/// ```
/// use chunkwell::array::ArraySpec;
/// use chunkwell::{Readable, Result, Store};
///
/// fn name_of_first(data: &impl Readable) -> Result<Option<&[u8]>> {
///     let labels = data.read_array("labels")?.take::<u8>(&[0])?;
///     data.read_table("names")?.get(labels)
/// }
///
/// # let dir = tempfile::tempdir()?;
/// let store = Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_array("labels", ArraySpec::new::<u8>(&[0]))?.append(&[7_u8, 2])?;
/// txn.create_table("names")?.put([7], "cat")?;
/// assert_eq!(name_of_first(&txn)?, Some(&b"cat"[..]));
/// txn.commit()?;
/// assert_eq!(name_of_first(&store.read()?)?, Some(&b"cat"[..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Readable: sealed::Sealed {
    /// The main table.
    fn as_table(&self) -> Table<'_>;

    /// A named table. Fails with [`NotFound`](crate::ErrorKind::NotFound) if there is none.
    fn read_table(&self, name: &str) -> Result<Table<'_>>;

    /// The array at `path`. Fails with [`NotFound`](crate::ErrorKind::NotFound) if there is none.
    fn read_array(&self, path: &str) -> Result<ArrayRef<'_>>;

    /// The names of the tables, in order.
    fn table_names(&self) -> Result<Vec<String>>;

    /// The path of every array, sorted.
    fn array_names(&self) -> Result<Vec<String>>;

    /// The path of every group but the root, sorted.
    fn group_names(&self) -> Result<Vec<String>>;

    /// Whether `path` is an array, a group or neither. The empty path is the root group.
    fn node_kind(&self, path: &str) -> Result<Option<NodeKind>>;

    /// The arrays and groups directly in `group`, sorted, each by the last part of its path.
    fn children(&self, group: &str) -> Result<Vec<(String, NodeKind)>>;

    /// The attributes of an array or group: the JSON text that was set, or `{}`.
    fn attributes(&self, path: &str) -> Result<String>;
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for crate::Snapshot {}
    impl Sealed for crate::WriteTxn {}
}

/// The calls that both types have under the same names.
macro_rules! same_calls {
    ($($name:ident($($argument:ident)?) -> $result:ty;)*) => {$(
        fn $name(&self $(, $argument: &str)?) -> $result {
            self.$name($($argument)?)
        }
    )*};
}

macro_rules! readable {
    ($state:ty, $read_table:path, $read_array:path) => {
        impl Readable for $state {
            fn read_table(&self, name: &str) -> Result<Table<'_>> {
                $read_table(self, name)
            }

            fn read_array(&self, path: &str) -> Result<ArrayRef<'_>> {
                $read_array(self, path)
            }

            same_calls! {
                as_table() -> Table<'_>;
                table_names() -> Result<Vec<String>>;
                array_names() -> Result<Vec<String>>;
                group_names() -> Result<Vec<String>>;
                node_kind(path) -> Result<Option<NodeKind>>;
                children(group) -> Result<Vec<(String, NodeKind)>>;
                attributes(path) -> Result<String>;
            }
        }
    };
}

fn committed_array<'a>(snapshot: &'a Snapshot, path: &str) -> Result<ArrayRef<'a>> {
    Origin::Snapshot(snapshot).stored_array(path)
}

readable!(Snapshot, Snapshot::table, committed_array);
readable!(WriteTxn, WriteTxn::read_table, WriteTxn::read_array);
