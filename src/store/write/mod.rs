//! Writing, in layers: a [`Writer`](writer::Writer) holds the lock and publishes roots; a
//! [`Workspace`](workspace::Workspace) adds the nodes and blobs of the next commit; a [`WriteTxn`]
//! adds the tables that they belong to.

mod close;
mod commit;
mod entries;
mod features;
mod output;
mod publish;
mod recover;
mod restore;
mod table_mut;
mod tags;
mod txn;
mod workspace;
mod write_back;
mod writer;

pub(super) use close::{Owner, close, close_needing, sync};
pub use table_mut::TableMut;
pub(crate) use txn::Attachment;
pub use txn::WriteTxn;
