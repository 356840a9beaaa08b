//! One way to read a database, whether it is a store's table or a tree of an LMDB file.
//!
//! LMDB lists the names of its named databases among the main database's keys, and scripts count
//! on that. A store's main table is therefore shown merged with the names of its tables.

use std::cmp::Ordering;
use std::ops::Bound::{self, Excluded, Unbounded};

use super::database::Database;
use super::file::LmdbFile;
use super::found::Found;
use super::names::table_name;
use super::record::Record;
use super::shape::Shape;
use super::tables::Tables;
use crate::format::PAGE;
use crate::pager::{Content, WINDOW};
use crate::{Error, Result, Table, Value};

/// The name of a database, and of the table that holds it in a store.
#[derive(Clone, PartialEq, Eq)]
pub struct Name {
    /// LMDB's name.
    pub bytes: Vec<u8>,
    /// The store's.
    pub table: String,
}

impl Name {
    /// From LMDB's name.
    pub fn new(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec(), table: table_name(bytes) }
    }
}

/// The databases that a transaction reads.
#[derive(Clone, Copy)]
pub enum Databases<'a> {
    /// Those of a store.
    Store(Tables<'a>),
    /// Those of an LMDB file.
    Lmdb(&'a LmdbFile),
}

impl<'a> Databases<'a> {
    /// The named database if it exists, or the main one.
    #[inline]
    pub fn tree(self, name: Option<&Name>) -> Result<Option<Tree<'a>>> {
        Ok(match (self, name) {
            (Self::Store(tables), None) => Some(Tree::Table(tables.main, Some(tables))),
            (Self::Store(tables), Some(name)) => {
                tables.named(&name.table)?.map(|table| Tree::Table(table, None))
            }
            (Self::Lmdb(file), None) => Some(Tree::Lmdb(file.main())),
            (Self::Lmdb(file), Some(name)) => file.database(&name.bytes)?.map(Tree::Lmdb),
        })
    }

    /// The names of the named databases, in order. An error from `check` stops a long search.
    pub fn names(self, check: impl FnMut() -> Result<()>) -> Result<Vec<Vec<u8>>> {
        Ok(match self {
            Self::Store(tables) => tables.names()?.iter().cloned().collect(),
            Self::Lmdb(file) => {
                file.database_names_with(check)?.into_iter().map(<[u8]>::to_vec).collect()
            }
        })
    }
}

/// One database.
#[derive(Clone, Copy)]
pub enum Tree<'a> {
    /// A table. The main one comes with the tables whose names it shows.
    Table(Table<'a>, Option<Tables<'a>>),
    /// A database of an LMDB file.
    Lmdb(Database<'a>),
}

/// A key, and its value if values were asked for.
type Entry<'a> = (&'a [u8], Option<Found<'a>>);
type Entries<'a> = Box<dyn Iterator<Item = Result<Entry<'a>>> + 'a>;

impl<'a> Tree<'a> {
    /// Whether `key` is in the tree only as the name of a table.
    #[inline]
    pub fn is_name(self, key: &[u8]) -> Result<bool> {
        let Self::Table(table, Some(tables)) = self else { return Ok(false) };
        Ok(tables.has_name(key)? && !table.contains(key)?)
    }

    #[inline]
    fn or_name(self, value: Option<Value<'a>>, key: &[u8]) -> Result<Option<Found<'a>>> {
        Ok(match (value, self) {
            (None, Self::Table(_, Some(tables))) => tables.has_name(key)?.then_some(Found::Name),
            _ => value.map(Found::Value),
        })
    }

    /// Looks a key up without reading its value.
    #[inline]
    pub fn find(self, key: &[u8]) -> Result<Option<Found<'a>>> {
        match self {
            Self::Table(table, _) => self.or_name(table.find(key)?, key),
            Self::Lmdb(database) => Ok(database.find(key)?.map(Found::Record)),
        }
    }

    /// The same for many keys, as a batch.
    pub fn find_many(self, keys: &[&[u8]]) -> Result<Vec<Option<Found<'a>>>> {
        match self {
            Self::Table(table, _) => (table.find_many(keys)?.into_iter().zip(keys))
                .map(|(value, key)| self.or_name(value, key))
                .collect(),
            Self::Lmdb(database) => {
                Ok(database.find_many(keys)?.into_iter().map(|it| it.map(Found::Record)).collect())
            }
        }
    }

    /// The first key from `start` on, or from `start` down if `reverse`.
    pub fn first_key(self, start: Bound<&'a [u8]>, reverse: bool) -> Result<Option<&'a [u8]>> {
        Ok(self.scan(start, reverse, false)?.next().transpose()?.map(|(key, _)| key))
    }

    /// Gives `each` the keys beyond `after`: at most `limit`, and no more than the pager reads ahead.
    ///
    /// With `values`, it also gets each short value that is in memory, and the disk is asked for the
    /// others. Nothing waits for a value. Damage beyond the first key only ends the batch.
    pub fn read_ahead<E: From<Error>>(
        self,
        after: &'a [u8],
        reverse: bool,
        limit: usize,
        values: bool,
        mut each: impl FnMut(&[u8], Option<&[u8]>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut prefetch = match self {
            Self::Table(table, _) => table.pager.prefetch(Content::Values),
            Self::Lmdb(database) => database.pages.origin.prefetch(Content::Values),
        };
        let mut ahead = 0;
        for (at, entry) in self.scan(Excluded(after), reverse, values)?.take(limit).enumerate() {
            match entry {
                Err(error) if at == 0 => return Err(error.into()),
                Err(_) => break,
                Ok((key, None)) => each(key, None)?,
                Ok((key, Some(found))) if found.value_len() <= PAGE && found.is_warm() => {
                    each(key, found.bytes().ok())?;
                }
                Ok((key, Some(found))) => {
                    let need = found.need();
                    prefetch.add(need);
                    each(key, None)?;
                    ahead += need.weight();
                    if ahead >= WINDOW {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn scan(self, start: Bound<&'a [u8]>, reverse: bool, values: bool) -> Result<Entries<'a>> {
        let (table, tables) = match self {
            Self::Table(table, tables) => (table, tables),
            Self::Lmdb(database) => {
                let entry = move |record: Record<'a>| {
                    (record.key(), values.then_some(Found::Record(record)))
                };
                let scan = database.scan(start, reverse)?;
                return Ok(Box::new(scan.map(move |record| record.map(entry))));
            }
        };
        let range = if reverse { (Unbounded, start) } else { (start, Unbounded) };
        let entries = if values {
            let entry = |value: Value<'a>| (value.key(), Some(Found::Value(value)));
            directed(table.range(range).found().map(move |value| value.map(entry)), reverse)
        } else {
            directed(table.range(range).keys().map(|key| Ok((key?, None))), reverse)
        };
        let names = tables.as_ref().map(Tables::names).transpose()?;
        let Some(names) = names.filter(|names| !names.is_empty()) else { return Ok(entries) };
        let names = names.range::<[u8], _>(range).map(|name| Ok((&name[..], Some(Found::Name))));
        Ok(merged(entries, directed(names, reverse), reverse))
    }

    /// The size of the tree.
    pub fn shape(self) -> Result<Shape> {
        let (table, tables) = match self {
            Self::Table(table, tables) => (table, tables),
            Self::Lmdb(database) => return Ok(database.shape()),
        };
        let mut shape = Shape::of_table(table)?;
        for name in tables.as_ref().map(Tables::names).transpose()?.into_iter().flatten() {
            shape.entries += u64::from(!table.contains(name)?);
        }
        Ok(shape)
    }
}

fn directed<'a>(
    entries: impl DoubleEndedIterator<Item = Result<Entry<'a>>> + 'a,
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
