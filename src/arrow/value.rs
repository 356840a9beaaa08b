//! The values that the text of a JSON column stands for.

use std::collections::BTreeMap;

use arrow_buffer::i256;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use serde_json::value::RawValue;

use super::access::widened;
use crate::array::{DAY_NANOS, DType, MAX_FIELD_DEPTH, SECOND_NANOS, TimeUnit, nanos_in};

/// Times count nanoseconds: since 1970, since midnight, or of a duration.
pub(super) enum Value {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    Uuid([u8; 16]),
    /// Its digits, and how many of them follow the point.
    Decimal(i256, i32),
    Date(i128),
    Time(i128),
    /// With its time zone.
    Moment(i128, Option<String>),
    Duration(i128),
    List(Vec<Value>),
    /// Its keys are text.
    Object(Vec<(Value, Value)>),
    Map(Vec<(Value, Value)>),
    /// Something that Arrow has no type for.
    Other,
}

impl Value {
    pub(super) fn parse(text: &[u8]) -> Self {
        serde_json::from_slice(text).ok().and_then(|raw| read(raw, 0)).unwrap_or(Self::Other)
    }
}

/// It works on raw text, because `serde_json`'s own values round large integers and sort keys.
fn read(raw: &RawValue, depth: usize) -> Option<Value> {
    let text = raw.get();
    Some(match text.as_bytes().first()? {
        _ if depth > MAX_FIELD_DEPTH => return None,
        b'n' => Value::Null,
        b't' | b'f' => Value::Bool(text == "true"),
        b'"' => Value::Text(serde_json::from_str(text).ok()?),
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            Value::List(items.into_iter().map(|item| read(item, depth + 1)).collect::<Option<_>>()?)
        }
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let mut members: Vec<_> = members.into_iter().collect();
            if let [(tag, inner)] = &members[..]
                && let Some(tag) = tag.strip_prefix('$')
            {
                return tagged(tag, inner, depth);
            }
            members.sort_by_key(|(_, value)| value.get().as_ptr());
            let member = |(key, value)| Some((Value::Text(key), read(value, depth + 1)?));
            Value::Object(members.into_iter().map(member).collect::<Option<_>>()?)
        }
        _ if text.contains(['.', 'e', 'E']) => Value::Float(text.parse().ok()?),
        _ => Value::Integer(text.parse().ok()?),
    })
}

fn tagged(tag: &str, inner: &RawValue, depth: usize) -> Option<Value> {
    let json = inner.get();
    let text = || serde_json::from_str::<String>(json).ok();
    Some(match tag {
        "bytes" => Value::Bytes(STANDARD.decode(text()?).ok()?),
        "uuid" => {
            Value::Uuid(u128::from_str_radix(&text()?.replace('-', ""), 16).ok()?.to_be_bytes())
        }
        "float" => Value::Float(text()?.parse().ok()?),
        "decimal" => decimal(&text()?)?,
        "date" => Value::Date(since_1970(text()?.parse::<NaiveDate>().ok()?.into())),
        "time" => Value::Time(since_midnight(text()?.parse().ok()?)),
        "datetime" => moment(&text()?)?,
        "timedelta" => {
            let [days, seconds, micros] =
                serde_json::from_str::<[i64; 3]>(json).ok()?.map(i128::from);
            Value::Duration(days * DAY_NANOS + seconds * SECOND_NANOS + micros * 1000)
        }
        "datetime64" | "timedelta64" => {
            let (count, unit): (i64, String) = serde_json::from_str(json).ok()?;
            let unit = unit.parse().ok()?;
            let nanos = i128::from(count) * nanos_in(unit)?;
            match unit {
                _ if tag == "timedelta64" => Value::Duration(nanos),
                TimeUnit::Day | TimeUnit::Week => Value::Date(nanos),
                _ => Value::Moment(nanos, None),
            }
        }
        "tuple" => read(inner, depth)?,
        "map" => {
            let pairs: Vec<[&RawValue; 2]> = serde_json::from_str(json).ok()?;
            let pair =
                |[key, value]: [_; 2]| Some((read(key, depth + 1)?, read(value, depth + 1)?));
            Value::Map(pairs.into_iter().map(pair).collect::<Option<_>>()?)
        }
        "array" => {
            let (dtype, shape, data): (String, Vec<usize>, String) =
                serde_json::from_str(json).ok()?;
            let bytes = STANDARD.decode(data).ok()?;
            let cells =
                shape.iter().try_fold(1, |cells: usize, &len| cells.checked_mul(len.max(1)))?;
            // An empty array may have any number of empty rows.
            (depth + shape.len() <= MAX_FIELD_DEPTH && cells <= bytes.len().max(1 << 16))
                .then_some(())?;
            array(dtype.parse().ok()?, &shape, &bytes)?
        }
        _ => return None,
    })
}

fn decimal(text: &str) -> Option<Value> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
    Some(Value::Decimal(format!("{whole}{fraction}").parse().ok()?, scale))
}

fn moment(text: &str) -> Option<Value> {
    let (time, zone) =
        text.split_once('[').map_or((text, None), |(time, rest)| (time, rest.strip_suffix(']')));
    let Ok(at) = DateTime::parse_from_rfc3339(time) else {
        return Some(Value::Moment(since_1970(time.parse().ok()?), None));
    };
    let offset =
        if at.offset().local_minus_utc() == 0 { "UTC".into() } else { at.offset().to_string() };
    Some(Value::Moment(since_1970(at.naive_utc()), Some(zone.map_or(offset, Into::into))))
}

fn since_1970(at: NaiveDateTime) -> i128 {
    i128::from(at.and_utc().timestamp()) * SECOND_NANOS + i128::from(at.nanosecond())
}

fn since_midnight(at: NaiveTime) -> i128 {
    i128::from(at.num_seconds_from_midnight()) * SECOND_NANOS + i128::from(at.nanosecond())
}

/// An array of numbers as nested lists.
fn array(dtype: DType, shape: &[usize], bytes: &[u8]) -> Option<Value> {
    use DType as D;
    if let Some((&len, rest)) = shape.split_first() {
        let size = bytes.len().checked_div(len).unwrap_or(0);
        let rows = (0..len).map(|row| array(dtype, rest, &bytes[row * size..][..size]));
        return rows.collect::<Option<_>>().map(Value::List);
    }
    Some(match dtype {
        _ if dtype.item_size() != Some(bytes.len()) => return None,
        D::Bool => Value::Bool(bytes[0] != 0),
        D::I8 | D::I16 | D::I32 | D::I64 => {
            Value::Integer(i128::from_le_bytes(widened(bytes, true)))
        }
        D::U8 | D::U16 | D::U32 | D::U64 => {
            Value::Integer(i128::from_le_bytes(widened(bytes, false)))
        }
        D::F16 => Value::Float(half::f16::from_le_bytes(widened(bytes, false)).into()),
        D::F32 => Value::Float(f32::from_le_bytes(widened(bytes, false)).into()),
        D::F64 => Value::Float(f64::from_le_bytes(widened(bytes, false))),
        _ => return None,
    })
}
