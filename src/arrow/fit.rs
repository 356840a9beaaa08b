//! Fits Arrow arrays to the columns that records have, or that they are about to get.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field, Fields};

use super::cells::Cells;
use super::decode::decode_rows;
use super::layout::{Label, Layout, children, natural};
use super::notes::by_name;
use super::value::Value;
use crate::array::{self, DType, FieldKind, Row};
use crate::{Error, ErrorKind, Result};

/// Marks a column whose shape is fixed only because its first lists were equally long.
const FROM_LISTS: &str = "lists";

/// What is known of the struct, or the records, that some fields go into.
#[derive(Clone, Copy)]
pub(super) struct Within<'a> {
    pub(super) stored: &'a [array::Field],
    pub(super) noted: &'a Fields,
    /// The rows where it is null.
    pub(super) mask: &'a [bool],
}

/// Turns the arrays of one piece into the cells that the stored columns take.
#[derive(Default)]
pub(super) struct Converter {
    pub(super) is_strict: bool,
    pub(super) first_row: u64,
    /// Whether the records have no rows yet.
    pub(super) is_first: bool,
    /// The columns that must first turn into JSON, each with an Arrow type for its rows.
    pub(super) to_json: Vec<(array::Field, Field)>,
    /// The columns that must first turn ragged, each with its new shape.
    pub(super) to_widen: Vec<(Label, Vec<Option<u64>>)>,
}

impl Converter {
    pub(super) fn fields(
        &mut self,
        fields: &Fields,
        arrays: &[ArrayRef],
        within: Within<'_>,
        outer: &Label,
    ) -> Result<Vec<(String, Cells)>> {
        let stored: HashMap<_, _> = within.stored.iter().map(|it| (&it.name, it)).collect();
        let (noted, mut all) = (by_name(within.noted), Vec::with_capacity(fields.len()));
        for (field, array) in fields.iter().zip(arrays) {
            let (label, noted) = (outer.child(field.name()), noted.get(field.name().as_str()));
            let stored = stored.get(field.name()).copied();
            let is_json = stored
                .is_some_and(|it| matches!(it.kind, FieldKind::Column { dtype: DType::Json, .. }));
            // A column that has had only nulls of no type is JSON too, until it gets one.
            let is_untyped = is_json
                && !self.is_strict
                && noted.map_or(self.is_first, |it| it.data_type().is_null());
            let (stored, is_json) = (stored.filter(|_| !is_untyped), is_json && !is_untyped);
            let cells = match Layout::of(field) {
                Layout::Nulls => Cells::Nulls,
                _ if is_json => {
                    Cells::json(field, array, within.mask).map_err(|it| label.on(it))?
                }
                Layout::Struct(inner) => {
                    let is_null = |row| array.is_null(row) || within.mask.get(row) == Some(&true);
                    let has_nulls = array.null_count() > 0 || !within.mask.is_empty();
                    let mask: Vec<_> =
                        (0..if has_nulls { array.len() } else { 0 }).map(is_null).collect();
                    let noted = noted.map(|it| children(it.data_type())).unwrap_or_default().into();
                    let stored = stored.map_or(&[][..], array::Field::fields);
                    let within = Within { stored, noted: &noted, mask: &mask };
                    Cells::Struct(
                        self.fields(&inner, array.as_struct().columns(), within, &label)?,
                        mask,
                    )
                }
                _ => self.column(field, array, stored, within.mask, &label)?,
            };
            all.push((field.name().clone(), cells));
        }
        Ok(all)
    }

    fn column(
        &mut self,
        field: &Field,
        array: &ArrayRef,
        stored: Option<&array::Field>,
        mask: &[bool],
        label: &Label,
    ) -> Result<Cells> {
        let refuse = |row: usize, stored: &array::Field, what: &str| {
            let message = format!("the column holds {}, {what}", stored.kind);
            label.on_row(self.first_row + row as u64, Error::new(ErrorKind::TypeMismatch, message))
        };
        let (mut field, mut array) = (field.clone(), array.clone());
        if let Some(stored) = stored
            && let Some(wanted) = conversion(&field, &stored.kind)
        {
            let Cells::Spans(json) =
                Cells::json(&field, &array, mask).map_err(|it| label.on(it))?
            else {
                return Err(refuse(0, stored, "not JSON"));
            };
            let parse =
                |row: &Row<'_>| if row.is_null() { Value::Null } else { Value::parse(row.bytes()) };
            let mut values: Vec<_> = json.rows().iter().map(parse).collect();
            if let (true, FieldKind::Column { dtype, .. }) = (self.is_strict, &stored.kind) {
                for value in &mut values {
                    round(value, *dtype);
                }
            }
            let what = format!("which cannot hold this {} exactly", field.data_type());
            array = decode_rows(&wanted, &values)
                .map_err(|(row, _)| refuse(row.unwrap_or(0), stored, &what))?;
            field = Field::new(field.name(), wanted, true);
        }
        let irregular = match Layout::of(&field) {
            Layout::Strings(dtype) => return Ok(Cells::strings(dtype, &array, mask)),
            Layout::Numbers(dtype, row_shape) => {
                match Cells::numbers(dtype, row_shape, &array, mask) {
                    Ok(cells) => {
                        let stored = stored.filter(|it| it.metadata.contains_key(FROM_LISTS));
                        let wider = stored.and_then(|it| cells.wider_than(&it.kind));
                        self.to_widen.extend(wider.map(|wider| (label.clone(), wider)));
                        return Ok(cells);
                    }
                    Err(row) => Some(row),
                }
            }
            _ => None,
        };
        let json = Cells::json(&field, &array, mask).map_err(|error| label.on(error))?;
        if let (Some(row), Some(stored)) = (irregular, stored) {
            if self.is_strict || !Layout::of(&field).covers(&stored.kind) {
                return Err(refuse(row, stored, "not lists of unequal length or with nulls"));
            }
            self.to_json.push((stored.clone(), field));
        }
        Ok(json)
    }
}

/// The Arrow type to convert the values of `field` to, if they are for numbers of another type.
fn conversion(field: &Field, stored: &FieldKind) -> Option<DataType> {
    let FieldKind::Column { dtype, row_shape } = stored else { return None };
    match Layout::of(field) {
        Layout::Numbers(own, axes) if own != *dtype && axes.len() == row_shape.len() => {}
        Layout::Json => {}
        _ => return None,
    }
    let axes = vec![None; row_shape.len()];
    let wanted = Field::new("", natural(*dtype, &axes).ok()?, true);
    (Layout::of(&wanted) == Layout::Numbers(*dtype, axes)).then(|| wanted.data_type().clone())
}

/// Rounds floats to a narrower type, but not to zero or infinity.
fn round(value: &mut Value, dtype: DType) {
    match value {
        Value::List(items) => items.iter_mut().for_each(|item| round(item, dtype)),
        Value::Float(number) => {
            let rounded = match dtype {
                DType::F16 => half::f16::from_f64(*number).into(),
                DType::F32 => f64::from(*number as f32),
                _ => return,
            };
            if rounded.is_normal() {
                *number = rounded;
            }
        }
        _ => {}
    }
}
