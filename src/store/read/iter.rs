//! Iterators over a range of a table.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;

use super::scan::{Direction, Route, Scan};
use super::value::{Pair, Value};
use crate::format::NodePtr;
use crate::pager::{Fetched, Pager};
use crate::{Error, Result};

/// The keys and values of a range, in key order from either end. It reads ahead as it goes.
///
/// An error is the last item: it never skips what it could not read.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// # let mut txn = store.write()?;
/// # for key in ["ant", "cat", "cow", "dog"] { txn.put(key, key.to_uppercase())?; }
/// # txn.commit()?;
/// let snap = store.read()?; // holds ant, cat, cow and dog
/// let keys = snap.prefix("c").keys().rev().collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(keys, [b"cow", b"cat"]);
/// for entry in snap.range("b".."d") {
///     let (key, value) = entry?;
///     assert_eq!(key.to_ascii_uppercase(), value);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Iter<'a> {
    pager: &'a Pager,
    left: Range<u64>,
    front: Scan<'a>,
    back: Scan<'a>,
    /// Met while finding the range.
    error: Option<Error>,
}

impl<'a> Iter<'a> {
    pub(super) fn new(pager: &'a Pager, root: NodePtr, ordinals: Result<Range<u64>>) -> Self {
        let (left, error) = match ordinals {
            Ok(ordinals) => (ordinals, None),
            Err(error) => (0..0, Some(error)),
        };
        let scan = |first, direction| {
            Scan::new(pager, root, Route { first, steps: left.end - left.start, direction })
        };
        let (front, back) = (
            scan(left.start, Direction::Forward),
            scan(left.end.saturating_sub(1), Direction::Backward),
        );
        Self { pager, left, front, back, error }
    }

    /// Only the keys, which leaves the values' pages unread.
    pub fn keys(self) -> Keys<'a> {
        Keys(self)
    }

    /// Each entry as a [`Value`], prefetched but not yet read.
    pub fn found(self) -> Found<'a> {
        Found(self)
    }

    /// As [`found`](Self::found), for values that will be copied in batches. For the binding.
    #[doc(hidden)]
    pub fn found_to_copy(mut self) -> Found<'a> {
        let is_cached = !self.pager.reads_directly();
        (self.front.prefetches_values, self.back.prefetches_values) = (is_cached, is_cached);
        Found(self)
    }

    #[inline]
    fn step<T>(
        &mut self,
        direction: Direction,
        read: impl FnOnce(&mut Scan<'a>) -> Result<T>,
    ) -> Option<Result<T>> {
        let (ordinal, scan) = match direction {
            Direction::Forward => (self.left.next(), &mut self.front),
            Direction::Backward => (self.left.next_back(), &mut self.back),
        };
        if ordinal.is_none() {
            return self.error.take().map(Err);
        }
        Some(read(scan).map_err(|error| {
            self.left = 0..0;
            error.in_file(self.pager.file.path())
        }))
    }
}

/// The keys of a range, from [`Iter::keys`].
#[derive(Debug)]
#[must_use]
pub struct Keys<'a>(Iter<'a>);

/// The entries of a range with their values unread, from [`Iter::found`].
#[derive(Debug)]
#[must_use]
pub struct Found<'a>(Iter<'a>);

macro_rules! iterator {
    ($name:ident $(.$inner:tt)?, $item:ty, $read:expr) => {
        impl<'a> Iterator for $name<'a> {
            type Item = Result<$item>;

            #[inline]
            fn next(&mut self) -> Option<Self::Item> {
                self$(.$inner)?.step(Direction::Forward, $read)
            }

            /// An error may end it early, so the lower bound is at most one.
            fn size_hint(&self) -> (usize, Option<usize>) {
                let Iter { left, error, .. } = &self$(.$inner)?;
                let most = (left.end - left.start) as usize + usize::from(error.is_some());
                (most.min(1), Some(most))
            }
        }

        impl DoubleEndedIterator for $name<'_> {
            #[inline]
            fn next_back(&mut self) -> Option<Self::Item> {
                self$(.$inner)?.step(Direction::Backward, $read)
            }
        }

        impl FusedIterator for $name<'_> {}
    };
}

iterator!(Iter, Pair<'a>, |scan| scan.next_value()?.pair(Fetched::Yes));
iterator!(Keys.0, &'a [u8], |scan| Ok(scan.next_cell()?.key));
iterator!(Found.0, Value<'a>, Scan::next_value);

impl fmt::Debug for Iter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").field("left", &self.left).finish_non_exhaustive()
    }
}
