//! What a layout says of whole rows: their type, and whether they are packed or may be null.

use std::borrow::Cow;
use std::ops::Range;

use super::errors::invalid;
use super::layout::{Layout, MAX_RANK, Packing};
use super::row::{Row, RowType, Shape};
use super::selection::{Select, Selection};
use crate::{Error, ErrorKind, Result};

impl Layout {
    /// Makes the array a packed one. `ragged` has a bit for each axis along which rows differ.
    pub(super) fn set_packing(&mut self, ragged: u32, nullable: bool) -> Result<()> {
        let (dtype, rank) = (self.dtype, self.shape.len());
        let is_ragged = |axis: usize| ragged >> axis & 1 == 1;
        let row: Vec<_> =
            (1..rank).map(|axis| Some(self.shape[axis]).filter(|_| !is_ragged(axis))).collect();
        let refusal: String = match () {
            () if rank == 0 => "an array without axes has no rows to pack".into(),
            () if is_ragged(0) || u64::from(ragged) >> rank != 0 => {
                "only the axes after the first can be ragged".into()
            }
            () if self.is_variable() && rank > 1 => {
                format!(
                    "a packed or ragged array of {dtype} has one axis; keep lists of it as json"
                )
            }
            () if (0..rank).any(|axis| is_ragged(axis) && self.shape[axis] != 0) => {
                "a ragged axis has no length, so the shape must have 0 there".into()
            }
            () if ragged != 0 && row.contains(&Some(0)) => {
                "the fixed axes of a ragged array cannot be empty".into()
            }
            () if self.blocks != packed_blocks(&self.shape) => {
                "the blocks of a packed array follow the size of its rows, and cannot be chosen"
                    .into()
            }
            () => {
                self.packing =
                    Some(Packing { row_type: RowType::new(dtype, &row), ragged, nullable });
                return Ok(());
            }
        };
        Err(invalid(refusal))
    }

    /// The same array, packed and with nulls.
    pub(super) fn nullable(&self) -> Result<Self> {
        let mut layout = self.with_blocks(packed_blocks(&self.shape))?;
        layout.set_packing(self.packing.as_ref().map_or(0, |packing| packing.ragged), true)?;
        Ok(layout)
    }

    #[inline]
    pub(super) fn is_nullable(&self) -> bool {
        self.packing.as_ref().is_some_and(|packing| packing.nullable)
    }

    pub(super) fn row_shape(&self) -> Vec<Option<u64>> {
        match &self.packing {
            Some(packing) => packing.row_type.shape.clone(),
            None => self.shape.iter().skip(1).copied().map(Some).collect(),
        }
    }

    /// The shape, with `?` for each ragged axis.
    pub(super) fn shape_in_words(&self) -> String {
        let rows = self.shape.first().map(|&rows| Some(rows));
        Shape(&rows.into_iter().chain(self.row_shape()).collect::<Vec<_>>()).to_string()
    }

    /// The type of the rows of a packed array.
    #[inline]
    pub(super) fn row_type(&self) -> &RowType {
        &self.packing.as_ref().expect("only packed arrays come here").row_type
    }

    /// The type of the rows of any array, if a row is one run of bytes.
    pub(super) fn whole_row_type(&self) -> Result<Cow<'_, RowType>> {
        match (&self.packing, self.shape.len()) {
            (Some(packing), _) => Ok(Cow::Borrowed(&packing.row_type)),
            (None, 0) => Err(invalid("it has no axes, and so no rows")),
            (None, 2..) if self.is_variable() => {
                let message = format!("each of its rows has several elements of {}", self.dtype);
                Err(Error::new(ErrorKind::Unsupported, message))
            }
            (None, _) => Ok(Cow::Owned(RowType::new(self.dtype, &self.row_shape()))),
        }
    }

    /// Refuses a row that the array does not have.
    pub(super) fn expect_rows(&self, rows: &[u64]) -> Result<()> {
        Selection::axes(&[Select::List(rows)]).resolve(&self.shape).map(drop)
    }

    /// The box of these rows. It is empty along ragged axes.
    pub(super) fn whole_rows(&self, rows: Range<u64>) -> Vec<Range<u64>> {
        std::iter::once(rows).chain(self.shape[1..].iter().map(|&len| 0..len)).collect()
    }

    /// Passes a row from a block, unless it is a null that the array cannot have.
    #[inline]
    pub(super) fn admit_stored<'r>(&self, row: Row<'r>) -> Result<Row<'r>> {
        if row.is_null() && !self.is_nullable() {
            return Err(Error::corrupt("it has a null, and the array has none"));
        }
        Ok(row)
    }

    pub(super) fn unwritten_row_bytes(&self) -> u64 {
        match self.row_type() {
            row_type if row_type.is_fixed() => row_type.unit,
            row_type if row_type.ragged_axes > 0 => 0,
            _ => self.fill.len() as u64,
        }
    }

    /// What a row of a packed array holds until it is written.
    pub(super) fn unwritten_row(&self) -> Result<Row<'_>> {
        let bytes = if self.is_variable() { &self.fill } else { self.fill_block()? };
        let lengths = &[[0; 8]; MAX_RANK][..self.row_type().lengths_per_row()];
        Ok(Row::stored(&bytes[..self.unwritten_row_bytes() as usize], lengths))
    }
}

/// What the descriptor of a packed array has for the shape of a block: that of one row.
pub(super) fn packed_blocks(shape: &[u64]) -> Vec<u64> {
    (0..shape.len()).map(|axis| if axis == 0 { 1 } else { shape[axis].max(1) }).collect()
}
