//! The rows of a column as an Arrow array of a given type.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::DataType;

use super::access::widened;
use super::assemble::{checked, encoded, encoded_type, lists, nulls_of, push_integer, strings};
use super::decode::decode_rows;
use super::layout::{clock_of, list_item, unsupported};
use super::value::Value;
use crate::array::{DType, Ragged, nanos_in};
use crate::{Error, Result};

/// What an array is made with, besides its rows and type.
#[derive(Clone, Copy, Default)]
pub(super) struct Extras<'a> {
    /// The values that a dictionary starts with.
    pub(super) seeds: Option<&'a ArrayRef>,
    /// Whether the smallest count of a time is a time, as in Arrow, and not NumPy's "not a time".
    pub(super) keeps_least_time: bool,
}

pub(super) fn values_of(json: &Ragged) -> Vec<Value> {
    json.iter()
        .map(|row| if row.is_null() { Value::Null } else { Value::parse(row.bytes()) })
        .collect()
}

pub(super) fn texts(data_type: &DataType, rows: &Ragged) -> Result<ArrayRef> {
    let rows: Vec<_> = rows.iter().map(|row| (!row.is_null()).then(|| row.bytes())).collect();
    strings(data_type, &rows)
}

/// A refusal comes with the row that causes it, where that is known.
pub(super) fn unpack(
    data_type: &DataType,
    rows: &Ragged,
    extras: Extras<'_>,
) -> Result<ArrayRef, (Option<usize>, Error)> {
    if let Some(inner) = encoded_type(data_type) {
        let plain = unpack(inner, rows, Extras { seeds: None, ..extras })?;
        return encoded(data_type, &plain, extras.seeds).map_err(|error| (None, error));
    }
    match rows.dtype() {
        DType::Json => return decode_rows(data_type, &values_of(rows)),
        DType::Text | DType::Bytes => texts(data_type, rows),
        _ => elements(data_type, rows, extras),
    }
    .map_err(|error| (None, error))
}

/// Rows of fixed-size elements, in as many levels of lists as the type has.
fn elements(data_type: &DataType, rows: &Ragged, extras: Extras<'_>) -> Result<ArrayRef> {
    let mut nulls = nulls_of((0..rows.len()).map(|row| !rows.is_null(row)));
    let (mut levels, mut leaf) = (Vec::new(), data_type);
    // How many lists, or at last elements, each row has at this level.
    let mut counts = vec![1; rows.len()];
    while let Some((item, fixed)) = list_item(leaf) {
        let mut lengths = Vec::with_capacity(rows.len());
        for (row, count) in counts.iter_mut().enumerate() {
            let len = match fixed {
                Some(len @ 1..) => len,
                _ if rows.is_null(row) => 0,
                _ => rows.shape_of(row)[levels.len()] as usize,
            };
            lengths.resize(lengths.len() + *count, len);
            *count *= len;
        }
        levels.push((leaf, lengths, nulls.take()));
        leaf = item.data_type();
    }
    let size = rows.dtype().item_size().unwrap_or(1);
    let mut bytes = Cow::Borrowed(rows.bytes());
    if rows.has_nulls() {
        let mut filled = Vec::with_capacity(bytes.len());
        for (row, count) in rows.iter().zip(&counts) {
            let end = filled.len() + count * size;
            filled.extend_from_slice(row.bytes());
            filled.resize(end, 0);
        }
        bytes = filled.into();
    }
    let leaves = leaves(rows.dtype(), leaf, &bytes, nulls, extras)?;
    let mut levels = levels.into_iter().rev();
    levels.try_fold(leaves, |items, (of, lengths, nulls)| lists(of, &lengths, items, nulls))
}

fn leaves(
    dtype: DType,
    data_type: &DataType,
    bytes: &[u8],
    mut nulls: Option<NullBuffer>,
    extras: Extras<'_>,
) -> Result<ArrayRef> {
    let items = bytes.chunks_exact(dtype.item_size().unwrap_or(1));
    let len = items.len();
    let buffer = match dtype {
        DType::Bool => {
            return Ok(Arc::new(BooleanArray::new(
                bytes.iter().map(|&it| it != 0).collect(),
                nulls,
            )));
        }
        DType::FixedBytes(_) | DType::FixedText(_) | DType::Raw(_) => {
            let items = items.map(|item| unpadded(dtype, item)).collect::<Result<Vec<_>>>()?;
            let is_valid = |at| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
            let rows: Vec<_> = (0..len).map(|at| is_valid(at).then(|| &*items[at])).collect();
            return strings(data_type, &rows);
        }
        DType::BF16 => {
            items.map(|it| half::bf16::from_le_bytes(widened(it, false)).to_f32()).collect()
        }
        DType::DateTime(unit, multiple) | DType::TimeDelta(unit, multiple) => {
            let (own, tick) =
                (nanos_in(unit).unwrap_or(1), clock_of(data_type).map_or(1, |it| it.1));
            let factor = own * i128::from(multiple) / tick;
            let counts = items.map(|item| i64::from_le_bytes(widened(item, true)));
            let is_time = |count| count != i64::MIN || extras.keeps_least_time;
            let mut scaled = Vec::with_capacity(bytes.len());
            for count in counts.clone() {
                let count = if is_time(count) { i128::from(count) } else { 0 };
                (count.checked_mul(factor).and_then(|it| push_integer(it, data_type, &mut scaled)))
                    .ok_or_else(|| unsupported(format!("a time is beyond Arrow's {data_type}")))?;
            }
            nulls = NullBuffer::union(nulls.as_ref(), nulls_of(counts.map(is_time)).as_ref());
            Buffer::from_vec(scaled)
        }
        _ => Buffer::from(bytes),
    };
    checked(data_type, len, vec![buffer], &[], nulls)
}

/// A string of fixed width as NumPy reads it: without the zeros at its end.
fn unpadded(dtype: DType, item: &[u8]) -> Result<Cow<'_, [u8]>> {
    Ok(match dtype {
        DType::FixedBytes(_) => {
            item[..item.iter().rposition(|&it| it != 0).map_or(0, |at| at + 1)].into()
        }
        DType::FixedText(_) => {
            let chars = item
                .chunks_exact(4)
                .map(|it| char::from_u32(u32::from_le_bytes(widened(it, false))));
            let text: String = chars
                .collect::<Option<_>>()
                .ok_or_else(|| unsupported("it is not Unicode text"))?;
            text.trim_end_matches('\0').as_bytes().to_vec().into()
        }
        _ => item.into(),
    })
}
