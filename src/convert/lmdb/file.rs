//! An open LMDB file. The map is as long as the file, and every page number is checked against it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::header::{Layout, MAGIC_SPAN, Meta, Tree, has_magic};
use super::page::{Page, damaged};
use super::{Database, Record, Scan};
use crate::error::Printable;
use crate::format::Extent;
use crate::os::{DataFile, Map, RealDisk, link_into_place, random, sibling};
use crate::pager::{Content, Need, Origin};
use crate::{Error, Result};

/// The size of the bit set of pages read so far. Pages of a larger file share bits.
const MAX_TOUCHED_WORDS: u64 = 1 << 14;
/// The unit in which a map is faulted in.
const FAULT_BYTES: usize = 4096;
const COPY_BYTES: usize = 4 << 20;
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
    pub(super) data: Arc<DataFile>,
    pub(super) origin: Origin,
    pub(super) map: Map,
    pub(super) layout: Layout,
    meta: Meta,
    /// The bytes that hold the two transaction numbers.
    stamp: [u64; 2],
    /// Whole pages that are both in use and in the file.
    pages: u64,
    touched: Box<[AtomicU64]>,
}

impl LmdbFile {
    /// Opens a file, or a directory that holds `data.mdb`.
    pub fn open(path: &Path) -> Result<Self> {
        let path = data_path(path);
        Self::open_file(&path).map_err(|error| error.in_file(&path))
    }

    fn open_file(path: &Path) -> Result<Self> {
        let data = DataFile::open_read_only(path).map_err(|error| Error::io("open it", error))?;
        let len = data.len().map_err(|error| Error::io("read its length", error))?;
        if len == 0 {
            return Err(Error::corrupt("the file is empty"));
        }
        let map = data.map(len).map_err(|error| Error::io("map it", error))?;
        let layout = Layout::detect(map.bytes())?;
        let meta = Meta::newest(layout, map.bytes())?;
        if meta.last_page == 0 {
            return Err(Error::corrupt("a meta page of the LMDB file is damaged"));
        }
        let pages = (len / layout.page_size as u64).min(meta.last_page.saturating_add(1));
        let touched =
            (0..=(pages / 64).min(MAX_TOUCHED_WORDS)).map(|_| AtomicU64::new(0)).collect();
        let data = Arc::new(data);
        let origin = Origin::new(data.clone());
        let file =
            Self { stamp: stamp(&map, layout), data, origin, map, layout, meta, pages, touched };
        file.check_length()?;
        Ok(file)
    }

    /// Refuses a cut file. LMDB may leave the last pages unwritten, but only if they are free.
    fn check_length(&self) -> Result<()> {
        let missing = self.meta.last_page.saturating_add(1) - self.pages;
        if missing == 0 || self.free_pages_past_the_end().is_some_and(|free| free >= missing) {
            return Ok(());
        }
        let needed = (u128::from(self.meta.last_page) + 1) * self.layout.page_size as u128;
        Err(Error::corrupt(format!(
            "the LMDB file is cut short: it has {} bytes of {needed}; copy it again",
            self.map.len()
        )))
    }

    /// `None` if the free list cannot be read.
    fn free_pages_past_the_end(&self) -> Option<u64> {
        let free_list = Database { file: self, tree: self.meta.free_list.consistent().ok()? };
        let (mut count, mut budget) = (0, self.map.len());
        for record in Scan::unordered(free_list).ok()? {
            // A word that counts the page numbers, then the numbers.
            let list = record.ok()?.bytes().ok()?;
            budget = budget.checked_sub(list.len() as u64 + 8)?;
            let mut words = (list.chunks_exact(self.layout.word))
                .filter_map(|word| self.layout.word_at(word, 0));
            let len = words.next()? as usize;
            count += words.take(len).filter(|&page| page >= self.pages).count() as u64;
        }
        Some(count)
    }

    /// The absolute path of the data file.
    pub fn path(&self) -> &Path {
        self.data.path()
    }

    /// 1 for LMDB 0.9, or 3 for LMDB 1.0.
    pub fn format(&self) -> u32 {
        self.layout.format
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
        let half_page = ((self.layout.page_size - self.layout.page_header) / 2) & !1;
        half_page - 2 - 8 - self.layout.tree_record_len()
    }

    /// Whether no LMDB writer has committed since the file was opened.
    #[inline]
    pub fn is_current(&self) -> bool {
        stamp(&self.map, self.layout) == self.stamp
    }

    /// The unnamed database. It lists the named ones among its keys.
    pub fn main(&self) -> Database<'_> {
        Database { file: self, tree: self.meta.main }
    }

    /// The named database, or `None` if `name` is absent or an ordinary key.
    pub fn database(&self, name: &[u8]) -> Result<Option<Database<'_>>> {
        let record = match self.format() {
            1 => self.main().find(name)?,
            _ => self.main().find(&[name, &[0]].concat())?,
        };
        let Some(record) = record.filter(Record::is_database) else { return Ok(None) };
        let tree = Tree::of_database(self.layout, record.bytes()?).map_err(|error| {
            self.blame(error.context(format_args!("database \"{}\"", Printable(name))))
        })?;
        Ok(Some(Database { file: self, tree }))
    }

    /// The names of the named databases. Finding them reads all of the main database's keys.
    pub fn database_names(&self) -> Result<Vec<&[u8]>> {
        (self.main().scan(Bound::Unbounded, false)?)
            .filter_map(|record| record.map(|record| record.database_name()).transpose())
            .collect()
    }

    /// Copies the pages in use to a new file, which appears whole or not at all.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        let temporary = sibling(path, &format!("{:016x}.new", random()));
        let copy = || {
            if path.symlink_metadata().is_ok() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            let mut out = File::create_new(&temporary)?;
            let (len, mut buffer) =
                (self.pages * self.layout.page_size as u64, vec![0; COPY_BYTES]);
            for offset in (0..len).step_by(COPY_BYTES) {
                let coming = Need::new(Extent { offset, len: 2 * COPY_BYTES as u64 }, false);
                self.origin.prefetch(Content::Values).add(coming);
                let piece = &mut buffer[..COPY_BYTES.min((len - offset) as usize)];
                self.data.read_exact_at(piece, offset)?;
                out.write_all(piece)?;
            }
            out.sync_all()?;
            drop(out);
            link_into_place(&RealDisk, &temporary, path)
        };
        copy().map_err(|error| {
            let _ = std::fs::remove_file(&temporary);
            Error::io("make the copy", error).in_file(path)
        })
    }

    #[cold]
    pub(super) fn blame(&self, error: Error) -> Error {
        error.in_file(self.path())
    }

    /// The offset of `len` bytes that start with page `number`.
    #[inline]
    pub(super) fn locate(&self, number: u64, len: u64) -> Result<u64> {
        let page_size = self.layout.page_size as u64;
        // The first two pages are the meta pages.
        if number < 2 || number >= self.pages || len > (self.pages - number) * page_size {
            return Err(damaged(number, "it lies outside the pages in use"));
        }
        Ok(number * page_size)
    }

    #[inline]
    pub(super) fn page(&self, number: u64, kind: u64) -> Result<Page<'_>> {
        let page_size = self.layout.page_size;
        let offset = self.locate(number, page_size as u64)? as usize;
        if page_size > FAULT_BYTES && !self.was_touched(number) {
            self.prefetch_page(number);
        }
        Page::parse(self.layout, &self.map.bytes()[offset..offset + page_size], number, kind)
    }

    pub(super) fn prefetch_page(&self, number: u64) {
        let len = self.layout.page_size as u64;
        if let Ok(offset) = self.locate(number, len) {
            let need = Need::new(Extent { offset, len }, !self.touch(number));
            self.origin.prefetch(Content::Nodes).add(need);
        }
    }

    fn touched_bit(&self, page: u64) -> (&AtomicU64, u64) {
        (&self.touched[(page / 64) as usize % self.touched.len()], 1 << (page % 64))
    }

    pub(super) fn was_touched(&self, page: u64) -> bool {
        let (word, bit) = self.touched_bit(page);
        word.load(Relaxed) & bit != 0
    }

    /// Notes that `page` is being read, and says whether that seems to be the first time.
    pub(super) fn touch(&self, page: u64) -> bool {
        let (word, bit) = self.touched_bit(page);
        word.load(Relaxed) & bit == 0 && word.fetch_or(bit, Relaxed) & bit == 0
    }
}

#[inline]
fn stamp(map: &Map, layout: Layout) -> [u64; 2] {
    [0, layout.page_size]
        .map(|page| map.live_word((page + layout.transaction_offset()) as u64 & !7))
}
