//! Appends record batches to records, a few megabytes at a time.

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::Field;

use super::cells::Cells;
use super::fit::{Converter, Within};
use super::layout::{Label, check_nesting, invalid};
use super::notes::{KEY, Notes};
use super::unpack::{Extras, unpack};
use crate::array::{self, DType};
use crate::{ErrorKind, Result, WriteTxn};

/// About how much of a batch is converted and written at a time.
const PIECE_BYTES: usize = 8 << 20;
const FIRST_PIECE_ROWS: usize = 256;
const MAX_PIECE_ROWS: usize = 1 << 16;

/// Appends `batches` to the records at `path`, under the rules of [`RecordSetMut::append`].
///
/// Numbers and times of another type than their column are converted. A float may be rounded to a
/// narrower one, but any other change is refused. If the call fails, none of its rows stay.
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

/// How [`write()`] works.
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
        let (Mode { is_strict, first_row, .. }, is_first) = (self.mode, earlier == 0);
        let mut converter = Converter { is_strict, first_row, is_first, ..Converter::default() };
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
        for (label, row_shape) in &converter.to_widen {
            records.set_row_shape(&label.names(), row_shape)?;
        }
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
