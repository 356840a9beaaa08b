//! A few rows from each of many packed arrays, as one batch.

use super::find::{Place, Run, Stored, in_rows};
use super::read::Unread;
use crate::array::coder::Coder;
use crate::array::handle::Array;
use crate::array::ragged::Ragged;
use crate::array::read::Reader;
use crate::array::row_key::{Form, boundary};
use crate::pager::{Need, read_across};
use crate::{Result, Table};

/// With more rows for each array, or in all, a read of each is as quick, and can be stopped.
const MOST_ROWS_EACH: usize = 64;
const MOST_ROWS: usize = 16_384;

/// Rows whose blocks have been found.
pub(crate) struct RowsAcross<'a>(Vec<(&'a Array, Stored<'a>, u64)>);

impl<'a> RowsAcross<'a> {
    /// Takes arrays with rows that are in them. Gives nothing where each is better read by itself:
    /// if they are few or unlike, or a row was never written.
    pub(crate) fn find(parts: &[(&'a Array, &[u64])]) -> Result<Option<Self>> {
        let count = parts.iter().map(|part| part.1.len()).sum::<usize>();
        let is_like_first = |array: &Array| {
            array.is_packed() && array.layout().row_type() == parts[0].0.layout().row_type()
        };
        if parts.len() < 2
            || count > MOST_ROWS.min(MOST_ROWS_EACH * parts.len())
            || !parts.iter().all(|part| is_like_first(part.0))
        {
            return Ok(None);
        }
        let rows =
            || parts.iter().flat_map(|&(array, rows)| rows.iter().map(move |&row| (array, row)));
        let mut lookups = Vec::with_capacity(count);
        lookups.extend(rows().map(|(array, row)| (array.table.as_table(), boundary(row + 1))));
        let mut found = Vec::with_capacity(count);
        for ((array, row), value) in rows().zip(Table::find_before_across(&lookups)?) {
            let block =
                value.map(|value| array.reader().call(|it| it.stored(value))).transpose()?;
            let Some(block) = block.filter(|it| it.key.rows().contains(&row)) else {
                return Ok(None);
            };
            found.push((array, block, row));
        }
        Ok(Some(Self(found)))
    }

    /// Moves each row to its place, unless some store reads many rows better than one.
    pub(crate) fn placed(self, places: impl Iterator<Item = usize>) -> Option<Self> {
        let mut rows = self.0.clone();
        for (row, place) in self.0.into_iter().zip(places) {
            if row.1.value.pager.reads_directly() {
                return None;
            }
            rows[place] = row;
        }
        Some(Self(rows))
    }

    /// About the bytes in the rows.
    pub(crate) fn bytes(&self) -> u64 {
        self.0.iter().map(share).fold(0, u64::saturating_add)
    }

    /// The rows. With `unread`, long uncompressed ones are listed there instead.
    pub(crate) fn read(&self, mut unread: Option<&mut Unread<'a>>) -> Result<Ragged> {
        let leaves = unread.is_some();
        let is_left = |block: &Stored<'_>| {
            leaves && matches!((block.key.form, block.key.decoded_len), (Form::Long(_), None))
        };
        let need = |block: &Stored<'_>| {
            if is_left(block) { Need::NOTHING } else { block.value.need_all() }
        };
        let needs: Vec<_> = self.0.iter().map(|row| need(&row.1)).collect();
        let room =
            self.0.iter().filter(|row| !is_left(&row.1)).map(share).fold(0, u64::saturating_add);
        let (mut out, mut coder) =
            (Ragged::of(self.0[0].0.layout().row_type().clone()), Coder::default());
        out.reserve(needs.len(), room.saturating_add(room / 4) as usize)?;
        read_across(
            &needs,
            |at| self.0[at].1.value.pager,
            |at, fetched| {
                let (array, block, row) = self.0[at];
                if let Some(unread) = unread.as_mut().filter(|_| is_left(&block)) {
                    unread.push((at, block.value));
                    return out.extend_blank(1, 0).map(drop);
                }
                array.reader().call(|reader: Reader<'a>| {
                    let cache = block.key.decoded_len.map(|_| reader.source.cache());
                    reader
                        .copy_stored(
                            block,
                            row..row + 1,
                            fetched,
                            cache.as_deref(),
                            &mut coder,
                            &mut out,
                        )
                        .map_err(|error| in_rows(error, block.key.rows()))
                })
            },
        )?;
        Ok(out)
    }
}

fn share(&(array, block, row): &(&Array, Stored<'_>, u64)) -> u64 {
    array.reader().run_bytes(&Run { place: Place::Stored(block), rows: row..row + 1 })
}
