//! Element types and their names. A name is what the file stores, so names never change.

use std::fmt;
use std::str::FromStr;

use crate::error::Printable;
use crate::{Error, ErrorKind, Result};

/// The type of an array's elements. It displays as, and parses from, NumPy's name for it.
///
/// ```
/// use chunkwell::array::DType;
///
/// let dtype: DType = "<f4".parse()?;
/// assert_eq!((dtype, dtype.item_size()), (DType::F32, Some(4)));
/// assert_eq!(dtype.to_string(), "float32");
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `bool`, one byte.
    Bool,
    /// `int8`.
    I8,
    /// `int16`.
    I16,
    /// `int32`.
    I32,
    /// `int64`.
    I64,
    /// `uint8`.
    U8,
    /// `uint16`.
    U16,
    /// `uint32`.
    U32,
    /// `uint64`.
    U64,
    /// `float16`.
    F16,
    /// `bfloat16`.
    BF16,
    /// `float32`.
    F32,
    /// `float64`.
    F64,
    /// `complex64`: two `float32`, the real part first.
    Complex64,
    /// `complex128`: two `float64`, the real part first.
    Complex128,
    /// `datetime64[10s]`: an `i64` count since 1970 of a multiple (here 10) of a unit.
    DateTime(TimeUnit, u32),
    /// `timedelta64[10s]`: an `i64` count of a multiple (here 10) of a unit.
    TimeDelta(TimeUnit, u32),
    /// `S5`: this many bytes, padded with zeros.
    FixedBytes(u32),
    /// `U5`: this many UTF-32 code points, padded with zeros.
    FixedText(u32),
    /// `V16`: a record of this many bytes.
    Raw(u32),
    /// `text`: UTF-8 of any length.
    Text,
    /// `bytes`: bytes of any length.
    Bytes,
    /// `json`: JSON text of any length, for values that no other type holds. It is always packed.
    /// The store checks that it is UTF-8, and Python reads it as values.
    Json,
}

/// The types without parameters, each with its name and its short form.
const PLAIN: [(DType, &str, &str); 18] = [
    (DType::F32, "float32", "f4"),
    (DType::F64, "float64", "f8"),
    (DType::U8, "uint8", "u1"),
    (DType::I64, "int64", "i8"),
    (DType::I32, "int32", "i4"),
    (DType::I16, "int16", "i2"),
    (DType::I8, "int8", "i1"),
    (DType::U16, "uint16", "u2"),
    (DType::U32, "uint32", "u4"),
    (DType::U64, "uint64", "u8"),
    (DType::F16, "float16", "f2"),
    (DType::BF16, "bfloat16", "bf16"),
    (DType::Bool, "bool", "b1"),
    (DType::Complex64, "complex64", "c8"),
    (DType::Complex128, "complex128", "c16"),
    (DType::Text, "text", "str"),
    (DType::Bytes, "bytes", "binary"),
    (DType::Json, "json", "json"),
];

impl DType {
    /// The bytes in one element, or `None` if elements vary in length.
    pub fn item_size(self) -> Option<usize> {
        Some(match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::Complex64 => 8,
            Self::DateTime(..) | Self::TimeDelta(..) => size_of::<i64>(),
            Self::Complex128 => 16,
            Self::FixedBytes(len) | Self::Raw(len) => len as usize,
            Self::FixedText(len) => 4 * len as usize,
            Self::Text | Self::Bytes | Self::Json => return None,
        })
    }

    #[inline]
    pub(super) fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Json)
    }

    /// Whether the parameters make sense: no zero width, and no multiple of no unit.
    pub(super) fn is_valid(self) -> bool {
        match self {
            Self::DateTime(unit, multiple) | Self::TimeDelta(unit, multiple) => {
                multiple == 1 || (multiple > 1 && unit != TimeUnit::Generic)
            }
            _ => self.item_size() != Some(0),
        }
    }

    fn parse(name: &str) -> Option<Self> {
        let name = name.strip_prefix(['<', '|', '=']).unwrap_or(name);
        if let Some(row) = PLAIN.iter().find(|row| row.1 == name || row.2 == name) {
            return Some(row.0);
        }
        let after = |long, short| name.strip_prefix(long).or_else(|| name.strip_prefix(short));
        if let Some(rest) = after("datetime64", "M8") {
            return parse_tick(rest).map(|(unit, multiple)| Self::DateTime(unit, multiple));
        }
        if let Some(rest) = after("timedelta64", "m8") {
            return parse_tick(rest).map(|(unit, multiple)| Self::TimeDelta(unit, multiple));
        }
        match name.split_at_checked(1)? {
            ("S", width) => width.parse().ok().map(Self::FixedBytes),
            ("U", width) => width.parse().ok().map(Self::FixedText),
            ("V", width) => width.parse().ok().map(Self::Raw),
            _ => (name == "string").then_some(Self::Text),
        }
    }
}

/// Parses what follows `datetime64`: nothing, `[s]` or `[10s]`.
fn parse_tick(text: &str) -> Option<(TimeUnit, u32)> {
    if text.is_empty() {
        return Some((TimeUnit::Generic, 1));
    }
    let tick = text.strip_prefix('[')?.strip_suffix(']')?;
    let (digits, unit) = tick.split_at(tick.find(|c: char| !c.is_ascii_digit())?);
    Some((unit.parse().ok()?, if digits.is_empty() { 1 } else { digits.parse().ok()? }))
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut time = |name, unit, multiple| match (unit, multiple) {
            (TimeUnit::Generic, 1) => f.write_str(name),
            (_, 1) => write!(f, "{name}[{unit}]"),
            _ => write!(f, "{name}[{multiple}{unit}]"),
        };
        match *self {
            Self::DateTime(unit, multiple) => time("datetime64", unit, multiple),
            Self::TimeDelta(unit, multiple) => time("timedelta64", unit, multiple),
            Self::FixedBytes(width) => write!(f, "S{width}"),
            Self::FixedText(width) => write!(f, "U{width}"),
            Self::Raw(width) => write!(f, "V{width}"),
            plain => f.write_str(PLAIN.iter().find(|row| row.0 == plain).ok_or(fmt::Error)?.1),
        }
    }
}

/// Also accepts NumPy's little-endian short forms, such as `f4`, `<i8` and `<M8[ns]`.
impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::parse(name).filter(|dtype| dtype.is_valid()).ok_or_else(|| {
            let name = Printable(name.as_bytes());
            let message = format!(
                "the dtype \"{name}\" is not supported; use a name such as float32, uint8, bool, \
                 datetime64[ns], S8, U8, V8, text or bytes"
            );
            Error::new(ErrorKind::Unsupported, message)
        })
    }
}

/// The unit of a [`DType::DateTime`] or [`DType::TimeDelta`]. It displays as NumPy's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeUnit {
    /// `generic`: no unit.
    Generic,
    /// `Y`.
    Year,
    /// `M`.
    Month,
    /// `W`.
    Week,
    /// `D`.
    Day,
    /// `h`.
    Hour,
    /// `m`.
    Minute,
    /// `s`.
    Second,
    /// `ms`.
    Millisecond,
    /// `us`.
    Microsecond,
    /// `ns`.
    Nanosecond,
    /// `ps`.
    Picosecond,
    /// `fs`.
    Femtosecond,
    /// `as`.
    Attosecond,
}

/// In the order of the enum.
const UNITS: [(TimeUnit, &str); 14] = [
    (TimeUnit::Generic, "generic"),
    (TimeUnit::Year, "Y"),
    (TimeUnit::Month, "M"),
    (TimeUnit::Week, "W"),
    (TimeUnit::Day, "D"),
    (TimeUnit::Hour, "h"),
    (TimeUnit::Minute, "m"),
    (TimeUnit::Second, "s"),
    (TimeUnit::Millisecond, "ms"),
    (TimeUnit::Microsecond, "us"),
    (TimeUnit::Nanosecond, "ns"),
    (TimeUnit::Picosecond, "ps"),
    (TimeUnit::Femtosecond, "fs"),
    (TimeUnit::Attosecond, "as"),
];

impl fmt::Display for TimeUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(UNITS[*self as usize].1)
    }
}

impl FromStr for TimeUnit {
    type Err = Error;

    fn from_str(code: &str) -> Result<Self> {
        let code = if code == "μs" { "us" } else { code };
        UNITS.iter().find(|row| row.1 == code).map(|row| row.0).ok_or_else(|| {
            let message = format!("\"{}\" is not a unit of time", Printable(code.as_bytes()));
            Error::new(ErrorKind::Unsupported, message)
        })
    }
}
