//! A key of an LMDB file and the place of its value.
//!
//! A large value fills a run of overflow pages, after one page header. The run is checked against
//! the file's length before a record exists, so a damaged length never causes a huge allocation.

use super::LmdbFile;
use super::header::number;
use super::page::{Data, OVERFLOW, check_header, damaged};
use crate::format::Extent;
use crate::pager::{Content, Need};
use crate::{Error, Result};

/// From this length on, a copy is a positional read, which leaves the resident size flat.
const POSITIONAL_READ_BYTES: u64 = 32 << 10;
/// The page header of 64-bit format 3.
const MAX_PAGE_HEADER: usize = 24;

/// A key and its value, which is not read until it is asked for.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    file: &'a LmdbFile,
    key: &'a [u8],
    data: Data<'a>,
}

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn new(file: &'a LmdbFile, key: &'a [u8], data: Data<'a>) -> Result<Self> {
        if let Data::Overflow { page, len } = data {
            file.locate(page, file.layout.page_header as u64 + len)?;
        }
        Ok(Self { file, key, data })
    }

    /// The key.
    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    /// The value's length in bytes.
    pub fn value_len(&self) -> u64 {
        match self.data {
            Data::Inline(bytes) | Data::Database(bytes) => bytes.len() as u64,
            Data::Overflow { len, .. } => len,
        }
    }

    /// The bytes of the key, and of the value if it lies in the leaf too.
    pub(super) fn leaf_bytes(&self) -> u64 {
        let is_inline = !matches!(self.data, Data::Overflow { .. });
        self.key.len() as u64 + if is_inline { self.value_len() } else { 0 }
    }

    pub(super) fn is_database(&self) -> bool {
        matches!(self.data, Data::Database(_))
    }

    /// The name of the database that this record describes, if it describes one.
    pub(super) fn database_name(&self) -> Option<&'a [u8]> {
        // Format 3 stores the zero byte that ends the name.
        let unterminated = self.key.strip_suffix(&[0]).filter(|_| self.file.format() == 3);
        self.is_database().then_some(unterminated.unwrap_or(self.key))
    }

    /// Whether reading the value will very likely not wait for the disk.
    #[inline]
    pub fn is_warm(&self) -> bool {
        self.file.origin.is_warm(self.need(|page| self.file.was_touched(page)))
    }

    /// Asks the disk for exactly the value's pages, unless they seem to be in memory.
    #[inline]
    pub fn prefetch(&self) {
        self.file.origin.prefetch(Content::Values).add(self.need(|page| !self.file.touch(page)));
    }

    /// What reading the value needs from the file. `seen` says whether a page was read before.
    #[inline]
    fn need(&self, seen: impl FnOnce(u64) -> bool) -> Need {
        let Data::Overflow { page, len } = self.data else { return Need::NOTHING };
        let (start, value) = self.offsets(page);
        Need::new(Extent::between(start, value + len), seen(page))
    }

    /// Where the run of pages starts, and where the value does.
    fn offsets(&self, page: u64) -> (u64, u64) {
        let start = page * self.file.layout.page_size as u64;
        (start, start + self.file.layout.page_header as u64)
    }

    /// The value, borrowed from the map.
    #[inline]
    pub fn bytes(&self) -> Result<&'a [u8]> {
        match self.data {
            Data::Inline(bytes) | Data::Database(bytes) => Ok(bytes),
            Data::Overflow { page, len } => {
                self.prefetch();
                let (start, value) = self.offsets(page);
                let map = self.file.map.bytes();
                self.check_run(page, &map[start as usize..])?;
                Ok(&map[value as usize..(value + len) as usize])
            }
        }
    }

    /// Copies the whole value.
    ///
    /// # Panics
    ///
    /// If `out` is not as long as the value.
    #[inline]
    pub fn read_into(&self, out: &mut [u8]) -> Result<()> {
        assert_eq!(out.len() as u64, self.value_len());
        if self.value_len() < POSITIONAL_READ_BYTES {
            out.copy_from_slice(self.bytes()?);
            return Ok(());
        }
        self.prefetch();
        self.read_part(0, out)
    }

    /// Copies a part that lies within the value, without touching the map if the value is large.
    pub(super) fn read_part(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let Data::Overflow { page, .. } = self.data else {
            out.copy_from_slice(&self.bytes()?[offset as usize..][..out.len()]);
            return Ok(());
        };
        let read = |out: &mut [u8], offset| {
            (self.file.data.read_exact_at(out, offset))
                .map_err(|error| self.file.blame(Error::io("read a value", error)))
        };
        let (start, value) = self.offsets(page);
        read(out, value + offset)?;
        if offset == 0 {
            let header = &mut [0; MAX_PAGE_HEADER][..self.file.layout.page_header];
            read(header, start)?;
            self.check_run(page, header)?;
        }
        Ok(())
    }

    /// Checks the header of the value's first page, which ends with the number of pages in the run.
    fn check_run(&self, page: u64, header: &[u8]) -> Result<()> {
        let layout = self.file.layout;
        let check = || {
            check_header(layout, header, page, OVERFLOW)?;
            let pages = number(header, layout.page_header - 4, 4).unwrap_or(0);
            if pages * (layout.page_size as u64) < layout.page_header as u64 + self.value_len() {
                return Err(damaged(page, "it starts a run too short for its value"));
            }
            Ok(())
        };
        check().map_err(|error| self.file.blame(error))
    }
}
