//! Makes Arrow arrays from their parts. An array that outgrows its type is `TooLarge`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::GenericBinaryBuilder;
use arrow_array::{
    Array, ArrayRef, BinaryViewArray, FixedSizeBinaryArray, FixedSizeListArray, GenericBinaryArray,
    LargeStringArray, OffsetSizeTrait, StringArray, make_array,
};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use arrow_schema::{DataType, Field};

use super::access::widened;
use super::encode::Encoder;
use super::layout::{children, invalid, unsupported};
use crate::{Error, ErrorKind, Result};

pub(super) fn nulls_of(valid: impl Iterator<Item = bool>) -> Option<NullBuffer> {
    Some(valid.collect::<NullBuffer>()).filter(|nulls| nulls.null_count() > 0)
}

fn too_large(data_type: &DataType) -> Error {
    Error::new(ErrorKind::TooLarge, format!("it is too large for Arrow's {data_type}"))
}

/// Any array, once Arrow has checked its parts.
pub(super) fn checked(
    data_type: &DataType,
    len: usize,
    buffers: Vec<Buffer>,
    inner: &[ArrayRef],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(len).buffers(buffers).nulls(nulls);
    let data = data.child_data(inner.iter().map(Array::to_data).collect()).align_buffers(true);
    data.build().map(make_array).map_err(invalid)
}

/// Appends `number` as an element of `data_type`, if it fits.
pub(super) fn push_integer(number: i128, data_type: &DataType, out: &mut Vec<u8>) -> Option<()> {
    let bytes = &number.to_le_bytes()[..data_type.primitive_width()?];
    let is_kept = widened(bytes, !data_type.is_unsigned_integer()) == number.to_le_bytes();
    is_kept.then(|| out.extend_from_slice(bytes))
}

fn integers(
    of: &DataType,
    whole: &DataType,
    numbers: impl Iterator<Item = usize>,
) -> Result<Buffer> {
    let mut bytes = Vec::new();
    for number in numbers {
        push_integer(number as i128, of, &mut bytes).ok_or_else(|| too_large(whole))?;
    }
    Ok(Buffer::from_vec(bytes))
}

/// An array of any type of text or bytes.
pub(super) fn strings(data_type: &DataType, rows: &[Option<&[u8]>]) -> Result<ArrayRef> {
    use DataType as T;
    fn binary<O: OffsetSizeTrait>(rows: &[Option<&[u8]>], bytes: usize) -> GenericBinaryArray<O> {
        let mut builder = GenericBinaryBuilder::with_capacity(rows.len(), bytes);
        builder.extend(rows.iter().copied());
        builder.finish()
    }
    let bytes: usize = rows.iter().flatten().map(|row| row.len()).sum();
    if !matches!(data_type, T::LargeUtf8 | T::LargeBinary) && i32::try_from(bytes).is_err() {
        return Err(too_large(data_type));
    }
    let views = || rows.iter().copied().collect::<BinaryViewArray>();
    Ok(match data_type {
        T::Binary => Arc::new(binary::<i32>(rows, bytes)),
        T::LargeBinary => Arc::new(binary::<i64>(rows, bytes)),
        T::BinaryView => Arc::new(views()),
        T::Utf8 => Arc::new(StringArray::try_from_binary(binary(rows, bytes)).map_err(invalid)?),
        T::LargeUtf8 => {
            Arc::new(LargeStringArray::try_from_binary(binary(rows, bytes)).map_err(invalid)?)
        }
        T::Utf8View => Arc::new(views().to_string_view().map_err(invalid)?),
        T::FixedSizeBinary(len) => {
            let rows = rows.iter().copied();
            Arc::new(
                FixedSizeBinaryArray::try_from_sparse_iter_with_size(rows, *len)
                    .map_err(invalid)?,
            )
        }
        other => return Err(unsupported(format!("{other} holds no text or bytes"))),
    })
}

/// An array of any type of list, or a map. A null in a fixed list takes its share of `items`.
pub(super) fn lists(
    data_type: &DataType,
    lengths: &[usize],
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    use DataType as T;
    if let T::FixedSizeList(item, len) = data_type {
        if lengths.iter().any(|&own| i32::try_from(own) != Ok(*len)) {
            return Err(unsupported(format!("a list does not have {len} items")));
        }
        let lists = FixedSizeListArray::try_new_with_length(
            item.clone(),
            *len,
            items,
            nulls,
            lengths.len(),
        );
        return Ok(Arc::new(lists.map_err(invalid)?));
    }
    let is_large = matches!(data_type, T::LargeList(_) | T::LargeListView(_));
    let offset = if is_large { T::Int64 } else { T::Int32 };
    let ends = lengths.iter().scan(0, |end, len| {
        *end += len;
        Some(*end)
    });
    let mut buffers = vec![integers(&offset, data_type, [0].into_iter().chain(ends))?];
    if matches!(data_type, T::ListView(_) | T::LargeListView(_)) {
        buffers.push(integers(&offset, data_type, lengths.iter().copied())?);
    }
    checked(data_type, lengths.len(), buffers, &[items], nulls)
}

/// `plain` as a dictionary or as runs. A dictionary starts with `seeds`, if its keys leave room.
pub(super) fn encoded(
    data_type: &DataType,
    plain: &ArrayRef,
    seeds: Option<&ArrayRef>,
) -> Result<ArrayRef> {
    let sources: Vec<_> = seeds.into_iter().chain([plain]).collect();
    let data: Vec<_> = sources.iter().map(Array::to_data).collect();
    let mut values = MutableArrayData::new(data.iter().collect(), false, 0);
    let (mut known, mut keys, mut text) = (HashMap::new(), Vec::new(), Vec::new());
    let is_dictionary = matches!(data_type, DataType::Dictionary(..));
    for (source, array) in sources.iter().enumerate() {
        let encoder = Encoder::new(&Field::new("", array.data_type().clone(), true), array)?;
        keys.clear();
        for index in 0..array.len() {
            text.clear();
            encoder.write(index, &mut text)?;
            keys.push(match known.get(&text) {
                Some(&key) => Some(key),
                None if is_dictionary && text == b"null" => None,
                None => {
                    if !is_dictionary {
                        known.clear();
                    }
                    known.insert(text.clone(), values.len());
                    values.try_extend(source, index, index + 1).map_err(invalid)?;
                    Some(values.len() - 1)
                }
            });
        }
    }
    let values = make_array(values.freeze());
    if let DataType::Dictionary(key, _) = data_type {
        return match integers(key, data_type, keys.iter().map(|key| key.unwrap_or(0))) {
            Err(_) if seeds.is_some() => encoded(data_type, plain, None),
            bytes => {
                let nulls = nulls_of(keys.iter().map(Option::is_some));
                checked(data_type, keys.len(), vec![bytes?], &[values], nulls)
            }
        };
    }
    let end = children(data_type)[0].data_type().clone();
    let ends = (1..=keys.len()).filter(|&end| keys.get(end) != keys.get(end - 1));
    let ends = checked(&end, values.len(), vec![integers(&end, data_type, ends)?], &[], None)?;
    checked(data_type, keys.len(), Vec::new(), &[ends, values], None)
}

/// The type that a dictionary or runs refer to.
pub(super) fn encoded_type(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::Dictionary(_, values) => Some(values),
        DataType::RunEndEncoded(_, values) => Some(values.data_type()),
        _ => None,
    }
}
