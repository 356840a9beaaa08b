//! An array's row in one short line.

use bytemuck::pod_read_unaligned as read;
use chrono::{DateTime, Months};

use super::blob;
use crate::Result;
use crate::array::{
    Array, Complex, DAY_NANOS, DType, Excerpt, RowExcerpt, SECOND_NANOS, TimeUnit, bf16, f16,
    nanos_in,
};

const SHOWN_NUMBERS: u64 = 8;
const SHOWN_STRINGS: u64 = 3;

pub(super) fn describe(array: &Array, row: u64) -> Result<String> {
    let dtype = array.dtype();
    let is_string = dtype.item_size().is_none()
        || matches!(dtype, DType::FixedBytes(_) | DType::FixedText(_) | DType::Raw(_));
    let count = if is_string { SHOWN_STRINGS } else { SHOWN_NUMBERS };
    let Some(RowExcerpt { shape, elements }) = array.peek(row, count, blob::READ_BYTES)? else {
        return Ok("null".into());
    };
    let list: Vec<_> = elements.iter().map(|it| element(dtype, it)).collect();
    let list = list.join(", ");
    let is_cut = shape.iter().fold(1, |all: u64, &len| all.saturating_mul(len)) > count;
    Ok(match shape.len() {
        0 => list,
        1 if !is_cut => format!("[{list}]"),
        _ => format!("[{list}{}] (shape {shape:?})", if is_cut { ", ..." } else { "" }),
    })
}

fn element(dtype: DType, element: &Excerpt) -> String {
    let bytes = &element.bytes[..];
    let whole = |bytes: &[u8]| Excerpt { bytes: bytes.to_vec(), len: bytes.len() as u64 };
    match dtype {
        DType::Bool => (bytes != [0]).to_string(),
        DType::I8 => read::<i8>(bytes).to_string(),
        DType::I16 => read::<i16>(bytes).to_string(),
        DType::I32 => read::<i32>(bytes).to_string(),
        DType::I64 => read::<i64>(bytes).to_string(),
        DType::U8 => read::<u8>(bytes).to_string(),
        DType::U16 => read::<u16>(bytes).to_string(),
        DType::U32 => read::<u32>(bytes).to_string(),
        DType::U64 => read::<u64>(bytes).to_string(),
        DType::F16 => format!("{:?}", read::<f16>(bytes)),
        DType::BF16 => format!("{:?}", read::<bf16>(bytes)),
        DType::F32 => format!("{:?}", read::<f32>(bytes)),
        DType::F64 => format!("{:?}", read::<f64>(bytes)),
        DType::Complex64 => complex::<f32>(read(bytes)),
        DType::Complex128 => complex::<f64>(read(bytes)),
        DType::DateTime(..) | DType::TimeDelta(..) if read::<i64>(bytes) == i64::MIN => {
            "NaT".into()
        }
        DType::DateTime(unit, multiple) => {
            let ticks = i128::from(read::<i64>(bytes)) * i128::from(multiple);
            date(ticks, unit).unwrap_or_else(|| format!("{ticks} {unit} from 1970"))
        }
        DType::TimeDelta(unit, multiple) => {
            format!("{} {unit}", i128::from(read::<i64>(bytes)) * i128::from(multiple))
        }
        DType::FixedBytes(_) => {
            let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            blob::any(&whole(&bytes[..end]))
        }
        DType::FixedText(_) => {
            let char_of = |code| char::from_u32(read(code)).unwrap_or(char::REPLACEMENT_CHARACTER);
            let text: String = bytes.chunks_exact(4).map(char_of).collect();
            blob::text(&whole(text.trim_end_matches('\0').as_bytes()), "\"")
        }
        DType::Text => blob::text(element, "\""),
        DType::Json => blob::text(element, ""),
        DType::Bytes | DType::Raw(_) => blob::any(element),
    }
}

fn complex<T: std::fmt::Debug>(Complex { re, im }: Complex<T>) -> String {
    format!("{re:?}{im:+?}j")
}

/// In ISO 8601. `None` for a unit or a year that the calendar lacks.
fn date(ticks: i128, unit: TimeUnit) -> Option<String> {
    let tick = match unit {
        TimeUnit::Year | TimeUnit::Month => {
            let months = ticks * if unit == TimeUnit::Year { 12 } else { 1 };
            let step = Months::new(months.unsigned_abs().try_into().ok()?);
            let start = DateTime::UNIX_EPOCH.date_naive();
            let day = match months {
                ..0 => start.checked_sub_months(step),
                _ => start.checked_add_months(step),
            };
            return day.map(|day| day.to_string());
        }
        _ => nanos_in(unit)?,
    };
    let nanos = ticks.checked_mul(tick)?;
    let (seconds, nanos) = (nanos.div_euclid(SECOND_NANOS), nanos.rem_euclid(SECOND_NANOS));
    let time = DateTime::from_timestamp(seconds.try_into().ok()?, nanos.try_into().ok()?)?;
    Some(if tick < DAY_NANOS {
        format!("{:?}", time.naive_utc())
    } else {
        time.date_naive().to_string()
    })
}
