//! Rows of any length in memory: their elements in one aligned buffer, and where each row ends.

use std::fmt;

use super::dtype::DType;
use super::element::Element;
use super::errors::{invalid, out_of_memory};
use super::memory::zeroed;
use super::row::{self, Length, Row, RowType};
use crate::Result;

/// Rows that may differ in length or be null, one after another.
///
/// ```
/// use chunkwell::array::{ArraySpec, DType, Row};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let mut tokens = txn.create_array("tokens", ArraySpec::ragged(DType::U16, 0, &[None]))?;
/// tokens.append_rows(&[Row::new(&[1u16, 2, 3]), Row::new(&[4u16])])?;
///
/// let batch = tokens.take_rows(&[1, 0])?;
/// assert_eq!((batch.values::<u16>()?, batch.offsets()), (&[4, 1, 2, 3][..], &[0, 1, 4][..]));
/// assert_eq!(batch.padded(0u16, None)?, (vec![2, 3], vec![4, 0, 0, 1, 2, 3]));
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone)]
pub struct Ragged {
    pub(super) row_type: RowType,
    /// Words, so that it is aligned for every dtype. What lies past the last row is spare.
    buffer: Vec<u128>,
    offsets: Vec<u64>,
    lengths: Vec<Length>,
    nulls: Vec<bool>,
}

impl Ragged {
    /// No rows yet. `row_shape` leaves out axis 0, and has `None` where rows differ.
    pub fn new(dtype: DType, row_shape: &[Option<u64>]) -> Self {
        Self::of(RowType::new(dtype, row_shape))
    }

    pub(super) fn of(row_type: RowType) -> Self {
        let (buffer, lengths, nulls) = Default::default();
        Self { row_type, buffer, offsets: vec![0], lengths, nulls }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.row_type.dtype
    }

    /// The length of each axis of a row, or `None` where rows differ.
    pub fn row_shape(&self) -> &[Option<u64>] {
        &self.row_type.shape
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.nulls.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.nulls.is_empty()
    }

    /// Borrows a row.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    #[inline]
    pub fn row(&self, index: usize) -> Row<'_> {
        if self.nulls[index] {
            return Row::NULL;
        }
        let bytes = &self.bytes()[self.start_of(index)..self.start_of(index + 1)];
        let count = self.row_type.lengths_per_row();
        Row::stored(bytes, &self.lengths[index * count..][..count]).of(self.dtype())
    }

    /// Every row, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|index| self.row(index))
    }

    /// The length of each axis of a row. It panics as [`row`](Self::row) does.
    pub fn shape_of(&self, index: usize) -> Vec<u64> {
        self.row_type.shape_of(self.row(index))
    }

    /// Whether a row is null. It panics as [`row`](Self::row) does.
    #[inline]
    pub fn is_null(&self, index: usize) -> bool {
        self.nulls[index]
    }

    /// Whether any row is null.
    pub fn has_nulls(&self) -> bool {
        self.nulls.contains(&true)
    }

    /// The elements of all rows. Fails unless they are of type `T`.
    pub fn values<T: Element>(&self) -> Result<&[T]> {
        row::cast(self.bytes(), self.dtype())
    }

    /// The elements of all rows, as little-endian bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.buffer)[..self.start_of(self.len())]
    }

    /// Where each row starts among the values, and where the last ends. For text, they count bytes.
    pub fn offsets(&self) -> &[u64] {
        &self.offsets
    }

    /// The buffer that starts with [`bytes`](Self::bytes), and how many those are.
    #[doc(hidden)]
    pub fn into_buffer(self) -> (Vec<u128>, usize) {
        let len = self.bytes().len();
        (self.buffer, len)
    }

    /// The shape and elements of one array that holds every row, with `value` after each.
    ///
    /// The first ragged axis gets `length`, and a longer row is an error. Without it, and on other
    /// axes, the longest row decides. A null is an error too.
    pub fn padded<T: Element>(&self, value: T, length: Option<u64>) -> Result<(Vec<u64>, Vec<T>)> {
        row::cast::<T>(&[], self.dtype())?;
        self.iter().try_for_each(|row| row.present().map(drop))?;
        let shape = self.padded_shape(length)?;
        let count = shape.iter().try_fold(1_usize, |count, &len| count.checked_mul(len as usize));
        let mut items = zeroed::<T>(count.ok_or_else(|| out_of_memory("so many"))?)?;
        items.fill(value);
        let stride = (items.len() / self.len().max(1)).max(1);
        for (index, to) in items.chunks_mut(stride).enumerate() {
            copy_corner(self.row(index).as_slice()?, &self.shape_of(index), to, &shape[1..]);
        }
        Ok((shape, items))
    }

    fn padded_shape(&self, length: Option<u64>) -> Result<Vec<u64>> {
        let mut shape = self.row_type.shape_of(Row::NULL);
        for index in 0..self.len() {
            shape
                .iter_mut()
                .zip(self.shape_of(index))
                .for_each(|(most, len)| *most = len.max(*most));
        }
        if let Some((length, axis)) = length.zip(self.row_shape().iter().position(Option::is_none))
        {
            let longest = std::mem::replace(&mut shape[axis], length);
            if longest > length {
                return Err(invalid(format!("a row of length {longest} does not fit in {length}")));
            }
        }
        shape.insert(0, self.len() as u64);
        Ok(shape)
    }

    /// Adds a row. Fails, and changes nothing, if it is of another type or shape.
    pub fn push(&mut self, row: Row<'_>) -> Result<()> {
        self.row_type
            .check(row)
            .map_err(|error| error.context(format_args!("row {}", self.len())))?;
        self.push_checked(row)
    }

    /// Removes every row, and keeps the memory.
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// Removes every row, and takes rows of `row_type` from now on.
    pub(super) fn reset(&mut self, row_type: &RowType) {
        self.clear();
        if self.row_type != *row_type {
            self.row_type = row_type.clone();
        }
    }

    pub(super) fn truncate(&mut self, rows: usize) {
        self.offsets.truncate(rows + 1);
        self.lengths.truncate(rows * self.row_type.lengths_per_row());
        self.nulls.truncate(rows);
    }

    #[inline]
    fn start_of(&self, index: usize) -> usize {
        self.offsets[index] as usize * self.row_type.item
    }

    /// Makes room for so many more rows, with so many bytes in all.
    #[inline]
    pub(crate) fn reserve(&mut self, rows: usize, bytes: usize) -> Result<()> {
        let used = self.start_of(self.len());
        let words = used.saturating_add(bytes).div_ceil(size_of::<u128>());
        if words > self.buffer.len() {
            self.grow(words, used.div_ceil(size_of::<u128>()))?;
        }
        let lengths = rows.saturating_mul(self.row_type.lengths_per_row());
        (self.offsets.try_reserve(rows))
            .and_then(|()| self.nulls.try_reserve(rows))
            .and_then(|()| self.lengths.try_reserve(lengths))
            .map_err(|_| out_of_memory(rows as u128 * size_of::<u64>() as u128))
    }

    fn grow(&mut self, words: usize, used: usize) -> Result<()> {
        let mut buffer = zeroed(words.max(used + used / 2))?;
        buffer[..used].copy_from_slice(&self.buffer[..used]);
        self.buffer = buffer;
        Ok(())
    }

    /// Adds a row that is known to fit.
    #[inline]
    pub(super) fn push_checked(&mut self, row: Row<'_>) -> Result<()> {
        self.push_blank(row.bytes.len(), row.lengths, row.is_null())?.copy_from_slice(row.bytes);
        Ok(())
    }

    /// Adds a row of `len` bytes, for the caller to fill.
    #[inline]
    pub(super) fn push_blank(
        &mut self,
        len: usize,
        lengths: &[Length],
        is_null: bool,
    ) -> Result<&mut [u8]> {
        self.reserve(1, len)?;
        let (start, count) = (self.start_of(self.len()), self.row_type.lengths_per_row());
        self.offsets.push(((start + len) / self.row_type.item) as u64);
        self.nulls.push(is_null);
        if count > 0 {
            self.lengths.extend_from_slice(lengths);
            self.lengths.resize(self.nulls.len() * count, [0; 8]);
        }
        Ok(&mut bytemuck::cast_slice_mut(&mut self.buffer)[start..start + len])
    }

    /// Adds `count` rows of `len` bytes each, for the caller to fill. Their ragged axes are empty.
    pub(super) fn extend_blank(&mut self, count: usize, len: usize) -> Result<&mut [u8]> {
        self.reserve(count, count.saturating_mul(len))?;
        let (start, item) = (self.start_of(self.len()), self.row_type.item);
        self.offsets.extend((1..=count).map(|rows| ((start + rows * len) / item) as u64));
        self.nulls.resize(self.len() + count, false);
        self.lengths.resize(self.len() * self.row_type.lengths_per_row(), [0; 8]);
        Ok(&mut bytemuck::cast_slice_mut(&mut self.buffer)[start..start + count * len])
    }

    /// Replaces a row with one that is known to fit.
    pub(super) fn set(&mut self, index: usize, row: Row<'_>) -> Result<()> {
        self.reserve(0, row.bytes.len())?;
        let [start, end, used] = [index, index + 1, self.len()].map(|at| self.start_of(at));
        let (bytes, new_end) =
            (bytemuck::cast_slice_mut(&mut self.buffer), start + row.bytes.len());
        if new_end != end {
            bytes.copy_within(end..used, new_end);
            let [old, new] = [end, new_end].map(|at| (at / self.row_type.item) as u64);
            self.offsets[index + 1..].iter_mut().for_each(|offset| *offset = *offset - old + new);
        }
        bytes[start..new_end].copy_from_slice(row.bytes);
        let count = self.row_type.lengths_per_row();
        for (axis, length) in self.lengths[index * count..][..count].iter_mut().enumerate() {
            *length = row.lengths.get(axis).copied().unwrap_or_default();
        }
        self.nulls[index] = row.is_null();
        Ok(())
    }

    /// The lengths of the ragged axes of every row, if each row has several.
    pub(super) fn lengths(&self) -> &[Length] {
        &self.lengths
    }
}

/// Copies a box into the lowest corner of one that is at least as long on every axis.
fn copy_corner<T: Copy>(from: &[T], shape: &[u64], to: &mut [T], padded: &[u64]) {
    if from.is_empty() || shape.get(1..) == padded.get(1..) {
        return to[..from.len()].copy_from_slice(from);
    }
    let (lines, places) = (from.len() / shape[0] as usize, to.len() / padded[0] as usize);
    for (from, to) in from.chunks(lines).zip(to.chunks_mut(places)) {
        copy_corner(from, &shape[1..], to, &padded[1..]);
    }
}

impl PartialEq for Ragged {
    fn eq(&self, other: &Self) -> bool {
        self.row_type == other.row_type && self.iter().eq(other.iter())
    }
}

impl Eq for Ragged {}

impl fmt::Debug for Ragged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ragged")
            .field("len", &self.len())
            .field("dtype", &self.dtype())
            .field("row_shape", &self.row_shape())
            .finish_non_exhaustive()
    }
}
