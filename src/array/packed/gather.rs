//! Copies scattered rows that are in memory, as a shuffled batch asks for them.
//!
//! That is mostly a wait for memory: for each block's table, and then for the row. So each step is
//! taken for all rows before the next, and tells the CPU what the next will read.

use crate::array::codec::Codec;
use crate::array::ragged::Ragged;
use crate::array::read::Reader;
use crate::array::row::Row;
use crate::array::row_block::SharedRows;
use crate::array::row_key::{Form, RowKey};
use crate::os::cpu_prefetch;
use crate::pager::POSITIONAL_READ;
use crate::{Result, Value};

/// So much of a row is asked for at once, and the rest this many rows before its copy.
const FIRST_BYTES: usize = 128;
const ROWS_AHEAD: usize = 2;
const BYTES_AHEAD: usize = 1024;

enum Warm<'a> {
    Long(Row<'a>),
    Shared(SharedRows<'a>, usize),
}

impl<'a> Reader<'a> {
    /// Adds `rows`, given the block that starts at or before each. Returns false, with nothing
    /// added, unless all are sound, verified and in memory, and long ones are wanted too.
    pub(super) fn gather_warm(
        self,
        rows: &[u64],
        blocks: &[Option<Value<'a>>],
        leaves_long_rows: bool,
        out: &mut Ragged,
    ) -> Result<bool> {
        let Some(rows) = self.borrow_warm(rows, blocks, leaves_long_rows) else { return Ok(false) };
        out.reserve(rows.len(), rows.iter().map(|row| row.bytes.len()).sum())?;
        for (index, &row) in rows.iter().enumerate() {
            if let Some(coming) =
                rows.get(index + ROWS_AHEAD).and_then(|it| it.bytes.get(FIRST_BYTES..))
            {
                cpu_prefetch(&coming[..coming.len().min(BYTES_AHEAD)]);
            }
            out.push_checked(row)?;
        }
        Ok(true)
    }

    fn borrow_warm(
        self,
        rows: &[u64],
        blocks: &[Option<Value<'a>>],
        leaves_long_rows: bool,
    ) -> Option<Vec<Row<'a>>> {
        let (layout, row_type) = (self.layout, self.layout.row_type());
        if layout.codec != Codec::None || self.source.open.is_some() {
            return None;
        }
        let mut found = Vec::with_capacity(rows.len());
        for (&row, block) in rows.iter().zip(blocks) {
            let block = block.as_ref().filter(|block| block.len() < POSITIONAL_READ as u64)?;
            let key = RowKey::parse(block.key(), row_type, layout.shape[0]).ok();
            let key = key.filter(|key| key.rows().contains(&row) && key.decoded_len.is_none())?;
            let bytes = block.warm_part(0..block.len())?;
            found.push(match key.form {
                Form::Long(lengths) if !leaves_long_rows && row_type.fits(block.len(), lengths) => {
                    Warm::Long(Row::stored(bytes, lengths))
                }
                Form::Long(_) => return None,
                Form::Shared(width) => {
                    let shared = SharedRows::parse(bytes, key.count, width, row_type).ok()?;
                    Warm::Shared(shared, (row - key.first) as usize)
                }
            });
        }
        for warm in &found {
            if let Warm::Shared(shared, index) = warm {
                cpu_prefetch(shared.entry_bytes(*index));
            }
        }
        let mut rows = Vec::with_capacity(found.len());
        for warm in &found {
            rows.push(match warm {
                Warm::Long(row) => *row,
                Warm::Shared(shared, index) => {
                    layout.admit_stored(shared.row(*index, row_type).ok()?).ok()?
                }
            });
        }
        for Row { bytes, .. } in &rows {
            cpu_prefetch(&bytes[..bytes.len().min(FIRST_BYTES)]);
            cpu_prefetch(bytes.last_chunk::<1>().map_or(&[], |last| last));
        }
        Some(rows)
    }
}
