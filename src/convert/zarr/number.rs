//! Numbers of any real dtype, converted and rounded as NumPy does it.

use half::f16;

use crate::array::DType;

#[derive(Clone, Copy, Debug)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
}

/// How numbers are stored.
#[derive(Clone, Copy, Debug)]
pub(super) struct NumberType {
    pub(super) dtype: DType,
    pub(super) size: usize,
    pub(super) big_endian: bool,
    class: Class,
}

impl Number {
    #[expect(clippy::cast_precision_loss, reason = "NumPy rounds in the same way")]
    pub(super) fn to_float(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    pub(super) fn to_integer(self) -> i128 {
        match self {
            Self::Integer(integer) => integer,
            Self::Float(float) => float as i128,
        }
    }
}

impl NumberType {
    pub(super) fn new(dtype: DType, big_endian: bool) -> Option<Self> {
        let class = match dtype {
            DType::Bool => Class::Bool,
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => Class::Signed,
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => Class::Unsigned,
            DType::F16 | DType::F32 | DType::F64 => Class::Float,
            _ => return None,
        };
        Some(Self { dtype, size: dtype.item_size()?, big_endian, class })
    }

    /// Its size, if it is a float.
    pub(super) fn float_size(self) -> Option<usize> {
        (self.class == Class::Float).then_some(self.size)
    }

    /// The size of the float in which NumPy adds the two types, or nothing if it uses integers.
    pub(super) fn common_float_size(self, other: Self) -> Option<usize> {
        let fitting = |it: Self| it.float_size().unwrap_or((2 * it.size).min(8));
        let no_integer_fits = |a: Self, b: Self| a.dtype == DType::U64 && b.class == Class::Signed;
        let is_float = self.float_size().or(other.float_size()).is_some()
            || no_integer_fits(self, other)
            || no_integer_fits(other, self);
        is_float.then(|| fitting(self).max(fitting(other)))
    }

    pub(super) fn read(self, bytes: &[u8]) -> Number {
        let shift_in = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bytes = bytes.iter();
        let bits = if self.big_endian { bytes.fold(0, shift_in) } else { bytes.rfold(0, shift_in) };
        let spare = 64 - 8 * self.size;
        match (self.class, self.size) {
            (Class::Bool, _) => Number::Integer((bits != 0).into()),
            (Class::Unsigned, _) => Number::Integer(bits.into()),
            (Class::Signed, _) => Number::Integer(((bits << spare).cast_signed() >> spare).into()),
            (Class::Float, 2) => Number::Float(f16::from_bits(bits as u16).into()),
            (Class::Float, 4) => Number::Float(f32::from_bits(bits as u32).into()),
            (Class::Float, _) => Number::Float(f64::from_bits(bits)),
        }
    }

    /// Integers wrap around, and a float loses its fraction to become one.
    #[expect(clippy::cast_precision_loss, reason = "NumPy rounds in the same way")]
    pub(super) fn write(self, number: Number, out: &mut Vec<u8>) {
        let bits: u64 = match (self.class, self.size, number) {
            (Class::Bool, ..) => (number.to_float() != 0.0).into(),
            (Class::Signed | Class::Unsigned, ..) => number.to_integer().cast_unsigned() as u64,
            (Class::Float, 2, _) => to_half(number.to_float()).to_bits().into(),
            (Class::Float, 4, Number::Integer(integer)) => (integer as f32).to_bits().into(),
            (Class::Float, 4, Number::Float(float)) => (float as f32).to_bits().into(),
            (Class::Float, ..) => number.to_float().to_bits(),
        };
        if self.big_endian {
            out.extend_from_slice(&bits.to_be_bytes()[8 - self.size..]);
        } else {
            out.extend_from_slice(&bits.to_le_bytes()[..self.size]);
        }
    }
}

/// The nearest float of `size` bytes.
pub(super) fn rounded(float: f64, size: usize) -> f64 {
    match size {
        2 => to_half(float).into(),
        4 => (float as f32).into(),
        _ => float,
    }
}

/// The bits that an `f32` lacks are folded into its last one, so that there is only one rounding.
fn to_half(float: f64) -> f16 {
    const LACKING: u64 = (1 << 29) - 1;
    let bits = float.to_bits();
    let sticky = if bits & LACKING == 0 { 0 } else { LACKING + 1 };
    f16::from_f32(f64::from_bits(bits & !LACKING | sticky) as f32)
}
