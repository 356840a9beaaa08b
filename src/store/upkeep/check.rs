//! Checking a whole store: every checksum, every rule of the trees, and every byte's owner.

use std::fmt;

use super::survey::{Progress, Surveyor, cause, push_extent, survey, verify_value};
use crate::error::Printable;
use crate::format::header::{DATA_START, IDENTITY_LEN, Identity, cut_short};
use crate::format::root::Root;
use crate::format::{Commit, Extent};
use crate::space::Space;
use crate::store::read::Source;
use crate::store::{Snapshot, Store, Value};
use crate::{Error, ErrorKind, Result};

/// What a check or a salvage found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The number of the commit that was read.
    pub commit: u64,
    /// The intact entries, in all tables and arrays.
    pub entries: u64,
    /// The intact nodes of all trees.
    pub nodes: u64,
    /// The total length of the intact values.
    pub value_bytes: u64,
    /// Whether later, deferred commits were found incomplete, as after a power cut, and set aside.
    pub rolled_back: bool,
    /// Everything that is damaged.
    pub damage: Vec<Damage>,
}

/// One damaged part of a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// What it belongs to, such as `table "labels"`.
    pub place: String,
    /// The key of a damaged value, or the lowest key that a damaged node could hold.
    pub key: Option<Vec<u8>>,
    /// What is wrong.
    pub problem: String,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)?;
        if let Some(key) = &self.key {
            write!(f, ", key \"{}\"", Printable(key))?;
        }
        write!(f, ": {}", self.problem)
    }
}

impl Report {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        let (commit, rolled_back) =
            (snapshot.commit_number(), snapshot.source().file.rolled_back());
        Self { commit, entries: 0, nodes: 0, value_bytes: 0, rolled_back, damage: Vec::new() }
    }

    pub(super) fn count(&mut self, value: &Value<'_>) {
        self.entries += 1;
        self.value_bytes += value.len();
    }

    fn note(&mut self, place: &str, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.damage.push(Damage { place: place.to_owned(), key: None, problem: cause(&error) });
        }
    }
}

struct Checker<'p> {
    progress: Progress<'p>,
    report: Report,
    used: Vec<Extent>,
    buffer: Vec<u8>,
}

impl Surveyor for Checker<'_> {
    fn extent(&mut self, extent: Extent) -> Result<()> {
        push_extent(&mut self.used, extent);
        Ok(())
    }

    fn value(&mut self, value: &Value<'_>) -> Result<()> {
        verify_value(value, &mut self.buffer, self.progress)?;
        self.report.count(value);
        Ok(())
    }

    fn damage(&mut self, damage: Damage, _error: Error) -> Result<()> {
        self.report.damage.push(damage);
        Ok(())
    }
}

impl Store {
    /// Reads the whole newest commit, while others write, and fails if any of it is damaged.
    pub fn check(&self) -> Result<Report> {
        self.check_with(|_| Ok(()))
    }

    /// As [`check`](Self::check), telling `progress` the bytes of values read since its last call.
    /// An error from it stops the check.
    pub fn check_with(&self, mut progress: impl FnMut(u64) -> Result<()>) -> Result<Report> {
        let report = self.examine(&mut progress)?;
        let Some((first, others)) = report.damage.split_first() else { return Ok(report) };
        let more =
            if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
        let message = format!("{first}{more}; `chunkwell copy --salvage` saves what is intact");
        Err(Error::corrupt(message).in_file(self.path()))
    }

    /// As [`check`](Self::check), but damage is listed in the report instead of being an error.
    pub fn inspect(&self) -> Result<Report> {
        self.examine(&mut |_| Ok(()))
    }

    pub(crate) fn examine(&self, progress: Progress<'_>) -> Result<Report> {
        let snapshot = self.read()?;
        let (source, root) = (snapshot.source().careful(), snapshot.root());
        let mut checker = Checker {
            progress,
            report: Report::new(&snapshot),
            used: Vec::new(),
            buffer: Vec::new(),
        };
        let surveyed = survey(&source, root, Commit(0), &mut checker);
        let Checker { mut report, used, .. } = checker;
        match surveyed {
            Err(error) if error.kind() != ErrorKind::Corruption => return Err(error),
            Err(error) => report.note("the file", Err(error)),
            Ok(nodes) => report.nodes = nodes,
        }
        let used = report.damage.is_empty().then_some(used);
        report.note("the record of free space", check_space(&source, root, used));
        report.note("the file", check_header(&source, root));
        Ok(report)
    }
}

fn check_header(source: &Source, root: &Root) -> Result<()> {
    let mut identity = [0; IDENTITY_LEN];
    source.read_extent(0, &mut identity)?;
    Identity::decode(&identity)?;
    // A writer may have trimmed the file since this commit, but only after making a later one.
    let is_cut =
        source.limit() < root.end && source.file.newest_in(&source.file.slots())?.id == root.id;
    if is_cut { Err(cut_short(source.limit(), root.end)) } else { Ok(()) }
}

/// Loads the space log. With the `used` extents, if all are known, it must cover each byte once.
fn check_space(source: &Source, root: &Root, used: Option<Vec<Extent>>) -> Result<()> {
    let mut space = Space::default();
    space.catch_up(root.space_log, root.end, |segment| source.blob(segment)).map_err(|error| {
        Error::corrupt(format!(
            "{}, which costs no data; a writer that meets it rebuilds the record",
            cause(&error)
        ))
    })?;
    let Some(mut extents) = used else { return Ok(()) };
    extents.extend(space.unused().chain(space.log_pages()).filter(|extent| extent.len > 0));
    extents.sort_unstable();
    let mut reached = DATA_START;
    for extent in extents.into_iter().chain([Extent { offset: root.end, len: 0 }]) {
        if extent.offset < reached {
            return Err(Error::corrupt(format!(
                "{} have two owners",
                Extent::between(extent.offset, reached)
            )));
        }
        if extent.offset > reached {
            return Err(Error::corrupt(format!(
                "{} have no owner",
                Extent::between(reached, extent.offset)
            )));
        }
        reached = extent.end();
    }
    Ok(())
}
