//! Records as a stream of record batches.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, RecordBatchReader, StructArray};
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema, SchemaRef};

use super::assemble::{encoded_type, nulls_of};
use super::decode::decode_rows;
use super::infer::widen;
use super::layout::{
    Label, Layout, children, invalid, is_own_json, json_text, natural, plain, unsupported,
};
use super::notes::{Notes, SEEDS, by_name};
use super::unpack::{Extras, texts, unpack, values_of};
use super::value::Value;
use crate::array::{self, Array, DType, FieldKind, Ragged, RecordSet};
use crate::{ErrorKind, Result};

/// About how much of the records one batch holds, and how much of a column a scan reads at a time.
const BATCH_BYTES: u64 = 32 << 20;
const SCAN_BYTES: u64 = 1 << 20;
const MAX_BATCH_ROWS: u64 = 1 << 16;

/// Reads records from their first row to their last, as batches of some megabytes.
///
/// A column has the Arrow type that it came with, if that still holds it, and else the nearest one.
/// To find that of a JSON column, [`Reader::new`] reads it through.
/// Values that have no type in common stay JSON text.
#[derive(Debug)]
pub struct Reader {
    records: RecordSet,
    schema: SchemaRef,
    plans: Vec<Plan>,
    /// How many of the first rows came with the types that are noted.
    noted_rows: u64,
    next: u64,
}

/// How one field is read.
#[derive(Debug)]
struct Plan {
    field: Field,
    /// Its place among the records' arrays.
    index: Option<usize>,
    inner: Option<Vec<Plan>>,
    seeds: Option<ArrayRef>,
    is_noted: bool,
}

impl Reader {
    /// It fails, and names the column, if Arrow has no type for one.
    pub fn new(records: RecordSet) -> Result<Self> {
        Self::new_with(records, &|| Ok(()))
    }

    /// The same. `check` is called often, and stops the work with an error.
    #[doc(hidden)]
    pub fn new_with(records: RecordSet, check: &dyn Fn() -> Result<()>) -> Result<Self> {
        let notes = Notes::of(records.schema());
        let noted_rows = notes.rows.min(records.len());
        let planner = Planner { records: &records, noted_rows, check };
        let plans =
            planner.plans(&records.schema().fields, &notes.fields, false, &Label::default())?;
        let schema = Schema::new(fields_of(&plans)).with_metadata(notes.metadata).into();
        Ok(Self { records, schema, plans, noted_rows, next: 0 })
    }

    fn read(&mut self) -> Result<RecordBatch> {
        let start = self.next;
        let limit = if start < self.noted_rows { self.noted_rows } else { u64::MAX };
        let mut end =
            self.records.end_within(start, BATCH_BYTES)?.min(start + MAX_BATCH_ROWS).min(limit);
        let arrays = loop {
            match self.arrays(&self.plans, &(start..end), &Label::default()) {
                // Fewer rows have fewer keys in their dictionaries, and lower offsets.
                Err(error) if error.kind() == ErrorKind::TooLarge && end - start > 1 => {
                    end = u64::midpoint(start, end);
                }
                arrays => break arrays?,
            }
        };
        self.next = end;
        let options = RecordBatchOptions::new().with_row_count(Some((end - start) as usize));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(invalid)
    }

    fn arrays(&self, plans: &[Plan], rows: &Range<u64>, outer: &Label) -> Result<Vec<ArrayRef>> {
        let array = |plan: &Plan| {
            let label = outer.child(plan.field.name());
            let stored = plan.index.map(|at| self.records.arrays()[at].read_rows(rows.clone()));
            let (stored, data_type) = (stored.transpose()?, plan.field.data_type());
            match (&plan.inner, stored) {
                (None, Some(stored)) if is_own_json(&plan.field) => texts(data_type, &stored),
                (None, Some(stored)) => {
                    let keeps_least_time = plan.is_noted && rows.end <= self.noted_rows;
                    let extras = Extras { seeds: plan.seeds.as_ref(), keeps_least_time };
                    return unpack(data_type, &stored, extras).map_err(|(row, error)| match row {
                        Some(row) => label.on_row(rows.start + row as u64, error),
                        None => label.on(error),
                    });
                }
                (inner, valid) => {
                    let arrays = self.arrays(inner.as_deref().unwrap_or_default(), rows, &label)?;
                    let nulls =
                        valid.and_then(|valid| nulls_of(valid.bytes().iter().map(|&it| it != 0)));
                    let (fields, len) =
                        (children(data_type).into(), (rows.end - rows.start) as usize);
                    let array = StructArray::try_new_with_length(fields, arrays, nulls, len);
                    array.map(|array| Arc::new(array) as ArrayRef).map_err(invalid)
                }
            }
            .map_err(|error| label.on(error))
        };
        plans.iter().map(array).collect()
    }
}

/// An error holds a [`chunkwell::Error`](crate::Error), and ends the stream.
impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.next < self.records.len()).then(|| {
            self.read().map_err(|error| {
                self.next = u64::MAX;
                ArrowError::ExternalError(error.into())
            })
        })
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

fn fields_of(plans: &[Plan]) -> Fields {
    plans.iter().map(|plan| plan.field.clone()).collect()
}

struct Planner<'a> {
    records: &'a RecordSet,
    noted_rows: u64,
    check: &'a dyn Fn() -> Result<()>,
}

impl Planner<'_> {
    fn plans(
        &self,
        stored: &[array::Field],
        noted: &Fields,
        is_in_nullable: bool,
        outer: &Label,
    ) -> Result<Vec<Plan>> {
        let noted = by_name(noted);
        let plan = |stored: &array::Field| {
            let label = outer.child(&stored.name);
            if stored.name.contains('\0') {
                return Err(label.on(unsupported("Arrow cannot pass on a name with a zero byte")));
            }
            let noted = noted.get(stored.name.as_str()).map(|field| &***field);
            let mut plan = match &stored.kind {
                FieldKind::Column { dtype, row_shape } => self
                    .column(stored, *dtype, row_shape, noted)
                    .map_err(|error| label.on(error))?,
                FieldKind::Struct(_) => self.nested(stored, noted, &label)?,
            };
            // The fields of a nullable struct are all stored as nullable.
            let is_known = is_in_nullable && self.noted_rows == self.records.len();
            plan.field.set_nullable(plan.field.is_nullable() || stored.nullable && !is_known);
            Ok(plan)
        };
        stored.iter().map(plan).collect()
    }

    fn nested(&self, stored: &array::Field, noted: Option<&Field>, label: &Label) -> Result<Plan> {
        let noted = noted.filter(|field| matches!(field.data_type(), DataType::Struct(_)));
        let noted_fields: Fields =
            noted.map(|it| children(it.data_type())).unwrap_or_default().into();
        let inner = self.plans(stored.fields(), &noted_fields, stored.nullable, label)?;
        let nullable = noted.is_none_or(Field::is_nullable);
        let mut field = Field::new_struct(&stored.name, fields_of(&inner), nullable);
        // An extension type holds only for the very fields that it came with.
        if let Some(noted) = noted
            && (noted.extension_type_name().is_none() || noted.data_type() == field.data_type())
        {
            field.set_metadata(noted.metadata().clone());
        }
        Ok(Plan { field, index: stored.index(), inner: Some(inner), seeds: None, is_noted: false })
    }

    fn column(
        &self,
        stored: &array::Field,
        dtype: DType,
        row_shape: &[Option<u64>],
        noted: Option<&Field>,
    ) -> Result<Plan> {
        let array = &self.records.arrays()[stored.index().unwrap_or(0)];
        let is_noted = match noted {
            Some(noted) if is_own_json(noted) => false,
            Some(noted) if dtype == DType::Json || Layout::of(noted).covers(&stored.kind) => {
                let data_type = plain(noted.data_type());
                let is_sure =
                    dtype != DType::Json && !matches!(data_type, DataType::FixedSizeBinary(_));
                is_sure || self.holds(data_type, array)?
            }
            _ => false,
        };
        let mut field = match noted {
            Some(noted) if is_noted => noted.clone(),
            _ if dtype == DType::Json => self.inferred(&stored.name, array)?,
            _ => Field::new(&stored.name, natural(dtype, row_shape)?, true),
        };
        let seeds = field.metadata_mut().remove(SEEDS).and_then(|seeds| {
            let Value::List(seeds) = Value::parse(seeds.as_bytes()) else { return None };
            decode_rows(encoded_type(field.data_type())?, &seeds).ok()
        });
        if seeds.is_none() && !self.records.is_empty() {
            field = field.with_dict_is_ordered(false);
        }
        Ok(Plan { field, index: stored.index(), inner: None, seeds, is_noted })
    }

    fn inferred(&self, name: &str, array: &Array) -> Result<Field> {
        let mut field = Field::new(name, DataType::Null, true);
        let has_type = self.all(array, &mut |rows| {
            values_of(rows).iter().try_for_each(|value| widen(&mut field, value)).is_some()
        })?;
        Ok(if has_type && self.holds(field.data_type(), array)? { field } else { json_text(name) })
    }

    /// Whether `data_type` holds every row exactly.
    fn holds(&self, data_type: &DataType, array: &Array) -> Result<bool> {
        self.all(array, &mut |rows| unpack(data_type, rows, Extras::default()).is_ok())
    }

    fn all(&self, array: &Array, test: &mut dyn FnMut(&Ragged) -> bool) -> Result<bool> {
        let mut start = 0;
        while start < array.len() {
            (self.check)()?;
            let end = array.end_within(start, SCAN_BYTES)?.min(start + MAX_BATCH_ROWS);
            if !test(&array.read_rows(start..end)?) {
                return Ok(false);
            }
            start = end;
        }
        Ok(true)
    }
}
