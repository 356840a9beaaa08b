//! Rows that were read from records.

use super::columns::{Column, Given, RecordColumns};
use super::schema::{Field, FieldKind};
use crate::Result;
use crate::array::ragged::Ragged;

/// Some rows of records, or of one of their structs, as a column for each field.
///
/// ```
/// use chunkwell::array::{RecordColumns, Schema};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let labels = RecordColumns::new(3).values("label", &[3u8, 5, 8]);
/// txn.create_records("all", &Schema::default())?.extend(&labels)?;
///
/// let batch = txn.read_records("all")?.take(&[2, 0])?;
/// assert_eq!(batch.column("label").unwrap().values::<u8>()?, [8, 3]);
/// txn.create_records("picked", &Schema::default())?.extend(&batch.as_columns())?;
/// assert_eq!(txn.read_array("picked/label")?.read::<u8>(..)?, [8, 3]);
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RecordBatch {
    len: usize,
    /// Empty unless the struct is nullable.
    nulls: Vec<bool>,
    fields: Vec<(String, FieldValues)>,
}

/// What one field holds in a [`RecordBatch`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum FieldValues {
    /// The rows of a column.
    Column(Ragged),
    /// The fields of a struct.
    Struct(RecordBatch),
}

impl RecordBatch {
    /// `read` gives the `len` rows of the array that has an index. `valid` is that of the struct.
    pub(super) fn read(
        fields: &[Field],
        valid: Option<usize>,
        len: usize,
        read: &dyn Fn(usize) -> Result<Ragged>,
    ) -> Result<Self> {
        let fields = fields.iter().map(|field| {
            let values = match (&field.kind, field.index) {
                (FieldKind::Column { .. }, Some(index)) => FieldValues::Column(read(index)?),
                (_, valid) => FieldValues::Struct(Self::read(field.fields(), valid, len, read)?),
            };
            Ok((field.name.clone(), values))
        });
        let valid = valid.map(read).transpose()?;
        let nulls = valid.iter().flat_map(Ragged::bytes).map(|&byte| byte == 0).collect();
        Ok(Self { len, nulls, fields: fields.collect::<Result<_>>()? })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether this is a struct that is null in `row`, rather than one whose fields are null.
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row) == Some(&true)
    }

    /// Each field's name and values, in order.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &FieldValues)> {
        self.fields.iter().map(|(name, values)| (name.as_str(), values))
    }

    /// The rows of the column called `name`, if there is one.
    pub fn column(&self, name: &str) -> Option<&Ragged> {
        self.fields().find_map(|field| match field {
            (found, FieldValues::Column(rows)) if found == name => Some(rows),
            _ => None,
        })
    }

    /// The fields of the struct called `name`, if there is one.
    pub fn nested(&self, name: &str) -> Option<&Self> {
        self.fields().find_map(|field| match field {
            (found, FieldValues::Struct(inner)) if found == name => Some(inner),
            _ => None,
        })
    }

    /// The same rows, for appending to other records.
    pub fn as_columns(&self) -> RecordColumns<'_> {
        let empty = RecordColumns::new(self.len).nulls(self.nulls.clone());
        self.fields().fold(empty, |columns, (name, values)| match values {
            FieldValues::Column(rows) => columns.with(name, Given::Column(Column::of(rows))),
            FieldValues::Struct(inner) => columns.nested(name, inner.as_columns()),
        })
    }
}
