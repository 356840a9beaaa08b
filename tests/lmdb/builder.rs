//! Writes LMDB files of the kinds that the LMDB on this machine cannot: other word and page sizes.

use std::path::{Path, PathBuf};

use crate::Records;

const BRANCH: u64 = 1;
const LEAF: u64 = 2;
const OVERFLOW: u64 = 4;
const META: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Flavour {
    pub(crate) format: u64,
    pub(crate) word: usize,
    pub(crate) page_size: usize,
}

impl Flavour {
    pub(crate) const USUAL: Self = Self { format: 1, word: 8, page_size: 4096 };

    pub(crate) fn all(page_size: usize) -> [Self; 4] {
        [(1, 4), (1, 8), (3, 4), (3, 8)].map(|(format, word)| Self { format, word, page_size })
    }

    pub(crate) fn header(self) -> usize {
        8 + if self.format == 1 { self.word } else { 2 * self.word }
    }
}

fn fields(fields: &[(u64, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().take(size)).collect()
}

pub(crate) struct Builder {
    flavour: Flavour,
    bytes: Vec<u8>,
    /// The keys, node flags and values that describe the named databases.
    named: Vec<(Vec<u8>, u64, Vec<u8>)>,
    pub(crate) main_flags: u64,
    pub(crate) environment_flags: u64,
    /// Free pages at the end, which count as in use but were never written.
    pub(crate) unwritten_pages: u64,
}

impl Builder {
    pub(crate) fn new(flavour: Flavour) -> Self {
        let bytes = vec![0; 2 * flavour.page_size];
        Self {
            flavour,
            bytes,
            named: Vec::new(),
            main_flags: 0,
            environment_flags: 0,
            unwritten_pages: 0,
        }
    }

    pub(crate) fn database(mut self, name: &[u8], flags: u64, records: &Records) -> Self {
        let record = self.tree(0, flags, plain(records));
        let key = [name, if self.flavour.format == 3 { &[0] } else { &[] }].concat();
        self.named.push((key, 2, record));
        self
    }

    pub(crate) fn finish(mut self, main: &Records) -> Vec<u8> {
        let Flavour { format, word, page_size } = self.flavour;
        let mut entries = [plain(main), std::mem::take(&mut self.named)].concat();
        entries.sort();
        let main = self.tree(0, self.main_flags, entries);
        let mut free = Vec::new();
        if self.unwritten_pages > 0 {
            let first = self.next_page() + 1;
            let list = [self.unwritten_pages]
                .into_iter()
                .chain((first..first + self.unwritten_pages).rev());
            free.push((fields(&[(1, word)]), 0, list.flat_map(|n| fields(&[(n, word)])).collect()));
        }
        let free = self.tree(page_size as u64, 8 | self.environment_flags, free);
        let empty = self.tree(0, 0, Vec::new());
        let last_page = self.next_page() - 1 + self.unwritten_pages;
        // The first meta page holds an older, empty commit.
        for (page, main) in [(0, empty), (1, main)] {
            let start = fields(&[(0xBEEF_C0DE, 4), (format, 4), (0, word), (1 << 30, word)]);
            let end = fields(&[(last_page, word), (6 + page, word)]);
            let meta = [self.header(page, META, 0), start, free.clone(), main, end].concat();
            self.bytes[page as usize * page_size..][..meta.len()].copy_from_slice(&meta);
        }
        self.bytes
    }

    pub(crate) fn write(self, main: &Records, dir: &Path) -> PathBuf {
        let path = dir.join("data.mdb");
        std::fs::write(&path, self.finish(main)).expect("the folder is writable");
        path
    }

    fn next_page(&self) -> u64 {
        (self.bytes.len() / self.flavour.page_size) as u64
    }

    fn header(&self, page: u64, kind: u64, last_field: u64) -> Vec<u8> {
        let Flavour { format, word, .. } = self.flavour;
        fields(&[
            (page, word),
            (7, if format == 3 { word } else { 0 }),
            (0, 2),
            (kind, 2),
            (last_field, 4),
        ])
    }

    fn append(&mut self, kind: u64, last_field: u64, body: &[u8]) -> u64 {
        let page = self.next_page();
        self.bytes.extend(self.header(page, kind, last_field));
        self.bytes.extend(body);
        self.bytes.resize(self.bytes.len().next_multiple_of(self.flavour.page_size), 0);
        page
    }

    /// Writes a tree and returns its record.
    fn tree(&mut self, spare: u64, flags: u64, entries: Vec<(Vec<u8>, u64, Vec<u8>)>) -> Vec<u8> {
        let Flavour { format, word, page_size } = self.flavour;
        let (count, mut overflow_pages) = (entries.len() as u64, 0);
        let mut nodes = Vec::new();
        for (key, mut node_flags, mut value) in entries {
            let len = value.len() as u64;
            if key.len() + value.len() > page_size / 3 && value.len() > word {
                let pages = (self.flavour.header() + value.len()).div_ceil(page_size) as u64;
                (node_flags, overflow_pages) = (1, overflow_pages + pages);
                let page = self.append(OVERFLOW, pages, &value);
                value = fields(&[(page, word), (7, word), (pages, word)]);
                value.truncate(if format == 3 { 3 * word } else { word });
            }
            let padding = vec![0xEE; if format == 3 { key.len() % 2 } else { 0 }];
            let header = fields(&[(len, 4), (node_flags, 2), (key.len() as u64, 2)]);
            nodes.push((key.clone(), [header, key, padding, value].concat()));
        }
        let mut level = self.level(LEAF, &nodes);
        let (leaves, mut branches, mut depth) = (level.len() as u64, 0, u64::from(count > 0));
        while level.len() > 1 {
            let node = |(key, page): (Vec<u8>, u64)| {
                (key.clone(), [fields(&[(page, 6), (key.len() as u64, 2)]), key].concat())
            };
            level = self.level(BRANCH, &level.into_iter().map(node).collect::<Vec<_>>());
            (branches, depth) = (branches + level.len() as u64, depth + 1);
        }
        let root = level.first().map_or(u64::MAX, |(_, page)| *page);
        let words = [branches, leaves, overflow_pages, count, root].map(|value| (value, word));
        [fields(&[(spare, 4), (flags, 2), (depth, 2)]), fields(&words)].concat()
    }

    /// Packs nodes into pages, and returns each page's first key and number.
    fn level(&mut self, kind: u64, mut nodes: &[(Vec<u8>, Vec<u8>)]) -> Vec<(Vec<u8>, u64)> {
        let header = self.flavour.header();
        let shift = if self.flavour.format == 1 { header } else { 0 };
        let mut pages = Vec::new();
        while let Some((first_key, _)) = nodes.first() {
            let mut body = vec![0; self.flavour.page_size - header];
            let (mut lower, mut upper) = (0, body.len());
            while let Some(((_, node), rest)) = nodes.split_first()
                && lower + 2 + node.len().next_multiple_of(2) <= upper
            {
                upper -= node.len().next_multiple_of(2);
                body[upper..][..node.len()].copy_from_slice(node);
                body[lower..][..2].copy_from_slice(&((upper + shift) as u16).to_le_bytes());
                (lower, nodes) = (lower + 2, rest);
            }
            let bounds = (lower + shift) | (upper + shift) << 16;
            pages.push((first_key.clone(), self.append(kind, bounds as u64, &body)));
        }
        pages
    }
}

fn plain(records: &Records) -> Vec<(Vec<u8>, u64, Vec<u8>)> {
    records.iter().map(|(key, value)| (key.clone(), 0, value.clone())).collect()
}
