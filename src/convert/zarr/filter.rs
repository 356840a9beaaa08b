//! Numcodecs' filters, which turn elements into other elements. They decode to the same bits here.

use serde_json::Value;

use super::errors::{ensure_within, invalid, unsupported};
use super::number::{Number, NumberType, rounded};
use crate::array::DType;
use crate::array::memory::with_capacity;
use crate::convert::dense::cut_short;
use crate::convert::npy::parse_typestr;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) enum Filter {
    Numbers {
        encoded: NumberType,
        decoded: NumberType,
        rule: Rule,
    },
    /// A count of spare bits, then eight booleans to a byte.
    PackBits,
    /// Each label by its place. They are kept as they decode, less any padding to `width` bytes.
    /// The first is the empty one, which stands for all unknown codes.
    Categorize {
        encoded: NumberType,
        labels: Vec<Vec<u8>>,
        width: Option<usize>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    Cast,
    Delta,
    Scale { scale: f64, offset: f64 },
}

impl Filter {
    /// The filter of this name, if there is one. Version 3 may leave out the `dtype` that it takes.
    pub(super) fn parse(
        name: &str,
        settings: &Value,
        dtype: Option<DType>,
    ) -> Result<Option<Self>> {
        let type_at = |member: &str| match &settings[member] {
            Value::Null => Ok(None),
            Value::String(text) if text == "?" => Ok(Some((DType::Bool, false))),
            Value::String(text) => text
                .parse()
                .map_or_else(|_| parse_typestr(text), |dtype| Ok((dtype, false)))
                .map(Some),
            other => Err(invalid(member, other)),
        };
        let refused = |dtype| unsupported(format_args!("the codec {name:?} for {dtype}"));
        let number_type =
            |(dtype, big_endian)| NumberType::new(dtype, big_endian).ok_or_else(|| refused(dtype));
        let numbers = |[decoded_at, encoded_at]: [&str; 2], rule| {
            let decoded = type_at(decoded_at)?.or(dtype.map(|dtype| (dtype, false)));
            let decoded = decoded.ok_or_else(|| invalid(decoded_at, &Value::Null))?;
            let encoded = type_at(encoded_at)?.unwrap_or(decoded);
            Ok(Self::Numbers {
                encoded: number_type(encoded)?,
                decoded: number_type(decoded)?,
                rule,
            })
        };
        let float = |at: &str| settings[at].as_f64().ok_or_else(|| invalid(at, &settings[at]));
        let filter = match name {
            "astype" => numbers(["decode_dtype", "encode_dtype"], Rule::Cast),
            "quantize" => numbers(["dtype", "astype"], Rule::Cast),
            "delta" => numbers(["dtype", "astype"], Rule::Delta),
            "fixedscaleoffset" => {
                let rule = Rule::Scale { scale: float("scale")?, offset: float("offset")? };
                numbers(["dtype", "astype"], rule)
            }
            "packbits" => Ok(Self::PackBits),
            "categorize" => {
                let encoded = number_type(type_at("astype")?.unwrap_or((DType::U8, false)))?;
                let text = if settings["dtype"] == "|O" { None } else { type_at("dtype")? };
                match text {
                    None | Some((DType::FixedText(_), _)) => categorize(encoded, settings, text),
                    Some((dtype, _)) => Err(refused(dtype)),
                }
            }
            _ => return Ok(None),
        };
        filter.map(Some)
    }

    /// The most that it makes of `len` bytes.
    pub(super) fn encoded_len(&self, len: u64) -> u64 {
        match self {
            Self::Numbers { encoded, decoded, .. } => {
                len / decoded.size as u64 * encoded.size as u64
            }
            Self::PackBits => len / 8 + 2,
            Self::Categorize { encoded, width, .. } => {
                len / width.unwrap_or(4) as u64 * encoded.size as u64
            }
        }
    }

    /// Refuses to make more than `limit` bytes.
    pub(super) fn decode(&self, data: &[u8], limit: u64) -> Result<Vec<u8>> {
        let room_for =
            |len: usize| ensure_within(len as u64, limit).and_then(|()| with_capacity(len));
        match *self {
            Self::Numbers { encoded, decoded, rule } => {
                let numbers = numbers_in(data, encoded)?;
                let mut out = room_for(numbers.len() * decoded.size)?;
                rule.undo(numbers, encoded, decoded, &mut out);
                Ok(out)
            }
            Self::PackBits => {
                let (&spare, bytes) = data.split_first().ok_or_else(cut_short)?;
                let count = (8 * bytes.len()).checked_sub(spare.into()).ok_or_else(cut_short)?;
                let mut out = room_for(count)?;
                out.extend((0..count).map(|bit| bytes[bit / 8] >> (7 - bit % 8) & 1));
                Ok(out)
            }
            Self::Categorize { encoded, ref labels, width } => {
                let label = |code: Number| {
                    let place = usize::try_from(code.to_integer()).ok();
                    place.and_then(|place| labels.get(place)).unwrap_or(&labels[0])
                };
                let found = numbers_in(data, encoded)?.map(label);
                // Strings of variable length start with their number.
                let count = (found.len() as u32).to_le_bytes();
                let start = if width.is_some() { &[][..] } else { &count };
                let lens = found.clone().map(|label| width.unwrap_or(label.len()));
                let mut out = room_for(lens.fold(start.len(), usize::saturating_add))?;
                out.extend_from_slice(start);
                for label in found {
                    out.extend_from_slice(label);
                    out.resize(out.len() + width.map_or(0, |width| width - label.len()), 0);
                }
                Ok(out)
            }
        }
    }
}

impl Rule {
    /// Each step is rounded to the type in which NumPy takes it.
    fn undo(
        self,
        numbers: impl Iterator<Item = Number>,
        encoded: NumberType,
        decoded: NumberType,
        out: &mut Vec<u8>,
    ) {
        let write = |number| decoded.write(number, out);
        match (self, encoded.common_float_size(decoded)) {
            (Self::Cast, _) => numbers.for_each(write),
            (Self::Delta, None) => {
                let add = |sum: &mut i128, step: Number| {
                    *sum += step.to_integer();
                    Some(Number::Integer(*sum))
                };
                numbers.scan(0, add).for_each(write);
            }
            (Self::Delta, Some(size)) => {
                let add = |sum: &mut f64, step: Number| {
                    *sum = rounded(*sum + step.to_float(), size);
                    Some(Number::Float(*sum))
                };
                // Unlike 0.0, it leaves a first element of either sign as it is.
                numbers.scan(-0.0, add).for_each(write);
            }
            (Self::Scale { scale, offset }, _) => {
                let round = |float| rounded(float, encoded.float_size().unwrap_or(8));
                let (scale, offset) = (round(scale), round(offset));
                let undo = |it: Number| Number::Float(round(round(it.to_float() / scale) + offset));
                numbers.map(undo).for_each(write);
            }
        }
    }
}

fn numbers_in(
    data: &[u8],
    stored: NumberType,
) -> Result<impl ExactSizeIterator<Item = Number> + Clone> {
    if !data.len().is_multiple_of(stored.size) {
        return Err(Error::corrupt("the chunk ends within a number; it may be cut short"));
    }
    Ok(data.chunks_exact(stored.size).map(move |bytes| stored.read(bytes)))
}

/// `text` is the fixed type that the labels decode to, and whether it is big-endian.
fn categorize(
    encoded: NumberType,
    settings: &Value,
    text: Option<(DType, bool)>,
) -> Result<Filter> {
    let width = text.and_then(|(dtype, _)| dtype.item_size());
    let decoded = |label: &str| match text.zip(width) {
        Some(((_, big_endian), width)) => {
            let bytes = if big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
            label.chars().map(u32::from).flat_map(bytes).take(width).collect()
        }
        None => [&(label.len() as u32).to_le_bytes(), label.as_bytes()].concat(),
    };
    let given = &settings["labels"];
    let labels = given.as_array().and_then(|labels| {
        let labels = std::iter::once(Some("")).chain(labels.iter().map(Value::as_str));
        labels.map(|label| label.map(decoded)).collect()
    });
    Ok(Filter::Categorize {
        encoded,
        labels: labels.ok_or_else(|| invalid("labels", given))?,
        width,
    })
}
