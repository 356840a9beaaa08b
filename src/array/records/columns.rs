//! Rows that are about to be appended, column by column.

use std::borrow::Cow;
use std::collections::HashSet;

use super::names::Label;
use super::schema::{Field, FieldKind, check_depth};
use crate::array::dtype::DType;
use crate::array::element::Element;
use crate::array::errors::invalid;
use crate::array::handle_mut::ArrayMut;
use crate::array::ragged::Ragged;
use crate::array::row::{Row, RowType};
use crate::{Error, Result};

/// Some rows for [`RecordSetMut`](super::RecordSetMut), borrowed, as a column for each field.
/// Nothing is checked until they are appended.
///
/// ```
/// use chunkwell::array::{DType, RecordColumns, Row, Schema};
///
/// let tokens = vec![Row::new(&[1u16, 2, 3]), Row::NULL];
/// let source = RecordColumns::new(2).text("url", &["a.org", ""]).nulls(vec![false, true]);
/// let columns = RecordColumns::new(2)
///     .values("label", &[7u8, 3])
///     .rows("tokens", DType::U16, &[None], tokens)
///     .nested("source", source);
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_records("train", &Schema::default())?.extend(&columns)?;
/// assert!(txn.read_array("train/source/url")?.take_rows(&[1])?.is_null(0));
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RecordColumns<'a> {
    pub(super) len: usize,
    pub(super) first_row: u64,
    nulls: Vec<bool>,
    pub(super) fields: Vec<(String, Given<'a>)>,
}

#[derive(Clone, Debug)]
pub(super) enum Given<'a> {
    Column(Column<'a>),
    Struct(RecordColumns<'a>),
    Nulls,
}

#[derive(Clone, Debug)]
pub(super) struct Column<'a> {
    row_type: RowType,
    data: Data<'a>,
}

#[derive(Clone, Debug)]
enum Data<'a> {
    Dense(&'a [u8]),
    Rows(Vec<Row<'a>>),
}

/// The rows where a struct is null. It is empty if there are none.
pub(super) type Mask<'m> = &'m [bool];

pub(super) fn is_masked(mask: Mask<'_>, row: usize) -> bool {
    mask.get(row) == Some(&true)
}

impl<'a> RecordColumns<'a> {
    /// `len` rows, with no column yet.
    pub fn new(len: usize) -> Self {
        Self { len, first_row: 0, nulls: Vec::new(), fields: Vec::new() }
    }

    /// Adds a column with one number in each row.
    pub fn values<T: Element>(self, name: impl Into<String>, values: &'a [T]) -> Self {
        self.dense(name, T::DTYPE, &[], bytemuck::cast_slice(values))
    }

    /// Adds a column of text.
    pub fn text(self, name: impl Into<String>, rows: &'a [impl AsRef<str>]) -> Self {
        self.rows(name, DType::Text, &[], rows.iter().map(|row| Row::text(row.as_ref())).collect())
    }

    /// Adds a column of bytes.
    pub fn bytes(self, name: impl Into<String>, rows: &'a [impl AsRef<[u8]>]) -> Self {
        self.rows(name, DType::Bytes, &[], rows.iter().map(|row| Row::raw(row.as_ref())).collect())
    }

    /// Adds a column whose rows all have `row_shape`, from their little-endian bytes in C order.
    pub fn dense(
        self,
        name: impl Into<String>,
        dtype: DType,
        row_shape: &[u64],
        bytes: &'a [u8],
    ) -> Self {
        let row_type =
            RowType::new(dtype, &row_shape.iter().copied().map(Some).collect::<Vec<_>>());
        self.with(name, Given::Column(Column { row_type, data: Data::Dense(bytes) }))
    }

    /// Adds any column. Its rows may be null, and differ along the axes that are `None`.
    pub fn rows(
        self,
        name: impl Into<String>,
        dtype: DType,
        row_shape: &[Option<u64>],
        rows: Vec<Row<'a>>,
    ) -> Self {
        let row_type = RowType::new(dtype, row_shape);
        self.with(name, Given::Column(Column { row_type, data: Data::Rows(rows) }))
    }

    /// Adds a field that is null in each of these rows, and whose type is not known.
    #[doc(hidden)]
    pub fn all_null(self, name: impl Into<String>) -> Self {
        self.with(name, Given::Nulls)
    }

    /// Adds a struct.
    pub fn nested(self, name: impl Into<String>, fields: Self) -> Self {
        self.with(name, Given::Struct(fields))
    }

    /// For the fields of a struct: whether it is null, row by row. What they hold there is ignored.
    pub fn nulls(self, nulls: Vec<bool>) -> Self {
        Self { nulls, ..self }
    }

    /// The number that errors give the first of these rows. It is 0 unless set.
    #[doc(hidden)]
    pub fn first_row(self, first_row: u64) -> Self {
        Self { first_row, ..self }
    }

    pub(super) fn with(mut self, name: impl Into<String>, given: Given<'a>) -> Self {
        self.fields.push((name.into(), given));
        self
    }

    /// Where this struct is null, if the one around it is null in `outer`.
    pub(super) fn mask<'m>(&'m self, outer: Mask<'m>) -> Cow<'m, [bool]> {
        match (self.nulls.contains(&true), outer.is_empty()) {
            (false, _) => outer.into(),
            (true, true) => self.nulls.as_slice().into(),
            (true, false) => self.nulls.iter().zip(outer).map(|(a, b)| a | b).collect(),
        }
    }

    /// Checks that the columns are what they claim to be, and gives the fields that hold them.
    pub(super) fn describe(&self) -> Result<Vec<Field>> {
        if self.nulls.contains(&true) {
            return Err(invalid("only a struct can be null, not a whole record"));
        }
        self.describe_within(self, &[], None)
    }

    fn describe_within(
        &self,
        top: &Self,
        mask: Mask<'_>,
        outer: Option<&Label<'_>>,
    ) -> Result<Vec<Field>> {
        let (len, mut names) = (top.len, HashSet::new());
        let fields = self.fields.iter().map(|(name, given)| {
            let label = Label { outer, name };
            check_depth(&label)?;
            if !names.insert(name) {
                return Err(label.on(invalid("two fields have this name")));
            }
            if !given.has_len(len) {
                return Err(label.on(invalid(format!("it does not have {len} rows"))));
            }
            let field = match given {
                Given::Nulls => return Ok(Field::untyped(name)),
                Given::Struct(inner) => Field::nested(
                    name,
                    inner.describe_within(top, &inner.mask(mask), Some(&label))?,
                ),
                Given::Column(column) => {
                    if let Some((row, error)) = column.first_fault(mask) {
                        return Err(label.on_row(top.first_row + row as u64, error));
                    }
                    Field::column(name, column.row_type.dtype, &column.row_type.shape)
                }
            };
            let is_blank = given.first(len, mask, false).is_none();
            Ok(Field { is_blank, ..field.nullable(given.first(len, mask, true).is_some()) })
        });
        fields.collect()
    }
}

impl Given<'_> {
    fn has_len(&self, len: usize) -> bool {
        match self {
            Self::Nulls => true,
            Self::Struct(inner) => inner.len == len && [0, len].contains(&inner.nulls.len()),
            Self::Column(column) => match &column.data {
                Data::Rows(rows) => rows.len() == len,
                Data::Dense(bytes) => {
                    column.row_type.is_fixed()
                        && column.row_type.unit.checked_mul(len as u64) == Some(bytes.len() as u64)
                }
            },
        }
    }

    /// The first row that is null, or the first that is not.
    pub(super) fn first(&self, len: usize, mask: Mask<'_>, null: bool) -> Option<usize> {
        let is_null = |row: usize| match self {
            Self::Nulls => true,
            Self::Struct(inner) => is_masked(&inner.nulls, row),
            Self::Column(Column { data: Data::Rows(rows), .. }) => rows[row].is_null(),
            Self::Column(_) => false,
        };
        let is_dense = matches!(self, Self::Column(Column { data: Data::Dense(_), .. }));
        let len = if is_dense && mask.is_empty() { len.min(1) } else { len };
        (0..len).find(|&row| (is_masked(mask, row) || is_null(row)) == null)
    }
}

impl<'a> Column<'a> {
    pub(super) fn of(rows: &'a Ragged) -> Self {
        Self { row_type: rows.row_type.clone(), data: Data::Rows(rows.iter().collect()) }
    }

    pub(super) fn kind(&self) -> FieldKind {
        FieldKind::Column { dtype: self.row_type.dtype, row_shape: self.row_type.shape.clone() }
    }

    /// Every row, with a null wherever `mask` says so.
    fn rows(&self, len: usize, mask: Mask<'_>) -> Cow<'_, [Row<'a>]> {
        let size = self.row_type.unit as usize;
        let row = |at: usize| match &self.data {
            _ if is_masked(mask, at) => Row::NULL,
            Data::Rows(rows) => rows[at],
            Data::Dense(bytes) => Row::raw(&bytes[at * size..][..size]),
        };
        match &self.data {
            Data::Rows(rows) if mask.is_empty() => rows.into(),
            _ => (0..len).map(row).collect(),
        }
    }

    /// The first row whose bytes do not make a row of this type.
    fn first_fault(&self, mask: Mask<'_>) -> Option<(usize, Error)> {
        let Data::Rows(rows) = &self.data else { return None };
        let mut present = rows.iter().enumerate().filter(|&(at, _)| !is_masked(mask, at));
        present.find_map(|(at, &row)| Some((at, self.row_type.check(row).err()?)))
    }

    /// The first row that does not have the lengths that `row_shape` fixes, and what it is instead.
    pub(super) fn first_misfit(
        &self,
        row_shape: &[Option<u64>],
        len: usize,
        mask: Mask<'_>,
    ) -> Option<(usize, FieldKind)> {
        let fits = |shape: &[Option<u64>]| {
            row_shape.iter().zip(shape).all(|(to, from)| to.is_none() || to == from)
        };
        if fits(&self.row_type.shape) {
            return None;
        }
        let shape_of = |row| self.row_type.shape_of(row).into_iter().map(Some).collect::<Vec<_>>();
        let rows = self.rows(len, mask);
        let at = rows.iter().position(|&row| !row.is_null() && !fits(&shape_of(row)))?;
        Some((at, FieldKind::Column { dtype: self.row_type.dtype, row_shape: shape_of(rows[at]) }))
    }

    /// Appends the rows to an array that has their dtype, and room for their shapes and nulls.
    pub(super) fn append_to(
        &self,
        array: &mut ArrayMut<'_>,
        len: usize,
        mask: Mask<'_>,
    ) -> Result<()> {
        if let Data::Dense(bytes) = self.data
            && !(array.is_packed() || bytes.is_empty())
        {
            return array.append_raw(bytes);
        }
        let (rows, to) = (self.rows(len, mask), RowType::new(array.dtype(), &array.row_shape()));
        if to == self.row_type {
            return array.append_rows(&rows);
        }
        let (count, mut lengths) = (to.lengths_per_row(), Vec::new());
        for &row in rows.iter().filter(|_| count > 0) {
            let axes = self.row_type.shape_of(row).into_iter().zip(&to.shape);
            lengths.extend(axes.filter(|(_, fixed)| fixed.is_none()).map(|(len, _)| len));
        }
        let reshaped = rows.iter().enumerate().map(|(at, &row)| {
            if row.is_null() { row } else { row.with_lengths(&lengths[at * count..][..count]) }
        });
        array.append_rows(&reshaped.collect::<Vec<_>>())
    }
}
