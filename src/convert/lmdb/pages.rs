//! The pages in use of an LMDB file. Every page number is checked against them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::header::Layout;
use super::page::{Page, damaged};
use crate::format::{Extent, PAGE};
use crate::os::{DataFile, Map};
use crate::pager::{Budget, Content, Io, Need, Origin};
use crate::{Error, Result};

/// The size of the bit set of pages read so far. Pages of a larger file share bits.
const MAX_TOUCHED_WORDS: u64 = 1 << 14;

pub(super) struct Pages {
    pub(super) data: Arc<DataFile>,
    pub(super) origin: Origin,
    /// Covers these pages and no more: LMDB may have made the file as long as its whole map size.
    pub(super) map: Map,
    pub(super) layout: Layout,
    pub(super) count: u64,
    touched: Box<[AtomicU64]>,
}

impl Pages {
    /// The first `count` pages, which the file has.
    pub(super) fn new(data: DataFile, layout: Layout, count: u64, io: Io) -> Result<Self> {
        let map = data.map(count * layout.page_size as u64);
        let map = map.map_err(|error| Error::io("map it", error))?;
        let touched =
            (0..=(count / 64).min(MAX_TOUCHED_WORDS)).map(|_| AtomicU64::new(0)).collect();
        let data = Arc::new(data);
        let origin = Origin::new(data.clone(), io, Budget::of_process())?;
        origin.set_len(map.len());
        Ok(Self { data, origin, map, layout, count, touched })
    }

    #[cold]
    pub(super) fn with_path(&self, error: Error) -> Error {
        error.in_file(self.data.path())
    }

    /// The offset of `len` bytes that start with page `number`.
    #[inline]
    pub(super) fn locate(&self, number: u64, len: u64) -> Result<u64> {
        let page_size = self.layout.page_size as u64;
        // The first two pages are the meta pages.
        if number < 2 || number >= self.count || len > (self.count - number) * page_size {
            return Err(damaged(number, "it lies outside the pages in use"));
        }
        Ok(number * page_size)
    }

    #[inline]
    pub(super) fn page(&self, number: u64, kind: u64) -> Result<Page<'_>> {
        let page_size = self.layout.page_size;
        let offset = self.locate(number, page_size as u64)? as usize;
        if page_size as u64 > PAGE && !self.was_touched(number) {
            self.prefetch([number]);
        }
        Page::parse(self.layout, &self.map.bytes()[offset..offset + page_size], number, kind)
    }

    /// Tells the pager that these branches or leaves will be wanted. A bad number is passed over.
    pub(super) fn prefetch(&self, numbers: impl IntoIterator<Item = u64>) {
        let (len, mut prefetch) =
            (self.layout.page_size as u64, self.origin.prefetch(Content::Nodes));
        for number in numbers {
            if let Ok(offset) = self.locate(number, len) {
                prefetch.add(Need::new(Extent { offset, len }, !self.touch(number)));
            }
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
