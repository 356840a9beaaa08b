//! Whether new rows fit the fields of records, and the fields that would hold both. It changes nothing.

use std::collections::HashMap;

use super::columns::{Given, Mask, RecordColumns};
use super::names::Label;
use super::schema::{Field, FieldKind};
use crate::array::errors::invalid;
use crate::{Error, ErrorKind, Result};

#[cold]
pub(super) fn mismatch(stored: &FieldKind, given: &FieldKind) -> Error {
    Error::new(ErrorKind::TypeMismatch, format!("the column holds {stored}, not {given}"))
}

/// Whether one kind holds the rows of the other, at least if some of its axes turn ragged.
pub(super) fn is_alike(a: &FieldKind, b: &FieldKind) -> bool {
    let form = |kind: &FieldKind| match kind {
        FieldKind::Column { dtype, row_shape } => Some((*dtype, row_shape.len())),
        FieldKind::Struct(_) => None,
    };
    form(a) == form(b)
}

/// Refuses rows that `fields` cannot hold as they are.
pub(super) fn check(fields: &[Field], columns: &RecordColumns<'_>) -> Result<()> {
    check_within(fields, columns, columns.first_row, &[], None)
}

fn check_within(
    fields: &[Field],
    columns: &RecordColumns<'_>,
    first_row: u64,
    mask: Mask<'_>,
    outer: Option<&Label<'_>>,
) -> Result<()> {
    let len = columns.len;
    let mut unused: HashMap<_, _> = columns.fields.iter().map(|(name, it)| (name, it)).collect();
    let pairs: Vec<_> = fields.iter().map(|field| (field, unused.remove(&field.name))).collect();
    // First, because a misspelt name is also a missing one.
    if let Some((name, given)) = columns.fields.iter().find(|(name, _)| unused.contains_key(name)) {
        let row = first_row + given.first(len, mask, false).unwrap_or(0) as u64;
        return Err(Label { outer, name }.on_row(row, invalid("the records have no such column")));
    }
    for (field, given) in pairs {
        let label = Label { outer, name: &field.name };
        let refuse = |row: usize, error| Err(label.on_row(first_row + row as u64, error));
        let given = given.unwrap_or(&Given::Nulls);
        if !field.nullable
            && let Some(row) = given.first(len, mask, true)
        {
            return refuse(row, invalid("it is missing or null, and the column has no nulls"));
        }
        let Some(first) = given.first(len, mask, false) else { continue };
        match (&field.kind, given) {
            (FieldKind::Struct(fields), Given::Struct(inner)) => {
                check_within(fields, inner, first_row, &inner.mask(mask), Some(&label))?;
            }
            (FieldKind::Column { row_shape, .. }, Given::Column(column))
                if is_alike(&field.kind, &column.kind()) =>
            {
                if let Some((row, kind)) = column.first_misfit(row_shape, len, mask) {
                    return refuse(row, mismatch(&field.kind, &kind));
                }
            }
            (kind, Given::Column(column)) => return refuse(first, mismatch(kind, &column.kind())),
            (kind, _) => return refuse(first, mismatch(kind, &FieldKind::Struct(Vec::new()))),
        }
    }
    Ok(())
}

/// Finds the fields that hold some stored rows and some new ones.
pub(super) struct Union<'a> {
    pub(super) has_stored_rows: bool,
    pub(super) has_new_rows: bool,
    /// Whether a stored column holds nothing but nulls.
    pub(super) is_blank: &'a dyn Fn(&Field) -> Result<bool>,
}

impl Union<'_> {
    /// Changes `stored` so that it holds the rows of `new` too. A field that is added has no path.
    pub(super) fn unite(
        &self,
        stored: &mut Vec<Field>,
        new: &[Field],
        outer: Option<&Label<'_>>,
    ) -> Result<()> {
        let mut unused: HashMap<_, _> = new.iter().map(|field| (&field.name, field)).collect();
        for field in &mut *stored {
            match unused.remove(&field.name) {
                Some(new) => self.unite_field(field, new, &Label { outer, name: &new.name })?,
                None if self.has_new_rows => field.allow_nulls(),
                None => {}
            }
        }
        let added = new.iter().filter(|field| unused.contains_key(&field.name));
        stored.extend(added.map(|field| self.added(field)));
        Ok(())
    }

    fn added(&self, new: &Field) -> Field {
        new.unplaced().nullable(new.nullable || self.has_stored_rows)
    }

    fn unite_field(&self, field: &mut Field, new: &Field, label: &Label<'_>) -> Result<()> {
        if is_alike(&field.kind, &new.kind) {
            field.is_blank &= new.is_blank;
            for (key, value) in &new.metadata {
                field.metadata.entry(key.clone()).or_insert_with(|| value.clone());
            }
            match (&mut field.kind, &new.kind) {
                (FieldKind::Struct(fields), _) => self.unite(fields, new.fields(), Some(label))?,
                (FieldKind::Column { row_shape, .. }, FieldKind::Column { row_shape: new, .. }) => {
                    for (len, new) in row_shape.iter_mut().zip(new) {
                        *len = len.filter(|_| len == new);
                    }
                }
                _ => {}
            }
        } else if field.may_be_untyped() && !new.is_blank && (self.is_blank)(field)? {
            let mut typed = self.added(new);
            typed.metadata.extend(field.metadata.clone());
            *field = typed;
        } else if !new.is_blank {
            return Err(label.on(mismatch(&field.kind, &new.kind)));
        } else if !self.has_new_rows {
            return Ok(());
        }
        if new.nullable {
            field.allow_nulls();
        }
        Ok(())
    }
}
