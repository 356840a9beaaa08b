//! Checking a whole store: every checksum, every rule of the trees, and every byte's owner.

use super::tags::{Kept, TAGS_IN_DOUBT, space_of, tags_in_doubt, unharmed, verify};
use crate::format::header::{IDENTITY_LEN, Identity, cut_short};
use crate::format::root::Root;
use crate::format::{Commit, DATA_START, Extent};
use crate::pager::Fetched;
use crate::pager::Pager;
use crate::store::read::walk::{Gap, Progress, Visitor, cause, push_extent, walk};
use crate::store::read::{Damage, Snapshot, Value};
use crate::{Error, ErrorKind, Result};

/// What a check or a salvage found.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// # let mut txn = store.write()?;
/// # for key in ["ant", "cat", "cow", "dog"] { txn.put(key, key.to_uppercase())?; }
/// # txn.commit()?;
/// let report = store.inspect()?; // of four entries
/// assert!(report.damage.is_empty() && !report.rolled_back);
/// assert_eq!(report.entries, 4);
/// assert_eq!(store.salvage_to(dir.path().join("saved.cw"))?.entries, 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
    /// Whether later, deferred commits were found incomplete or damaged, and set aside.
    pub rolled_back: bool,
    /// Everything that is damaged.
    pub damage: Vec<Damage>,
    /// The tags that were found intact. A store that was opened at one checks no others.
    pub tags: u64,
    /// The bytes of nodes and long values that those tags have, and the newest commit has not.
    pub tag_bytes: u64,
    /// The names of the tags that are [dead](crate::Tag::dead).
    pub dead_tags: Vec<String>,
    /// Sentences about what is wrong and yet no damage: dead tags, tags that are
    /// [in doubt](crate::Store::tags_in_doubt), and a first page that the next write mends.
    pub warnings: Vec<String>,
}

impl Report {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        let (commit, rolled_back) = (snapshot.commit_number(), snapshot.pager().file.rolled_back());
        Self {
            commit,
            entries: 0,
            nodes: 0,
            value_bytes: 0,
            rolled_back,
            damage: Vec::new(),
            tags: 0,
            tag_bytes: 0,
            dead_tags: Vec::new(),
            warnings: Vec::new(),
        }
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

impl Visitor for Checker<'_> {
    fn extent(&mut self, extent: Extent, _birth: Commit) -> Result<()> {
        push_extent(&mut self.used, extent);
        Ok(())
    }

    fn value(&mut self, value: &Value<'_>, fetched: Fetched<'_>) -> Result<()> {
        value.verify(fetched, &mut self.buffer, self.progress)?;
        self.report.count(value);
        Ok(())
    }

    fn damage(&mut self, damage: Damage, _gap: Gap, _error: Error) -> Result<()> {
        self.report.damage.push(damage);
        Ok(())
    }
}

/// Checks what was the newest commit, and its tags.
pub(in crate::store) fn check(snapshot: &Snapshot, progress: Progress<'_>) -> Result<Report> {
    let (pager, root) = (snapshot.pager().strict(), snapshot.root());
    let (mut report, used) = check_trees(snapshot, progress)?;
    let used = report.damage.is_empty().then_some(used);
    report.note("the record of free space", check_space(&pager, root, used));
    let header = check_header(&pager, root, &mut report.warnings);
    report.note("the file", header);
    pager.named(check_tags(snapshot, &mut report, progress))?;
    Ok(report)
}

/// Checks a tag's commit alone. Its own record of free space and list of tags are out of date.
pub(in crate::store) fn check_at_tag(tagged: &Snapshot, progress: Progress<'_>) -> Result<Report> {
    let (mut report, _) = check_trees(tagged, progress)?;
    if report.damage.is_empty() {
        match unharmed(tagged.clone(), progress).map(drop) {
            Err(error) if error.kind() != ErrorKind::Corruption => return Err(error),
            outcome => report.note("the file", outcome),
        }
    }
    Ok(report)
}

/// Also gives the extents that they use.
fn check_trees(snapshot: &Snapshot, progress: Progress<'_>) -> Result<(Report, Vec<Extent>)> {
    let mut checker =
        Checker { progress, report: Report::new(snapshot), used: Vec::new(), buffer: Vec::new() };
    let walked = walk(&snapshot.pager().strict(), snapshot.root(), Commit(0), &mut checker);
    let Checker { mut report, used, .. } = checker;
    match walked {
        Err(error) if error.kind() != ErrorKind::Corruption => return Err(error),
        Err(error) => report.note("the file", Err(error)),
        Ok(nodes) => report.nodes = nodes,
    }
    Ok((report, used))
}

/// Verifies of each tag what no intact older one has, so that damage is listed for all that it hurts.
fn check_tags(newest: &Snapshot, report: &mut Report, progress: Progress<'_>) -> Result<()> {
    let tags = match newest.tags() {
        Err(error) if matches!(error.kind(), ErrorKind::Corruption | ErrorKind::Io) => {
            let problem = format!("{}, so writers reuse no space", cause(&error));
            report.note("the list of tags", Err(Error::corrupt(problem)));
            return Ok(());
        }
        tags => tags?,
    };
    if tags_in_doubt(&newest.pager().file)? {
        report.warnings.push(TAGS_IN_DOUBT.to_owned());
    }
    let is_sound = report.damage.is_empty();
    let kept = (is_sound && !tags.is_empty()).then(|| Kept::of(newest)).transpose()?;
    let mut since = Commit(0);
    for tag in tags {
        if tag.dead {
            report.warnings.push(tag.obituary());
            report.dead_tags.push(tag.name);
        } else if let Some(tagged) = newest.pin_tag(&tag)? {
            let found = verify(&tagged, since, kept.as_ref(), is_sound, progress)?;
            if found.damage.is_empty() {
                since = tag.root.id.number.next();
                report.tags += 1;
                report.tag_bytes += found.held_bytes;
            }
            report.damage.extend(found.damage.into_iter().map(|damage| Damage {
                place: format!("{}, {}", tag.described(), damage.place),
                ..damage
            }));
        }
    }
    Ok(())
}

fn check_header(pager: &Pager, root: &Root, warnings: &mut Vec<String>) -> Result<()> {
    let mut identity = [0; IDENTITY_LEN];
    pager
        .file
        .data
        .read_exact_at(&mut identity, 0)
        .map_err(|error| Error::io("read the header", error))?;
    match Identity::decode(&identity) {
        Err(error) if Identity::roots_stand_in(&error, pager.file.slots().features()) => {
            let warning =
                "the first page is torn or damaged, which costs no data; the next write mends it";
            warnings.push(warning.to_owned());
        }
        outcome => drop(outcome?),
    }
    // A writer may have trimmed the file since this commit, but only after making a later one.
    let is_cut =
        pager.limit() < root.end && pager.file.newest_in(&pager.file.slots())?.id == root.id;
    if is_cut { Err(cut_short(pager.limit(), root.end)) } else { Ok(()) }
}

/// Loads the space log. With the `used` extents, if all are known, it must cover each byte once.
fn check_space(pager: &Pager, root: &Root, used: Option<Vec<Extent>>) -> Result<()> {
    let space = space_of(pager, root).map_err(|error| {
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
