//! What every conversion shares: its progress, its summary and its rule for clashes.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::error::Printable;
use crate::{Error, ErrorKind, Result, TableMut, Value};

/// How far a conversion has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Bytes of the source dealt with so far; never more than `total`.
    pub done: u64,
    /// An estimate of all the bytes to deal with, or 0 while the source is being listed.
    pub total: u64,
    /// Whether the work is waiting for another writer of the store.
    pub waiting: bool,
}

/// What a conversion did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Keys or files written.
    pub entries: u64,
    /// Arrays written.
    pub arrays: u64,
    /// The path and the length of each set of records written.
    pub records: Vec<(String, u64)>,
    /// Bytes of values and array data read from the source.
    pub bytes: u64,
    /// What was left out.
    pub skipped: Vec<Skipped>,
    /// What was done, but may not have been meant.
    pub warnings: Vec<String>,
    /// The stores that the call opened and found [rolled back](crate::Store::rolled_back).
    pub rolled_back: Vec<PathBuf>,
}

impl Summary {
    #[doc(hidden)]
    pub fn skip(&mut self, name: impl Into<Vec<u8>>, reason: impl fmt::Display) {
        self.skipped.push(Skipped { name: name.into(), reason: reason.to_string() });
    }

    pub(super) fn add(&mut self, other: Self) {
        self.entries += other.entries;
        self.arrays += other.arrays;
        self.records.extend(other.records);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.skipped.extend(other.skipped);
        self.warnings.extend(other.warnings);
        self.rolled_back.extend(other.rolled_back);
    }
}

/// A file, key or array that a conversion left out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Its relative path, key or name.
    pub name: Vec<u8>,
    /// Why it was left out.
    pub reason: String,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\": {}", Printable(&self.name), self.reason)
    }
}

/// What to do when a key is already there with another value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnConflict {
    /// Fail, and write nothing.
    #[default]
    Fail,
    /// The value that came first stays.
    Keep,
    /// The value that came last wins.
    Replace,
}

impl OnConflict {
    /// Whether the newcomer takes the place of `what`, which exists with another value.
    pub(super) fn replaces(self, what: impl fmt::Display) -> Result<bool> {
        match self {
            Self::Keep => Ok(false),
            Self::Replace => Ok(true),
            Self::Fail => Err(Error::new(
                ErrorKind::AlreadyExists,
                format!(
                    "{what} exists already with another value; \
                     set on-conflict to \"keep\" or \"replace\" to choose one"
                ),
            )),
        }
    }

    /// Whether to put a value under `key`. `is_same` compares it with the one that is there.
    pub(super) fn admits(
        self,
        table: &TableMut<'_>,
        key: &[u8],
        is_same: impl FnOnce(Value<'_>) -> Result<bool>,
    ) -> Result<bool> {
        let Some(present) = table.find(key)? else { return Ok(true) };
        if self == Self::Fail && is_same(present)? {
            return Ok(false);
        }
        self.replaces(format_args!("the key \"{}\"", Printable(key)))
    }
}

/// Reads `error`, `keep` or `replace`.
impl FromStr for OnConflict {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "error" => Ok(Self::Fail),
            "keep" => Ok(Self::Keep),
            "replace" => Ok(Self::Replace),
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{text:?} is no rule for conflicts; use error, keep or replace"),
            )),
        }
    }
}

/// Counts the bytes done and tells the caller's callback, which may ask to stop.
pub(super) struct Meter<'a> {
    done: u64,
    total: u64,
    /// The bytes of the sources before the present one.
    earlier: u64,
    report: &'a mut dyn FnMut(Progress) -> Result<()>,
}

impl<'a> Meter<'a> {
    pub(super) fn new(report: &'a mut dyn FnMut(Progress) -> Result<()>) -> Self {
        Self { done: 0, total: 0, earlier: 0, report }
    }

    pub(super) fn expect(&mut self, total: u64) {
        self.total = self.earlier.saturating_add(total);
    }

    /// What is expected from now on comes on top of what was expected so far.
    pub(super) fn next_source(&mut self) {
        (self.done, self.earlier) = (self.total, self.total);
    }

    pub(super) fn done(&self) -> u64 {
        self.done
    }

    pub(super) fn advance(&mut self, bytes: u64) -> Result<()> {
        self.done = self.done.saturating_add(bytes);
        self.tell(self.done, false)
    }

    /// As [`poll`](Self::poll), while another writer has the store.
    pub(super) fn wait(&mut self) -> Result<()> {
        self.tell(self.done, true)
    }

    /// Gives the callback a chance to stop the work.
    pub(super) fn poll(&mut self) -> Result<()> {
        self.advance(0)
    }

    /// The last chance to stop, just before the result is published.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.tell(self.total, false)
    }

    fn tell(&mut self, done: u64, waiting: bool) -> Result<()> {
        (self.report)(Progress { done: done.min(self.total), total: self.total, waiting })
    }
}
