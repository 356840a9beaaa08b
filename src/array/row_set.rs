//! Rows that are to be deleted, and where the others end up.

use std::borrow::Cow;
use std::ops::Range;

use super::errors::invalid;
use super::interrupt::Interrupt;
use super::memory::collected;
use super::selection::{Progression, Resolved, Select};
use crate::Result;

pub(super) struct RowSet<'a> {
    form: Form<'a>,
    /// The number of rows before the deletion.
    rows: u64,
}

enum Form<'a> {
    Regular(Progression),
    /// In order, and without repeats.
    List(Cow<'a, [u64]>),
    /// Each word with the number of bits that are set before it. The last is empty.
    Bits(Vec<(u64, u64)>),
}

impl<'a> RowSet<'a> {
    pub(super) fn new(
        select: &Select<'a>,
        shape: &[u64],
        interrupt: Interrupt<'_>,
    ) -> Result<Self> {
        let &rows = shape.first().ok_or_else(|| invalid("it has no axes, and so no rows"))?;
        let form = match *select {
            Select::Mask(mask) if mask.len() as u64 == rows => Form::Bits(bits(mask)?),
            _ => match select.resolve(0, rows)? {
                Resolved::Regular(progression) => Form::Regular(progression),
                Resolved::Listed(mut axes) => {
                    let mut list = axes.swap_remove(0).1;
                    if !list.is_sorted_by(|a, b| a < b) {
                        let mut sorted = collected(list.len(), list.iter().copied())?;
                        interrupt.sort(&mut sorted)?;
                        sorted.dedup();
                        list = sorted.into();
                    }
                    Form::List(list)
                }
            },
        };
        Ok(Self { form, rows })
    }

    pub(super) fn len(&self) -> u64 {
        self.before(self.rows)
    }

    /// How many of its rows lie before `row`, which is at most the number of all rows.
    fn before(&self, row: u64) -> u64 {
        match &self.form {
            Form::Regular(rows) => {
                row.saturating_sub(rows.lowest).div_ceil(rows.step).min(rows.count)
            }
            Form::List(rows) => rows.partition_point(|&listed| listed < row) as u64,
            Form::Bits(words) => {
                let (word, before) = words[row as usize / 64];
                before + u64::from((word & !(u64::MAX << (row % 64))).count_ones())
            }
        }
    }

    pub(super) fn count_in(&self, rows: &Range<u64>) -> u64 {
        self.before(rows.end) - self.before(rows.start)
    }

    pub(super) fn contains(&self, row: u64) -> bool {
        self.count_in(&(row..row + 1)) > 0
    }

    /// The new position of the first row from `row` on that stays.
    pub(super) fn shifted(&self, row: u64) -> u64 {
        row - self.before(row)
    }

    /// Its first row.
    pub(super) fn first(&self) -> u64 {
        self.first_where(|row| self.before(row + 1) > 0)
    }

    /// The row that will be at `position`, or the number of all rows if there is none.
    pub(super) fn source_of(&self, position: u64) -> u64 {
        self.first_where(|row| self.shifted(row + 1) > position)
    }

    fn first_where(&self, holds_from_there_on: impl Fn(u64) -> bool) -> u64 {
        let (mut low, mut high) = (0, self.rows);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) =
                if holds_from_there_on(middle) { (low, middle) } else { (middle + 1, high) };
        }
        low
    }

    /// The rows that stay, from `row` on.
    pub(super) fn kept_from(&self, mut row: u64) -> impl Iterator<Item = u64> {
        std::iter::from_fn(move || {
            while row < self.rows && self.contains(row) {
                row = match self.form {
                    Form::Regular(Progression { lowest, step: 1, count, .. }) => lowest + count,
                    _ => row + 1,
                };
            }
            row += 1;
            (row <= self.rows).then(|| row - 1)
        })
    }
}

fn bits(mask: &[bool]) -> Result<Vec<(u64, u64)>> {
    let mut before = 0;
    let words = mask.chunks(64).chain([&[][..]]).map(|part| {
        let word = part.iter().rev().fold(0, |word, &is_set| word << 1 | u64::from(is_set));
        before += u64::from(word.count_ones());
        (word, before - u64::from(word.count_ones()))
    });
    collected(mask.len().div_ceil(64) + 1, words)
}
