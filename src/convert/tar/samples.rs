//! Members as records, as WebDataset has them: `cat/1.seg.png` is the column `seg.png` of the
//! sample whose key is `cat/1`. Contents stay bytes.
//!
//! A sample's row is where its first member comes. One that comes after the row has been written
//! takes the place of a null.

use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::ops::Range;
use std::path::PathBuf;

use super::index::Index;
use super::members::{Importer, Member, Outcome, shown};
use super::reader::unreadable;
use crate::array::memory::{copied, reserve};
use crate::array::{DType, RecordColumns, Row, escape_name};
use crate::convert::job::Meter;
use crate::convert::paths::join_names;
use crate::error::Printable;
use crate::{Error, ErrorKind, Result, WriteTxn};

pub(super) const KEY_COLUMN: &str = "__key__";
/// Far more than a dataset has, unless the dots in its names do not start extensions.
const MAX_EXTENSIONS: usize = 1024;
/// A sample is held in memory.
const MAX_SAMPLE_BYTES: u64 = 1 << 30;
/// A batch is written at the first change of sample after it has reached either size.
const BATCH_BYTES: usize = 512 << 10;
const BATCH_MEMBERS: usize = 4096;

/// A member that waits to be written.
struct Cell {
    column: usize,
    row: u32,
    shard: u32,
    bytes: Range<usize>,
}

pub(super) struct Samples<'a> {
    txn: &'a mut WriteTxn,
    path: &'a str,
    shards: &'a [PathBuf],
    rows: Index,
    /// The extensions, in the order in which they came.
    columns: Vec<String>,
    /// The first row of each shard so far.
    starts: Vec<u32>,
    /// The shard of each column and row whose member lay in another than the sample's first.
    strays: HashMap<(usize, u32), u32>,
    written: u32,
    /// The keys of the rows after those.
    keys: Vec<String>,
    cells: Vec<Cell>,
    /// Holds the cells' bytes up to `used`. It is not cleared, which would mean zeroing it again.
    buffer: Vec<u8>,
    used: usize,
}

/// A member's key and extension, or why it is no part of a sample.
fn split(name: &[u8]) -> Result<(&str, String), &'static str> {
    let name = str::from_utf8(name).map_err(|_| "its name is not UTF-8")?;
    let top = name.split('/').next().unwrap_or(name);
    if top.len() >= 4 && top.starts_with("__") && top.ends_with("__") {
        return Err("WebDataset keeps such names for what is no sample");
    }
    let last = name.rfind('/').map_or(0, |slash| slash + 1);
    let (key, extension) = match name[last..].find('.') {
        None => return Err("its name has no extension"),
        Some(0) => return Err("it is a hidden file"),
        Some(dot) => (&name[..last + dot], name[last + dot + 1..].to_lowercase()),
    };
    if extension == KEY_COLUMN {
        Err("its extension is the name of the keys")
    } else {
        Ok((key, extension))
    }
}

impl<'a> Samples<'a> {
    /// Adds to the records at `path`, which have only their column of keys, and no rows.
    pub(super) fn new(txn: &'a mut WriteTxn, path: &'a str, shards: &'a [PathBuf]) -> Self {
        let (rows, strays) = (Index::default(), HashMap::new());
        let (columns, starts, keys, cells, buffer) = Default::default();
        Self {
            txn,
            path,
            shards,
            rows,
            columns,
            starts,
            strays,
            written: 0,
            keys,
            cells,
            buffer,
            used: 0,
        }
    }

    /// Writes what is left, and gives the number of samples.
    pub(super) fn finish(mut self) -> Result<u64> {
        self.flush().map(|()| self.written.into())
    }

    fn array_path(&self, column: &str) -> String {
        join_names(self.path, &escape_name(column))
    }

    fn column(&mut self, extension: String) -> Result<usize> {
        if let Some(column) = self.columns.iter().position(|known| *known == extension) {
            return Ok(column);
        }
        if self.columns.len() == MAX_EXTENSIONS {
            let message = format!(
                "samples are limited to {MAX_EXTENSIONS} different extensions, which start at the \
                 first dot of a file's name; leave samples off to import the members as keys"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        self.columns.push(extension);
        Ok(self.columns.len() - 1)
    }

    fn first_shard(&self, row: u32) -> u32 {
        self.starts.partition_point(|&start| start <= row) as u32 - 1
    }

    fn flush(&mut self) -> Result<()> {
        self.cells.sort_by_key(|cell| (cell.column, cell.row));
        let is_twice =
            |pair: &&[Cell]| (pair[0].column, pair[0].row) == (pair[1].column, pair[1].row);
        if let Some(pair) = self.cells.windows(2).find(is_twice) {
            return Err(self.clash(&pair[1], pair[0].shard)?);
        }
        let row_of = |cell: &Cell| Row::raw(&self.buffer[cell.bytes.clone()]);
        let by_column = || self.cells.chunk_by(|a, b| a.column == b.column);
        let mut batch = RecordColumns::new(self.keys.len()).text(KEY_COLUMN, &self.keys);
        for cells in by_column() {
            let mut rows = vec![Row::NULL; self.keys.len()];
            for cell in cells.iter().filter(|cell| cell.row >= self.written) {
                rows[(cell.row - self.written) as usize] = row_of(cell);
            }
            batch = batch.rows(&self.columns[cells[0].column], DType::Bytes, &[], rows);
        }
        self.txn.records(self.path)?.extend(&batch)?;
        for cells in by_column() {
            let late = &cells[..cells.partition_point(|cell| cell.row < self.written)];
            let Some(first) = late.first() else { continue };
            let path = self.array_path(&self.columns[first.column]);
            let rows: Vec<_> = late.iter().map(|cell| u64::from(cell.row)).collect();
            for cell in late {
                if !self.txn.read_array(&path)?.take_rows(&[cell.row.into()])?.is_null(0) {
                    let stray = self.strays.get(&(cell.column, cell.row)).copied();
                    return Err(self.clash(cell, stray.unwrap_or(self.first_shard(cell.row)))?);
                }
            }
            self.txn
                .array(&path)?
                .write_rows(&rows, &late.iter().map(row_of).collect::<Vec<_>>())?;
        }
        for cell in std::mem::take(&mut self.cells) {
            if cell.shard != self.first_shard(cell.row) {
                self.strays.insert((cell.column, cell.row), cell.shard);
            }
        }
        (self.written, self.used) = (self.written + self.keys.len() as u32, 0);
        self.keys.clear();
        Ok(())
    }

    /// The refusal of `cell`, whose place a member of the shard `first` has taken.
    fn clash(&self, cell: &Cell, first: u32) -> Result<Error> {
        let key = if let Some(pending) = cell.row.checked_sub(self.written) {
            self.keys[pending as usize].clone()
        } else {
            let keys = self.txn.read_array(&self.array_path(KEY_COLUMN))?;
            String::from_utf8_lossy(keys.take_rows(&[cell.row.into()])?.bytes()).into_owned()
        };
        let name = format!("{key}.{}", self.columns[cell.column]);
        let problem = if first == cell.shard {
            "is in the archive twice; each member of a sample needs an extension of its own".into()
        } else {
            let first = shown(self.shards, first);
            format!("is in {first} too; shards whose keys repeat need an import and a name each")
        };
        let message = format!("\"{}\" {problem}", Printable(name.as_bytes()));
        Ok(Error::new(ErrorKind::AlreadyExists, message).in_file(&self.shards[cell.shard as usize]))
    }
}

impl Importer for Samples<'_> {
    fn add(&mut self, member: Member<'_>, meter: &mut Meter<'_>) -> Result<Outcome> {
        let Member { name, shard, len, contents } = member;
        let (key, extension) = match split(name) {
            Ok(parts) => parts,
            Err(reason) => return Ok(Outcome::Skipped(reason)),
        };
        let count = self.written + self.keys.len() as u32;
        if count == u32::MAX {
            return Err(Error::new(
                ErrorKind::TooLarge,
                "an import is limited to 2^32 - 1 samples",
            ));
        }
        self.starts.resize(shard as usize + 1, count);
        let row = match self.keys.last() {
            Some(last) if last == key => count - 1,
            _ => self.rows.add(key.as_bytes(), count)?.unwrap_or(count),
        };
        let is_full = self.used >= BATCH_BYTES || self.cells.len() >= BATCH_MEMBERS;
        let mut adjacent = self.cells.iter().rev().take_while(|cell| cell.row == row).peekable();
        let is_new_sample = adjacent.peek().is_none();
        if adjacent.fold(len, |sum, cell| sum.saturating_add(cell.bytes.len() as u64))
            > MAX_SAMPLE_BYTES
        {
            let message =
                "a sample is limited to 1 GiB; leave samples off to import the members as keys";
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        // So many members of one sample include a clash.
        if is_full && is_new_sample || self.cells.len() > BATCH_MEMBERS + MAX_EXTENSIONS {
            self.flush()?;
        }
        if row == count {
            self.keys.push(key.to_owned());
        }
        let (column, bytes) = (self.column(extension)?, self.used..self.used + len as usize);
        // The buffer grows as bytes arrive, so a false length does no harm.
        while self.used < bytes.end {
            let end = bytes.end.min(self.used + BATCH_BYTES);
            if let Some(more) = end.checked_sub(self.buffer.len()) {
                reserve(&mut self.buffer, more)?;
                self.buffer.resize(end, 0);
                meter.poll()?;
            }
            contents.read_exact(&mut self.buffer[self.used..end]).map_err(unreadable)?;
            self.used = end;
        }
        self.cells.push(Cell { column, row, shard, bytes });
        Ok(Outcome::Taken)
    }

    fn copy_of(&mut self, name: &[u8], _: &mut Meter<'_>) -> Result<Option<(u64, Box<dyn Read>)>> {
        let Ok((key, extension)) = split(name) else { return Ok(None) };
        let column = self.columns.iter().position(|known| *known == extension);
        let Some((column, row)) = column.zip(self.rows.get(key.as_bytes())) else {
            return Ok(None);
        };
        let path = self.array_path(&extension);
        let bytes = match self.cells.iter().find(|cell| (cell.column, cell.row) == (column, row)) {
            Some(cell) => copied(&self.buffer[cell.bytes.clone()])?,
            None if row >= self.written || self.txn.node_kind(&path)?.is_none() => return Ok(None),
            None => match self.txn.read_array(&path)?.take_rows(&[row.into()])? {
                found if found.is_null(0) => return Ok(None),
                found => copied(found.bytes())?,
            },
        };
        Ok(Some((bytes.len() as u64, Box::new(Cursor::new(bytes)))))
    }
}
