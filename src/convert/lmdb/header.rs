//! The two meta pages that open an LMDB file, and the record that describes a tree. No I/O.
//!
//! A *word* is 4 or 8 bytes, as on the machine that wrote the file. Every page starts with its
//! number (a word), in format 3 a transaction number (a word), and 8 more bytes. A meta page goes on:
//!
//! | Size | Field |
//! |---|---|
//! | 4, 4 | magic, data format |
//! | 2 words | map address, map size |
//! | 2 tree records | the free list (whose first field is the page size), the main database |
//! | 2 words | last page in use, transaction number |
//!
//! A tree record is 4 spare bytes, flags (2), depth (2), and a word each for its branch pages, leaf
//! pages, overflow pages, entries and root page.

use super::shape::Shape;
use crate::{Error, ErrorKind, Result};

const MAGIC: u32 = 0xBEEF_C0DE;
/// Where the magic lies after a page header of 32-bit format 1, of 64-bit format 1 or 32-bit
/// format 3, and of 64-bit format 3.
const MAGIC_OFFSETS: [usize; 3] = [12, 16, 24];
/// How much of a file [`has_magic`] looks at.
pub(super) const MAGIC_SPAN: usize = 28;
/// How much of a file [`Layout::detect`] looks at.
pub(super) const LAYOUT_SPAN: usize = 52;
/// Offsets within a page have 16 bits.
const PAGE_SIZES: std::ops::RangeInclusive<u64> = 256..=65536;
/// LMDB's cursors go no deeper.
const MAX_DEPTH: u64 = 32;

const META_PAGE: u64 = 0x08;
const ENCRYPTED: u64 = 0x2000;
const REVERSE_KEYS: u64 = 0x02;
const DUPLICATE_KEYS: u64 = 0x04;
const INTEGER_KEYS: u64 = 0x08;

/// The little-endian number of `size` bytes at `offset`, if `bytes` reaches that far.
#[inline]
pub(super) fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let mut padded = [0; 8];
    padded[..size].copy_from_slice(bytes.get(offset..offset.checked_add(size)?)?);
    Some(u64::from_le_bytes(padded))
}

/// Whether `start` is how an LMDB file of any format or byte order begins.
pub(super) fn has_magic(start: &[u8]) -> bool {
    magic_offset(start, MAGIC).or(magic_offset(start, MAGIC.swap_bytes())).is_some()
}

fn magic_offset(start: &[u8], magic: u32) -> Option<usize> {
    // The first page's number is 0, which keeps another format's random bytes from matching.
    let is_page_zero = number(start, 0, 4) == Some(0);
    MAGIC_OFFSETS.into_iter().find(|&at| is_page_zero && number(start, at, 4) == Some(magic.into()))
}

/// What the position of every field depends on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub(super) format: u32,
    pub(super) word: usize,
    pub(super) page_header: usize,
    pub(super) page_size: usize,
}

impl Layout {
    pub(super) fn detect(file: &[u8]) -> Result<Self> {
        let unsupported = |what: &str| Err(Error::new(ErrorKind::Unsupported, what));
        let Some(page_header) = magic_offset(file, MAGIC) else {
            if has_magic(file) {
                return unsupported(
                    "LMDB files from big-endian machines are not supported; \
                     move the data with mdb_dump and mdb_load",
                );
            }
            return Err(Error::new(ErrorKind::NotAStore, "this is not an LMDB file"));
        };
        let format = number(file, page_header + 4, 4).ok_or_else(cut_header)? as u32;
        let word = match (format, page_header) {
            (1, 12) | (3, 16) => 4,
            (1, 16) | (3, 24) => 8,
            (1 | 3, _) => return Err(Error::corrupt("the LMDB header does not fit its format")),
            _ => {
                return unsupported(&format!(
                    "LMDB data format {format} is not supported, only formats 1 and 3 are"
                ));
            }
        };
        let page_size = number(file, page_header + 8 + 2 * word, 4).ok_or_else(cut_header)?;
        if !PAGE_SIZES.contains(&page_size) {
            return Err(Error::corrupt(format!("the LMDB header has a page size of {page_size}")));
        }
        Ok(Self { format, word, page_header, page_size: page_size as usize })
    }

    /// The word at `offset`.
    #[inline]
    pub(super) fn word_at(self, bytes: &[u8], offset: usize) -> Option<u64> {
        if self.word == 8 { number(bytes, offset, 8) } else { number(bytes, offset, 4) }
    }

    /// The flags in the page header that `page` starts with.
    #[inline]
    pub(super) fn page_flags(self, page: &[u8]) -> Option<u64> {
        number(page, self.page_header - 6, 2)
    }

    pub(super) fn tree_record_len(self) -> usize {
        8 + 5 * self.word
    }

    /// Where a meta page keeps its transaction number.
    pub(super) fn transaction_offset(self) -> usize {
        self.page_header + 8 + 3 * self.word + 2 * self.tree_record_len()
    }
}

fn cut_header() -> Error {
    Error::corrupt("the LMDB file is cut short within its header; copy it again")
}

/// A tree record.
#[derive(Clone, Copy, Debug)]
pub(super) struct TreeRecord {
    flags: u64,
    pub(super) shape: Shape,
    /// `None` if the tree is empty.
    pub(super) root: Option<u64>,
}

impl TreeRecord {
    fn parse(layout: Layout, record: &[u8]) -> Option<Self> {
        let word = |index: usize| layout.word_at(record, 8 + index * layout.word);
        let no_page = u64::MAX >> (64 - 8 * layout.word);
        let shape = Shape {
            page_size: layout.page_size as u64,
            depth: number(record, 6, 2)?,
            branch_pages: word(0)?,
            leaf_pages: word(1)?,
            overflow_pages: word(2)?,
            entries: word(3)?,
        };
        let root = Some(word(4)?).filter(|&root| root != no_page);
        Some(Self { flags: number(record, 4, 2)?, shape, root })
    }

    /// Parses the record of a named database.
    pub(super) fn of_database(layout: Layout, record: &[u8]) -> Result<Self> {
        Self::parse(layout, record)
            .filter(|_| record.len() == layout.tree_record_len())
            .ok_or_else(|| Error::corrupt("its record has the wrong length"))?
            .supported()
    }

    /// Refuses a tree whose keys are not unique and in byte order.
    fn supported(self) -> Result<Self> {
        let features = [
            (DUPLICATE_KEYS, "duplicate keys (dupsort)"),
            (INTEGER_KEYS, "keys in integer order (integerkey)"),
            (REVERSE_KEYS, "keys in reverse order (reverse_key)"),
        ];
        match features.iter().find(|(flag, _)| self.flags & flag != 0) {
            Some((_, feature)) => {
                Err(Error::new(ErrorKind::Unsupported, format!("{feature} are not supported")))
            }
            None => self.consistent(),
        }
    }

    pub(super) fn consistent(self) -> Result<Self> {
        let Shape { depth, entries, .. } = self.shape;
        match self.root {
            None if entries == 0 => Ok(self),
            Some(_) if (1..=MAX_DEPTH).contains(&depth) => Ok(self),
            _ => Err(Error::corrupt(format!(
                "its root does not fit a depth of {depth} with {entries} entries"
            ))),
        }
    }
}

/// The newer of the two meta pages.
#[derive(Clone, Copy, Debug)]
pub(super) struct Meta {
    pub(super) map_size: u64,
    pub(super) free_list: TreeRecord,
    pub(super) main: TreeRecord,
    pub(super) last_page: u64,
    pub(super) transaction: u64,
}

impl Meta {
    pub(super) fn newest(layout: Layout, file: &[u8]) -> Result<Self> {
        let pages = file.get(..2 * layout.page_size).ok_or_else(cut_header)?;
        let (first, second) = pages.split_at(layout.page_size);
        // Both must be sound: falling back on one could serve an older state as if it were the last.
        let (Some(first), Some(second)) = (Self::parse(layout, first), Self::parse(layout, second))
        else {
            return Err(Error::corrupt("a meta page of the LMDB file is damaged"));
        };
        if (first.free_list.flags | second.free_list.flags) & ENCRYPTED != 0 {
            let message = "encrypted LMDB files are not supported";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let newest = if second.transaction > first.transaction { second } else { first };
        newest.main.supported().map_err(|error| error.context("the main database"))?;
        Ok(newest)
    }

    fn parse(layout: Layout, page: &[u8]) -> Option<Self> {
        let Layout { word, page_header, .. } = layout;
        let trees = page.get(page_header + 8 + 2 * word..)?;
        let tail = trees.get(2 * layout.tree_record_len()..)?;
        let sound = layout.page_flags(page)? & META_PAGE != 0
            && number(page, page_header, 4)? == u64::from(MAGIC)
            && number(page, page_header + 4, 4)? == u64::from(layout.format)
            && number(trees, 0, 4)? == layout.page_size as u64;
        sound.then_some(Self {
            map_size: layout.word_at(page, page_header + 8 + word)?,
            free_list: TreeRecord::parse(layout, trees)?,
            main: TreeRecord::parse(layout, &trees[layout.tree_record_len()..])?,
            last_page: layout.word_at(tail, 0)?,
            transaction: layout.word_at(tail, word)?,
        })
    }
}
