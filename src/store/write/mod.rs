//! Writing, in layers: a [`Writer`](writer::Writer) holds the lock and publishes roots; a
//! [`Workspace`](workspace::Workspace) adds the nodes and blobs of the next commit; a [`WriteTxn`]
//! adds the tables that they belong to.

mod close;
mod commit;
mod entries;
mod features;
mod holes;
mod lease;
mod output;
mod publish;
mod recover;
mod rekey;
mod restore;
mod step;
mod sweep;
mod table_mut;
mod tags;
mod txn;
mod workspace;
mod write_back;
mod writer;

pub(super) use close::{Owner, TRIM_COMMITS, close, close_needing, sync};
pub(super) use holes::{Punched, unless_full};
pub(super) use lease::Lease;
pub(super) use step::Step;
pub(super) use sweep::{Allowance, Goal, Survey, Sweep};
pub use table_mut::TableMut;
pub(crate) use txn::Attachment;
pub use txn::WriteTxn;
