//! A store's tables as LMDB's databases.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::names::{database_name, table_name};
use crate::os::sync::once;
use crate::store::{Catalog, Kind};
use crate::{Result, Snapshot, Table, WriteTxn};

/// Listing this many names costs about as much as looking one up.
const NAMES_PER_LOOKUP: u64 = 4;

/// The names of one transaction's tables as LMDB would have them.
///
/// They are listed only for a scan, or once lookups have cost as much, so that a short transaction
/// is quick however many there are.
#[derive(Default)]
pub struct NameCache {
    all: OnceLock<BTreeSet<Vec<u8>>>,
    lookups: AtomicU64,
}

impl NameCache {
    /// Notes that the transaction has created or dropped a table.
    pub fn set(&mut self, name: &[u8], exists: bool) {
        if let Some(all) = self.all.get_mut() {
            _ = if exists { all.insert(name.to_vec()) } else { all.remove(name) };
        }
    }
}

/// The tables of a snapshot or write transaction.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    pub(super) main: Table<'a>,
    catalog: Catalog<'a>,
    names: &'a NameCache,
}

impl<'a> Tables<'a> {
    /// `names` must serve this snapshot only.
    #[inline]
    pub fn of_snapshot(snapshot: &'a Snapshot, names: &'a NameCache) -> Self {
        Self { main: snapshot.as_table(), catalog: snapshot.catalog(), names }
    }

    /// `names` must serve this transaction only.
    #[inline]
    pub fn of_transaction(txn: &'a WriteTxn, names: &'a NameCache) -> Self {
        Self { main: txn.as_table(), catalog: txn.catalog(), names }
    }

    pub(super) fn named(&self, table: &str) -> Result<Option<Table<'a>>> {
        Ok(self.catalog.get(Kind::TABLE, table)?.map(|entry| entry.table))
    }

    pub(super) fn names(&self) -> Result<&'a BTreeSet<Vec<u8>>> {
        if let Some(all) = self.names.all.get() {
            return Ok(all);
        }
        let tables = self.catalog.names(Kind::TABLE, "")?;
        Ok(once(&self.names.all, || tables.iter().map(|name| database_name(name)).collect()))
    }

    #[inline]
    pub(super) fn has_name(&self, name: &[u8]) -> Result<bool> {
        let NameCache { all, lookups } = self.names;
        match self.catalog.len() {
            0 => Ok(false),
            len if all.get().is_none() && lookups.fetch_add(NAMES_PER_LOOKUP, Relaxed) < len => {
                Ok(self.named(&table_name(name))?.is_some())
            }
            _ => Ok(self.names()?.contains(name)),
        }
    }
}
