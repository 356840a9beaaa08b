//! One row of an array, borrowed, and the rules that a row of a given array must meet.

use std::fmt;

use super::dtype::DType;
use super::element::{Element, serves};
use super::errors::invalid;
use crate::{Error, ErrorKind, Result};

/// The length of a ragged axis as the file holds it: little-endian, at any address.
pub(super) type Length = [u8; 8];

/// One row along axis 0: its elements in C order, or a null.
///
/// ```
/// use chunkwell::array::{ArraySpec, DType, Row};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let spec = ArraySpec::ragged(DType::U8, 0, &[None, None]).nullable(true);
/// let mut masks = txn.create_array("masks", spec)?;
/// masks.append_rows(&[Row::new(&[1u8, 0, 0, 1, 1, 0]).with_lengths(&[2, 3]), Row::NULL])?;
///
/// let both = masks.read_rows(0..2)?;
/// assert_eq!((both.shape_of(0), both.row(1).is_null()), (vec![2, 3], true));
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) lengths: &'a [Length],
    /// The type of the elements, where it is known.
    dtype: Option<DType>,
    is_null: bool,
}

impl<'a> Row<'a> {
    /// A missing row, which only a nullable array takes. It has no elements.
    pub const NULL: Self = Self { bytes: &[], lengths: &[], dtype: None, is_null: true };

    /// A row of numbers.
    pub fn new<T: Element>(items: &'a [T]) -> Self {
        Self { dtype: Some(T::DTYPE), ..Self::raw(bytemuck::cast_slice(items)) }
    }

    /// An element of an array of text or JSON.
    pub fn text(text: &'a str) -> Self {
        Self { dtype: Some(DType::Text), ..Self::raw(text.as_bytes()) }
    }

    /// A row of any dtype, from its little-endian bytes.
    #[inline]
    pub fn raw(bytes: &'a [u8]) -> Self {
        Self { bytes, lengths: &[], dtype: None, is_null: false }
    }

    /// Gives the length of each ragged axis, which a row needs if there are several.
    #[must_use]
    pub fn with_lengths(self, lengths: &'a [u64]) -> Self {
        Self { lengths: bytemuck::cast_slice(lengths), ..self }
    }

    #[inline]
    pub(super) fn stored(bytes: &'a [u8], lengths: &'a [Length]) -> Self {
        Self { lengths, ..Self::raw(bytes) }
    }

    /// Notes the type of a row that was read. Text may be damaged, so it stays unchecked bytes.
    #[inline]
    pub(super) fn of(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype).filter(|dtype| !dtype.is_text()), ..self }
    }

    /// Whether the row is missing.
    #[inline]
    pub fn is_null(&self) -> bool {
        self.is_null
    }

    /// The elements as little-endian bytes.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The length of each ragged axis if there are several, and else nothing.
    pub fn lengths(&self) -> impl ExactSizeIterator<Item = u64> + use<'a> {
        self.lengths.iter().copied().map(u64::from_le_bytes)
    }

    /// The elements. Fails for a null, and unless they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        cast(self.present()?, self.dtype.unwrap_or(T::DTYPE))
    }

    /// The element of an array of text or JSON. Fails for a null.
    pub fn as_str(&self) -> Result<&'a str> {
        str::from_utf8(self.present()?).map_err(|_| mismatch("the row is not UTF-8".into()))
    }

    pub(super) fn present(&self) -> Result<&'a [u8]> {
        if self.is_null { Err(mismatch("the row is null".into())) } else { Ok(self.bytes) }
    }
}

/// Rows are equal if their shapes and bytes are.
impl PartialEq for Row<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.is_null, self.lengths, self.bytes) == (other.is_null, other.lengths, other.bytes)
    }
}

impl Eq for Row<'_> {}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_null {
            return f.write_str("Row::NULL");
        }
        let lengths: Vec<_> = self.lengths().collect();
        f.debug_struct("Row").field("bytes", &self.bytes.len()).field("lengths", &lengths).finish()
    }
}

/// Borrows elements of `dtype` as `T`.
pub(super) fn cast<T: Element>(bytes: &[u8], dtype: DType) -> Result<&[T]> {
    if !serves(T::DTYPE, dtype) {
        return Err(mismatch(format!("the elements are {dtype}, not {}", T::DTYPE)));
    }
    if bytes.is_empty() {
        return Ok(&[]);
    }
    bytemuck::checked::try_cast_slice(bytes)
        .map_err(|_| mismatch(format!("the bytes are not aligned, or not valid, as {}", T::DTYPE)))
}

#[cold]
fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::TypeMismatch, message)
}

/// What all the rows of an array have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct RowType {
    pub(super) dtype: DType,
    pub(super) shape: Vec<Option<u64>>,
    /// The bytes in an element, or 1 for text and bytes.
    pub(super) item: usize,
    /// The bytes in a row whose ragged axes all have length 1.
    pub(super) unit: u64,
    pub(super) ragged_axes: usize,
}

impl RowType {
    pub(super) fn new(dtype: DType, shape: &[Option<u64>]) -> Self {
        let item = dtype.item_size().unwrap_or(1).max(1);
        let unit =
            shape.iter().flatten().fold(item as u64, |bytes, &len| bytes.saturating_mul(len));
        let ragged_axes = shape.iter().filter(|len| len.is_none()).count();
        Self { dtype, shape: shape.to_vec(), item, unit, ragged_axes }
    }

    /// How many lengths each row carries. That of a single ragged axis follows from the bytes.
    #[inline]
    pub(super) fn lengths_per_row(&self) -> usize {
        if self.ragged_axes > 1 { self.ragged_axes } else { 0 }
    }

    /// Whether every row that is not null has `unit` bytes.
    #[inline]
    pub(super) fn is_fixed(&self) -> bool {
        self.ragged_axes == 0 && self.dtype.item_size().is_some()
    }

    /// Whether so many bytes, with these lengths, make a row.
    #[inline]
    pub(super) fn fits(&self, bytes: u64, lengths: &[Length]) -> bool {
        if lengths.is_empty() {
            return match self.ragged_axes {
                0 => bytes == self.unit || !self.is_fixed(),
                1 => bytes.is_multiple_of(self.unit),
                _ => false,
            };
        }
        let lengths = lengths.iter().copied().map(u64::from_le_bytes);
        // Empty axes count as 1, so that the product of any of the axes fits.
        let most = lengths.clone().fold(self.unit, |most, len| most.saturating_mul(len.max(1)));
        lengths.len() == self.ragged_axes
            && i64::try_from(most).is_ok()
            && bytes == self.unit * lengths.product::<u64>()
    }

    /// Refuses a caller's row that is not of this type. A null is of every type.
    pub(super) fn check(&self, row: Row<'_>) -> Result<()> {
        let dtype = self.dtype;
        if row.is_null {
            return Ok(());
        }
        match row.dtype {
            Some(DType::Text) if dtype.is_text() => {}
            Some(given) if !serves(given, dtype) => {
                return Err(mismatch(format!("its elements are {given}, not {dtype}")));
            }
            None if dtype.is_text() && str::from_utf8(row.bytes).is_err() => {
                return Err(invalid("it is not UTF-8"));
            }
            _ => {}
        }
        if self.fits(row.bytes.len() as u64, row.lengths) {
            return Ok(());
        }
        let (bytes, shape) = (row.bytes.len(), Shape(&self.shape));
        let lengths: Vec<_> = row.lengths().collect();
        Err(invalid(if lengths.is_empty() && self.ragged_axes < 2 {
            format!("its {bytes} bytes do not make a row of {dtype} of shape {shape}")
        } else {
            format!(
                "its {bytes} bytes and the lengths {lengths:?} do not make a row of {dtype} of \
                 shape {shape}"
            )
        }))
    }

    /// The length of each axis of a row of this type. A null's ragged axes are empty.
    pub(super) fn shape_of(&self, row: Row<'_>) -> Vec<u64> {
        let sole = (row.bytes.len() as u64).checked_div(self.unit).unwrap_or(0);
        let mut lengths = row.lengths();
        self.shape.iter().map(|len| len.or_else(|| lengths.next()).unwrap_or(sole)).collect()
    }
}

/// Displays a shape with `?` for each ragged axis.
pub(crate) struct Shape<'a>(pub(crate) &'a [Option<u64>]);

impl fmt::Display for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lengths = self.0.iter().map(|len| len.map_or("?".into(), |len| len.to_string()));
        write!(f, "[{}]", lengths.collect::<Vec<_>>().join(", "))
    }
}
