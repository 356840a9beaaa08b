//! What `info`, `ls`, `get` and `head` read: the tables of a store, or the databases of an LMDB
//! file as `import` would make tables of them.

use std::ops::Bound::{Included, Unbounded};
use std::path::Path;

use super::open::{AtTag, not_for_lmdb};
use super::output::note;
use crate::convert::lmdb::{Found, LmdbFile, Record, Tree, database_name, table_name};
use crate::convert::values::table_of;
use crate::{Error, ErrorKind, Result, Snapshot};

pub(super) enum Source {
    Store(Snapshot),
    Lmdb(Box<LmdbFile>),
}

/// The main table's number of keys, and the names of the others.
pub(super) struct Tables {
    pub(super) main_len: u64,
    pub(super) names: Vec<String>,
}

impl Source {
    /// Opens `path` for `work`.
    pub(super) fn read(
        path: &Path,
        at: &AtTag,
        work: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        match at.open_lmdb(path)? {
            Some(file) => Self::read_lmdb(file, work),
            None => work(&Self::Store(at.open(path)?.read()?)),
        }
    }

    pub(super) fn read_lmdb<T>(file: LmdbFile, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let source = Self::Lmdb(file.into());
        let outcome = work(&source);
        // No lock keeps a writer from reusing pages, which explains whatever else went wrong.
        if let Self::Lmdb(file) = &source
            && !file.is_current()
        {
            let message =
                "an LMDB writer changed it while it was read; stop the writer and try again";
            return Err(Error::new(ErrorKind::Busy, message).in_file(file.path()));
        }
        outcome
    }

    /// The snapshot that `option` needs.
    pub(super) fn snapshot_for(&self, option: &str) -> Result<&Snapshot> {
        match self {
            Self::Store(snapshot) => Ok(snapshot),
            Self::Lmdb(file) => Err(not_for_lmdb(option, file.path())),
        }
    }

    /// The table called `name`, or the main one.
    pub(super) fn table(&self, name: Option<&str>) -> Result<Table<'_>> {
        Ok(Table(match (self, name) {
            (Self::Store(snapshot), _) => Tree::Table(table_of(snapshot, name)?, None),
            (Self::Lmdb(file), None) => Tree::Lmdb(file.main()),
            (Self::Lmdb(file), Some(name)) => {
                Tree::Lmdb(file.database(&database_name(name))?.ok_or_else(|| {
                    let message = format!("there is no database {name:?}");
                    Error::new(ErrorKind::NotFound, message).in_file(file.path())
                })?)
            }
        }))
    }

    /// The same, but a kind of database that cannot be read only gets a warning.
    pub(super) fn table_if_supported(&self, name: &str) -> Result<Option<Table<'_>>> {
        match self.table(Some(name)) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                note(format_args!("warning: {error}"));
                Ok(None)
            }
            table => table.map(Some),
        }
    }

    /// LMDB keeps names among the main database's keys, of which the first `searched` are read.
    pub(super) fn tables(&self, searched: usize) -> Result<Tables> {
        let main = match self {
            Self::Store(snapshot) => {
                return Ok(Tables { main_len: snapshot.len(), names: snapshot.table_names()? });
            }
            Self::Lmdb(file) => file.main(),
        };
        let mut names = Vec::new();
        for record in main.scan(Unbounded, false)?.take(searched) {
            names.extend(record?.database_name().map(table_name));
        }
        Ok(Tables { main_len: main.shape().entries.saturating_sub(names.len() as u64), names })
    }
}

/// A table or database. The names of LMDB's databases are not among its keys.
#[derive(Clone, Copy)]
pub(super) struct Table<'a>(Tree<'a>);

type Keys<'a> = Box<dyn Iterator<Item = Result<&'a [u8]>> + 'a>;

impl<'a> Table<'a> {
    /// For the main table, [`Source::tables`] has the number.
    pub(super) fn len(self) -> u64 {
        match self.0 {
            Tree::Table(table, _) => table.len(),
            Tree::Lmdb(database) => database.shape().entries,
        }
    }

    /// Looks a key up without reading its value.
    pub(super) fn find(self, key: &[u8]) -> Result<Option<Found<'a>>> {
        Ok(self.0.find(key)?.filter(|found| !matches!(found, Found::Record(it) if is_name(it))))
    }

    /// The keys that start with `prefix`, in order.
    pub(super) fn keys(self, prefix: &'a [u8]) -> Result<Keys<'a>> {
        Ok(match self.0 {
            Tree::Table(table, _) => Box::new(table.prefix(prefix).keys()),
            Tree::Lmdb(database) => Box::new(
                (database.scan(Included(prefix), false)?)
                    .filter(|record| !record.as_ref().is_ok_and(is_name))
                    .map(|record| record.map(|record| record.key()))
                    .take_while(move |key| !key.as_ref().is_ok_and(|key| !key.starts_with(prefix))),
            ),
        })
    }

    /// The value of one of its [`keys`](Self::keys), unread.
    pub(super) fn value_of(self, key: &[u8]) -> Result<Found<'a>> {
        self.find(key)?.ok_or_else(|| Error::corrupt("a search cannot find a key that is listed"))
    }
}

fn is_name(record: &Record<'_>) -> bool {
    record.database_name().is_some()
}
