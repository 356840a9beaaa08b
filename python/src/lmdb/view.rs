//! One fixed state of an environment, and its values as Python's.

use std::sync::Arc;

use chunkwell::Snapshot;
use chunkwell::convert::lmdb::{Databases, Found, LmdbFile, Name, NameCache, Tables, Tree};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::failure::{Failure, Result};
use crate::buffer::{new_bytes, new_bytes_many};
use crate::errors::OrRaise;
use crate::interrupt::interruptible;
use crate::values::QUICK_BYTES;

pub(super) enum View {
    Store(Snapshot, NameCache),
    Lmdb(Arc<LmdbFile>),
}

impl View {
    pub(super) fn of(snapshot: Snapshot) -> Self {
        Self::Store(snapshot, NameCache::default())
    }

    pub(super) fn commit_number(&self) -> u64 {
        match self {
            Self::Store(snapshot, _) => snapshot.commit_number(),
            Self::Lmdb(file) => file.transaction(),
        }
    }

    #[inline]
    pub(super) fn databases(&self) -> Databases<'_> {
        match self {
            Self::Store(snapshot, names) => Databases::Store(Tables::of_snapshot(snapshot, names)),
            Self::Lmdb(file) => Databases::Lmdb(file),
        }
    }
}

/// The named database, which must exist, or the main one.
#[inline]
pub(super) fn tree<'a>(databases: Databases<'a>, name: Option<&Name>) -> Result<Tree<'a>> {
    databases.tree(name)?.ok_or_else(Failure::no_database)
}

/// A copy of the value of `key`.
#[inline]
pub(super) fn get<'py>(
    py: Python<'py>,
    tree: Tree<'_>,
    key: &[u8],
) -> Result<Option<Bound<'py, PyBytes>>> {
    let Some(found) = tree.find(key)? else { return Ok(None) };
    let len = found.value_len() as usize;
    let copy = new_bytes(py, len, |mut out| {
        if len < QUICK_BYTES && found.is_warm() {
            return found.bytes().map(|bytes| out.copy_from(bytes)).or_raise();
        }
        interruptible(py, |interrupt| found.read_all(out, || interrupt.check()))
    });
    Ok(Some(copy?))
}

/// Copies values of one tree as a batch.
pub(super) fn copy_all<'py>(
    py: Python<'py>,
    found: &[Found<'_>],
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    new_bytes_many(py, found.iter().map(|found| found.value_len() as usize), |outs| {
        interruptible(py, |interrupt| Found::read_many(found, outs, || interrupt.check()))
    })
}
