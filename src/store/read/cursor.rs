//! A position in a table that can be moved at will.

use std::fmt;

use super::scan::{Direction, Route, Scan};
use super::{Pair, Table};
use crate::Result;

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
pub struct Cursor<'a> {
    table: Table<'a>,
    position: Position,
    scan: Option<Scan<'a>>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(table: Table<'a>) -> Self {
        Self { table, position: Position::Unset, scan: None }
    }

    /// Moves to the lowest key.
    pub fn first(&mut self) -> Result<Option<Pair<'a>>> {
        self.forward_to(0)
    }

    /// Moves to the highest key.
    pub fn last(&mut self) -> Result<Option<Pair<'a>>> {
        self.back_from(self.table.len())
    }

    /// Moves to the lowest key that is not below `key`.
    pub fn seek(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Pair<'a>>> {
        self.forward_to(self.table.rank(key)?)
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
        if ordinal >= self.table.len() {
            self.position = Position::AfterLast;
            return Ok(None);
        }
        self.land(Route {
            first: ordinal,
            steps: self.table.len() - ordinal,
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
            other => other.insert(Scan::new(self.table, route)),
        };
        let pair = self.table.source.named(scan.next_value())?.fetched_pair()?;
        self.position = Position::At(route.first);
        Ok(Some(pair))
    }
}

impl fmt::Debug for Cursor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").field("position", &self.position).finish_non_exhaustive()
    }
}
