//! One way to read a database, whether it is a store's table or a tree of an LMDB file.
//!
//! LMDB lists the names of its named databases among the main database's keys, and scripts count
//! on that. A store's main table is therefore shown merged with the names of its tables.

use std::cmp::Ordering;
use std::ops::Bound::{self as Limit, Unbounded};
use std::ops::RangeBounds;
use std::sync::{Arc, OnceLock};

use chunkwell::convert::lmdb::{self, LmdbFile, Record, Shape, database_name};
use chunkwell::{ErrorKind, Snapshot, Table, Value};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::database::Name;
use super::failure::{Failure, Result};
use crate::buffer::new_bytes;
use crate::errors::to_exception;
use crate::values;

/// The value shown for a table's name: as long as LMDB's record of a database.
const NAME_VALUE: &[u8] = &[0; 48];
/// The names of a store's tables as LMDB would have them, listed when first needed.
#[derive(Default)]
pub(super) struct Names(OnceLock<Vec<Vec<u8>>>);

impl Names {
    pub(super) fn get(
        &self,
        list: impl FnOnce() -> chunkwell::Result<Vec<String>>,
    ) -> chunkwell::Result<&[Vec<u8>]> {
        if let Some(names) = self.0.get() {
            return Ok(names);
        }
        let mut names: Vec<_> = list()?.iter().map(|name| database_name(name)).collect();
        names.sort_unstable();
        Ok(self.0.get_or_init(|| names))
    }
}

/// A snapshot or write transaction of a store.
pub(super) trait Tables: Sync {
    fn main(&self) -> Table<'_>;
    fn named(&self, name: &str) -> chunkwell::Result<Table<'_>>;
    /// Sorted.
    fn names(&self) -> chunkwell::Result<&[Vec<u8>]>;
}

pub(super) struct Commit {
    pub(super) snapshot: Snapshot,
    names: Names,
}

impl Tables for Commit {
    fn main(&self) -> Table<'_> {
        self.snapshot.as_table()
    }

    fn named(&self, name: &str) -> chunkwell::Result<Table<'_>> {
        self.snapshot.table(name)
    }

    fn names(&self) -> chunkwell::Result<&[Vec<u8>]> {
        self.names.get(|| self.snapshot.table_names())
    }
}

/// One fixed state of an environment.
pub(super) enum View {
    Store(Commit),
    Lmdb(Arc<LmdbFile>),
}

impl View {
    pub(super) fn of(snapshot: Snapshot) -> Self {
        Self::Store(Commit { snapshot, names: Names::default() })
    }

    pub(super) fn commit_number(&self) -> u64 {
        match self {
            Self::Store(commit) => commit.snapshot.commit_number(),
            Self::Lmdb(file) => file.transaction(),
        }
    }

    #[inline]
    pub(super) fn source(&self) -> Source<'_> {
        match self {
            Self::Store(commit) => Source::Store(commit),
            Self::Lmdb(file) => Source::Lmdb(file),
        }
    }
}

/// What a transaction reads.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Store(&'a dyn Tables),
    Lmdb(&'a LmdbFile),
}

impl<'a> Source<'a> {
    #[inline]
    pub(super) fn tree(self, name: Option<&Name>) -> Result<Tree<'a>> {
        match (self, name) {
            (Self::Store(tables), None) => Ok(Tree::Table(tables.main(), Some(tables))),
            (Self::Lmdb(file), None) => Ok(Tree::Lmdb(file.main())),
            (_, Some(name)) => self.named(name)?.ok_or_else(Failure::no_database),
        }
    }

    pub(super) fn named(self, name: &Name) -> Result<Option<Tree<'a>>> {
        match self {
            Self::Store(tables) => match tables.named(&name.table) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                table => Ok(Some(Tree::Table(table?, None))),
            },
            Self::Lmdb(file) => Ok(file.database(&name.bytes)?.map(Tree::Lmdb)),
        }
    }

    pub(super) fn names(self) -> Result<Vec<Vec<u8>>> {
        Ok(match self {
            Self::Store(tables) => tables.names()?.to_vec(),
            Self::Lmdb(file) => file.database_names()?.into_iter().map(<[u8]>::to_vec).collect(),
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Tree<'a> {
    /// The main table comes with the tables whose names it shows.
    Table(Table<'a>, Option<&'a dyn Tables>),
    Lmdb(lmdb::Database<'a>),
}

/// A key, and its value if values were asked for.
pub(super) type Entry<'a> = (&'a [u8], Option<Found<'a>>);
pub(super) type Entries<'a> = Box<dyn Iterator<Item = chunkwell::Result<Entry<'a>>> + 'a>;

impl<'a> Tree<'a> {
    fn names(self) -> chunkwell::Result<&'a [Vec<u8>]> {
        match self {
            Self::Table(_, Some(tables)) => tables.names(),
            _ => Ok(&[]),
        }
    }

    /// Whether `key` is in the tree only as the name of a table.
    pub(super) fn is_name(self, key: &[u8]) -> Result<bool> {
        Ok(self.find_name(key)?.is_some() && matches!(self.find(key)?, Some(Found::Name)))
    }

    fn find_name(self, key: &[u8]) -> chunkwell::Result<Option<Found<'a>>> {
        Ok(self.names()?.binary_search_by(|name| name[..].cmp(key)).ok().map(|_| Found::Name))
    }

    #[inline]
    pub(super) fn find(self, key: &[u8]) -> Result<Option<Found<'a>>> {
        Ok(match self {
            Self::Table(table, _) => match table.find(key)? {
                Some(value) => Some(Found::Value(value)),
                None => self.find_name(key)?,
            },
            Self::Lmdb(database) => database.find(key)?.map(Found::Record),
        })
    }

    /// Looks keys up together, and asks the disk for all their values if `prefetches`.
    pub(super) fn find_many(
        self,
        keys: &[&[u8]],
        prefetches: bool,
    ) -> Result<Vec<Option<Found<'a>>>> {
        let found: Vec<_> = match self {
            Self::Table(table, _) => (table.find_many(keys)?.into_iter().zip(keys))
                .map(|(value, key)| {
                    value.map_or_else(|| self.find_name(key), |v| Ok(Some(Found::Value(v))))
                })
                .collect::<chunkwell::Result<_>>()?,
            Self::Lmdb(database) => database
                .find_many(keys)?
                .into_iter()
                .map(|found| found.map(Found::Record))
                .collect(),
        };
        if prefetches {
            found.iter().flatten().for_each(Found::prefetch);
        }
        Ok(found)
    }

    /// The entries from `start` on, or from `start` down. Without `values`, none is read ahead.
    pub(super) fn scan(
        self,
        start: Limit<&'a [u8]>,
        reverse: bool,
        values: bool,
    ) -> Result<Entries<'a>> {
        let table = match self {
            Self::Table(table, _) => table,
            Self::Lmdb(database) => {
                let entry = move |record: Record<'a>| {
                    (record.key(), values.then_some(Found::Record(record)))
                };
                return Ok(Box::new(
                    database.scan(start, reverse)?.map(move |record| record.map(entry)),
                ));
            }
        };
        let range = if reverse { (Unbounded, start) } else { (start, Unbounded) };
        let entries = if values {
            let entry = |value: Value<'a>| (value.key(), Some(Found::Value(value)));
            directed(table.range(range).found().map(move |value| value.map(entry)), reverse)
        } else {
            directed(table.range(range).keys().map(|key| Ok((key?, None))), reverse)
        };
        let names = self.names()?;
        if names.is_empty() {
            return Ok(entries);
        }
        let names = names
            .iter()
            .map(Vec::as_slice)
            .filter(move |name| RangeBounds::<&[u8]>::contains(&range, name));
        Ok(merged(
            entries,
            directed(names.map(|name| Ok((name, Some(Found::Name)))), reverse),
            reverse,
        ))
    }

    pub(super) fn shape(self) -> Result<Shape> {
        let table = match self {
            Self::Table(table, _) => table,
            Self::Lmdb(database) => return Ok(database.shape()),
        };
        let mut shape = Shape::of_table(table)?;
        for name in self.names()? {
            shape.entries += u64::from(!table.contains(name)?);
        }
        Ok(shape)
    }
}

fn directed<'a>(
    entries: impl DoubleEndedIterator<Item = chunkwell::Result<Entry<'a>>> + 'a,
    reverse: bool,
) -> Entries<'a> {
    if reverse { Box::new(entries.rev()) } else { Box::new(entries) }
}

/// Merges two runs in the same order. A key hides a name that equals it.
fn merged<'a>(keys: Entries<'a>, names: Entries<'a>, reverse: bool) -> Entries<'a> {
    let (mut keys, mut names) = (keys.peekable(), names.peekable());
    Box::new(std::iter::from_fn(move || {
        let order = match (keys.peek(), names.peek()) {
            (Some(Ok((key, _))), Some(Ok((name, _)))) if reverse => name.cmp(key),
            (Some(Ok((key, _))), Some(Ok((name, _)))) => key.cmp(name),
            (Some(_), _) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        match order {
            Ordering::Less => keys.next(),
            Ordering::Equal => names.next().and(keys.next()),
            Ordering::Greater => names.next(),
        }
    }))
}

/// A value that has been found but not read.
#[derive(Clone, Copy)]
pub(super) enum Found<'a> {
    Value(Value<'a>),
    Record(Record<'a>),
    /// The stand-in for a table.
    Name,
}

impl<'a> Found<'a> {
    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Value(value) => value.len(),
            Self::Record(record) => record.value_len(),
            Self::Name => NAME_VALUE.len() as u64,
        }
    }

    pub(super) fn is_warm(&self) -> bool {
        match self {
            Self::Value(value) => value.is_warm(),
            Self::Record(record) => record.is_warm(),
            Self::Name => true,
        }
    }

    pub(super) fn prefetch(&self) {
        match self {
            Self::Value(value) => value.prefetch(),
            Self::Record(record) => record.prefetch(),
            Self::Name => {}
        }
    }

    pub(super) fn bytes(&self) -> chunkwell::Result<&'a [u8]> {
        match self {
            Self::Value(value) => value.bytes(),
            Self::Record(record) => record.bytes(),
            Self::Name => Ok(NAME_VALUE),
        }
    }

    /// Copies the value: from the map if it is there already, and otherwise without the GIL.
    #[inline]
    pub(super) fn to_bytes(self, py: Python<'_>) -> Result<Bound<'_, PyBytes>> {
        let is_quick = self.len() < values::QUICK_BYTES as u64 && self.is_warm();
        match self {
            Self::Value(value) if !is_quick => Ok(values::to_bytes(py, value)?),
            Self::Record(record) if !is_quick => Ok(new_bytes(py, self.len() as usize, |out| {
                py.detach(|| record.read_into(out)).map_err(|error| to_exception(&error))
            })?),
            _ => Ok(PyBytes::new(py, self.bytes()?)),
        }
    }
}
