//! An Arrow array as the rows of a column. Numbers and strings stay in Arrow's buffers.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field};

use super::access::{Fixed, as_lists, has_nulls_in, resolve, string_at};
use super::encode::Encoder;
use super::layout::{invalid, is_own_json, list_item};
use crate::Result;
use crate::array::{DType, FieldKind, RecordColumns, Row};

pub(super) enum Cells {
    Nulls,
    /// Named fields, and where the struct is null.
    Struct(Vec<(String, Cells)>, Vec<bool>),
    /// Fixed rows without nulls.
    Dense(DType, Vec<u64>, Buffer),
    /// The array, and the place of each row in it.
    Strings(DType, ArrayRef, Vec<Option<usize>>),
    Spans(Spans),
}

pub(super) struct Spans {
    dtype: DType,
    row_shape: Vec<Option<u64>>,
    bytes: Buffer,
    rows: Vec<Option<Range<usize>>>,
    /// For each row in turn, the length of each ragged axis.
    lengths: Vec<u64>,
}

impl Cells {
    pub(super) fn strings(dtype: DType, array: &ArrayRef, mask: &[bool]) -> Self {
        let (strings, picks) = resolve(array, mask);
        Self::Strings(dtype, strings, picks)
    }

    pub(super) fn json(field: &Field, array: &ArrayRef, mask: &[bool]) -> Result<Self> {
        let (values, picks) = resolve(array, mask);
        if is_own_json(field) {
            for &at in picks.iter().flatten() {
                serde_json::from_slice::<&serde_json::value::RawValue>(string_at(&values, at))
                    .map_err(|error| {
                        invalid(arrow_schema::ArrowError::JsonError(error.to_string()))
                    })?;
            }
            return Ok(Self::Strings(DType::Json, values, picks));
        }
        let (encoder, mut text) = (Encoder::new(field, &values)?, Vec::new());
        let mut rows = Vec::with_capacity(picks.len());
        for pick in picks {
            let start = text.len();
            pick.map(|at| encoder.write(at, &mut text)).transpose()?;
            // A union has no nulls of its own.
            rows.push(
                pick.map(|_| start..text.len()).filter(|span| text[span.clone()] != *b"null"),
            );
        }
        let (row_shape, lengths, bytes) = (Vec::new(), Vec::new(), Buffer::from_vec(text));
        Ok(Self::Spans(Spans { dtype: DType::Json, row_shape, bytes, rows, lengths }))
    }

    /// Numbers, or lists of them. It fails with the first row that is not a whole rectangle.
    pub(super) fn numbers(
        dtype: DType,
        row_shape: Vec<Option<u64>>,
        array: &ArrayRef,
        mask: &[bool],
    ) -> Result<Self, usize> {
        if let Some(leaves) = dense_leaves(array) {
            let row_shape = row_shape.into_iter().flatten().collect();
            return Ok(Self::Dense(dtype, row_shape, elements(&leaves)));
        }
        let (top, picks) = resolve(array, mask);
        let (mut levels, mut leaves) = (Vec::new(), &top);
        while let Some(lists) = as_lists(leaves) {
            levels.push(lists);
            leaves = lists.values();
        }
        let ragged = row_shape.iter().filter(|len| len.is_none()).count();
        let mut lengths = Vec::with_capacity(ragged * picks.len());
        let mut rows = Vec::with_capacity(picks.len());
        for (row, pick) in picks.into_iter().enumerate() {
            let Some(at) = pick else {
                lengths.resize(lengths.len() + ragged, 0);
                rows.push(None);
                continue;
            };
            let mut range = at..at + 1;
            for &lists in &levels {
                let len;
                (range, len) = items_of(lists, range).ok_or(row)?;
                lengths.extend(len);
            }
            rows.push(Some(range));
        }
        let used = || rows.iter().flatten().filter(|range| !range.is_empty());
        let start = used().map(|range| range.start).min().unwrap_or(0);
        let end = used().map(|range| range.end).max().unwrap_or(0);
        let size = dtype.item_size().unwrap_or(1);
        for range in rows.iter_mut().flatten() {
            let first = if Range::is_empty(range) { 0 } else { (range.start - start) * size };
            *range = first..first + range.len() * size;
        }
        let bytes = elements(&leaves.slice(start, end - start));
        Ok(Self::Spans(Spans { dtype, row_shape, bytes, rows, lengths }))
    }

    /// The row shape that holds both these rows and those of `stored`, if that is a new one.
    pub(super) fn wider_than(&self, stored: &FieldKind) -> Option<Vec<Option<u64>>> {
        let FieldKind::Column { row_shape: old, .. } = stored else { return None };
        let mut wider = old.clone();
        let mut admit = |shape: &mut dyn Iterator<Item = Option<u64>>| {
            wider.iter_mut().zip(shape).for_each(|(len, new)| *len = len.filter(|_| *len == new));
        };
        match self {
            Self::Dense(_, shape, _) if shape.len() == old.len() => {
                admit(&mut shape.iter().copied().map(Some));
            }
            Self::Spans(spans) if spans.row_shape.len() == old.len() => {
                for row in spans.rows().iter().filter(|row| !row.is_null()) {
                    let mut lengths = row.lengths();
                    admit(&mut spans.row_shape.iter().map(|len| len.or_else(|| lengths.next())));
                }
            }
            _ => {}
        }
        (wider != *old).then_some(wider)
    }

    /// The bytes that the rows will take.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Nulls => 0,
            Self::Struct(fields, _) => fields.iter().map(|(_, cells)| cells.size()).sum(),
            Self::Dense(.., bytes) => bytes.len(),
            Self::Strings(_, strings, picks) => picks
                .iter()
                .map(|pick| 16 + pick.map_or(0, |at| string_at(strings, at).len()))
                .sum(),
            Self::Spans(spans) => {
                spans.rows.iter().map(|row| 16 + row.clone().map_or(0, |it| it.len())).sum()
            }
        }
    }

    pub(super) fn columns(fields: &[(String, Self)], len: usize) -> RecordColumns<'_> {
        fields.iter().fold(RecordColumns::new(len), |columns, (name, cells)| match cells {
            Self::Nulls => columns.all_null(name),
            Self::Struct(fields, nulls) => {
                columns.nested(name, Self::columns(fields, len).nulls(nulls.clone()))
            }
            Self::Dense(dtype, row_shape, bytes) => columns.dense(name, *dtype, row_shape, bytes),
            Self::Strings(dtype, strings, picks) => {
                let row = |pick: &Option<_>| {
                    pick.map_or(Row::NULL, |at| Row::raw(string_at(strings, at)))
                };
                columns.rows(name, *dtype, &[], picks.iter().map(row).collect())
            }
            Self::Spans(spans) => columns.rows(name, spans.dtype, &spans.row_shape, spans.rows()),
        })
    }
}

impl Spans {
    pub(super) fn rows(&self) -> Vec<Row<'_>> {
        let ragged = self.row_shape.iter().filter(|len| len.is_none()).count();
        let row = |(at, span): (usize, &Option<Range<usize>>)| {
            let lengths = &self.lengths[at * ragged..][..ragged];
            span.clone().map_or(Row::NULL, |span| Row::raw(&self.bytes[span]).with_lengths(lengths))
        };
        self.rows.iter().enumerate().map(row).collect()
    }
}

/// The numbers in an array of nothing but numbers and fixed lists, without a null.
fn dense_leaves(array: &ArrayRef) -> Option<ArrayRef> {
    match array.data_type() {
        _ if array.null_count() > 0 => None,
        DataType::FixedSizeList(_, 1..) => dense_leaves(array.as_fixed_size_list().values()),
        other => (other.is_primitive() || *other == DataType::Boolean).then(|| array.clone()),
    }
}

/// Where the items of a run of lists lie, and the length of each list if the type leaves it open.
/// There is no answer if the lists differ in length, lie apart, or hold a null.
fn items_of(
    lists: &dyn arrow_array::ListLikeArray,
    run: Range<usize>,
) -> Option<(Range<usize>, Option<u64>)> {
    let first = if run.is_empty() { 0..0 } else { lists.element_range(run.start) };
    let (len, is_fixed) =
        (first.len(), matches!(list_item(lists.data_type()), Some((_, Some(1..)))));
    let follows = |(nth, at): (usize, usize)| {
        let items = lists.element_range(at);
        items.len() == len && (len == 0 || items.start == first.start + nth * len)
    };
    let items = first.start..first.start + len * run.len();
    let is_whole = is_fixed || run.enumerate().skip(1).all(follows);
    (is_whole && !has_nulls_in(lists.values(), &items))
        .then_some((items, (!is_fixed).then_some(len as u64)))
}

/// An array's numbers as a column stores them.
fn elements(leaves: &dyn Array) -> Buffer {
    match leaves.data_type() {
        DataType::Boolean => leaves.as_boolean().values().iter().map(u8::from).collect(),
        DataType::Date32 => {
            let days = Fixed::of(leaves).bytes;
            days.typed_data::<i32>().iter().copied().map(i64::from).collect()
        }
        _ => Fixed::of(leaves).bytes,
    }
}
