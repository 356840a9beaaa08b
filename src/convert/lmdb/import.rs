//! Copies an LMDB file into a write transaction, in bounded memory.
//!
//! Pages that were read through a map count as resident while it lives, so the file is opened anew
//! after every so many bytes and the walk resumes after its last key.

use std::io::{self, Read};
use std::ops::Bound;
use std::path::Path;

use super::file::LmdbFile;
use super::names::table_name;
use super::record::Record;
use crate::error::Printable;
use crate::limits::{MAX_KEY_LEN, MAX_NAME_LEN};
use crate::pager::Access;
use crate::{Error, ErrorKind, Result, TableMut, WriteTxn};

/// A walk opens the file anew after this many bytes of leaves.
const LEAF_BYTES_PER_MAP: u64 = 16 << 20;
/// What a record takes in a leaf beside its key and value.
const NODE_BYTES: u64 = 10;
/// Records go to the pager in batches of this many.
const BATCH_RECORDS: usize = 16_384;
/// Longer values are streamed in pieces.
const PIECE_BYTES: u64 = 4 << 20;

/// The bytes of all keys and values. Refuses what [`import_into`] would, without reading values.
pub(crate) fn payload_bytes(path: &Path) -> Result<u64> {
    let mut total = 0;
    Walk::open(path)?.run(false, &mut |_, record| {
        total += record.map_or(0, payload);
        Ok(())
    })?;
    Ok(total)
}

/// Copies the main database to the main table, or to the table `name`, and each named database to
/// the table of its name. No key is replaced. `progress` gets the bytes of keys and values done
/// since its last call.
pub(crate) fn import_into(
    src: &Path,
    txn: &mut WriteTxn,
    name: Option<&str>,
    progress: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<()> {
    let (mut buffer, mut had_keys) = (Vec::new(), false);
    Walk::open(src)?.run(true, &mut |table, record| {
        if let Some(table) = table.filter(|&table| Some(table) == name) {
            let table = Printable(table.as_bytes());
            let message = format!("it has a database \"{table}\" too; choose another name");
            return Err(Error::new(ErrorKind::AlreadyExists, message).in_file(src));
        }
        let name = table.or(name);
        let mut table = match name {
            Some(table) => txn.create_table(table)?,
            None => txn.main_table(),
        };
        let Some(record) = record else {
            had_keys = !table.is_empty();
            return Ok(());
        };
        if had_keys && table.contains(record.key())? {
            return Err(key_exists(name, record.key()).in_file(txn.path()));
        }
        copy(record, &mut table, &mut buffer, progress)
    })
}

fn key_exists(table: Option<&str>, key: &[u8]) -> Error {
    let table = table.map_or("the main table".to_owned(), |table| {
        format!("table \"{}\"", Printable(table.as_bytes()))
    });
    let key = Printable(key);
    let message = format!(
        "{table} already has the key \"{key}\"; import into a new store or under another name"
    );
    Error::new(ErrorKind::AlreadyExists, message)
}

fn payload(record: &Record<'_>) -> u64 {
    record.key().len() as u64 + record.value_len()
}

fn copy(
    record: &Record<'_>,
    table: &mut TableMut<'_>,
    buffer: &mut Vec<u8>,
    progress: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<()> {
    let len = record.value_len();
    if len <= PIECE_BYTES {
        if buffer.len() < len as usize {
            buffer.resize(len as usize, 0);
        }
        let value = &mut buffer[..len as usize];
        record.read_part(0, (&mut *value).into())?;
        table.put(record.key(), value)?;
        return progress(payload(record));
    }
    progress(record.key().len() as u64)?;
    let mut stream = Stream { record, position: 0, progress, failure: None };
    let result = table.put_reader(record.key(), len, &mut stream);
    stream.failure.map_or(result, Err)
}

/// Reads a long value, and keeps the error that `Read` cannot carry with its kind.
struct Stream<'a> {
    record: &'a Record<'a>,
    position: u64,
    progress: &'a mut dyn FnMut(u64) -> Result<()>,
    failure: Option<Error>,
}

impl Read for Stream<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = (self.record.value_len() - self.position).min(out.len() as u64);
        let read = self.record.read_part(self.position, (&mut out[..len as usize]).into());
        if let Err(error) = read.and_then(|()| (self.progress)(len)) {
            self.failure = Some(error);
            return Err(io::ErrorKind::Other.into());
        }
        self.position += len;
        Ok(len as usize)
    }
}

/// Gets a named database's table name, and first no record, then each of the database's records.
type Visit<'a> = dyn FnMut(Option<&str>, Option<&Record<'_>>) -> Result<()> + 'a;

struct Walk {
    file: LmdbFile,
    /// The bytes of the file that no record has accounted for. Damage that makes records overlap
    /// runs this down, instead of filling the disk.
    unclaimed_bytes: u64,
    mapped_bytes: u64,
    /// The named databases that the walk has yet to visit.
    databases: Vec<Vec<u8>>,
}

impl Walk {
    fn open(path: &Path) -> Result<Self> {
        let file = LmdbFile::open(path)?;
        Ok(Self {
            unclaimed_bytes: file.pages.map.len(),
            mapped_bytes: 0,
            databases: Vec::new(),
            file,
        })
    }

    fn run(mut self, reads_values: bool, visit: &mut Visit<'_>) -> Result<()> {
        let result = self.walk_database(None, reads_values, visit).and_then(|()| {
            (std::mem::take(&mut self.databases).iter())
                .try_for_each(|name| self.walk_database(Some(name), reads_values, visit))
        });
        // A writer reuses pages under the walk, which explains whatever else went wrong.
        if self.file.is_current() { result } else { Err(self.changed()) }
    }

    fn changed(&self) -> Error {
        let message = "an LMDB writer changed it during the import; stop the writer and try again";
        self.file.pages.with_path(Error::new(ErrorKind::Busy, message))
    }

    fn walk_database(
        &mut self,
        name: Option<&[u8]>,
        reads_values: bool,
        visit: &mut Visit<'_>,
    ) -> Result<()> {
        let table = name.map(table_name);
        let path = self.file.path().to_owned();
        let refuse = |kind, problem: String| {
            let place = name.map_or("the main database".to_owned(), |name| {
                format!("database \"{}\"", Printable(name))
            });
            Error::new(kind, format!("{place}: {problem}")).in_file(&path)
        };
        if table.as_ref().is_some_and(|table| table.len() > MAX_NAME_LEN) {
            let problem = format!("its name is longer than the limit of {MAX_NAME_LEN} bytes");
            return Err(refuse(ErrorKind::TooLarge, problem));
        }
        visit(table.as_deref(), None)?;
        let mut visit_batch = |records: &[Record<'_>]| {
            let mut visit = |at: usize| visit(table.as_deref(), Some(&records[at]));
            if reads_values {
                Record::visit_many(records, Access::Borrow, |at, _| visit(at))
            } else {
                (0..records.len()).try_for_each(visit)
            }
        };

        let (mut resume, mut entries) = (Bound::<Vec<u8>>::Unbounded, 0);
        loop {
            let database = match name {
                Some(name) => self.file.database(name)?,
                None => Some(self.file.main()),
            };
            let damaged = |problem: &str| refuse(ErrorKind::Corruption, problem.to_owned());
            let database = database.ok_or_else(|| damaged("a search cannot find it"))?;
            let mut batch = Vec::new();
            let mut scan = database.scan(resume.as_ref().map(Vec::as_slice), false)?;
            let mut last_key = None;
            while self.mapped_bytes < LEAF_BYTES_PER_MAP {
                let Some(record) = scan.next().transpose()? else { break };
                entries += 1;
                last_key = Some(record.key());
                self.mapped_bytes += NODE_BYTES + record.leaf_bytes();
                self.unclaimed_bytes = (self.unclaimed_bytes.checked_sub(payload(&record)))
                    .ok_or_else(|| damaged("its records are larger than the file"))?;
                match record.database_name() {
                    Some(found) if name.is_none() => self.databases.push(found.to_vec()),
                    Some(_) => return Err(damaged("it holds another database")),
                    None if record.key().len() > MAX_KEY_LEN => {
                        return Err(refuse(ErrorKind::TooLarge, key_too_long(record.key())));
                    }
                    None => batch.push(record),
                }
                if batch.len() == BATCH_RECORDS {
                    visit_batch(&batch)?;
                    batch.clear();
                }
            }
            visit_batch(&batch)?;

            if self.mapped_bytes < LEAF_BYTES_PER_MAP {
                let expected = database.shape().entries;
                let problem = format!("it should have {expected} entries but has {entries}");
                return if entries == expected { Ok(()) } else { Err(damaged(&problem)) };
            }
            resume = last_key.map_or(resume, |key| Bound::Excluded(key.to_vec()));
            self.reopen()?;
        }
    }

    fn reopen(&mut self) -> Result<()> {
        let file = LmdbFile::open(self.file.path())?;
        if !self.file.is_current() || file.transaction() != self.file.transaction() {
            return Err(self.changed());
        }
        (self.file, self.mapped_bytes) = (file, 0);
        Ok(())
    }
}

fn key_too_long(key: &[u8]) -> String {
    format!(
        "the key \"{}...\" has {} bytes, and a store's limit is {MAX_KEY_LEN}; \
         chunkwell.lmdb can still read this file in place",
        Printable(&key[..64]),
        key.len()
    )
}
