//! Visiting every tree of a commit, and going on past damage for whoever wants to.

use std::sync::Arc;

use crate::format::blob::{SEGMENT, pieces};
use crate::format::catalog::{self, Described};
use crate::format::header::cut_short;
use crate::format::root::Root;
use crate::format::{BlobPtr, Cell, Commit, Extent, NodePtr, PAGE, Payload, space_log};
use crate::store::file::StoreFile;
use crate::store::read::{BlobReader, Source};
use crate::store::{Damage, Value, fetching_ahead};
use crate::tree::{self, Visitor};
use crate::{Error, ErrorKind, Result};

/// Is told the bytes read since its last call: for each value, and for each piece of a long one.
/// An error from it stops the work.
pub(super) type Progress<'a> = &'a mut dyn FnMut(u64) -> Result<()>;

/// Is shown the main table first, and then the catalog with each tree that it names.
pub(super) trait Surveyor {
    /// Whether `value` reads the values, so that they are worth prefetching.
    const READS_VALUES: bool = true;

    /// The values that follow belong to this entry of the catalog.
    fn tree(&mut self, _key: &[u8], _metadata: &[u8]) -> Result<()> {
        Ok(())
    }

    /// A node or a blob.
    fn extent(&mut self, _extent: Extent) -> Result<()> {
        Ok(())
    }

    /// An entry. A failure to read it, if returned, comes back as damage.
    fn value(&mut self, _value: &Value<'_>) -> Result<()> {
        Ok(())
    }

    /// Returning an error ends the survey.
    fn damage(&mut self, damage: Damage, error: Error) -> Result<()> {
        Err(error.context(damage.place))
    }
}

/// Shows `surveyor` what was born in commit `since` or later. Returns the number of nodes.
pub(super) fn survey(
    source: &Source,
    root: &Root,
    since: Commit,
    surveyor: &mut impl Surveyor,
) -> Result<u64> {
    let mut survey = Survey { source, since, surveyor, place: Place::Main, nodes: 0 };
    survey.walk(Place::Main, root.main)?;
    survey.walk(Place::Catalog, root.catalog)?;
    Ok(survey.nodes)
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Main,
    Catalog,
    Named(&'a [u8]),
}

struct Survey<'a, 's, S> {
    source: &'a Source,
    since: Commit,
    surveyor: &'s mut S,
    place: Place<'a>,
    nodes: u64,
}

impl<'a, S: Surveyor> Survey<'a, '_, S> {
    fn walk(&mut self, place: Place<'a>, root: NodePtr) -> Result<()> {
        let outer = std::mem::replace(&mut self.place, place);
        tree::walk(self.source, root, self.since, self)?;
        self.place = outer;
        Ok(())
    }

    fn report(
        &mut self,
        place: Place<'_>,
        key: Option<&[u8]>,
        problem: String,
        error: Error,
    ) -> Result<()> {
        let place = match place {
            Place::Main => "the main table".to_owned(),
            Place::Catalog => "the catalog".to_owned(),
            Place::Named(key) => Described(key).to_string(),
        };
        self.surveyor.damage(Damage { place, key: key.map(<[u8]>::to_vec), problem }, error)
    }

    fn is_new(&self, value: &Value<'_>) -> bool {
        !matches!(value.payload, Payload::Blob(blob) if blob.birth < self.since)
    }

    fn extent_of(&mut self, value: &Value<'_>) -> Result<()> {
        match value.payload {
            Payload::Blob(blob) if self.is_new(value) => self.surveyor.extent(blob.extent()),
            _ => Ok(()),
        }
    }

    fn entry(&mut self, value: &Value<'a>) -> Result<()> {
        match self.surveyor.value(value) {
            Err(error) if is_damage(&error, self.source) => {
                self.report(self.place, Some(value.key()), cause(&error), error)
            }
            result => result.and_then(|()| self.extent_of(value)),
        }
    }

    fn catalog_entry(&mut self, value: &Value<'a>) -> Result<()> {
        match value.bytes().and_then(catalog::decode) {
            Ok((root, metadata)) => {
                self.extent_of(value)?;
                self.surveyor.tree(value.key(), metadata)?;
                self.walk(Place::Named(value.key()), root)
            }
            Err(error) => self.report(
                Place::Named(value.key()),
                None,
                format!("all of it is lost: {}", cause(&error)),
                error,
            ),
        }
    }
}

impl<'a, S: Surveyor> Visitor<'a> for Survey<'a, '_, S> {
    fn node(&mut self, pointer: NodePtr) -> Result<()> {
        self.nodes += 1;
        if self.nodes > self.source.limit() / PAGE {
            return Err(Error::corrupt("the trees have more nodes than the file has pages"));
        }
        self.surveyor.extent(pointer.extent())
    }

    fn leaf(&mut self, cells: &[Cell<'a>]) -> Result<()> {
        let mut values = Vec::with_capacity(cells.len());
        for &cell in cells {
            match Value::new(self.source, cell) {
                Ok(value) => values.push(value),
                Err(error) => self.report(self.place, Some(cell.key), cause(&error), error)?,
            }
        }
        if matches!(self.place, Place::Catalog) {
            return values.iter().try_for_each(|value| self.catalog_entry(value));
        }
        values.retain(|value| self.is_new(value));
        if S::READS_VALUES {
            fetching_ahead(&values).try_for_each(|value| self.entry(&value))
        } else {
            values.iter().try_for_each(|value| self.entry(value))
        }
    }

    fn damage(&mut self, pointer: NodePtr, from: &'a [u8], error: Error) -> Result<()> {
        let problem =
            format!("{} entries from this key on cannot be read: {}", pointer.count, cause(&error));
        self.report(self.place, Some(from), problem, error)
    }
}

/// Whether an error is a failure to read `source`, as opposed to one to write somewhere else.
fn is_damage(error: &Error, source: &Source) -> bool {
    matches!(error.kind(), ErrorKind::Corruption | ErrorKind::Io)
        && error.path() == Some(source.file.path())
}

/// An error's message without its remedy, which a report need not repeat on every line.
pub(super) fn cause(error: &Error) -> String {
    error.message().rsplit_once("; ").map_or(error.message(), |(cause, _)| cause).to_owned()
}

/// Reads a value through, in bounded memory, to see that it passes its checksum.
pub(super) fn verify_value(
    value: &Value<'_>,
    buffer: &mut Vec<u8>,
    progress: Progress<'_>,
) -> Result<()> {
    let Payload::Blob(blob) = value.payload else { return progress(value.len()) };
    let mut reader = value.source.named(BlobReader::new(value.source, blob))?;
    buffer.resize(buffer.len().max(blob.len.min(8 * SEGMENT) as usize), 0);
    pieces(0..blob.len, 8 * SEGMENT).try_for_each(|piece| {
        let len = piece.end - piece.start;
        value.source.named(reader.read(&mut buffer[..len as usize]))?;
        progress(len)
    })
}

/// Verifies all that a deferred commit has added to its durable base, and shows `each` its extents.
pub(crate) fn verify_deferred(
    file: &Arc<StoreFile>,
    root: &Root,
    each: impl FnMut(Extent) -> Result<()>,
) -> Result<()> {
    struct Verifier<F>(F, Vec<u8>);
    impl<F: FnMut(Extent) -> Result<()>> Surveyor for Verifier<F> {
        fn extent(&mut self, extent: Extent) -> Result<()> {
            self.0(extent)
        }

        fn value(&mut self, value: &Value<'_>) -> Result<()> {
            verify_value(value, &mut self.1, &mut |_| Ok(()))
        }
    }

    let len = file.len()?;
    if len < root.end {
        return Err(cut_short(len, root.end));
    }
    let source = Source::new(file, root.id.number, root.end)?.careful();
    let (since, mut verifier) = (root.base.number.next(), Verifier(each, Vec::new()));
    survey(&source, root, since, &mut verifier)?;
    let mut segment = root.space_log;
    while segment != BlobPtr::NONE && segment.birth >= since {
        let (previous, _) = space_log::decode(source.blob(segment)?)?;
        verifier.extent(segment.extent())?;
        if previous.birth >= segment.birth {
            return Err(Error::corrupt("the segments of the space log are out of order"));
        }
        segment = previous;
    }
    Ok(())
}

/// Adds an extent to a list, as part of the last one if it follows that.
pub(super) fn push_extent(extents: &mut Vec<Extent>, extent: Extent) {
    match extents.last_mut() {
        Some(last) if last.end() == extent.offset => last.len += extent.len,
        _ => extents.push(extent),
    }
}

/// The extents of every node and blob of a commit.
pub(crate) fn used_extents(source: &Source, root: &Root) -> Result<Vec<Extent>> {
    struct Collector(Vec<Extent>);
    impl Surveyor for Collector {
        const READS_VALUES: bool = false;

        fn extent(&mut self, extent: Extent) -> Result<()> {
            push_extent(&mut self.0, extent);
            Ok(())
        }
    }
    let mut collector = Collector(Vec::new());
    survey(source, root, Commit(0), &mut collector)?;
    Ok(collector.0)
}
