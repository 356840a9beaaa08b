//! Reads one column of many parts as one batch, however few samples each of them gives.

use super::columns::{Column, Columns};
use super::dataset::Dataset;
use super::join::unlike;
use super::plan::Group;
use super::table::Records;
use crate::array::spans::{Span, Spans};
use crate::array::{Array, Ragged, RowsAcross, Select, Selection};
use crate::{OutBuf, Result, Value};

type Groups<'a> = [Group<'a, Columns>];
type Check<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// Fills `out` with one column of the groups, which has rows of a fixed width in all of them.
/// `place` turns a sample's number among theirs, and its place in the batch, into its place there.
/// For the binding.
pub fn read_fixed(
    groups: &Groups<'_>,
    column: usize,
    place: impl Fn(usize, usize) -> usize,
    out: &mut OutBuf<'_>,
    check: Check<'_>,
) -> Result<()> {
    let Some(first) = groups.first() else { return Ok(()) };
    let bytes = first.part().kinds[column].sample_bytes().ok_or_else(unlike)?;
    if let ([group], Column::Rows(array)) = (groups, &first.part().columns()[column])
        && group.rows.len() * bytes == out.len()
    {
        let (array, out) = (array.as_array_ref().with_interrupt(check), out.part(0..out.len()));
        return array.read_out(Selection::axes(&[Select::List(group.rows)]), out);
    }
    let (mut spans, mut number) = (Spans::new(check), 0);
    for group in groups {
        let places = (number..).zip(group.places).map(|(number, &at)| place(number, at) * bytes);
        let rows = group.rows.iter().copied().zip(places);
        match &group.part().columns()[column] {
            Column::Rows(array) => {
                spans.add(array, rows.map(|(row, at)| Span { row, rows: 1, at }));
            }
            Column::Windows(windows) => windows.add_or_read(rows, &mut spans, out)?,
            _ => return Err(unlike()),
        }
        number += group.rows.len();
    }
    spans.read(out)
}

/// The arrays of a column with their rows, if they are all arrays.
fn arrays<'a>(groups: &'a Groups<'_>, column: usize) -> Option<Vec<(&'a Array, &'a [u64])>> {
    let array = |group: &'a Group<'_, Columns>| match group.part().columns().get(column)? {
        Column::Rows(array) => Some((array, group.rows)),
        _ => None,
    };
    groups.iter().map(array).collect()
}

/// The rows of a column of arrays, group after group, in one or more batches. With `unread`, long
/// uncompressed ones are listed there with their numbers instead. For the binding.
pub fn read_rows<'a>(
    groups: &'a Groups<'_>,
    column: usize,
    mut unread: Option<&mut Vec<(usize, Value<'a>)>>,
    check: Check<'_>,
) -> Result<Vec<Ragged>> {
    let parts = arrays(groups, column).ok_or_else(unlike)?;
    if let Some(rows) = RowsAcross::find(&parts)? {
        return Ok(vec![rows.read(unread)?]);
    }
    let mut before = 0;
    let read = |(array, rows): (&'a Array, &[u64])| {
        let Some(unread) = &mut unread else {
            return array.as_array_ref().with_interrupt(check).take_rows(rows);
        };
        check()?;
        let (short, long) = array.select_short_rows(Selection::axes(&[Select::List(rows)]))?;
        unread.extend(long.into_iter().map(|(at, value)| (before + at, value)));
        before += rows.len();
        Ok(short)
    };
    parts.into_iter().map(read).collect()
}

/// The rows of a column of arrays in the order of a batch that is all in these groups, if they can
/// be read in that order as well as in any other.
pub(super) fn read_rows_in_place(groups: &Groups<'_>, column: usize) -> Result<Option<Ragged>> {
    let places = groups.iter().flat_map(|group| group.places).copied();
    let found = RowsAcross::find(&arrays(groups, column).unwrap_or_default())?;
    found.and_then(|rows| rows.placed(places)).map(|rows| rows.read(None)).transpose()
}

/// The records of a column, group after group, if they are all in stores' tables. For the binding.
pub fn find_records<'a>(
    groups: &'a Groups<'_>,
    column: usize,
    check: Check<'_>,
) -> Result<Option<Vec<Value<'a>>>> {
    let table = |group: &'a Group<'_, Columns>| match group.part().columns().get(column)? {
        Column::Records(records) => Some((records, group.rows)),
        _ => None,
    };
    let parts: Option<Vec<_>> = groups.iter().map(table).collect();
    parts.map(|parts| Records::find_across(&parts, check)).transpose()
}

/// See [`Dataset::batch_bytes`]. The groups have as many columns.
pub(super) fn column_bytes(groups: &Groups<'_>, column: usize) -> Result<u64> {
    if let Some(found) = find_records(groups, column, &|| Ok(()))? {
        return Ok(found.iter().map(|value| value.len() + value.key().len() as u64).sum());
    }
    if let Some(rows) = RowsAcross::find(&arrays(groups, column).unwrap_or_default())? {
        return Ok(rows.bytes());
    }
    let mut sizes =
        groups.iter().map(|group| group.part().columns()[column].batch_bytes(group.rows));
    sizes.try_fold(0u64, |total, size| Ok(total.saturating_add(size?)))
}
