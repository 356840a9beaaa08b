//! The Rust types that elements can be read as, and their safe conversion to and from bytes.

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

use super::{Complex, DType, bf16, f16, out_of_memory};
use crate::Result;

/// A Rust type that an array can hold. `i64` also serves for datetimes and timedeltas.
///
/// Fixed-width strings and records are read and written with the `_raw` calls.
pub trait Element: Copy + Send + Sync + 'static + sealed::Sealed {
    /// The dtype of an array of this type.
    const DTYPE: DType;
}

pub(super) mod sealed {
    use super::{CheckedBitPattern, NoUninit, Zeroable};

    /// A caller's buffer. Not every byte is a valid `bool`, so those cannot be lent as bytes.
    #[derive(Debug)]
    pub enum Output<'a> {
        Bytes(&'a mut [u8]),
        Bools(&'a mut [bool]),
    }

    pub trait Sealed: NoUninit + CheckedBitPattern + Zeroable {
        fn output(items: &mut [Self]) -> Output<'_>;
    }
}

use sealed::{Output, Sealed};

macro_rules! numbers {
    ($($type:ty => $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl Sealed for $type {
            fn output(items: &mut [Self]) -> Output<'_> {
                Output::Bytes(bytemuck::cast_slice_mut(items))
            }
        }
    )*};
}

numbers! {
    i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64,
    f16 => F16, bf16 => BF16, f32 => F32, f64 => F64,
    Complex<f32> => Complex64, Complex<f64> => Complex128
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl Sealed for bool {
    fn output(items: &mut [Self]) -> Output<'_> {
        Output::Bools(items)
    }
}

/// Whether elements of the dtype `given` may stand for those of an array of `stored`.
pub(super) fn serves(given: DType, stored: DType) -> bool {
    given == stored
        || (given == DType::I64 && matches!(stored, DType::DateTime(..) | DType::TimeDelta(..)))
}

/// Zeros, or an error where `vec!` would abort the process.
pub(super) fn zeroed<T: Zeroable>(count: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count)
        .map_err(|()| out_of_memory(count as u128 * size_of::<T>() as u128))
}

/// A copy, or an error where `to_vec` would abort the process.
pub(super) fn copied(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len()).map_err(|_| out_of_memory(bytes.len()))?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// Fills `bytes`, which holds a whole number of items, with copies of `item`.
pub(super) fn repeat_into(bytes: &mut [u8], item: &[u8]) {
    let Some(first) = bytes.get_mut(..item.len()) else { return };
    first.copy_from_slice(item);
    let mut done = item.len();
    while done < bytes.len() {
        let more = done.min(bytes.len() - done);
        bytes.copy_within(..more, done);
        done += more;
    }
}
