//! An open LMDB file: its last commit and its databases.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::database::Database;
use super::header::{LAYOUT_SPAN, Layout, MAGIC_SPAN, Meta, TreeRecord, has_magic};
use super::pages::Pages;
use super::record::Record;
use super::scan::Scan;
use crate::convert::destination::new_file;
use crate::error::Printable;
use crate::format::Extent;
use crate::format::blob::pieces;
use crate::os::DataFile;
use crate::pager::{Access, Io, Need};
use crate::{Error, Result};

const COPY_BYTES: u64 = 4 << 20;
/// A search for names gives its caller the chance to stop it after so many keys.
const KEYS_BETWEEN_CHECKS: usize = 1024;
/// The longest key of LMDB 0.9.
const FORMAT_1_MAX_KEY_LEN: usize = 511;

/// The file that holds the data of the environment at `path`.
fn data_path(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("data.mdb") } else { path.to_owned() }
}

/// Whether `path` is an LMDB file, or a directory whose `data.mdb` is one.
pub fn is_lmdb(path: &Path) -> bool {
    let path = data_path(path);
    let mut start = Vec::new();
    path.is_file()
        && File::open(path)
            .and_then(|file| file.take(MAGIC_SPAN as u64).read_to_end(&mut start))
            .is_ok()
        && has_magic(&start)
}

/// The last commit of an LMDB file, as it was when the file was opened.
pub struct LmdbFile {
    pub(super) pages: Pages,
    meta: Meta,
    /// The bytes that hold the two transaction numbers.
    stamp: [u64; 2],
}

impl LmdbFile {
    /// Opens a file, or a directory that holds `data.mdb`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, Io::Auto)
    }

    /// As [`open`](Self::open), with another way of copying values.
    pub fn open_with(path: &Path, io: Io) -> Result<Self> {
        let path = data_path(path);
        Self::open_file(&path, io).map_err(|error| error.in_file(&path))
    }

    fn open_file(path: &Path, io: Io) -> Result<Self> {
        let data = DataFile::open_read_only(path).map_err(|error| Error::io("open it", error))?;
        let len = data.len().map_err(|error| Error::io("read its length", error))?;
        if len == 0 {
            return Err(Error::corrupt("the file is empty"));
        }
        let read_start = |wanted: usize| {
            let mut start = vec![0; wanted.min(len as usize)];
            let read = data.read_exact_at(&mut start, 0);
            read.map(|()| start).map_err(|error| Error::io("read its header", error))
        };
        let layout = Layout::detect(&read_start(LAYOUT_SPAN)?)?;
        let header = read_start(2 * layout.page_size)?;
        let meta = Meta::newest(layout, &header)?;
        if meta.last_page == 0 {
            return Err(Error::corrupt("a meta page of the LMDB file is damaged"));
        }
        let stamp = stamp(layout, |at| u64::from_ne_bytes(header.as_chunks().0[at / 8]));
        let count = (len / layout.page_size as u64).min(meta.last_page.saturating_add(1));
        let file = Self { pages: Pages::new(data, layout, count, io)?, meta, stamp };
        file.check_length(len)?;
        Ok(file)
    }

    /// Refuses a cut file. LMDB may leave the last pages unwritten, but only if they are free.
    fn check_length(&self, len: u64) -> Result<()> {
        let missing = self.meta.last_page.saturating_add(1) - self.pages.count;
        if missing == 0 || self.free_pages_past_the_end().is_some_and(|free| free >= missing) {
            return Ok(());
        }
        let needed = (u128::from(self.meta.last_page) + 1) * self.pages.layout.page_size as u128;
        Err(Error::corrupt(format!(
            "the LMDB file is cut short: it has {len} bytes of {needed}; copy it again"
        )))
    }

    /// `None` if the free list cannot be read.
    fn free_pages_past_the_end(&self) -> Option<u64> {
        let free_list = self.meta.free_list.consistent().ok()?;
        let (mut count, mut budget) = (0, self.pages.map.len());
        for record in Scan::unordered(&self.pages, free_list).ok()? {
            // A word that counts the page numbers, then the numbers.
            let list = record.ok()?.bytes().ok()?;
            budget = budget.checked_sub(list.len() as u64 + 8)?;
            let mut words = (list.chunks_exact(self.pages.layout.word))
                .filter_map(|word| self.pages.layout.word_at(word, 0));
            let len = words.next()? as usize;
            count += words.take(len).filter(|&page| page >= self.pages.count).count() as u64;
        }
        Some(count)
    }

    /// The absolute path of the data file.
    pub fn path(&self) -> &Path {
        self.pages.data.path()
    }

    /// 1 for LMDB 0.9, or 3 for LMDB 1.0.
    pub fn format(&self) -> u32 {
        self.pages.layout.format
    }

    /// The map size that the last writer recorded.
    pub fn map_size(&self) -> u64 {
        self.meta.map_size
    }

    /// The number of the last page in use.
    pub fn last_page(&self) -> u64 {
        self.meta.last_page
    }

    /// The number of the commit that is read.
    pub fn transaction(&self) -> u64 {
        self.meta.transaction
    }

    /// The longest key that LMDB would write to this file.
    pub fn max_key_len(&self) -> usize {
        if self.format() == 1 {
            return FORMAT_1_MAX_KEY_LEN;
        }
        // Two nodes must fit a page, each with an offset, a header and a tree record.
        let half_page = ((self.pages.layout.page_size - self.pages.layout.page_header) / 2) & !1;
        half_page - 2 - 8 - self.pages.layout.tree_record_len()
    }

    /// Whether no LMDB writer has committed since the file was opened.
    #[inline]
    pub fn is_current(&self) -> bool {
        stamp(self.pages.layout, |at| self.pages.map.live_word(at as u64)) == self.stamp
    }

    /// The unnamed database. It lists the named ones among its keys.
    pub fn main(&self) -> Database<'_> {
        Database { pages: &self.pages, tree: self.meta.main }
    }

    /// The named database, or `None` if `name` is absent or an ordinary key.
    pub fn database(&self, name: &[u8]) -> Result<Option<Database<'_>>> {
        let record = match self.format() {
            1 => self.main().find(name)?,
            _ => self.main().find(&[name, &[0]].concat())?,
        };
        let Some(record) = record.filter(Record::is_database) else { return Ok(None) };
        let tree =
            TreeRecord::of_database(self.pages.layout, record.bytes()?).map_err(|error| {
                self.pages
                    .with_path(error.context(format_args!("database \"{}\"", Printable(name))))
            })?;
        Ok(Some(Database { pages: &self.pages, tree }))
    }

    /// The names of the named databases. Finding them reads all of the main database's keys.
    pub fn database_names(&self) -> Result<Vec<&[u8]>> {
        self.database_names_with(|| Ok(()))
    }

    pub(super) fn database_names_with(
        &self,
        mut check: impl FnMut() -> Result<()>,
    ) -> Result<Vec<&[u8]>> {
        let mut names = Vec::new();
        for (at, record) in self.main().scan(Bound::Unbounded, false)?.enumerate() {
            if at % KEYS_BETWEEN_CHECKS == 0 {
                check()?;
            }
            names.extend(record?.database_name());
        }
        Ok(names)
    }

    /// Copies the pages in use to a new file, which appears whole or not at all.
    /// An error from `check` stops it.
    pub fn copy_to(&self, path: &Path, mut check: impl FnMut() -> Result<()>) -> Result<()> {
        let failed = |error| Error::io("make the copy", error).in_file(path);
        if path.symlink_metadata().is_ok() {
            return Err(failed(io::ErrorKind::AlreadyExists.into()));
        }
        new_file(path, |out| {
            let extents: Vec<_> = pieces(0..self.pages.map.len(), COPY_BYTES)
                .map(|piece| Extent::between(piece.start, piece.end))
                .collect();
            let needs: Vec<_> = extents.iter().map(|&extent| Need::new(extent, false)).collect();
            let (origin, mut buffer) = (&self.pages.origin, vec![0; COPY_BYTES as usize]);
            origin.read_many(&needs, Access::Copy, |at, fetched| {
                check()?;
                let piece = &mut buffer[..extents[at].len as usize];
                let (offset, into) = (extents[at].offset, (&mut *piece).into());
                let read = match origin.stream(needs[at], extents[at], fetched) {
                    Some(mut stream) => stream.read(offset, into),
                    None => origin.read(offset, into).map(drop),
                };
                read.map_err(|error| self.pages.with_path(error))?;
                out.write_all(piece).map_err(failed)
            })
        })
    }
}

/// The aligned words that hold the transaction numbers of the two meta pages.
#[inline]
fn stamp(layout: Layout, word_at: impl Fn(usize) -> u64) -> [u64; 2] {
    [0, layout.page_size].map(|page| word_at((page + layout.transaction_offset()) & !7))
}
