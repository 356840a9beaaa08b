//! A database of an LMDB file as a column of samples.

use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use super::database::Database;
use super::file::LmdbFile;
use super::record::Record;
use crate::error::Printable;
use crate::os::OutBuf;
use crate::os::sync::once;
use crate::sample::keys::{KeySet, Keyed, missing};
use crate::sample::table::ForeignTable;
use crate::sample::{Column, ForeignRecords, KeyChoice};
use crate::{Error, ErrorKind, Io, Result};

/// The records of an LMDB file's main or named database, read where they lie, as a column of
/// [`Columns`](crate::sample::Columns).
///
/// LMDB cannot find a key by its position, so keys that are chosen by prefix are listed in memory.
/// Once an LMDB writer has committed, reads fail with [`ErrorKind::Expired`].
///
/// ```no_run
/// use chunkwell::convert::lmdb_column;
/// use chunkwell::sample::{Columns, KeyChoice};
///
/// let column = |pattern: &str| lmdb_column("train", None, &KeyChoice::Pattern(pattern.into()));
/// let data = Columns::new([column("image-%09d")?, column("label-%09d")?])?;
/// # Ok::<(), chunkwell::Error>(())
/// ```
pub fn lmdb_column(
    path: impl AsRef<Path>,
    database: Option<&str>,
    keys: &KeyChoice,
) -> Result<Column> {
    let shard = LmdbShard::new(path.as_ref(), database, Io::Auto, None);
    Ok(shard.open(std::slice::from_ref(keys), &|| Ok(()))?.remove(0))
}

/// One commit of an LMDB file, which can be opened again and again.
pub struct LmdbShard {
    path: PathBuf,
    database: Option<String>,
    io: Io,
    token: OnceLock<Vec<u8>>,
    keys: OnceLock<Vec<Arc<KeySet>>>,
}

impl LmdbShard {
    /// Without a token, the commit is the last when the file is first opened.
    pub fn new(path: &Path, database: Option<&str>, io: Io, token: Option<Vec<u8>>) -> Self {
        Self {
            path: path.to_owned(),
            database: database.map(str::to_owned),
            io,
            token: token.map_or_else(OnceLock::new, OnceLock::from),
            keys: OnceLock::new(),
        }
    }

    /// What tells the commit from others, once the file has been opened.
    pub fn token(&self) -> Option<&[u8]> {
        self.token.get().map(Vec::as_slice)
    }

    /// A column for each of `choices`, which are the same each time. An error from `check` stops it.
    pub fn open(
        &self,
        choices: &[KeyChoice],
        check: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<Column>> {
        let file = LmdbFile::open_with(&self.path, self.io)?;
        let table = Arc::new(LmdbTable { file, database: self.database.clone() });
        let (file, named) = (&table.file, |error: Error| error.in_file(table.file.path()));
        // An LMDB file has no id, so its time tells it from another with as many commits and pages.
        let changed = file.path().metadata().and_then(|metadata| metadata.modified());
        let changed = changed.map_err(|error| named(Error::io("read its time", error)))?;
        let changed = changed.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        let token = [file.transaction(), file.last_page(), changed].map(u64::to_le_bytes).concat();
        if *once(&self.token, || token.clone()) != token {
            return Err(table.expired());
        }
        if self.keys.get().is_none() {
            let keys =
                choices.iter().map(|choice| KeySet::choose(&*table, choice, check).map(Arc::new));
            let _ = self.keys.set(keys.collect::<Result<_>>().map_err(named)?);
        }
        let records =
            |keys: &Arc<KeySet>| ForeignRecords { table: table.clone(), keys: keys.clone() };
        Ok(self.keys.get().into_iter().flatten().map(records).map(Column::Foreign).collect())
    }
}

struct LmdbTable {
    file: LmdbFile,
    database: Option<String>,
}

impl LmdbTable {
    fn expired(&self) -> Error {
        let message = "the LMDB file has changed since the dataset was made; make it again";
        Error::new(ErrorKind::Expired, message).in_file(self.file.path())
    }

    /// A writer that has committed may reuse the pages, so what was read then counts for nothing.
    fn read<'a, T>(&'a self, read: impl FnOnce(Database<'a>) -> Result<T>) -> Result<T> {
        let database = self.database.as_ref().map_or(Ok(self.file.main()), |name| {
            self.file.database(name.as_bytes())?.ok_or_else(|| {
                let message = format!("there is no database \"{}\"", Printable(name.as_bytes()));
                Error::new(ErrorKind::NotFound, message).in_file(self.file.path())
            })
        });
        let result = database.and_then(read);
        if self.file.is_current() { result } else { Err(self.expired()) }
    }
}

impl Keyed for LmdbTable {
    fn scan_keys(&self, prefix: &[u8], visit: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.read(|database| {
            for record in database.scan(Bound::Included(prefix), false)? {
                let record = record?;
                if !record.key().starts_with(prefix) {
                    break;
                } else if !record.is_database() {
                    visit(record.key())?;
                }
            }
            Ok(())
        })
    }

    fn first_missing(&self, keys: &[Vec<u8>]) -> Result<Option<usize>> {
        let is_missing = |found: &Option<Record<'_>>| found.is_none_or(|found| found.is_database());
        self.read(|database| Ok(database.find_many(keys)?.iter().position(is_missing)))
    }
}

impl ForeignTable for LmdbTable {
    fn path(&self) -> &Path {
        self.file.path()
    }

    fn value_lens(&self, keys: &[&[u8]]) -> Result<Vec<Option<u64>>> {
        let found = self.read(|database| database.find_many(keys))?;
        Ok(found.iter().map(|record| record.as_ref().map(Record::value_len)).collect())
    }

    fn read_values(
        &self,
        keys: &[&[u8]],
        outs: &mut [OutBuf<'_>],
        check: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        self.read(|database| {
            let found = database.find_many(keys)?.into_iter().zip(keys.iter().zip(&*outs));
            let records = found.map(|(record, (key, out))| {
                record
                    .filter(|record| record.value_len() == out.len() as u64)
                    .ok_or_else(|| missing(key))
            });
            Record::read_many(&records.collect::<Result<Vec<_>>>()?, outs, check)
        })
    }
}
