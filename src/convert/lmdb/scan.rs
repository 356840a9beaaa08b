//! Walks a tree of an LMDB file in either direction, asking the disk for the coming leaves.
//!
//! Each key must lie beyond the one before, so damage that links a page twice cannot make a walk
//! longer than the file.

use std::ops::Bound;

use super::header::TreeRecord;
use super::page::{BRANCH, LEAF, Page, damaged};
use super::pages::Pages;
use super::record::Record;
use crate::Result;

/// The most leaves that are asked for at once.
const MAX_WINDOW: usize = 128;

/// An iterator over records, which ends after its first error.
pub struct Scan<'a> {
    pages: &'a Pages,
    depth: u64,
    reverse: bool,
    /// The pages from the root to the leaf. Empty at the end.
    path: Vec<Step<'a>>,
    previous_key: Option<&'a [u8]>,
    /// False for the free list, whose keys are in integer order.
    checks_order: bool,
    /// How many leaves were last asked for, and how many of them are still to come.
    window: usize,
    leaves_ahead: usize,
}

/// A page, and the nodes of it that are still to be visited.
struct Step<'a> {
    page: Page<'a>,
    remaining: std::ops::Range<usize>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(
        pages: &'a Pages,
        tree: TreeRecord,
        start: Bound<&[u8]>,
        reverse: bool,
    ) -> Result<Self> {
        let mut scan = Self {
            pages,
            depth: tree.shape.depth,
            reverse,
            path: Vec::new(),
            previous_key: None,
            checks_order: true,
            window: 1,
            leaves_ahead: 0,
        };
        let Some(mut number) = tree.root else { return Ok(scan) };
        let (Bound::Included(key) | Bound::Excluded(key)) = start else {
            scan.enter(number)?;
            return Ok(scan);
        };
        for _ in 1..tree.shape.depth {
            let page = pages.page(number, BRANCH)?;
            let index = page.route(key)?;
            number = page.child(index)?;
            let remaining = if reverse { 0..index } else { index + 1..page.len() };
            scan.path.push(Step { page, remaining });
        }
        let page = pages.page(number, LEAF)?;
        let splits_after_key = matches!(start, Bound::Included(_)) == reverse;
        let split = page.partition(0, |other| other < key || (splits_after_key && other == key))?;
        scan.path
            .push(Step { page, remaining: if reverse { 0..split } else { split..page.len() } });
        // The first record is checked against the start too, or a caller that resumes after each
        // batch could be sent back for ever.
        scan.skip_to_first(start)?;
        Ok(scan)
    }

    /// Walks the whole tree whatever the order of its keys. The caller bounds the walk.
    pub(super) fn unordered(pages: &'a Pages, tree: TreeRecord) -> Result<Self> {
        Ok(Self { checks_order: false, ..Self::new(pages, tree, Bound::Unbounded, false)? })
    }

    /// Descends to the first record, and checks that it does not lie before `start`.
    fn skip_to_first(&mut self, start: Bound<&[u8]>) -> Result<()> {
        let reverse = self.reverse;
        let Some(Step { page, remaining }) = self.leaf()? else { return Ok(()) };
        let (first, _) = page.entry(if reverse { remaining.end - 1 } else { remaining.start })?;
        let in_order = match start {
            Bound::Included(key) => key == first || follows(key, first, reverse),
            Bound::Excluded(key) => follows(key, first, reverse),
            Bound::Unbounded => true,
        };
        if in_order { Ok(()) } else { Err(out_of_order(page)) }
    }

    fn enter(&mut self, number: u64) -> Result<()> {
        let is_leaf = self.path.len() as u64 + 1 == self.depth;
        if is_leaf {
            self.prefetch_leaves();
        }
        let page = self.pages.page(number, if is_leaf { LEAF } else { BRANCH })?;
        self.path.push(Step { page, remaining: 0..page.len() });
        Ok(())
    }

    /// Asks for the siblings of the leaf that is being entered, more of them each time.
    fn prefetch_leaves(&mut self) {
        let Some(Step { page, remaining }) = self.path.last() else { return };
        if self.leaves_ahead > 0 {
            self.leaves_ahead -= 1;
            return;
        }
        self.leaves_ahead = self.window.min(remaining.len());
        self.window = (2 * self.window).min(MAX_WINDOW);
        let first = if self.reverse { remaining.end - self.leaves_ahead } else { remaining.start };
        // A damaged pointer is reported when the walk reaches it.
        let leaves = first..first + self.leaves_ahead;
        self.pages.prefetch(leaves.filter_map(|index| page.child(index).ok()));
    }

    /// Moves on to a leaf with records left.
    #[inline]
    fn leaf(&mut self) -> Result<Option<&mut Step<'a>>> {
        loop {
            let is_leaf = self.path.len() as u64 == self.depth;
            let Some(step) = self.path.last_mut() else { return Ok(None) };
            if is_leaf && !step.remaining.is_empty() {
                return Ok(self.path.last_mut());
            }
            match step.take(self.reverse) {
                Some(index) => {
                    let child = step.page.child(index)?;
                    self.enter(child)?;
                }
                None => drop(self.path.pop()),
            }
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<Option<Record<'a>>> {
        let (reverse, previous) = (self.reverse, self.previous_key.filter(|_| self.checks_order));
        let Some(step) = self.leaf()? else { return Ok(None) };
        let Some(index) = step.take(reverse) else { return Ok(None) };
        let (key, data) = step.page.entry(index)?;
        if previous.is_some_and(|previous| !follows(previous, key, reverse)) {
            return Err(out_of_order(&step.page));
        }
        self.previous_key = Some(key);
        Record::new(self.pages, key, data).map(Some)
    }
}

impl Step<'_> {
    fn take(&mut self, reverse: bool) -> Option<usize> {
        if reverse { self.remaining.next_back() } else { self.remaining.next() }
    }
}

fn follows(earlier: &[u8], later: &[u8], reverse: bool) -> bool {
    if reverse { later < earlier } else { earlier < later }
}

fn out_of_order(page: &Page<'_>) -> crate::Error {
    damaged(page.number(), "its keys are out of order (a custom comparator is not supported)")
}

impl<'a> Iterator for Scan<'a> {
    type Item = Result<Record<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let record = self.advance().map_err(|error| {
            self.path.clear();
            self.pages.with_path(error)
        });
        record.transpose()
    }
}
