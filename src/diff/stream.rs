//! The stream of changes. It is made in short steps, so its memory is flat and it can be stopped.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::iter::FusedIterator;

use super::change::{Change, ChangeKind, Subject};
use crate::array::json::Object;
use crate::array::{Array, ChangedRows, NodeKind, changed_properties};
use crate::format::NodePtr;
use crate::format::catalog::name_of;
use crate::store::{Comparison, Kind};
use crate::{Result, Snapshot, Store};

type Check<'a> = &'a mut dyn FnMut() -> Result<()>;

/// The changes from one commit to another, from [`Snapshot::diff`]. It keeps both snapshots alive.
///
/// First come the keys of the main table, and then the tables, arrays, groups and attributes, each
/// by name. Keys and rows are in order. It ends after an error.
pub struct Diff {
    snapshots: [Snapshot; 2],
    catalogs: Comparison,
    /// Entries of the catalog that are stored differently, and have yet to be looked into.
    entries: VecDeque<Entry>,
    task: Option<Task>,
    ready: VecDeque<Change>,
    nodes_read: u64,
    has_ended: bool,
}

struct Entry {
    key: Vec<u8>,
    roots: [Option<NodePtr>; 2],
    has_same_metadata: bool,
}

enum Task {
    Keys(Option<String>, Comparison),
    /// The rows that both sides have, and then the change for those that only one has.
    Rows(Box<ChangedRows>, Option<Change>),
    /// A tree whose keys mean nothing here. If any differs, the subject has changed.
    Whole(Subject, Comparison),
}

impl Snapshot {
    /// What has changed from this commit to `other`, which may be earlier or of another store.
    ///
    /// Whatever the two share is skipped unread, so it costs what has been written between them.
    /// A value that has only moved, or was written again with the same bytes, is no change.
    ///
    /// ```
    /// use chunkwell::{ChangeKind, Subject};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
    /// let before = store.read()?;
    /// let mut txn = store.write()?;
    /// txn.put("cat", "meow")?;
    /// txn.commit()?;
    ///
    /// let changes = before.diff(&store.read()?).collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(changes[0].change, ChangeKind::Added);
    /// assert_eq!(changes[0].subject, Subject::Key { table: None, key: b"cat".to_vec() });
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn diff(&self, other: &Self) -> Diff {
        let snapshots = [self.clone(), other.clone()];
        let main = Comparison::new([self.as_table().root, other.as_table().root]);
        Diff {
            catalogs: Comparison::of_catalogs(&snapshots),
            snapshots,
            entries: VecDeque::new(),
            task: Some(Task::Keys(None, main)),
            ready: VecDeque::new(),
            nodes_read: 0,
            has_ended: false,
        }
    }
}

impl Store {
    /// What has changed from one tag to another, or to the newest commit. See [`Snapshot::diff`].
    pub fn diff(&self, from: &str, to: Option<&str>) -> Result<Diff> {
        let from = self.read_tag(from)?;
        Ok(from.diff(&to.map_or_else(|| self.read(), |tag| self.read_tag(tag))?))
    }
}

impl Diff {
    /// As [`next`](Iterator::next), and calls `check` often while it searches. An error from that
    /// ends the comparison. For the binding.
    #[doc(hidden)]
    pub fn next_with(&mut self, mut check: impl FnMut() -> Result<()>) -> Option<Result<Change>> {
        while self.ready.is_empty() && !self.has_ended {
            if let Err(error) = check().and_then(|()| self.step(&mut check)) {
                self.ready.clear();
                self.has_ended = true;
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }

    /// The nodes read to compare the tables and the catalog, once it has ended. For benchmarks.
    #[doc(hidden)]
    pub fn nodes_read(&self) -> u64 {
        self.nodes_read + self.catalogs.nodes_read()
    }

    fn step(&mut self, check: Check<'_>) -> Result<()> {
        if let Some(task) = self.task.take() {
            self.task = self.work_on(task, check)?;
        } else if let Some(entry) = self.entries.pop_front() {
            self.task = self.look_into(&entry)?;
        } else if let Some(differences) =
            self.catalogs.step(self.snapshots.each_ref().map(|it| it.as_table().pager))?
        {
            for difference in differences.iter().filter(|it| !Kind::TAG.has(it.key)) {
                let [old, new] = difference.entries()?;
                self.entries.extend((old != new).then(|| Entry {
                    key: difference.key.to_vec(),
                    roots: [old, new].map(|entry| entry.map(|(root, _)| root)),
                    has_same_metadata: old.zip(new).is_some_and(|(old, new)| old.1 == new.1),
                }));
            }
        } else {
            self.has_ended = true;
        }
        Ok(())
    }

    /// Takes one step of a task, and returns it unless it is done.
    fn work_on(&mut self, mut task: Task, check: Check<'_>) -> Result<Option<Task>> {
        let pagers = self.snapshots.each_ref().map(|snapshot| snapshot.as_table().pager);
        match &mut task {
            Task::Keys(table, comparison) => {
                let Some(differences) = comparison.step(pagers)? else {
                    self.nodes_read += comparison.nodes_read();
                    return Ok(None);
                };
                for difference in differences {
                    if !difference.is_equal(check)? {
                        let subject =
                            Subject::Key { table: table.clone(), key: difference.key.to_vec() };
                        let kind = ChangeKind::of(&difference.sides);
                        self.ready.push_back(Change { change: kind, subject });
                    }
                }
            }
            Task::Rows(changed, rest) => {
                let Some(runs) = changed.step(check)? else {
                    self.ready.extend(rest.take());
                    return Ok(None);
                };
                self.ready.extend(runs.into_iter().map(|rows| Change {
                    change: ChangeKind::Changed,
                    subject: Subject::Rows { array: changed.name().to_owned(), rows },
                }));
            }
            Task::Whole(subject, comparison) => {
                let Some(differences) = comparison.step(pagers)? else { return Ok(None) };
                for difference in differences {
                    if !difference.is_equal(check)? {
                        let (kind, subject) = (ChangeKind::Changed, subject.clone());
                        self.ready.push_back(Change { change: kind, subject });
                        return Ok(None);
                    }
                }
            }
        }
        Ok(Some(task))
    }

    /// Yields what an entry itself says, and returns the task of comparing its trees.
    fn look_into(&mut self, entry: &Entry) -> Result<Option<Task>> {
        let (kind, key) = (ChangeKind::of(&entry.roots), &entry.key);
        let trees = Comparison::new(entry.roots.map(|root| root.unwrap_or(NodePtr::EMPTY)));
        let holder = &self.snapshots[usize::from(kind != ChangeKind::Removed)];
        let name = || name_of(key).map(str::to_owned).map_err(|error| error.in_file(holder.path()));
        let subject = match Kind(key.first().copied().unwrap_or(0)) {
            Kind::TABLE => {
                let subject = Subject::Table(name()?);
                self.ready.extend(
                    (kind != ChangeKind::Changed).then_some(Change { change: kind, subject }),
                );
                return Ok(Some(Task::Keys(Some(name()?), trees)));
            }
            Kind::ARRAY => return self.look_into_array(&name()?, entry),
            Kind::ATTRIBUTES => return self.compare_attributes(&name()?, entry).map(|()| None),
            Kind::GROUP => Subject::Group(name()?),
            Kind(kind) => {
                let name = String::from_utf8_lossy(key.get(1..).unwrap_or_default()).into_owned();
                Subject::Entry { kind, name }
            }
        };
        if entry.has_same_metadata {
            return Ok(Some(Task::Whole(subject, trees)));
        }
        self.ready.push_back(Change { change: kind, subject });
        Ok(None)
    }

    fn look_into_array(&mut self, path: &str, entry: &Entry) -> Result<Option<Task>> {
        let open = |side: usize| entry.roots[side].map(|_| self.snapshots[side].array(path));
        let arrays = [open(0).transpose()?, open(1).transpose()?];
        let kind = ChangeKind::of(&arrays);
        let [old, new] = arrays.each_ref().map(|array| array.as_ref().map_or(0, Array::len));
        let rest = (old != new).then(|| Change {
            change: if old < new { ChangeKind::Added } else { ChangeKind::Removed },
            subject: Subject::Rows { array: path.to_owned(), rows: old.min(new)..old.max(new) },
        });
        let itself = |properties| Change {
            change: kind,
            subject: Subject::Array { path: path.to_owned(), properties },
        };
        let [Some(old), Some(new)] = arrays else {
            self.ready.extend([itself(Vec::new())].into_iter().chain(rest));
            return Ok(None);
        };
        let properties = changed_properties(&old, &new);
        self.ready.extend((!properties.is_empty()).then(|| itself(properties)));
        Ok(Some(Task::Rows(Box::new(ChangedRows::new([old, new])), rest)))
    }

    fn compare_attributes(&mut self, path: &str, entry: &Entry) -> Result<()> {
        let (path, mut owner) = (path.trim_matches('/'), NodeKind::Group);
        let mut objects = [Object::default(), Object::default()];
        for side in (0..2).filter(|&side| entry.roots[side].is_some()) {
            let snapshot = &self.snapshots[side];
            let object = Object::parse(&snapshot.attributes(path)?);
            objects[side] = object.map_err(|error| error.in_file(snapshot.path()))?;
            owner = snapshot.node_kind(path)?.unwrap_or(owner);
        }
        // A name with a lone surrogate, which Rust's text cannot hold, keeps its escapes.
        let decoded = |json: &str| {
            serde_json::from_str(json).unwrap_or_else(|_| json[1..json.len() - 1].to_owned())
        };
        let members = objects.iter().flat_map(Object::entries);
        let names: BTreeSet<(String, _)> = members.map(|(json, _)| (decoded(json), json)).collect();
        for (name, json) in names {
            let values = objects.each_ref().map(|object| object.get(json));
            if values[0] != values[1] {
                let subject = Subject::Attribute { owner, path: path.to_owned(), name };
                self.ready.push_back(Change { change: ChangeKind::of(&values), subject });
            }
        }
        Ok(())
    }
}

impl Iterator for Diff {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_with(|| Ok(()))
    }

    /// The lower bound counts the changes that have been found, and need no more reading.
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.ready.len(), None)
    }
}

impl FusedIterator for Diff {}

impl fmt::Debug for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = &self.snapshots;
        f.debug_struct("Diff").field("from", from).field("to", to).finish_non_exhaustive()
    }
}
