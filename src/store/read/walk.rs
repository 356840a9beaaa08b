//! Visiting every tree of a commit, and going on past damage for whoever wants to.

use std::fmt;
use std::sync::Arc;

use super::value::Value;
use crate::error::Printable;
use crate::format::catalog::{self, Described};
use crate::format::header::cut_short;
use crate::format::root::Root;
use crate::format::{BlobPtr, Cell, Commit, Extent, NodePtr, PAGE, Payload, space_log};
use crate::pager::{Access, Fetched, Pager, StoreFile};
use crate::{Error, ErrorKind, Result, tree};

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

/// The entries that one piece of damage hides. An entry's position is its tree's key in the
/// catalog, which is empty for the main table, and then its own key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::store) struct Gap {
    from: [Vec<u8>; 2],
    until: Option<[Vec<u8>; 2]>,
}

impl Gap {
    fn new(place: Place<'_>, from: &[u8], until: Option<&[u8]>) -> Self {
        let start_of = |tree: &[u8]| [tree.to_vec(), Vec::new()];
        if matches!(place, Place::Catalog) {
            return Self { from: start_of(from.max(&[0])), until: until.map(start_of) };
        }
        let at = |key: &[u8]| [place.tree().to_vec(), key.to_vec()];
        Self {
            from: at(from),
            until: Some(until.map_or_else(|| start_of(&after(place.tree())), at)),
        }
    }

    /// Whether one of `gaps`, which are in order, hides this entry.
    pub(in crate::store) fn any_holds(gaps: &[Self], tree: &[u8], key: &[u8]) -> bool {
        let is_above =
            |[its_tree, its_key]: &[Vec<u8>; 2]| (&its_tree[..], &its_key[..]) > (tree, key);
        let before = &gaps[..gaps.partition_point(|gap| !is_above(&gap.from))];
        before.last().is_some_and(|gap| gap.until.as_ref().is_none_or(is_above))
    }
}

/// The lowest key above `key`.
fn after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// Is told the bytes read since its last call: for each value, and for each piece of a long one.
/// An error from it stops the work.
pub(in crate::store) type Progress<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

/// Is shown the main table first, and then the catalog with each tree that it names.
pub(in crate::store) trait Visitor {
    /// Whether `value` reads the values, so that they are worth prefetching.
    const READS_VALUES: bool = true;

    /// Whether to visit this entry of the tree with this key in the catalog.
    fn wants(&self, _tree: &[u8], _key: &[u8]) -> bool {
        true
    }

    /// An entry of the catalog. Says whether to visit its tree, whose values then follow.
    fn tree(&mut self, _key: &[u8], _metadata: &[u8]) -> Result<bool> {
        Ok(true)
    }

    /// A node or a blob.
    fn extent(&mut self, _extent: Extent, _birth: Commit) -> Result<()> {
        Ok(())
    }

    /// An entry. A failure to read it, if returned, comes back as damage.
    fn value(&mut self, _value: &Value<'_>, _fetched: Fetched<'_>) -> Result<()> {
        Ok(())
    }

    /// Returning an error ends the walk.
    fn damage(&mut self, damage: Damage, _gap: Gap, error: Error) -> Result<()> {
        Err(error.context(damage.place))
    }
}

/// Shows `visitor` what was born in commit `since` or later. Returns the number of nodes.
pub(in crate::store) fn walk(
    pager: &Pager,
    root: &Root,
    since: Commit,
    visitor: &mut impl Visitor,
) -> Result<u64> {
    let mut walk = Walk { pager, since, visitor, place: Place::Main, nodes: 0 };
    walk.tree(Place::Main, root.main)?;
    walk.tree(Place::Catalog, root.catalog)?;
    Ok(walk.nodes)
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Main,
    Catalog,
    Named(&'a [u8]),
}

impl<'a> Place<'a> {
    fn tree(self) -> &'a [u8] {
        if let Self::Named(key) = self { key } else { &[] }
    }
}

struct Walk<'a, 's, S> {
    pager: &'a Pager,
    since: Commit,
    visitor: &'s mut S,
    place: Place<'a>,
    nodes: u64,
}

impl<'a, S: Visitor> Walk<'a, '_, S> {
    fn tree(&mut self, place: Place<'a>, root: NodePtr) -> Result<()> {
        let outer = std::mem::replace(&mut self.place, place);
        tree::walk(self.pager, root, self.since, self)?;
        self.place = outer;
        Ok(())
    }

    fn report(
        &mut self,
        place: Place<'_>,
        (key, until): (Option<&[u8]>, Option<&[u8]>),
        problem: String,
        error: Error,
    ) -> Result<()> {
        let gap = Gap::new(place, key.unwrap_or_default(), until);
        let place = match place {
            Place::Main => "the main table".to_owned(),
            Place::Catalog => "the catalog".to_owned(),
            Place::Named(key) => Described(key).to_string(),
        };
        self.visitor.damage(Damage { place, key: key.map(<[u8]>::to_vec), problem }, gap, error)
    }

    fn report_entry(&mut self, key: &[u8], error: Error) -> Result<()> {
        self.report(self.place, (Some(key), Some(&after(key))), cause(&error), error)
    }

    fn is_new(&self, value: &Value<'_>) -> bool {
        !matches!(value.payload, Payload::Blob(blob) if blob.birth < self.since)
    }

    fn extent_of(&mut self, value: &Value<'_>) -> Result<()> {
        match value.payload {
            Payload::Blob(blob) => self.visitor.extent(blob.extent(), blob.birth),
            Payload::Inline(_) => Ok(()),
        }
    }

    fn entry(&mut self, value: &Value<'a>, fetched: Fetched<'_>) -> Result<()> {
        match self.visitor.value(value, fetched) {
            Err(error) if is_damage(&error, self.pager) => self.report_entry(value.key(), error),
            result => result.and_then(|()| self.extent_of(value)),
        }
    }

    fn catalog_entry(&mut self, value: &Value<'a>) -> Result<()> {
        match value.bytes().and_then(catalog::decode) {
            Ok((root, metadata)) => {
                self.extent_of(value)?;
                let is_wanted = self.visitor.tree(value.key(), metadata)?;
                if is_wanted { self.tree(Place::Named(value.key()), root) } else { Ok(()) }
            }
            Err(error) => self.report(
                Place::Named(value.key()),
                (None, None),
                format!("all of it is lost: {}", cause(&error)),
                error,
            ),
        }
    }
}

impl<'a, S: Visitor> tree::Visitor<'a> for Walk<'a, '_, S> {
    fn node(&mut self, pointer: NodePtr) -> Result<()> {
        self.nodes += 1;
        if self.nodes > self.pager.limit() / PAGE {
            return Err(Error::corrupt("the trees have more nodes than the file has pages"));
        }
        self.visitor.extent(pointer.extent(), pointer.birth)
    }

    fn leaf(&mut self, cells: &[Cell<'a>]) -> Result<()> {
        let mut values = Vec::with_capacity(cells.len());
        for &cell in cells {
            match Value::new(self.pager, cell) {
                Ok(value) => values.push(value),
                Err(error) => self.report_entry(cell.key, error)?,
            }
        }
        // A change to a named tree rewrites its entry, so an old entry leads to nothing new.
        values.retain(|value| self.is_new(value));
        if matches!(self.place, Place::Catalog) {
            return values.iter().try_for_each(|value| self.catalog_entry(value));
        }
        values.retain(|value| self.visitor.wants(self.place.tree(), value.key()));
        if S::READS_VALUES {
            let needs: Vec<_> = values.iter().map(Value::need_all).collect();
            self.pager
                .read_many(&needs, Access::Copy, |at, fetched| self.entry(&values[at], fetched))
        } else {
            values.iter().try_for_each(|value| self.entry(value, Fetched::No))
        }
    }

    fn damage(
        &mut self,
        pointer: NodePtr,
        from: &[u8],
        until: Option<&[u8]>,
        error: Error,
    ) -> Result<()> {
        let problem =
            format!("{} entries from this key on cannot be read: {}", pointer.count, cause(&error));
        self.report(self.place, (Some(from), until), problem, error)
    }
}

/// Whether an error is a failure to read `pager`, as opposed to one to write somewhere else.
pub(in crate::store) fn is_damage(error: &Error, pager: &Pager) -> bool {
    matches!(error.kind(), ErrorKind::Corruption | ErrorKind::Io)
        && error.path() == Some(pager.file.path())
}

/// An error's message without its remedy, which a report need not repeat on every line.
pub(in crate::store) fn cause(error: &Error) -> String {
    error.message().rsplit_once("; ").map_or(error.message(), |(cause, _)| cause).to_owned()
}

/// Verifies all that a deferred commit has added to its durable base, and shows `each` its extents.
pub(in crate::store) fn verify_deferred(
    file: &Arc<StoreFile>,
    root: &Root,
    each: impl FnMut(Extent) -> Result<()>,
) -> Result<()> {
    struct Verifier<F>(F, Vec<u8>);
    impl<F: FnMut(Extent) -> Result<()>> Visitor for Verifier<F> {
        fn extent(&mut self, extent: Extent, _birth: Commit) -> Result<()> {
            self.0(extent)
        }

        fn value(&mut self, value: &Value<'_>, fetched: Fetched<'_>) -> Result<()> {
            value.verify(fetched, &mut self.1, &mut |_| Ok(()))
        }
    }

    let len = file.len()?;
    if len < root.end {
        return Err(cut_short(len, root.end));
    }
    let pager = Pager::new(file, root.id.number, root.end)?.strict();
    let (since, mut verifier) = (root.base.number.next(), Verifier(each, Vec::new()));
    walk(&pager, root, since, &mut verifier)?;
    let mut segment = root.space_log;
    while segment != BlobPtr::NONE && segment.birth >= since {
        let (previous, _) = space_log::decode(pager.borrow_all(segment)?)?;
        verifier.extent(segment.extent(), segment.birth)?;
        if previous.birth >= segment.birth {
            return Err(Error::corrupt("the segments of the space log are out of order"));
        }
        segment = previous;
    }
    Ok(())
}

/// Adds an extent to a list, as part of the last one if it follows that.
pub(in crate::store) fn push_extent(extents: &mut Vec<Extent>, extent: Extent) {
    match extents.last_mut() {
        Some(last) if last.end() == extent.offset => last.len += extent.len,
        _ => extents.push(extent),
    }
}

/// The extents of every node and blob of a commit.
pub(in crate::store) fn used_extents(pager: &Pager, root: &Root) -> Result<Vec<Extent>> {
    struct Collector(Vec<Extent>);
    impl Visitor for Collector {
        const READS_VALUES: bool = false;

        fn extent(&mut self, extent: Extent, _birth: Commit) -> Result<()> {
            push_extent(&mut self.0, extent);
            Ok(())
        }
    }
    let mut collector = Collector(Vec::new());
    walk(pager, root, Commit(0), &mut collector)?;
    Ok(collector.0)
}
