//! A key of an LMDB file and the place of its value.
//!
//! A large value fills a run of overflow pages, after one page header. The run is checked against
//! the file's length before a record exists, so a damaged length never causes a huge allocation.

use std::ops::Range;

use super::header::number;
use super::page::{Data, OVERFLOW, check_header, damaged};
use super::pages::Pages;
use crate::Result;
use crate::format::Extent;
use crate::os::OutBuf;
use crate::pager::{Access, Content, Fetched, Need, POSITIONAL_READ, WINDOW};

/// The page header of 64-bit format 3.
const MAX_PAGE_HEADER: usize = 24;

/// A key and its value, which is not read until it is asked for.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pages: &'a Pages,
    key: &'a [u8],
    data: Data<'a>,
}

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn new(pages: &'a Pages, key: &'a [u8], data: Data<'a>) -> Result<Self> {
        if let Data::Overflow { page, len } = data {
            pages.locate(page, pages.layout.page_header as u64 + len)?;
        }
        Ok(Self { pages, key, data })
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
    pub(crate) fn database_name(&self) -> Option<&'a [u8]> {
        // Format 3 stores the zero byte that ends the name.
        let unterminated = self.key.strip_suffix(&[0]).filter(|_| self.pages.layout.format == 3);
        self.is_database().then_some(unterminated.unwrap_or(self.key))
    }

    /// Whether reading the value will very likely not wait for the disk.
    #[inline]
    pub fn is_warm(&self) -> bool {
        let Data::Overflow { page, len } = self.data else { return true };
        let (start, value) = self.offsets(page);
        let extent = Extent::between(start, value + len);
        self.pages.origin.is_warm(Need::new(extent, self.pages.was_touched(page)))
    }

    /// What reading `range` needs from the file first, given that it is about to be asked for. The
    /// rest of a long range is fetched as it is read.
    #[inline]
    pub(super) fn need(&self, range: Range<u64>) -> Need {
        let Data::Overflow { page, len } = self.data else { return Need::NOTHING };
        let end = range.end.min(len).min(range.start + WINDOW);
        if range.start >= end {
            return Need::NOTHING;
        }
        let (start, value) = self.offsets(page);
        let (from, page) = match range.start {
            0 => (start, page),
            at => (value + at, page + at / self.pages.layout.page_size as u64),
        };
        Need::new(Extent::between(from, value + end), !self.pages.touch(page))
    }

    /// Tells the pager that the part of `range` that the value has will be wanted.
    #[inline]
    fn prefetch(&self, range: Range<u64>) {
        let mut prefetch = self.pages.origin.prefetch(Content::Values);
        let mut start = range.start;
        while start < range.end.min(self.value_len()) {
            prefetch.add(self.need(start..range.end));
            start += WINDOW;
        }
    }

    /// Where the run of pages starts, and where the value does.
    fn offsets(&self, page: u64) -> (u64, u64) {
        let start = page * self.pages.layout.page_size as u64;
        (start, start + self.pages.layout.page_header as u64)
    }

    /// The value, borrowed from the map.
    #[inline]
    pub fn bytes(&self) -> Result<&'a [u8]> {
        self.borrow(Fetched::No)
    }

    #[inline]
    fn borrow(&self, fetched: Fetched<'_>) -> Result<&'a [u8]> {
        match self.data {
            Data::Inline(bytes) | Data::Database(bytes) => Ok(bytes),
            Data::Overflow { page, len } => {
                if !fetched.is_advised() {
                    self.prefetch(0..len);
                }
                let (start, value) = self.offsets(page);
                let map = self.pages.map.bytes();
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
        self.read_all(out.into(), || Ok(()))
    }

    #[inline]
    pub(super) fn read_all(
        &self,
        out: OutBuf<'_>,
        check: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        self.copy(out, Fetched::No, check)
    }

    /// Calls `visit` with the position of each of one file's `records`, while later ones are fetched.
    pub(super) fn visit_many(
        records: &[Self],
        access: Access,
        visit: impl FnMut(usize, Fetched<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(first) = records.first() else { return Ok(()) };
        let needs: Vec<_> = records.iter().map(|it| it.need(0..it.value_len())).collect();
        first.pages.origin.read_many(&needs, access, visit)
    }

    /// Fills each of `outs` with its value, as one batch. An error from `check` stops it.
    pub(super) fn read_many(
        records: &[Self],
        outs: &mut [OutBuf<'_>],
        mut check: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        Self::visit_many(records, Access::Copy, |at, fetched| {
            let len = outs[at].len();
            records[at].copy(outs[at].part(0..len), fetched, &mut check)
        })
    }

    #[inline]
    fn copy(
        &self,
        mut out: OutBuf<'_>,
        fetched: Fetched<'_>,
        mut check: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        assert_eq!(out.len() as u64, self.value_len());
        if self.pages.origin.may_stream(fetched)
            && self.copy_directly(&mut out, fetched, &mut check)?
        {
            return Ok(());
        }
        if out.len() < POSITIONAL_READ {
            out.copy_from(self.borrow(fetched)?);
            return Ok(());
        }
        if !fetched.is_advised() {
            self.prefetch(0..WINDOW);
        }
        (0..).step_by(WINDOW as usize).zip(out.chunks(WINDOW as usize)).try_for_each(
            |(at, piece)| {
                check()?;
                self.read_part(at, piece)
            },
        )
    }

    /// Returns false if the value is to come through the page cache instead.
    fn copy_directly(
        &self,
        out: &mut OutBuf<'_>,
        fetched: Fetched<'_>,
        check: &mut dyn FnMut() -> Result<()>,
    ) -> Result<bool> {
        let Data::Overflow { page, len } = self.data else { return Ok(false) };
        let (start, value) = self.offsets(page);
        let all = Extent::between(start, value + len);
        let need = Need::new(Extent { len: all.len.min(WINDOW), ..all }, false);
        let Some(mut stream) = self.pages.origin.stream(need, all, fetched) else {
            return Ok(false);
        };
        let mut read = |offset, out: OutBuf<'_>| {
            stream.read(offset, out).map_err(|error| self.pages.with_path(error))
        };
        let header = &mut [0; MAX_PAGE_HEADER][..self.pages.layout.page_header];
        read(start, (&mut *header).into())?;
        self.check_run(page, header)?;
        for (at, piece) in (value..)
            .step_by(WINDOW as usize)
            .zip(out.part(0..len as usize).chunks(WINDOW as usize))
        {
            read(at, piece)?;
            check()?;
        }
        Ok(true)
    }

    /// Copies the next part of a value that is read in order, without touching its pages in the map.
    pub(super) fn read_part(&self, offset: u64, mut out: OutBuf<'_>) -> Result<()> {
        let Data::Overflow { page, .. } = self.data else {
            out.copy_from(&self.borrow(Fetched::Yes)?[offset as usize..][..out.len()]);
            return Ok(());
        };
        self.prefetch(offset + WINDOW..offset + WINDOW + out.len() as u64);
        let read = |out: OutBuf<'_>, offset| {
            let read = self.pages.origin.read(offset, out);
            read.map(drop).map_err(|error| self.pages.with_path(error))
        };
        let (start, value) = self.offsets(page);
        read(out, value + offset)?;
        if offset == 0 {
            let header = &mut [0; MAX_PAGE_HEADER][..self.pages.layout.page_header];
            read((&mut *header).into(), start)?;
            self.check_run(page, header)?;
        }
        Ok(())
    }

    /// Checks the header of the value's first page, which ends with the number of pages in the run.
    fn check_run(&self, page: u64, header: &[u8]) -> Result<()> {
        let layout = self.pages.layout;
        let check = || {
            check_header(layout, header, page, OVERFLOW)?;
            let pages = number(header, layout.page_header - 4, 4).unwrap_or(0);
            if pages * (layout.page_size as u64) < layout.page_header as u64 + self.value_len() {
                return Err(damaged(page, "it starts a run too short for its value"));
            }
            Ok(())
        };
        check().map_err(|error| self.pages.with_path(error))
    }
}
