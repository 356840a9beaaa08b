//! Zarr's data types and fill values, to and from an array's dtype and fill bytes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use half::{bf16, f16};
use serde_json::{Value, json};

use super::errors::{invalid, unsupported};
use super::members::named;
use crate::Result;
use crate::array::DType;

/// The types that Zarr 3 and this crate call by the same name.
const NUMBERS: [DType; 15] = {
    use DType::{
        BF16, Bool, Complex64, Complex128, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64,
    };
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, Complex64, Complex128]
};
const NOT_A_TIME: i64 = i64::MIN;

pub(super) fn parse_data_type(data_type: &Value) -> Result<DType> {
    let (name, configuration) = named("data_type", data_type)?;
    let positive = |member: &str, unit: u64| {
        let number = configuration[member].as_u64().filter(|n| *n > 0 && n.is_multiple_of(unit));
        number
            .and_then(|n| u32::try_from(n / unit).ok())
            .ok_or_else(|| invalid("data_type", data_type))
    };
    let unit = || {
        let unit = configuration["unit"].as_str().map(|unit| unit.replace('μ', "u"));
        unit.and_then(|unit| unit.parse().ok()).ok_or_else(|| invalid("data_type", data_type))
    };
    let raw_bits = name.strip_prefix('r').and_then(|bits| bits.parse::<u32>().ok());
    Ok(match (name, raw_bits) {
        ("string", _) => DType::Text,
        ("bytes" | "variable_length_bytes", _) => DType::Bytes,
        ("null_terminated_bytes", _) => DType::FixedBytes(positive("length_bytes", 1)?),
        ("fixed_length_utf32", _) => DType::FixedText(positive("length_bytes", 4)?),
        ("raw_bytes", _) => DType::Raw(positive("length_bytes", 1)?),
        ("numpy.datetime64", _) => DType::DateTime(unit()?, positive("scale_factor", 1)?),
        ("numpy.timedelta64", _) => DType::TimeDelta(unit()?, positive("scale_factor", 1)?),
        (_, Some(bits)) if bits > 0 && bits.is_multiple_of(8) => DType::Raw(bits / 8),
        _ => (NUMBERS.into_iter().find(|dtype| dtype.to_string() == name))
            .ok_or_else(|| unsupported(format_args!("the dtype {name:?}")))?,
    })
}

pub(super) fn render_data_type(dtype: DType) -> Value {
    let sized = |name| json!({"name": name, "configuration": {"length_bytes": dtype.item_size()}});
    let timed = |name, unit: String, multiple| json!({"name": name, "configuration": {"unit": unit, "scale_factor": multiple}});
    match dtype {
        DType::Text => json!("string"),
        DType::Bytes => json!("variable_length_bytes"),
        DType::FixedBytes(_) => sized("null_terminated_bytes"),
        DType::FixedText(_) => sized("fixed_length_utf32"),
        DType::Raw(_) => sized("raw_bytes"),
        DType::DateTime(unit, multiple) => timed("numpy.datetime64", unit.to_string(), multiple),
        DType::TimeDelta(unit, multiple) => timed("numpy.timedelta64", unit.to_string(), multiple),
        _ => json!(dtype.to_string()),
    }
}

/// The bytes of a fill value, less any zeros that pad them to a whole element.
pub(super) fn parse_fill(dtype: DType, fill: &Value) -> Result<Vec<u8>> {
    let size = dtype.item_size().unwrap_or(usize::MAX);
    let parts = |part: DType, pair: &[Value]| match pair {
        [re, im] => Some([parse_float(part, re)?, parse_float(part, im)?].concat()),
        _ => None,
    };
    let bytes = match (dtype, fill) {
        (DType::DateTime(..) | DType::TimeDelta(..), _) if fill.is_null() || fill == "NaT" => {
            Some(NOT_A_TIME.to_le_bytes().to_vec())
        }
        // Zarr 2 gave every array the fill value 0, and zarr-python reads it for text as "0".
        (DType::Text, Value::Number(number)) => Some(number.to_string().into_bytes()),
        (DType::F16 | DType::BF16 | DType::F32 | DType::F64, _) if !fill.is_null() => {
            parse_float(dtype, fill)
        }
        _ if fill.is_null() || fill.as_f64() == Some(0.0) => Some(Vec::new()),
        (DType::Bool, Value::Bool(value)) => Some(vec![u8::from(*value)]),
        (DType::Bool, _) => (fill == 1).then(|| vec![1]),
        (DType::Complex64, Value::Array(pair)) => parts(DType::F32, pair),
        (DType::Complex128, Value::Array(pair)) => parts(DType::F64, pair),
        (DType::Text, Value::String(text)) => Some(text.clone().into_bytes()),
        (DType::FixedText(_), Value::String(text)) => {
            Some(text.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect())
        }
        (DType::Bytes | DType::FixedBytes(_) | DType::Raw(_), Value::String(text)) => {
            BASE64.decode(text).ok()
        }
        (DType::Bytes | DType::FixedBytes(_) | DType::Raw(_), Value::Array(bytes)) => {
            bytes.iter().map(|byte| u8::try_from(byte.as_u64()?).ok()).collect()
        }
        (DType::U8 | DType::U16 | DType::U32 | DType::U64, _) => parse_integer(fill, size, false),
        (
            DType::I8
            | DType::I16
            | DType::I32
            | DType::I64
            | DType::DateTime(..)
            | DType::TimeDelta(..),
            _,
        ) => parse_integer(fill, size, true),
        _ => None,
    };
    bytes.filter(|bytes| bytes.len() <= size).ok_or_else(|| invalid("fill_value", fill))
}

fn parse_integer(fill: &Value, size: usize, is_signed: bool) -> Option<Vec<u8>> {
    let whole = |number: f64| (number.fract() == 0.0).then_some(number as i128);
    let number = match fill {
        Value::Number(number) => number.as_i128().or_else(|| whole(number.as_f64()?))?,
        Value::String(text) => text.parse().ok()?,
        _ => return None,
    };
    let span = 1i128 << (8 * size);
    let least = if is_signed { -span / 2 } else { 0 };
    (least..least + span).contains(&number).then(|| number.to_le_bytes()[..size].to_vec())
}

fn parse_float(dtype: DType, fill: &Value) -> Option<Vec<u8>> {
    let size = dtype.item_size()?;
    let number = match fill.as_str() {
        Some(text) if let Some(hex) = text.strip_prefix("0x") => {
            let bits = u64::from_str_radix(hex, 16).ok().filter(|_| hex.len() == 2 * size)?;
            return Some(bits.to_le_bytes()[..size].to_vec());
        }
        Some(text) => text.parse().ok()?,
        None => fill.as_f64()?,
    };
    Some(match dtype {
        DType::F16 => f16::from_f64(number).to_le_bytes().to_vec(),
        DType::BF16 => bf16::from_f64(number).to_le_bytes().to_vec(),
        DType::F32 => (number as f32).to_le_bytes().to_vec(),
        _ => number.to_le_bytes().to_vec(),
    })
}

pub(super) fn render_fill(dtype: DType, bytes: &[u8]) -> Value {
    let parts = |part| -> Value {
        bytes.chunks(bytes.len() / 2).map(|bytes| render_float(part, bytes)).collect()
    };
    let unpadded = |unit: usize| {
        &bytes[..bytes.iter().rposition(|&b| b != 0).map_or(0, |last| last / unit * unit + unit)]
    };
    match dtype {
        DType::Bool => json!(bytes != [0]),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => json!(bits_of(bytes)),
        DType::I8
        | DType::I16
        | DType::I32
        | DType::I64
        | DType::DateTime(..)
        | DType::TimeDelta(..) => {
            let spare = 64 - 8 * bytes.len();
            json!((bits_of(bytes) << spare).cast_signed() >> spare)
        }
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 => render_float(dtype, bytes),
        DType::Complex64 => parts(DType::F32),
        DType::Complex128 => parts(DType::F64),
        DType::Text | DType::Json => json!(String::from_utf8_lossy(bytes)),
        DType::FixedText(_) => {
            let letter = |unit| char::from_u32(bits_of(unit) as u32).unwrap_or('\u{fffd}');
            json!(unpadded(4).chunks(4).map(letter).collect::<String>())
        }
        DType::FixedBytes(_) => json!(BASE64.encode(unpadded(1))),
        DType::Bytes | DType::Raw(_) => json!(BASE64.encode(bytes)),
    }
}

fn bits_of(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// A number or its name where that gives the same bits back, and else the bits.
fn render_float(dtype: DType, bytes: &[u8]) -> Value {
    let bits = bits_of(bytes);
    let plain = match dtype {
        DType::F16 => f16::from_bits(bits as u16).to_f64(),
        DType::BF16 => bf16::from_bits(bits as u16).to_f64(),
        DType::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    };
    let plain = match plain {
        f64::INFINITY => json!("Infinity"),
        f64::NEG_INFINITY => json!("-Infinity"),
        number if number.is_nan() => json!("NaN"),
        number => json!(number),
    };
    if parse_float(dtype, &plain).is_some_and(|parsed| parsed == bytes) {
        return plain;
    }
    json!(format!("0x{bits:0width$x}", width = 2 * bytes.len()))
}

/// The `_FillValue` attribute in which xarray keeps, in Zarr 3, the mask that is the fill value
/// itself in Zarr 2.
pub(super) fn xarray_mask(dtype: DType, fill: &Value) -> Option<Value> {
    match dtype {
        DType::F16 | DType::F32 | DType::F64 => {
            Some(json!(BASE64.encode(parse_float(DType::F64, fill)?)))
        }
        _ if NUMBERS.contains(&dtype) && (fill.is_i64() || fill.is_u64()) => Some(fill.clone()),
        _ => None,
    }
}
