//! Reads Arrow arrays by the shape of their buffers, so that one piece of code serves many types.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListLikeArray, make_array};
use arrow_buffer::Buffer;
use arrow_schema::DataType;

/// The elements of an array of numbers, times or decimals.
pub(super) struct Fixed {
    pub(super) bytes: Buffer,
    width: usize,
    is_signed: bool,
}

impl Fixed {
    pub(super) fn of(array: &dyn Array) -> Self {
        let (data, width) = (array.to_data(), array.data_type().primitive_width().unwrap_or(0));
        let bytes = data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
        Self { bytes, width, is_signed: !array.data_type().is_unsigned_integer() }
    }

    pub(super) fn at(&self, index: usize) -> &[u8] {
        &self.bytes[index * self.width..][..self.width]
    }

    pub(super) fn integer(&self, index: usize) -> i128 {
        i128::from_le_bytes(widened(self.at(index), self.is_signed))
    }
}

/// A little-endian integer in more bytes.
pub(super) fn widened<const N: usize>(bytes: &[u8], is_signed: bool) -> [u8; N] {
    let is_negative = is_signed && bytes.last().is_some_and(|byte| byte & 0x80 != 0);
    let mut wide = [if is_negative { 0xff } else { 0 }; N];
    wide[..bytes.len()].copy_from_slice(bytes);
    wide
}

/// One element of an array of text or bytes.
pub(super) fn string_at(array: &dyn Array, index: usize) -> &[u8] {
    match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().value(index).as_bytes(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(index).as_bytes(),
        DataType::Utf8View => array.as_string_view().value(index).as_bytes(),
        DataType::Binary => array.as_binary::<i32>().value(index),
        DataType::LargeBinary => array.as_binary::<i64>().value(index),
        DataType::BinaryView => array.as_binary_view().value(index),
        _ => array.as_fixed_size_binary().value(index),
    }
}

pub(super) fn as_lists(array: &dyn Array) -> Option<&dyn ListLikeArray> {
    Some(match array.data_type() {
        DataType::List(_) => array.as_list::<i32>(),
        DataType::LargeList(_) => array.as_list::<i64>(),
        DataType::ListView(_) => array.as_list_view::<i32>(),
        DataType::LargeListView(_) => array.as_list_view::<i64>(),
        DataType::FixedSizeList(..) => array.as_fixed_size_list(),
        _ => return None,
    })
}

pub(super) fn has_nulls_in(array: &dyn Array, range: &Range<usize>) -> bool {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    nulls.is_some_and(|nulls| nulls.slice(range.start, range.len()).null_count() > 0)
}

/// Finds the position of an element among the values that it refers to.
pub(super) type Lookup = Box<dyn Fn(usize) -> usize>;

/// The values of a dictionary or of runs.
pub(super) fn indirection(array: &dyn Array) -> Option<(ArrayRef, Lookup)> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        let keys = Fixed::of(dictionary.keys());
        let lookup = move |index| usize::try_from(keys.integer(index)).unwrap_or(usize::MAX);
        return Some((dictionary.values().clone(), Box::new(lookup)));
    }
    let (values, data) = (array.as_any_ree_opt()?.values().clone(), array.to_data());
    let (ends, offset) = (Fixed::of(&make_array(data.child_data()[0].clone())), data.offset());
    let count = ends.bytes.len() / ends.width;
    let lookup = move |index: usize| {
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = usize::midpoint(low, high);
            if ends.integer(middle) <= (offset + index) as i128 {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    };
    Some((values, Box::new(lookup)))
}

/// The array behind any dictionaries and runs, and where each row lies in it, unless it is null.
/// `mask` says which rows are null because a struct around them is.
pub(super) fn resolve(array: &ArrayRef, mask: &[bool]) -> (ArrayRef, Vec<Option<usize>>) {
    let mut array = array.clone();
    let mut picks: Vec<_> =
        (0..array.len()).map(|row| (mask.get(row) != Some(&true)).then_some(row)).collect();
    loop {
        if array.null_count() > 0 {
            picks = picks.into_iter().map(|pick| pick.filter(|&at| array.is_valid(at))).collect();
        }
        let Some((values, lookup)) = indirection(&array) else { return (array, picks) };
        picks = picks.into_iter().map(|pick| pick.map(&lookup)).collect();
        array = values;
    }
}
