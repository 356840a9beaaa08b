//! JSON values as an Arrow array of a given type. A value goes in exactly, or is refused.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, NullArray, StructArray};
use arrow_buffer::{Buffer, i256};
use arrow_schema::{DataType, Fields, IntervalUnit, UnionFields, UnionMode};

use super::access::widened;
use super::assemble::{checked, encoded, encoded_type, lists, nulls_of, push_integer, strings};
use super::layout::{children, clock_of, invalid, list_item};
use super::value::Value;
use crate::{Error, ErrorKind, Result};

fn misfit(data_type: &DataType) -> Error {
    Error::new(
        ErrorKind::TypeMismatch,
        format!("Arrow's {data_type} cannot hold the value exactly"),
    )
}

/// As [`decode`]. A refusal comes with the first value that is refused by itself, if there is one.
pub(super) fn decode_rows(
    data_type: &DataType,
    rows: &[Value],
) -> Result<ArrayRef, (Option<usize>, Error)> {
    decode(data_type, &rows.iter().collect::<Vec<_>>())
        .map_err(|error| (rows.iter().position(|row| decode(data_type, &[row]).is_err()), error))
}

fn decode(data_type: &DataType, values: &[&Value]) -> Result<ArrayRef> {
    use DataType as T;
    let nulls = nulls_of(values.iter().map(|value| !matches!(value, Value::Null)));
    let misfit = || misfit(data_type);
    if let Some(inner) = encoded_type(data_type) {
        return encoded(data_type, &decode(inner, values)?, None);
    }
    if let Some((item, fixed)) = list_item(data_type) {
        let (mut lengths, mut items) = (Vec::with_capacity(values.len()), Vec::new());
        for value in values {
            let start = items.len();
            match value {
                Value::List(list) => items.extend(list),
                Value::Null => items.resize(start + fixed.unwrap_or(0), &Value::Null),
                _ => return Err(misfit()),
            }
            lengths.push(items.len() - start);
        }
        return lists(data_type, &lengths, decode(item.data_type(), &items)?, nulls);
    }
    match data_type {
        T::Null if values.iter().all(|value| matches!(value, Value::Null)) => {
            Ok(Arc::new(NullArray::new(values.len())))
        }
        T::Null => Err(misfit()),
        T::Boolean => {
            let flags =
                each(
                    values,
                    |value| if let Value::Bool(flag) = value { Some(*flag) } else { None },
                );
            Ok(Arc::new(BooleanArray::from(flags.ok_or_else(misfit)?)))
        }
        T::Struct(fields) => {
            let columns = by_field(fields, values).ok_or_else(misfit)?;
            let arrays =
                fields.iter().zip(&columns).map(|(field, it)| decode(field.data_type(), it));
            let arrays = arrays.collect::<Result<_>>()?;
            let array =
                StructArray::try_new_with_length(fields.clone(), arrays, nulls, values.len());
            Ok(Arc::new(array.map_err(invalid)?))
        }
        T::Map(entries, _) => {
            let maps = each(values, pairs_of).ok_or_else(misfit)?;
            let lengths: Vec<_> = maps.iter().map(|pairs| pairs.map_or(0, <[_]>::len)).collect();
            let (keys, items): (Vec<_>, Vec<_>) =
                maps.into_iter().flatten().flatten().map(|(key, item)| (key, item)).unzip();
            let fields = children(entries.data_type());
            let arrays =
                fields.iter().zip([keys, items]).map(|(field, it)| decode(field.data_type(), &it));
            let arrays = arrays.collect::<Result<_>>()?;
            let entries = StructArray::try_new(fields.into(), arrays, None).map_err(invalid)?;
            lists(data_type, &lengths, Arc::new(entries), nulls)
        }
        T::Union(fields, mode) => union(data_type, fields, *mode, values),
        _ if data_type.is_primitive() => {
            let (width, mut bytes) = (data_type.primitive_width().unwrap_or(0), Vec::new());
            for value in values {
                match value {
                    Value::Null => bytes.resize(bytes.len() + width, 0),
                    _ => push_fixed(data_type, value, &mut bytes).ok_or_else(misfit)?,
                }
            }
            checked(data_type, values.len(), vec![Buffer::from_vec(bytes)], &[], nulls)
        }
        _ => {
            let is_text = matches!(data_type, T::Utf8 | T::LargeUtf8 | T::Utf8View);
            let rows = each(values, |value| match value {
                Value::Text(text) if is_text => Some(text.as_bytes()),
                Value::Bytes(bytes) if !is_text => Some(bytes),
                Value::Uuid(bytes) if !is_text => Some(bytes),
                _ => None,
            });
            strings(data_type, &rows.ok_or_else(misfit)?)
        }
    }
}

/// What `take` makes of each value that is not null, unless it refuses one.
fn each<'a, T>(
    values: &[&'a Value],
    take: impl Fn(&'a Value) -> Option<T>,
) -> Option<Vec<Option<T>>> {
    let one = |value: &&'a Value| {
        if matches!(value, Value::Null) { Some(None) } else { take(value).map(Some) }
    };
    values.iter().map(one).collect()
}

fn pairs_of(value: &Value) -> Option<&[(Value, Value)]> {
    match value {
        Value::Object(pairs) | Value::Map(pairs) => Some(pairs),
        _ => None,
    }
}

/// The members of objects, field by field. An absent one is null.
fn by_field<'a>(fields: &Fields, values: &[&'a Value]) -> Option<Vec<Vec<&'a Value>>> {
    let mut columns = vec![vec![&Value::Null; values.len()]; fields.len()];
    for (row, members) in each(values, pairs_of)?.into_iter().enumerate() {
        for (nth, (key, value)) in members.into_iter().flatten().enumerate() {
            let Value::Text(name) = key else { return None };
            let is_in_place = fields.get(nth).is_some_and(|field| field.name() == name);
            columns[if is_in_place { nth } else { fields.find(name)?.0 }][row] = value;
        }
    }
    Some(columns)
}

/// Each value goes to the first member that holds it, and to one of its own kind of number if it can.
fn union(
    data_type: &DataType,
    fields: &UnionFields,
    mode: UnionMode,
    values: &[&Value],
) -> Result<ArrayRef> {
    let (mut ids, mut offsets) = (Vec::new(), Vec::new());
    let mut members: Vec<_> =
        fields.iter().map(|(id, field)| (id, field.data_type(), Vec::new())).collect();
    for &value in values {
        let holding = members.iter().filter(|(_, of, _)| decode(of, &[value]).is_ok());
        let chosen =
            holding.min_by_key(|(_, of, _)| of.is_floating() != matches!(value, Value::Float(_)));
        let chosen = chosen.ok_or_else(|| misfit(data_type))?.0;
        ids.push(chosen);
        for (id, _, own) in &mut members {
            if *id == chosen {
                offsets.push(i32::try_from(own.len()).map_err(|_| misfit(data_type))?);
                own.push(value);
            } else if mode == UnionMode::Sparse {
                own.push(&Value::Null);
            }
        }
    }
    let arrays = members.iter().map(|(_, of, own)| decode(of, own)).collect::<Result<Vec<_>>>()?;
    let mut buffers = vec![Buffer::from_vec(ids)];
    buffers.extend((mode == UnionMode::Dense).then(|| Buffer::from_vec(offsets)));
    checked(data_type, values.len(), buffers, &arrays, None)
}

#[expect(clippy::cast_precision_loss, clippy::float_cmp, reason = "it tests for any loss")]
fn push_fixed(data_type: &DataType, value: &Value, out: &mut Vec<u8>) -> Option<()> {
    use DataType as T;
    match (data_type, value) {
        (T::Float16 | T::Float32 | T::Float64, Value::Integer(number)) => {
            (*number as f64 as i128 == *number).then_some(())?;
            push_fixed(data_type, &Value::Float(*number as f64), out)
        }
        (T::Float16 | T::Float32 | T::Float64, &Value::Float(number)) => {
            let (half, single) = (half::f16::from_f64(number), number as f32);
            let (kept, bytes): (f64, &[u8]) = match data_type {
                T::Float16 => (half.into(), &half.to_le_bytes()),
                T::Float32 => (single.into(), &single.to_le_bytes()),
                _ => (number, &number.to_le_bytes()),
            };
            (kept == number || number.is_nan()).then(|| out.extend_from_slice(bytes))
        }
        (_, Value::Integer(number))
            if data_type.is_integer() || *data_type == T::Interval(IntervalUnit::YearMonth) =>
        {
            push_integer(*number, data_type, out)
        }
        (
            T::Decimal32(precision, scale)
            | T::Decimal64(precision, scale)
            | T::Decimal128(precision, scale)
            | T::Decimal256(precision, scale),
            Value::Decimal(digits, own),
        ) => {
            let shift = i32::from(*scale).checked_sub(*own)?;
            let factor = i256::from_i128(10).checked_pow(shift.unsigned_abs())?;
            let digits = match shift {
                0.. => digits.checked_mul(factor)?,
                _ => digits.checked_div_rem(factor).filter(|it| it.1 == i256::ZERO)?.0,
            };
            let bytes = &digits.to_le_bytes()[..data_type.primitive_width()?];
            let fits = arrow_data::decimal::is_validate_decimal256_precision(digits, *precision);
            (fits && widened(bytes, true) == digits.to_le_bytes())
                .then(|| out.extend_from_slice(bytes))
        }
        (T::Interval(unit), Value::List(parts)) => {
            let types: &[DataType] = match unit {
                IntervalUnit::YearMonth => &[T::Int32],
                IntervalUnit::DayTime => &[T::Int32, T::Int32],
                IntervalUnit::MonthDayNano => &[T::Int32, T::Int32, T::Int64],
            };
            (parts.len() == types.len()).then_some(())?;
            types.iter().zip(parts).try_for_each(|(of, part)| push_fixed(of, part, out))
        }
        (T::Date32 | T::Date64, Value::Date(nanos) | Value::Moment(nanos, None))
        | (T::Timestamp(..), Value::Moment(nanos, None))
        | (T::Timestamp(_, Some(_)), Value::Moment(nanos, _))
        | (T::Time32(_) | T::Time64(_), Value::Time(nanos) | Value::Duration(nanos))
        | (T::Duration(_), Value::Duration(nanos)) => {
            let (_, tick) = clock_of(data_type).filter(|(_, tick)| nanos % tick == 0)?;
            push_integer(nanos / tick, data_type, out)
        }
        _ => None,
    }
}
