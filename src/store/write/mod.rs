//! Writing, in layers: a [`Writer`](writer::Writer) holds the lock and publishes roots; a
//! [`Workspace`](workspace::Workspace) adds the nodes and blobs of the next commit; a [`WriteTxn`]
//! adds the tables that they belong to.

mod close;
mod entries;
mod lock;
mod open_trees;
mod output;
mod publish;
mod recover;
mod table_mut;
mod txn;
mod uncommitted;
mod workspace;
mod write_back;
mod writer;

pub(super) use close::{close, sync};
pub(super) use lock::WriterLock;
pub(super) use open_trees::OpenTrees;
pub(crate) use open_trees::TreeId;
pub use table_mut::TableMut;
pub(crate) use txn::Attachment;
pub use txn::WriteTxn;
pub(super) use uncommitted::Uncommitted;
pub(super) use writer::WriterState;

use crate::{Error, ErrorKind};

pub(super) fn busy() -> Error {
    Error::new(
        ErrorKind::Busy,
        "another write transaction is still in progress; wait for it to end",
    )
}
