//! Joins stores that were built apart into a new one.
//!
//! Sources are open some at a time, so there may be thousands. The keys of those that are open are
//! written in order, which fills each node once however they interleave. All sources are examined
//! before anything is copied, so arrays that do not fit together are refused at once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::path::Path;

use super::destination::{build, ensure_absent};
use super::job::{Meter, OnConflict, Progress, Summary};
use super::joiner::Joiner;
use super::values::{equals, table_for, table_of};
use crate::address::without_secrets;
use crate::error::Printable;
use crate::pager::Fetched;
use crate::store::StagedFile;
use crate::{Error, ErrorKind, Options, Result, Snapshot, Table, TableMut, Value, WriteTxn};

/// Well below the usual limits on open files.
const MAX_OPEN_SOURCES: usize = 32;

/// How [`merge`] works.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// What to do when sources disagree about a key, an attribute or an array that they share.
    pub on_conflict: OnConflict,
    /// The tag at which to read every source, in place of its newest commit.
    pub tag: Option<String>,
    /// How the sources are opened, such as with storage options for remote ones.
    pub sources: Options,
}

/// Creates the store `destination` from `sources`.
///
/// Tables of one name unite, and so do attributes. Arrays of one name are concatenated along
/// their first axis, in the order of `sources`, and take their chunks and codec from the first.
/// Two kinds of array are shared instead, and appear once: one without axes, and one whose first
/// axis has the name of a later axis of another array, as the coordinate of that axis does.
///
/// The new store has no tags, and the summary lists those of the sources as skipped. If the call
/// fails, or `progress` returns an error, there is no destination.
///
/// ```
/// use chunkwell::Store;
/// use chunkwell::array::ArraySpec;
/// use chunkwell::convert::{MergeOptions, merge};
///
/// # let folder = tempfile::tempdir()?;
/// # let [a, b, all] = ["a.cw", "b.cw", "all.cw"].map(|name| folder.path().join(name));
/// for (shard, rows) in [(&a, [1u8, 2]), (&b, [3, 4])] {
///     let mut txn = Store::create(shard)?.write()?;
///     txn.create_array("x", ArraySpec::new::<u8>(&[0]))?.append(&rows)?;
///     txn.commit()?;
/// }
/// merge(&all, &[a, b], &MergeOptions::default(), |_| Ok(()))?;
/// assert_eq!(Store::open(&all)?.read()?.array("x")?.read::<u8>(..)?, [1, 2, 3, 4]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn merge(
    destination: impl AsRef<Path>,
    sources: &[impl AsRef<Path>],
    options: &MergeOptions,
    mut progress: impl FnMut(Progress) -> Result<()>,
) -> Result<Summary> {
    let sources: Vec<&Path> = sources.iter().map(AsRef::as_ref).collect();
    merge_stores(destination.as_ref(), &sources, options, &mut Meter::new(&mut progress))
}

fn merge_stores(
    destination: &Path,
    sources: &[&Path],
    options: &MergeOptions,
    meter: &mut Meter<'_>,
) -> Result<Summary> {
    ensure_absent(destination)?;
    if sources.is_empty() {
        return Err(Error::new(ErrorKind::InvalidInput, "there is no store to merge"));
    }
    let reading = options.tag.iter().fold(options.sources.clone().read_only(true), Options::tag);
    let open = |source: &Path| reading.open(source);
    let (mut total, mut joiner) = (0u64, Joiner::new(options.on_conflict));
    let mut summary = Summary::default();
    for &source in sources {
        meter.poll()?;
        let (store, source) = (open(source)?, &without_secrets(source));
        summary.rolled_back.extend(store.rolled_back().then(|| source.clone()));
        for tag in store.tags()? {
            let source = Printable(source.as_os_str().as_encoded_bytes());
            summary.skip(tag.name, format_args!("it is a tag of {source}, and a merge keeps none"));
        }
        total = total.saturating_add(store.stats()?.used_bytes);
        joiner.examine(&store.read()?).map_err(|error| error.in_file(source))?;
    }
    meter.expect(total);
    build(StagedFile::new(destination)?, destination, total, meter, |txn, meter| {
        for some in sources.chunks(MAX_OPEN_SOURCES) {
            let snapshots = some.iter().map(|source| open(source)?.read());
            let snapshots = snapshots.collect::<Result<Vec<_>>>()?;
            let sources: Vec<_> = some.iter().copied().zip(&snapshots).collect();
            absorb(txn, &sources, &joiner, options.on_conflict, meter)?;
        }
        let (entries, arrays) = (entry_count(txn)?, joiner.array_count());
        Ok(Summary { entries, arrays, bytes: meter.done(), ..summary })
    })
}

/// The keys in all tables together.
pub(super) fn entry_count(txn: &WriteTxn) -> Result<u64> {
    txn.table_names()?.iter().try_fold(txn.len(), |sum, name| Ok(sum + txn.read_table(name)?.len()))
}

fn absorb(
    txn: &mut WriteTxn,
    sources: &[(&Path, &Snapshot)],
    joiner: &Joiner,
    on_conflict: OnConflict,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let destination = txn.path().to_owned();
    let locate = |source: &Path, error: Error| {
        if error.path() != Some(&destination) {
            return error.in_file(source);
        }
        let source = without_secrets(source);
        error.context(format_args!("adding {}", Printable(source.as_os_str().as_encoded_bytes())))
    };
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for &(path, source) in sources {
        let locate = |error| locate(path, error);
        for name in source.table_names().map_err(locate)?.into_iter().map(Some).chain([None]) {
            let table = table_of(source, name.as_deref()).map_err(locate)?;
            tables.entry(name).or_default().push((path, table));
        }
    }
    for (name, from) in &tables {
        let locate = |source: &Path, error: Error| match name {
            Some(name) => locate(source, error.context(format_args!("table {name:?}"))),
            None => locate(source, error),
        };
        unite_tables(from, &mut table_for(txn, name.as_deref())?, on_conflict, meter, locate)?;
    }
    sources.iter().try_for_each(|&(path, source)| {
        joiner.add(txn, source, meter).map_err(|error| locate(path, error))
    })
}

/// Copies the entries of all tables in key order, and those with equal keys in the tables' order.
fn unite_tables(
    from: &[(&Path, Table<'_>)],
    to: &mut TableMut<'_>,
    on_conflict: OnConflict,
    meter: &mut Meter<'_>,
    locate: impl Fn(&Path, Error) -> Error,
) -> Result<()> {
    let last = to.iter().keys().next_back().transpose()?.map(<[u8]>::to_vec);
    let mut greatest = last.as_deref();
    let mut scans: Vec<_> = from.iter().map(|(_, table)| table.iter().found().peekable()).collect();
    // No key is below the empty one, so each table begins by finding its true place.
    let mut turns: BinaryHeap<_> = (0..from.len()).map(|index| Reverse((&[][..], index))).collect();
    while let Some(Reverse((_, index))) = turns.pop() {
        let (scan, rival) = (&mut scans[index], turns.peek().map(|turn| turn.0));
        let mut take_turn = || {
            let is_due = |key| rival.is_none_or(|rival| (key, index) < rival);
            while let Some(value) =
                scan.next_if(|next| next.as_ref().map_or(true, |v| is_due(v.key())))
            {
                let value = value?;
                let is_same = |present: Value<'_>| {
                    equals(present, value.len(), meter, |range, piece| {
                        Ok(piece == value.part(range)?)
                    })
                };
                let is_new = greatest < Some(value.key());
                if is_new {
                    greatest = Some(value.key());
                }
                if is_new || on_conflict.admits(to, value.key(), is_same)? {
                    to.put_copy_with(value.key(), &value, Fetched::No, &mut |len| {
                        meter.advance(len)
                    })?;
                } else {
                    meter.advance(value.len())?;
                }
            }
            Ok(())
        };
        take_turn().map_err(|error| locate(from[index].0, error))?;
        if let Some(Ok(next)) = scan.peek() {
            turns.push(Reverse((next.key(), index)));
        }
    }
    Ok(())
}
