//! The Rust types that elements can be read as, and their safe conversion to and from bytes.

use half::{bf16, f16};
use num_complex::Complex;

use super::dtype::DType;

/// A Rust type that an array can hold. `i64` also serves for datetimes and timedeltas.
///
/// Fixed-width strings and records are read and written with the `_raw` calls.
///
/// ```
/// use chunkwell::array::{ArraySpec, Element, bf16};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let mut x = txn.create_array("x", ArraySpec::new::<bf16>(&[2]))?;
/// x.write(.., &[bf16::ONE, bf16::MAX])?;
/// assert_eq!((x.dtype(), x.read::<bf16>(&[0..1])?), (bf16::DTYPE, vec![bf16::ONE]));
/// assert!(x.read::<f32>(..).is_err()); // Nothing is converted.
/// # Ok::<(), chunkwell::Error>(())
/// ```
pub trait Element: Copy + Send + Sync + 'static + sealed::Sealed {
    /// The dtype of an array of this type.
    const DTYPE: DType;
}

pub(super) mod sealed {
    use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

    use crate::os::OutBuf;

    /// A caller's buffer. Not every byte is a valid `bool`, so those cannot be written as bytes.
    #[derive(Debug)]
    pub enum Output<'a> {
        Bytes(OutBuf<'a>),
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
                Output::Bytes(bytemuck::cast_slice_mut::<_, u8>(items).into())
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
