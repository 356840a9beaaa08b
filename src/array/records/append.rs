//! Adds rows that are known to fit to every array of some fields.

use std::collections::HashMap;

use super::columns::{Column, Given, Mask, RecordColumns, is_masked};
use super::migrate::{Editor, batch_end};
use super::read::RecordSet;
use super::schema::Field;
use crate::Result;
use crate::array::concat::Progress;
use crate::array::handle::Array;

/// Appends `columns`, which fit, to `fields`.
pub(super) fn write(
    editor: &mut Editor<'_>,
    fields: &[Field],
    columns: &RecordColumns<'_>,
    mask: Mask<'_>,
) -> Result<()> {
    let len = columns.len;
    let given: HashMap<_, _> = columns.fields.iter().map(|(name, it)| (name, it)).collect();
    for field in fields {
        match given.get(&field.name).filter(|given| given.first(len, mask, false).is_some()) {
            Some(Given::Column(column)) => {
                column.append_to(&mut editor.array(&field.path)?, len, mask)?;
            }
            Some(Given::Struct(inner)) => {
                let mask = inner.mask(mask);
                if let Some(path) = field.array_path() {
                    let valid: Vec<_> = (0..len).map(|row| !is_masked(&mask, row)).collect();
                    editor.array(&path)?.append(&valid)?;
                }
                write(editor, field.fields(), inner, &mask)?;
            }
            _ => editor.append_nulls(field, len as u64)?,
        }
    }
    Ok(())
}

/// Appends the fields `from` of `source`, which fit, to `fields`.
pub(super) fn copy(
    editor: &mut Editor<'_>,
    fields: &[Field],
    from: &[Field],
    source: &RecordSet,
    progress: Progress<'_>,
) -> Result<()> {
    let from: HashMap<_, _> = from.iter().map(|field| (&field.name, field)).collect();
    for field in fields {
        let Some(from) = from.get(&field.name).filter(|from| !from.is_blank) else {
            editor.append_nulls(field, source.len())?;
            continue;
        };
        match (field.array_path(), from.index) {
            (Some(path), Some(index)) => {
                copy_array(editor, &path, &source.arrays()[index], progress)?;
            }
            (Some(path), None) => editor.append_repeated(&path, source.len(), true)?,
            (None, _) => {}
        }
        copy(editor, field.fields(), from.fields(), source, progress)?;
    }
    Ok(())
}

fn copy_array(
    editor: &mut Editor<'_>,
    path: &str,
    from: &Array,
    progress: Progress<'_>,
) -> Result<()> {
    let mut to = editor.array(path)?;
    if to.row_shape() == from.row_shape() {
        return to.append_array_with(from, progress);
    }
    let mut start = 0;
    while start < from.len() {
        let rows = from.read_rows(start..batch_end(&from.as_array_ref(), start)?)?;
        Column::of(&rows).append_to(&mut to, rows.len(), &[])?;
        progress(rows.bytes().len() as u64)?;
        start += rows.len() as u64;
    }
    Ok(())
}
