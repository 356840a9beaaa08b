//! Brings the arrays and groups of records in line with a wider schema.

use std::collections::HashMap;

use super::catalog::save;
use super::columns::Column;
use super::fit::{is_alike, mismatch};
use super::names::{VALID, join};
use super::schema::{Field, FieldKind, Schema};
use crate::array::handle::ArrayRef;
use crate::array::handle_mut::ArrayMut;
use crate::array::interrupt::Interrupt;
use crate::array::row::Row;
use crate::array::spec::ArraySpec;
use crate::{Result, WriteTxn};

/// About how much of a column is in memory while it is copied.
pub(super) const BATCH_BYTES: u64 = 8 << 20;
const BATCH_ROWS: u64 = 1 << 18;

/// Where a batch of the rows from `start` on ends.
pub(super) fn batch_end(array: &ArrayRef<'_>, start: u64) -> Result<u64> {
    Ok(array.end_within(start, BATCH_BYTES)?.min(start.saturating_add(BATCH_ROWS)))
}

/// Whether every row is null. It stops at the first batch with a value.
pub(super) fn is_blank(array: &ArrayRef<'_>) -> Result<bool> {
    let mut start = 0;
    while start < array.len() {
        let end = batch_end(array, start)?.min(start.saturating_mul(2) + 1);
        if !array.read_rows(start..end)?.iter().all(|row| row.is_null()) {
            return Ok(false);
        }
        start = end;
    }
    Ok(true)
}

/// A transaction, and how its long calls are stopped.
pub(super) struct Editor<'a> {
    pub(super) txn: &'a mut WriteTxn,
    pub(super) interrupt: Interrupt<'a>,
}

impl Editor<'_> {
    pub(super) fn array(&mut self, path: &str) -> Result<ArrayMut<'_>> {
        self.interrupt.check()?;
        let array = self.txn.array(path)?;
        Ok(match self.interrupt.0 {
            Some(check) => array.with_interrupt(check),
            None => array,
        })
    }

    /// Turns the fields `old` of a group, which has `len` rows, into `new`.
    pub(super) fn migrate(
        &mut self,
        old: &[Field],
        new: &[Field],
        schema: &Schema,
        len: u64,
    ) -> Result<()> {
        let old: HashMap<_, _> = old.iter().map(|field| (&field.name, field)).collect();
        for field in new {
            self.interrupt.check()?;
            match old.get(&field.name) {
                Some(&old) if old == field && old.path == field.path => {}
                Some(old) if is_alike(&old.kind, &field.kind) => {
                    self.widen(old, field, schema, len)?;
                }
                Some(untyped) => {
                    let attributes = self.txn.attributes(&untyped.path)?;
                    self.txn.drop_array(&untyped.path)?;
                    self.create(field, schema, len)?;
                    self.restore_attributes(&field.path, &attributes)?;
                }
                None => self.create(field, schema, len)?,
            }
        }
        Ok(())
    }

    fn widen(&mut self, old: &Field, field: &Field, schema: &Schema, len: u64) -> Result<()> {
        let turns_nullable = field.nullable && !old.nullable;
        match &field.kind {
            FieldKind::Struct(fields) => {
                if turns_nullable {
                    self.create_valid(&field.path, len, true)?;
                }
                self.migrate(old.fields(), fields, schema, len)?;
                save(self.txn, &field.path, fields, schema, true)
            }
            kind if *kind != old.kind => self.rewrite(field),
            _ if turns_nullable => self.array(&field.path)?.allow_nulls(),
            FieldKind::Column { .. } => Ok(()),
        }
    }

    /// Creates a field whose first `len` rows are null.
    fn create(&mut self, field: &Field, schema: &Schema, len: u64) -> Result<()> {
        if let Some(spec) = field.spec(schema.codec) {
            self.txn.create_array(&field.path, spec)?;
            return self.append_nulls(field, len);
        }
        self.create_group(&field.path)?;
        if field.nullable {
            self.create_valid(&field.path, len, false)?;
        }
        self.migrate(&[], field.fields(), schema, len)?;
        save(self.txn, &field.path, field.fields(), schema, true)
    }

    pub(super) fn create_group(&mut self, path: &str) -> Result<()> {
        match self.txn.node_kind(path)? {
            Some(kind) => Err(kind.is_in_the_way(path)),
            None => self.txn.create_group(path),
        }
    }

    pub(super) fn create_valid(&mut self, group: &str, len: u64, is_valid: bool) -> Result<()> {
        let spec = ArraySpec::new::<bool>(&[0]).fill_value(is_valid);
        self.txn.create_array(&join(group, VALID), spec)?.resize(&[len])
    }

    /// Appends `count` equal rows to an array that `create_valid` made.
    pub(super) fn append_repeated(&mut self, path: &str, count: u64, is_valid: bool) -> Result<()> {
        let mut array = self.array(path)?;
        let rows = array.len()..array.len() + count;
        array.resize(&[rows.end])?;
        array.fill(&[rows], is_valid)
    }

    pub(super) fn append_nulls(&mut self, field: &Field, count: u64) -> Result<()> {
        if let FieldKind::Struct(fields) = &field.kind {
            self.append_repeated(&join(&field.path, VALID), count, false)?;
            return fields.iter().try_for_each(|inner| self.append_nulls(inner, count));
        }
        let mut array = self.array(&field.path)?;
        (0..count).step_by(BATCH_ROWS as usize).try_for_each(|start| {
            array.append_rows(&vec![Row::NULL; (count - start).min(BATCH_ROWS) as usize])
        })
    }

    /// Copies a column into a new array of the shape that `field` has. A refusal changes nothing.
    pub(super) fn rewrite(&mut self, field: &Field) -> Result<()> {
        let old = self.txn.read_array(&field.path)?;
        let Some(spec) = field.spec(old.codec()) else { return Ok(()) };
        let spec = spec.shuffle(old.shuffle()).dimension_names(old.dimension_names().to_vec());
        let attributes = old.attributes()?;
        let mut aside = String::from("%new");
        while self.txn.node_kind(&aside)?.is_some() {
            aside.push('_');
        }
        self.txn.create_array(&aside, spec)?;
        if let Err(error) = self.copy_rows(field, &aside) {
            if self.txn.ensure_usable().is_ok() {
                self.txn.drop_array(&aside)?;
            }
            return Err(error);
        }
        self.restore_attributes(&aside, &attributes)?;
        self.txn.drop_array(&field.path)?;
        self.txn.rename(&aside, &field.path)
    }

    fn copy_rows(&mut self, field: &Field, to: &str) -> Result<()> {
        let mut start = 0;
        loop {
            self.interrupt.check()?;
            let from = self.txn.read_array(&field.path)?;
            if start == from.len() {
                return Ok(());
            }
            let rows = from.read_rows(start..batch_end(&from, start)?)?;
            let (column, mut to) = (Column::of(&rows), self.array(to)?);
            if let Some((row, kind)) = column.first_misfit(&to.row_shape(), rows.len(), &[]) {
                let row = start + row as u64;
                return Err(mismatch(&field.kind, &kind).context(format_args!("row {row}")));
            }
            column.append_to(&mut to, rows.len(), &[])?;
            start += rows.len() as u64;
        }
    }

    fn restore_attributes(&mut self, path: &str, attributes: &str) -> Result<()> {
        if attributes == "{}" { Ok(()) } else { self.txn.set_attributes(path, attributes) }
    }
}
