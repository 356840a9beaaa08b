//! The handle for changing records. Every call leaves their arrays equally long.

use std::fmt;

use super::append::{copy, write};
use super::catalog::{Stored, save, schema_calls};
use super::columns::RecordColumns;
use super::fit::{self, Union};
use super::migrate::{Editor, is_blank};
use super::names::{VALID, in_records, join};
use super::read::{RecordSet, load};
use super::schema::{Field, FieldKind, Schema};
use crate::array::concat::Progress;
use crate::array::errors::invalid;
use crate::array::interrupt::Interrupt;
use crate::array::origin::Origin;
use crate::array::path::normalise;
use crate::array::row_set::RowSet;
use crate::array::selection::Select;
use crate::{Result, WriteTxn};

/// Records in a write transaction. A call that is refused changes nothing.
///
/// ```
/// use chunkwell::array::{RecordColumns, Schema};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let mut train = txn.create_records("train", &Schema::default())?;
/// train.extend(&RecordColumns::new(2).values("label", &[1u8, 2]))?;
///
/// let more = RecordColumns::new(1).values("label", &[3u8]).text("note", &["blurred"]);
/// assert!(train.append(&more).is_err()); // There is no such column,
/// train.extend(&more)?; // so this adds it, with nulls in the first two rows.
/// assert!(txn.read_records("train")?.take(&[0])?.column("note").unwrap().is_null(0));
/// # Ok::<(), chunkwell::Error>(())
/// ```
pub struct RecordSetMut<'a> {
    editor: Editor<'a>,
    stored: Stored,
}

impl WriteTxn {
    /// Creates records without rows, and any groups above them that are missing.
    pub fn create_records(&mut self, path: &str, schema: &Schema) -> Result<RecordSetMut<'_>> {
        let name = Origin::Txn(self).call(|| normalise(path))?.to_owned();
        let fields = schema.fields.iter().map(Field::unplaced).collect();
        let schema = Schema { fields, ..schema.clone() };
        let stored = Stored { name, schema: Schema::default(), len: 0, arrays: Vec::new() };
        let mut records = RecordSetMut::new(self, stored);
        records.call(|records| {
            schema.codec.ensure_usable()?;
            schema.clone().place(&records.stored.name)?;
            records.check_has_entry()?;
            records.editor.create_group(&records.stored.name)?;
            records.migrate(schema)
        })?;
        Ok(records)
    }

    /// Opens the group at `path` for changing as records. Its arrays must be equally long.
    pub fn records(&mut self, path: &str) -> Result<RecordSetMut<'_>> {
        self.ensure_usable()?;
        let stored = load(Origin::Txn(self), path)?;
        Ok(RecordSetMut::new(self, stored))
    }
}

impl<'a> RecordSetMut<'a> {
    fn new(txn: &'a mut WriteTxn, stored: Stored) -> Self {
        Self { editor: Editor { txn, interrupt: Interrupt::default() }, stored }
    }

    /// Makes long calls run `check` on the calling thread, often. An error from it ends the call,
    /// and the transaction too if what the call had begun cannot be taken back.
    #[must_use]
    pub fn with_interrupt(mut self, check: &'a (dyn Fn() -> Result<()> + Sync)) -> Self {
        self.editor.interrupt = Interrupt(Some(check));
        self
    }

    schema_calls!();

    /// Adds rows that fit the fields as they are. A nullable field may be left out.
    ///
    /// An extra field, another type or shape, or a null in a column without nulls is refused, with
    /// its row and column.
    pub fn append(&mut self, columns: &RecordColumns<'_>) -> Result<()> {
        self.call(|this| {
            columns.describe()?;
            fit::check(&this.schema().fields, columns)?;
            this.add_rows(columns.len as u64, |editor, fields| write(editor, fields, columns, &[]))
        })
    }

    /// Adds rows, and widens the fields to hold them.
    ///
    /// A new field is added, and is null in the earlier rows; one that is left out is null in
    /// these. A column turns nullable with its first null, and ragged where its rows' shapes
    /// differ, which copies it once. One that has had only nulls of no type takes any type.
    /// Another dtype or number of axes is refused.
    pub fn extend(&mut self, columns: &RecordColumns<'_>) -> Result<()> {
        self.call(|this| {
            let write =
                |editor: &mut Editor<'_>, fields: &[Field]| write(editor, fields, columns, &[]);
            let schema = this.united(&columns.describe()?, columns.len > 0)?;
            this.add_rows_as(schema, columns.len as u64, write)
        })
    }

    /// As [`extend`](Self::extend), with all the rows of `source`, which may be in any store.
    /// Records without rows or metadata take its metadata too.
    pub fn extend_from(&mut self, source: &RecordSet) -> Result<()> {
        self.extend_from_with(source, &mut |_| Ok(()))
    }

    /// The same, telling `progress` the bytes copied since its last call.
    pub(crate) fn extend_from_with(
        &mut self,
        source: &RecordSet,
        progress: Progress<'_>,
    ) -> Result<()> {
        self.call(|this| {
            let from = source.described()?;
            let mut schema = this.united(&from, !source.is_empty())?;
            if this.is_empty() && schema.metadata.is_empty() {
                schema.metadata.clone_from(&source.schema().metadata);
            }
            this.add_rows_as(schema, source.len(), |editor, fields| {
                copy(editor, fields, &from, source, progress)
            })
        })
    }

    /// Deletes rows from every column, and returns how many. See
    /// [`ArrayMut::delete_rows`](crate::array::ArrayMut::delete_rows).
    pub fn delete_rows(&mut self, rows: &Select<'_>) -> Result<u64> {
        let before = self.len();
        self.call(|Self { editor, stored }| {
            let rows = RowSet::new(rows, &[stored.len], editor.interrupt)?;
            stored.len -= rows.len();
            let delete = |path: &String| editor.array(path)?.delete_row_set(&rows);
            stored.arrays.iter().try_for_each(delete).inspect_err(|error| editor.txn.poison(error))
        })?;
        Ok(before - self.len())
    }

    /// Removes the rows from `len` on, if there are any.
    pub fn truncate(&mut self, len: u64) -> Result<()> {
        self.call(|this| this.cut(len.min(this.len())))
    }

    /// Lets these fields hold nulls. They are named as for [`RecordSet::select`].
    pub fn allow_nulls(&mut self, names: &[impl AsRef<str>]) -> Result<()> {
        self.edit(|schema| names.iter().try_for_each(|name| schema.allow_nulls(name.as_ref())))
    }

    /// Sets one entry in the metadata of the field that `names` lead to, from the outermost struct,
    /// or of the schema if there are none.
    #[doc(hidden)]
    pub fn set_metadata(&mut self, names: &[&str], key: &str, value: &str) -> Result<()> {
        self.edit(|schema| {
            let metadata = match names {
                [] => &mut schema.metadata,
                _ => &mut schema.field_mut(names)?.metadata,
            };
            metadata.insert(key.to_owned(), value.to_owned());
            Ok(())
        })
    }

    /// Makes axes of a column ragged, or fixed if all its rows agree. It copies the column.
    #[doc(hidden)]
    pub fn set_row_shape(&mut self, names: &[&str], row_shape: &[Option<u64>]) -> Result<()> {
        self.call(|this| {
            let mut schema = this.schema().clone();
            let field = schema.field_mut(names)?;
            match &mut field.kind {
                FieldKind::Column { row_shape: old, .. } if old == row_shape => return Ok(()),
                FieldKind::Column { row_shape: old, .. } if old.len() == row_shape.len() => {
                    old.copy_from_slice(row_shape);
                }
                kind => {
                    let rank = row_shape.len();
                    return Err(invalid(format!("{kind} cannot have rows of {rank} axes")));
                }
            }
            this.editor.rewrite(field)?;
            this.stored.schema = schema;
            Ok(())
        })
    }

    fn call(&mut self, call: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.editor.txn.ensure_usable()?;
        call(self).map_err(|error| in_records(error, &self.stored.name, self.editor.txn.path()))
    }

    fn edit(&mut self, edit: impl FnOnce(&mut Schema) -> Result<()>) -> Result<()> {
        self.call(|this| {
            let mut schema = this.schema().clone();
            edit(&mut schema)?;
            this.migrate(schema)
        })
    }

    fn united(&self, new: &[Field], has_new_rows: bool) -> Result<Schema> {
        let is_blank = &|field: &Field| is_blank(&self.editor.txn.read_array(&field.path)?);
        let (mut schema, has_stored_rows) = (self.schema().clone(), !self.is_empty());
        Union { has_stored_rows, has_new_rows, is_blank }.unite(&mut schema.fields, new, None)?;
        Ok(schema)
    }

    fn check_has_entry(&self) -> Result<()> {
        if self.name().is_empty() {
            return Err(invalid("the root group cannot list columns; use a group with a name"));
        }
        Ok(())
    }

    fn migrate(&mut self, mut schema: Schema) -> Result<()> {
        let Stored { name, len, .. } = &self.stored;
        self.check_has_entry()?;
        let mut arrays = schema.place(name)?;
        arrays.extend(self.stored.own_array().cloned());
        (self.editor.migrate(&self.stored.schema.fields, &schema.fields, &schema, *len))
            .and_then(|()| save(self.editor.txn, name, &schema.fields, &schema, false))
            .inspect_err(|error| self.editor.txn.poison(error))?;
        (self.stored.schema, self.stored.arrays) = (schema, arrays);
        Ok(())
    }

    /// As `add_rows`, after a change to `schema`, which cannot be taken back.
    fn add_rows_as(
        &mut self,
        schema: Schema,
        count: u64,
        write: impl FnOnce(&mut Editor<'_>, &[Field]) -> Result<()>,
    ) -> Result<()> {
        if schema == *self.schema() {
            return self.add_rows(count, write);
        }
        self.migrate(schema)?;
        self.add_rows(count, write).inspect_err(|error| self.editor.txn.poison(error))
    }

    /// `write` adds `count` rows to every field. If it fails, those that it added go again.
    fn add_rows(
        &mut self,
        count: u64,
        write: impl FnOnce(&mut Editor<'_>, &[Field]) -> Result<()>,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        if self.stored.arrays.is_empty() {
            self.migrate(self.schema().clone())?;
            self.editor.create_valid(&self.stored.name, 0, true)?;
            self.stored.arrays.push(join(&self.stored.name, VALID));
        }
        let written = write(&mut self.editor, &self.stored.schema.fields).and_then(|()| {
            let own = self.stored.own_array();
            own.map_or(Ok(()), |path| self.editor.append_repeated(path, count, true))
        });
        match written {
            Ok(()) => self.stored.len += count,
            Err(_) if self.editor.txn.ensure_usable().is_ok() => self.cut(self.len())?,
            Err(_) => {}
        }
        written
    }

    /// It is not interrupted, since it also undoes a call that was.
    fn cut(&mut self, len: u64) -> Result<()> {
        let txn = &mut *self.editor.txn;
        let cut = self.stored.arrays.iter().try_for_each(|path| {
            let mut array = txn.array(path)?;
            let shape = [&[len], &array.shape()[1..]].concat();
            array.resize(&shape)
        });
        self.stored.len = len;
        cut.inspect_err(|error| txn.poison(error))
    }
}

impl fmt::Debug for RecordSetMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stored.fmt(f)
    }
}
