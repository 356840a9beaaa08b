//! The state of the store that is being read: a snapshot, or a write transaction.

use std::path::Path;

use crate::store::Catalog;
use crate::{Result, Snapshot, WriteTxn};

#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Snapshot(&'a Snapshot),
    Txn(&'a WriteTxn),
}

impl<'a> Origin<'a> {
    pub(super) fn catalog(self) -> Catalog<'a> {
        match self {
            Self::Snapshot(snapshot) => snapshot.catalog(),
            Self::Txn(txn) => txn.catalog(),
        }
    }

    pub(super) fn file(self) -> &'a Path {
        match self {
            Self::Snapshot(snapshot) => snapshot.path(),
            Self::Txn(txn) => txn.path(),
        }
    }

    /// Runs a public call, and names the file in its error.
    pub(super) fn call<T>(self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        call().map_err(|error| error.in_file(self.file()))
    }
}
