//! A position in a table that can be moved at will.

use std::fmt;

use super::scan::{Direction, Route, Scan};
use super::value::Pair;
use crate::format::NodePtr;
use crate::pager::{Fetched, Pager};
use crate::{Result, tree};

#[derive(Clone, Copy, Debug)]
enum Position {
    Unset,
    BeforeFirst,
    At(u64),
    AfterLast,
}

/// A position in a table. Each move returns the entry that it lands on, or `None` beyond an end,
/// from where it can move back. A move that fails leaves it where it was.
///
/// It reads ahead while it keeps moving in one direction.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// # let mut txn = store.write()?;
/// # for key in ["ant", "cat", "cow", "dog"] { txn.put(key, key.to_uppercase())?; }
/// # txn.commit()?;
/// let snap = store.read()?; // holds ant, cat, cow and dog
/// let mut cursor = snap.cursor();
/// assert_eq!(cursor.seek("b")?.unwrap().0, b"cat");
/// assert_eq!(cursor.prev()?.unwrap().0, b"ant");
/// assert_eq!(cursor.prev()?, None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Cursor<'a> {
    pager: &'a Pager,
    root: NodePtr,
    position: Position,
    scan: Option<Scan<'a>>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(pager: &'a Pager, root: NodePtr) -> Self {
        Self { pager, root, position: Position::Unset, scan: None }
    }

    /// Moves to the lowest key.
    pub fn first(&mut self) -> Result<Option<Pair<'a>>> {
        self.forward_to(0)
    }

    /// Moves to the highest key.
    pub fn last(&mut self) -> Result<Option<Pair<'a>>> {
        self.back_from(self.root.count)
    }

    /// Moves to the lowest key that is not below `key`.
    pub fn seek(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Pair<'a>>> {
        self.forward_to(self.pager.named(tree::rank(self.pager, self.root, key.as_ref()))?.0)
    }

    /// Moves to the next key; a new cursor moves to the first.
    #[expect(
        clippy::should_implement_trait,
        reason = "it can fail and go on, which an iterator here never does"
    )]
    pub fn next(&mut self) -> Result<Option<Pair<'a>>> {
        match self.position {
            Position::Unset | Position::BeforeFirst => self.first(),
            Position::At(ordinal) => self.forward_to(ordinal + 1),
            Position::AfterLast => Ok(None),
        }
    }

    /// Moves to the previous key; a new cursor moves to the last.
    pub fn prev(&mut self) -> Result<Option<Pair<'a>>> {
        match self.position {
            Position::Unset | Position::AfterLast => self.last(),
            Position::At(ordinal) => self.back_from(ordinal),
            Position::BeforeFirst => Ok(None),
        }
    }

    fn forward_to(&mut self, ordinal: u64) -> Result<Option<Pair<'a>>> {
        if ordinal >= self.root.count {
            self.position = Position::AfterLast;
            return Ok(None);
        }
        self.land(Route {
            first: ordinal,
            steps: self.root.count - ordinal,
            direction: Direction::Forward,
        })
    }

    fn back_from(&mut self, ordinal: u64) -> Result<Option<Pair<'a>>> {
        if ordinal == 0 {
            self.position = Position::BeforeFirst;
            return Ok(None);
        }
        self.land(Route { first: ordinal - 1, steps: ordinal, direction: Direction::Backward })
    }

    fn land(&mut self, route: Route) -> Result<Option<Pair<'a>>> {
        let scan = match &mut self.scan {
            Some(scan) if scan.is_heading_for(route.first, route.direction) => scan,
            other => other.insert(Scan::new(self.pager, self.root, route)),
        };
        let pair = self.pager.named(scan.next_value())?.pair(Fetched::Yes)?;
        self.position = Position::At(route.first);
        Ok(Some(pair))
    }
}

impl fmt::Debug for Cursor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").field("position", &self.position).finish_non_exhaustive()
    }
}
