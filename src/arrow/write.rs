//! Appends record batches to records, a few megabytes at a time.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchReader};
use arrow_schema::{DataType, Field, Fields};

use super::cells::Cells;
use super::decode::decode_rows;
use super::layout::{Label, Layout, check_nesting, children, invalid, natural};
use super::notes::{KEY, Notes, by_name};
use super::unpack::{Extras, unpack};
use super::value::Value;
use crate::array::{self, DType, FieldKind, Row};
use crate::{Error, ErrorKind, Result, WriteTxn};

/// About how much of a batch is converted and written at a time.
const PIECE_BYTES: usize = 8 << 20;
const FIRST_PIECE_ROWS: usize = 256;
const MAX_PIECE_ROWS: usize = 1 << 16;

/// Appends `batches` to the records at `path`, under the rules of [`RecordSetMut::append`].
///
/// Numbers and times of another type than their column are converted, if that changes none of them.
/// If the call fails, none of its rows stay.
///
/// [`RecordSetMut::append`]: crate::array::RecordSetMut::append
pub fn append(txn: &mut WriteTxn, path: &str, mut batches: impl RecordBatchReader) -> Result<()> {
    write(txn, path, &mut batches, Mode { is_strict: true, first_row: 0, check: &|| Ok(()) })
}

/// As [`append`], under the rules of [`RecordSetMut::extend`], so that records without fields get
/// those of the batches. A column of lists turns into JSON with its first list that is irregular
/// or holds a null. Such changes to the fields stay if the call fails.
///
/// [`RecordSetMut::extend`]: crate::array::RecordSetMut::extend
pub fn extend(txn: &mut WriteTxn, path: &str, mut batches: impl RecordBatchReader) -> Result<()> {
    write(txn, path, &mut batches, Mode { is_strict: false, first_row: 0, check: &|| Ok(()) })
}

/// How [`write`] works.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "it is hidden, and holds a closure")]
pub struct Mode<'a> {
    /// Whether it is [`append`], and not [`extend`].
    pub is_strict: bool,
    /// The number that errors give the first row.
    pub first_row: u64,
    /// It is called often, and stops the work with an error.
    pub check: &'a (dyn Fn() -> Result<()> + Sync),
}

/// Either [`append`] or [`extend`].
pub fn write(
    txn: &mut WriteTxn,
    path: &str,
    batches: &mut dyn RecordBatchReader,
    mode: Mode<'_>,
) -> Result<()> {
    let records = txn.records(path)?;
    let (start, notes) = (records.len(), Notes::of(records.schema()));
    let mut writer = Writer { txn, path, mode, notes, step: FIRST_PIECE_ROWS };
    let written = writer.write_all(batches);
    if written.is_err() && txn.ensure_usable().is_ok() {
        txn.records(path)?.truncate(start)?;
    }
    written
}

struct Writer<'a> {
    txn: &'a mut WriteTxn,
    path: &'a str,
    mode: Mode<'a>,
    notes: Notes,
    /// The rows to try next.
    step: usize,
}

impl Writer<'_> {
    fn write_all(&mut self, batches: &mut dyn RecordBatchReader) -> Result<()> {
        let schema = batches.schema();
        for field in schema.fields() {
            check_nesting(field.data_type(), 1)
                .map_err(|it| Label::default().child(field.name()).on(it))?;
        }
        let mut is_empty = true;
        for batch in batches {
            self.write_batch(&batch.map_err(invalid)?)?;
            is_empty = false;
        }
        if is_empty {
            self.write_batch(&RecordBatch::new_empty(schema))?;
        }
        if self.mode.is_strict {
            return Ok(());
        }
        self.txn.records(self.path)?.set_metadata(&[], KEY, &self.notes.to_json())
    }

    fn write_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut done = 0;
        loop {
            (self.mode.check)()?;
            let piece = batch.slice(done, self.step.min(batch.num_rows() - done));
            done += self.write_piece(&piece)?;
            if done == batch.num_rows() {
                return Ok(());
            }
        }
    }

    /// Writes all the rows, or none if they turn out to be too many at once.
    fn write_piece(&mut self, piece: &RecordBatch) -> Result<usize> {
        let (len, records) = (piece.num_rows(), self.txn.records(self.path)?);
        let earlier = records.len();
        let mut converter =
            Converter { mode: self.mode, is_first: earlier == 0, to_json: Vec::new() };
        let within =
            Within { stored: &records.schema().fields, noted: &self.notes.fields, mask: &[] };
        let cells = match converter.fields(
            piece.schema_ref().fields(),
            piece.columns(),
            within,
            &Label::default(),
        ) {
            Err(error) if error.kind() == ErrorKind::TooLarge && len > 1 => {
                self.step = len.div_ceil(16);
                return Ok(0);
            }
            cells => cells?,
        };
        for (stored, field) in &converter.to_json {
            self.turn_into_json(stored, field)?;
        }
        let columns = Cells::columns(&cells, len).first_row(self.mode.first_row);
        let mut records = self.txn.records(self.path)?.with_interrupt(self.mode.check);
        if self.mode.is_strict {
            records.append(&columns)?;
        } else {
            records.extend(&columns)?;
            self.notes.add(piece, earlier);
        }
        let bytes: usize = cells.iter().map(|(_, cells)| cells.size()).sum();
        let most = self.step.max(16 * len).min(MAX_PIECE_ROWS);
        self.step = (len * PIECE_BYTES).checked_div(bytes).unwrap_or(most).clamp(1, most);
        self.mode.first_row += len as u64;
        Ok(len)
    }

    /// Copies a column of lists of numbers, which `field` describes, into one of JSON.
    fn turn_into_json(&mut self, stored: &array::Field, field: &Field) -> Result<()> {
        let (path, mut aside) = (stored.path(), String::from("%json"));
        while self.txn.node_kind(&aside)?.is_some() {
            aside.push('_');
        }
        let old = self.txn.read_array(path)?;
        let spec = array::ArraySpec::ragged(DType::Json, 0, &[]).nullable(stored.nullable);
        let (spec, attributes, len) = (spec.codec(old.codec()), old.attributes()?, old.len());
        self.txn.create_array(&aside, spec)?;
        let mut copy = || {
            let mut start = 0;
            while start < len {
                (self.mode.check)()?;
                let old = self.txn.read_array(path)?;
                let end = old.end_within(start, 1 << 20)?.min(start + MAX_PIECE_ROWS as u64);
                let extras = Extras { keeps_least_time: true, ..Extras::default() };
                let lists = unpack(field.data_type(), &old.read_rows(start..end)?, extras);
                let Cells::Spans(json) = Cells::json(field, &lists.map_err(|it| it.1)?, &[])?
                else {
                    break;
                };
                self.txn.array(&aside)?.append_rows(&json.rows())?;
                start = end;
            }
            if attributes != "{}" {
                self.txn.set_attributes(&aside, &attributes)?;
            }
            self.txn.drop_array(path)?;
            self.txn.rename(&aside, path)
        };
        copy().inspect_err(|error| self.txn.poison(error))
    }
}

/// What is known of the struct, or the records, that some fields go into.
#[derive(Clone, Copy)]
struct Within<'a> {
    stored: &'a [array::Field],
    noted: &'a Fields,
    /// The rows where it is null.
    mask: &'a [bool],
}

/// Turns the arrays of one piece into the cells that the stored columns take.
struct Converter<'a> {
    mode: Mode<'a>,
    /// Whether the records have no rows yet.
    is_first: bool,
    /// The columns that must first turn into JSON, each with an Arrow type for its rows.
    to_json: Vec<(array::Field, Field)>,
}

impl Converter<'_> {
    fn fields(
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
                && !self.mode.is_strict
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
            label.on_row(
                self.mode.first_row + row as u64,
                Error::new(ErrorKind::TypeMismatch, message),
            )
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
            let values: Vec<_> = json.rows().iter().map(parse).collect();
            let what = format!("which cannot hold this {} exactly", field.data_type());
            array = decode_rows(&wanted, &values)
                .map_err(|(row, _)| refuse(row.unwrap_or(0), stored, &what))?;
            field = Field::new(field.name(), wanted, true);
        }
        let irregular = match Layout::of(&field) {
            Layout::Strings(dtype) => return Ok(Cells::strings(dtype, &array, mask)),
            Layout::Numbers(dtype, row_shape) => {
                match Cells::numbers(dtype, row_shape, &array, mask) {
                    Ok(cells) => return Ok(cells),
                    Err(row) => Some(row),
                }
            }
            _ => None,
        };
        let json = Cells::json(&field, &array, mask).map_err(|error| label.on(error))?;
        if let (Some(row), Some(stored)) = (irregular, stored) {
            if self.mode.is_strict || !Layout::of(&field).covers(&stored.kind) {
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
