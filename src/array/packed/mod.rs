//! Arrays whose blocks hold whole rows of any length: ragged ones, packed text, and nullable ones.
//!
//! A block is keyed by its first row, and blocks never overlap. A row that is in no block was never
//! written. In a write transaction one block may be *open*: decoded, and out of the tree.

mod across;
mod change;
mod delete;
mod find;
mod gather;
mod read;
mod write;

pub(crate) use across::RowsAcross;
