//! Reads a batch straight into Python's objects, with one copy and one read for each store.

use std::mem::discriminant;

use chunkwell::Value;
use chunkwell::array::DType;
use chunkwell::sample::{
    Column, ColumnBatch, ColumnKind, Columns, Dataset, Group, Plan, find_records, read_fixed,
    read_rows,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::batches::{Object, Slots, batch_shape, packed_items, to_batch};
use crate::batch::QUICK_LOOKUPS;
use crate::buffer::{copy_bytes, new_array, new_bytes_many};
use crate::errors::OrRaise;
use crate::interrupt::{Interrupt, detach_if, interruptible};
use crate::opened::numpy_dtype;
use crate::values::copy_all;

type Groups<'a> = [Group<'a, Columns>];

/// Each column of the plan's `len` samples, and with `keys` those of the first column.
pub(super) fn read<'py>(
    py: Python<'py>,
    plan: &Plan<'_, Columns>,
    len: usize,
    keys: bool,
) -> PyResult<(Vec<Object<'py>>, Option<Object<'py>>)> {
    let (mut columns, mut keys) = (Vec::new(), keys.then(|| Slots::new(len)));
    let (mut waves, mut left) = (plan.waves(), len);
    // Opening a shard may wait for the disk.
    while left > 0
        && let Some(wave) = detach_if(py, !plan.is_open(), || waves.next())
    {
        let wave = wave.or_raise()?;
        left -= count(&wave);
        let width = wave.iter().map(|group| group.part().columns().len()).max().unwrap_or(0).max(1);
        columns.resize_with(width.max(columns.len()), || Slots::new(len));
        for (column, slots) in columns.iter_mut().enumerate().take(width) {
            let mut keys = keys.as_mut().filter(|_| column == 0);
            for groups in wave.chunk_by(|a, b| are_alike(a.part(), b.part(), column)) {
                read_column(py, groups, column, slots, keys.as_deref_mut())?;
            }
        }
        wave.iter().try_for_each(|group| group.part().check_keys(group.rows)).or_raise()?;
        if left > 0 {
            py.check_signals()?;
        }
    }
    let columns = columns.into_iter().map(|slots| slots.finish(py)).collect::<PyResult<_>>()?;
    Ok((columns, keys.map(|keys| keys.finish(py)).transpose()?))
}

#[inline]
fn are_alike(a: &Columns, b: &Columns, column: usize) -> bool {
    a.kinds().get(column) == b.kinds().get(column)
        && a.columns().get(column).map(discriminant) == b.columns().get(column).map(discriminant)
}

fn count(groups: &Groups<'_>) -> usize {
    groups.iter().map(|group| group.rows.len()).sum()
}

fn places<'a>(groups: &'a Groups<'_>) -> impl Iterator<Item = usize> + 'a {
    groups.iter().flat_map(|group| group.places).copied()
}

/// Reads one column of groups in which it is alike.
fn read_column<'py>(
    py: Python<'py>,
    groups: &Groups<'_>,
    column: usize,
    slots: &mut Slots<'py>,
    mut keys: Option<&mut Slots<'py>>,
) -> PyResult<()> {
    let (first, count) = (groups[0].part(), count(groups));
    match first.columns().get(column).zip(first.kinds().get(column)) {
        // Parts without columns give their samples' numbers.
        None => {
            let rows = groups.iter().flat_map(|group| group.rows);
            slots.put(places(groups), rows.map(|row| row.into_bound_py_any(py)))
        }
        Some((_, ColumnKind::Fixed(dtype, shape))) => {
            let is_whole = count == slots.len;
            let place = move |number, place| if is_whole { place } else { number };
            let array =
                new_array(&numpy_dtype(py, *dtype)?, &batch_shape(count, shape), |mut out| {
                    interruptible(py, |it| {
                        read_fixed(groups, column, place, &mut out, &|| it.check())
                    })
                })?;
            slots.put_batch(places(groups), count, array.into_any())
        }
        Some((Column::Records(_), _)) => {
            let found = find(py, groups, column)?;
            if let Some(keys) = keys {
                keys.put_bytes(py, places(groups), found.iter().map(Value::key))?;
            }
            slots.put(places(groups), copy_all(py, &found)?.into_iter().map(|it| Ok(it.into_any())))
        }
        Some((Column::Rows(_), ColumnKind::Packed { dtype, .. })) => {
            read_packed(py, groups, (column, *dtype), slots)
        }
        Some((_, kind)) => groups.iter().try_for_each(|group| {
            let (places, column) = (group.places.iter().copied(), &group.part().columns()[column]);
            let Column::Foreign(records) = column else {
                let batch: ColumnBatch = py.detach(|| column.read(group.rows)).or_raise()?;
                return slots.put_batch(
                    places,
                    group.rows.len(),
                    to_batch(py, kind, batch, group.rows.len())?,
                );
            };
            let entries = py.detach(|| records.entries(group.rows)).or_raise()?;
            if let Some(keys) = &mut keys {
                keys.put_bytes(py, places.clone(), entries.iter().map(|entry| &*entry.0))?;
            }
            let values =
                new_bytes_many(py, entries.iter().map(|entry| entry.1 as usize), |outs| {
                    interruptible(py, |it| records.read_values(group.rows, outs, &|| it.check()))
                })?;
            slots.put(places, values.into_iter().map(|value| Ok(value.into_any())))
        }),
    }
}

/// Looks up the records of a column of tables, without the GIL unless they are few.
fn find<'a>(py: Python<'_>, groups: &'a Groups<'_>, column: usize) -> PyResult<Vec<Value<'a>>> {
    let (is_slow, interrupt) = (count(groups) > QUICK_LOOKUPS, Interrupt::new());
    let found = detach_if(py, is_slow, || find_records(groups, column, &|| interrupt.check()));
    interrupt.finish(found).map(Option::unwrap_or_default)
}

/// Long `bytes` are left unread at first, and then read straight into their objects.
fn read_packed<'py>(
    py: Python<'py>,
    groups: &Groups<'_>,
    (column, dtype): (usize, DType),
    slots: &mut Slots<'py>,
) -> PyResult<()> {
    let (mut long, places) = (Vec::new(), places(groups).collect::<Vec<_>>());
    let unread = Some(&mut long).filter(|_| dtype == DType::Bytes);
    let mut done = 0;
    for rows in interruptible(py, |it| read_rows(groups, column, unread, &|| it.check()))? {
        let places = places[done..].iter().copied();
        done += rows.len();
        slots.put(places, packed_items(py, rows)?.into_iter().map(Ok))?;
    }
    let (numbers, values): (Vec<_>, Vec<_>) = long.into_iter().unzip();
    let copies = copy_all(py, &values)?.into_iter().map(|copy| Ok(copy.into_any()));
    slots.put(numbers.into_iter().map(|number| places[number]), copies)
}

impl<'py> Slots<'py> {
    fn put_bytes<'a>(
        &mut self,
        py: Python<'py>,
        places: impl Iterator<Item = usize>,
        items: impl Iterator<Item = &'a [u8]>,
    ) -> PyResult<()> {
        self.put(places, items.map(|bytes| copy_bytes(py, bytes).map(Bound::into_any)))
    }
}
