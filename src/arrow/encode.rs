//! Arrow values as the text of a JSON column. What JSON lacks is an object with one key, which
//! starts with `$`.

use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::i256;
use arrow_schema::{DataType, Field, Fields, IntervalUnit};
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Datelike, FixedOffset, Timelike};

use super::access::{Fixed, as_lists, indirection, string_at, widened};
use super::layout::{children, clock_of, is_uuid, plain, unsupported};
use crate::array::{DAY_NANOS, SECOND_NANOS, TimeUnit};
use crate::{Error, ErrorKind, Result};

/// The most JSON text that one row may become.
pub(super) const MAX_JSON_BYTES: usize = 256 << 20;

type Text = Vec<u8>;
type Writer = Box<dyn Fn(usize, &mut Text) -> Result<()>>;

macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        // Writing to a vector cannot fail.
        let _ = write!($out, $($format)*);
    }};
}

/// Writes the elements of one array.
pub(super) struct Encoder {
    array: ArrayRef,
    writer: Writer,
}

impl Encoder {
    /// `field` says whether the array is of an extension type.
    pub(super) fn new(field: &Field, array: &ArrayRef) -> Result<Self> {
        Ok(Self { array: array.clone(), writer: writer(field, array.clone())? })
    }

    /// It fails once `out` is longer than [`MAX_JSON_BYTES`].
    pub(super) fn write(&self, index: usize, out: &mut Text) -> Result<()> {
        if self.array.is_null(index) {
            out.extend(b"null");
        } else {
            (self.writer)(index, out)?;
        }
        if out.len() > MAX_JSON_BYTES {
            let message = format!("a value may take at most {} MiB as JSON", MAX_JSON_BYTES >> 20);
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(())
    }

    pub(super) fn write_list(&self, items: Range<usize>, out: &mut Text) -> Result<()> {
        sequence(b"[", items, b"]", out, |index, out| self.write(index, out))
    }
}

fn sequence(
    open: &[u8],
    items: Range<usize>,
    close: &[u8],
    out: &mut Text,
    write: impl Fn(usize, &mut Text) -> Result<()>,
) -> Result<()> {
    out.extend(open);
    for index in items.clone() {
        out.extend((index > items.start).then_some(b','));
        write(index, out)?;
    }
    out.extend(close);
    Ok(())
}

fn writer(field: &Field, array: ArrayRef) -> Result<Writer> {
    if let Some((values, lookup)) = indirection(&array) {
        let values = Encoder::new(field, &values)?;
        return Ok(Box::new(move |index, out| values.write(lookup(index), out)));
    }
    let inner = children(plain(array.data_type()));
    if let Some(lists) = as_lists(&array) {
        let items = Encoder::new(&inner[0], lists.values())?;
        return Ok(Box::new(move |index, out| {
            items.write_list(as_lists(&array).map_or(0..0, |it| it.element_range(index)), out)
        }));
    }
    Ok(match array.data_type() {
        DataType::Struct(fields) => struct_writer(fields, array.as_struct().columns())?,
        DataType::Map(..) => {
            let (map, pair) = (array.as_map().clone(), children(inner[0].data_type()));
            let pair = [Encoder::new(&pair[0], map.keys())?, Encoder::new(&pair[1], map.values())?];
            Box::new(move |index, out| {
                let offset = |at: usize| usize::try_from(map.value_offsets()[at]).unwrap_or(0);
                sequence(b"{\"$map\":[", offset(index)..offset(index + 1), b"]}", out, |at, out| {
                    sequence(b"[", 0..2, b"]", out, |side, out| pair[side].write(at, out))
                })
            })
        }
        DataType::Union(fields, _) => {
            let union = array.as_union().clone();
            let members =
                fields.iter().map(|(id, field)| Ok((id, Encoder::new(field, union.child(id))?)));
            let members: std::collections::HashMap<_, _> = members.collect::<Result<_>>()?;
            Box::new(move |index, out| {
                members[&union.type_id(index)].write(union.value_offset(index), out)
            })
        }
        _ => {
            let write = scalar_writer(is_uuid(field), array);
            Box::new(move |index, out| {
                write(index, out);
                Ok(())
            })
        }
    })
}

fn struct_writer(fields: &Fields, columns: &[ArrayRef]) -> Result<Writer> {
    let mut names = std::collections::HashSet::new();
    if let Some(twice) = fields.iter().find(|field| !names.insert(field.name())) {
        return Err(unsupported(format!("two fields have the name {:?}", twice.name())));
    }
    let looks_tagged = matches!(&fields[..], [only] if only.name().starts_with('$'));
    let members = fields.iter().zip(columns).map(|(field, column)| {
        let name = serde_json::Value::from(field.name().as_str());
        let key = format!("{name}{}", if looks_tagged { ',' } else { ':' });
        Ok((key, Encoder::new(field, column)?))
    });
    let members = members.collect::<Result<Vec<_>>>()?;
    let (open, close) = if looks_tagged { ("{\"$map\":[[", "]]}") } else { ("{", "}") };
    Ok(Box::new(move |index, out| {
        sequence(open.as_bytes(), 0..members.len(), close.as_bytes(), out, |at, out| {
            out.extend(members[at].0.as_bytes());
            members[at].1.write(index, out)
        })
    }))
}

type ScalarWriter = Box<dyn Fn(usize, &mut Text)>;

fn scalar_writer(is_uuid: bool, array: ArrayRef) -> ScalarWriter {
    use DataType as T;
    match array.data_type().clone() {
        T::Null => Box::new(|_, out| out.extend(b"null")),
        T::Boolean => Box::new(move |index, out| put!(out, "{}", array.as_boolean().value(index))),
        T::Utf8 | T::LargeUtf8 | T::Utf8View => Box::new(move |index, out| {
            let text = match array.as_string_opt::<i32>() {
                Some(strings) => strings.value(index).into(),
                None => String::from_utf8_lossy(string_at(&array, index)),
            };
            let _ = serde_json::to_writer(out, &*text);
        }),
        _ if is_uuid => Box::new(move |index, out| {
            out.extend(b"{\"$uuid\":\"");
            for (at, byte) in string_at(&array, index).iter().enumerate() {
                put!(out, "{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" });
            }
            out.extend(b"\"}");
        }),
        other if !other.is_primitive() => Box::new(move |index, out| {
            put!(
                out,
                "{{\"$bytes\":\"{}\"}}",
                Base64Display::new(string_at(&array, index), &STANDARD)
            );
        }),
        other => {
            let fixed = Fixed::of(&array);
            Box::new(move |index, out| write_fixed(&other, &fixed, index, out))
        }
    }
}

fn write_fixed(data_type: &DataType, fixed: &Fixed, index: usize, out: &mut Text) {
    use DataType as T;
    let bytes = fixed.at(index);
    let part = |range: Range<usize>| i64::from_le_bytes(widened(&bytes[range], true));
    match *data_type {
        T::Float16 => write_float(half::f16::from_le_bytes(widened(bytes, false)).into(), out),
        T::Float32 => write_float(f32::from_le_bytes(widened(bytes, false)).into(), out),
        T::Float64 => write_float(f64::from_le_bytes(widened(bytes, false)), out),
        T::Decimal32(_, scale)
        | T::Decimal64(_, scale)
        | T::Decimal128(_, scale)
        | T::Decimal256(_, scale) => {
            let digits = i256::from_le_bytes(widened(bytes, true));
            put!(
                out,
                "{{\"$decimal\":\"{}\"}}",
                arrow_data::decimal::format_decimal(digits, scale)
            );
        }
        T::Interval(IntervalUnit::DayTime) => {
            put!(out, "{{\"$tuple\":[{},{}]}}", part(0..4), part(4..8));
        }
        T::Interval(IntervalUnit::MonthDayNano) => {
            put!(out, "{{\"$tuple\":[{},{},{}]}}", part(0..4), part(4..8), part(8..16));
        }
        _ => match clock_of(data_type) {
            Some(clock) => write_time(data_type, fixed.integer(index), clock, out),
            None => drop(serde_json::to_writer(out, &fixed.integer(index))),
        },
    }
}

fn write_float(value: f64, out: &mut Text) {
    match value {
        f64::INFINITY => out.extend(br#"{"$float":"Infinity"}"#),
        f64::NEG_INFINITY => out.extend(br#"{"$float":"-Infinity"}"#),
        _ if value.is_nan() => out.extend(br#"{"$float":"NaN"}"#),
        _ => drop(serde_json::to_writer(out, &value)),
    }
}

/// As a type of Python's `datetime` where that holds the value, and else as one of NumPy's.
fn write_time(data_type: &DataType, count: i128, (unit, tick): (TimeUnit, i128), out: &mut Text) {
    use DataType as T;
    let nanos = count * tick;
    let (days, within) = (nanos.div_euclid(DAY_NANOS), nanos.rem_euclid(DAY_NANOS));
    let moment = i64::try_from(nanos / 1000).ok().filter(|_| nanos % 1000 == 0);
    let moment = moment.and_then(DateTime::from_timestamp_micros);
    // A time zone may move a moment by a day, which must not take it out of these years.
    let margin = matches!(data_type, T::Timestamp(_, Some(_)));
    let moment = moment.filter(|it| (1..=9999).contains(&it.year()));
    let moment =
        moment.filter(|it| !(margin && matches!((it.year(), it.ordinal()), (1, 1) | (9999, 365))));
    let time = |at: chrono::NaiveTime| {
        format!(
            "{:02}:{:02}:{:02}.{:06}",
            at.hour(),
            at.minute(),
            at.second(),
            at.nanosecond() / 1000
        )
    };
    match (data_type, moment) {
        (T::Date32 | T::Date64, Some(at)) if within == 0 => {
            put!(out, "{{\"$date\":\"{}\"}}", at.date_naive());
        }
        (T::Time32(_) | T::Time64(_), Some(at)) if days == 0 => {
            put!(out, "{{\"$time\":\"{}\"}}", time(at.time()));
        }
        (T::Timestamp(_, zone), Some(at)) => {
            let offset = zone.as_ref().and_then(|zone| zone.parse::<FixedOffset>().ok());
            let local =
                offset.map_or(at.naive_utc(), |offset| at.with_timezone(&offset).naive_local());
            let suffix = match (offset, zone.as_deref()) {
                (Some(offset), _) => offset.to_string(),
                (None, Some("UTC")) => "+00:00".into(),
                (None, Some(zone)) => format!("+00:00[{zone}]"),
                (None, None) => String::new(),
            };
            let text = format!("{}T{}{suffix}", local.date(), time(local.time()));
            put!(out, "{{\"$datetime\":{}}}", serde_json::Value::from(text));
        }
        (T::Duration(_), _) if nanos % 1000 == 0 && days.abs() < 1_000_000_000 => {
            let (seconds, micros) = (within / SECOND_NANOS, within % SECOND_NANOS / 1000);
            put!(out, "{{\"$timedelta\":[{days},{seconds},{micros}]}}");
        }
        (T::Date32 | T::Date64 | T::Timestamp(..), _) => {
            put!(out, "{{\"$datetime64\":[{count},\"{unit}\"]}}");
        }
        _ => put!(out, "{{\"$timedelta64\":[{count},\"{unit}\"]}}"),
    }
}
