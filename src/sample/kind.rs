//! What a column gives for a batch, and what the columns of several parts can be read as together.

use crate::array::{Array, DType};

/// The type and shape of a column's samples. For the binding.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// Keys with their values.
    Records,
    /// Elements of a fixed width, in this shape.
    Fixed(DType, Vec<u64>),
    /// Text or bytes, in this shape.
    Variable(DType, Vec<u64>),
    /// Rows of a packed array. With `window`, a sample is so many of them.
    Packed { dtype: DType, row_shape: Vec<Option<u64>>, nullable: bool, window: Option<u64> },
}

impl ColumnKind {
    /// That of the rows of an array that has at least one axis.
    pub(super) fn of(array: &Array) -> Self {
        let (dtype, shape) = (array.dtype(), array.shape()[1..].to_vec());
        if array.is_packed() {
            let (row_shape, nullable) = (array.row_shape(), array.is_nullable());
            Self::Packed { dtype, row_shape, nullable, window: None }
        } else if dtype.item_size().is_some() {
            Self::Fixed(dtype, shape)
        } else {
            Self::Variable(dtype, shape)
        }
    }

    /// That of windows of `size` rows, if these are rows.
    pub(super) fn windows(mut self, size: u64) -> Option<Self> {
        match &mut self {
            Self::Fixed(_, shape) | Self::Variable(_, shape) => shape.insert(0, size),
            Self::Packed { window: window @ None, .. } => *window = Some(size),
            _ => return None,
        }
        Some(self)
    }

    /// The bytes in a sample, if all have as many.
    pub fn sample_bytes(&self) -> Option<usize> {
        let Self::Fixed(dtype, shape) = self else { return None };
        Some(
            shape.iter().fold(dtype.item_size()?, |bytes, &len| bytes.saturating_mul(len as usize)),
        )
    }

    /// What both can be read as. Shards of one dataset often differ in which columns have nulls.
    pub(super) fn unite(&self, other: &Self) -> Option<Self> {
        if self == other {
            return Some(self.clone());
        }
        let (packed, other) =
            if matches!(self, Self::Packed { .. }) { (self, other) } else { (other, self) };
        let Self::Packed { dtype, row_shape, nullable, window: None } = packed else { return None };
        let (other_dtype, other_shape, has_nulls) = match other {
            Self::Packed { dtype, row_shape, nullable, window: None } => {
                (dtype, row_shape.clone(), *nullable)
            }
            Self::Fixed(dtype, shape) => (dtype, shape.iter().copied().map(Some).collect(), false),
            Self::Variable(dtype, shape) if shape.is_empty() => (dtype, Vec::new(), false),
            _ => return None,
        };
        if dtype != other_dtype || row_shape.len() != other_shape.len() {
            return None;
        }
        let axis = |(&a, b): (&Option<u64>, Option<u64>)| match a.zip(b) {
            Some((a, b)) => (a == b).then_some(Some(a)),
            None => Some(None),
        };
        let row_shape = row_shape.iter().zip(other_shape).map(axis).collect::<Option<_>>()?;
        Some(Self::Packed {
            dtype: *dtype,
            row_shape,
            nullable: *nullable || has_nulls,
            window: None,
        })
    }
}
