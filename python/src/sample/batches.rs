//! Turns batches that have been read into Python's objects, and puts them in their places.

use chunkwell::array::Ragged;
use chunkwell::sample::{Cells, ColumnBatch, ColumnKind, Piece, PooledBatch};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};

use crate::array::{packed, read};
use crate::batch::{RUN_ITEMS, reserve};
use crate::buffer::{array_of_words, copy_bytes, new_list, own_array};
use crate::once::intern;
use crate::opened::numpy_dtype;

pub(super) type Object<'py> = Bound<'py, PyAny>;

/// One column of a batch: one object for all of it, or else one for each sample.
pub(super) struct Slots<'py> {
    pub(super) len: usize,
    whole: Option<Object<'py>>,
    items: Vec<Option<Object<'py>>>,
}

impl<'py> Slots<'py> {
    pub(super) fn new(len: usize) -> Self {
        Self { len, whole: None, items: Vec::new() }
    }

    pub(super) fn put(
        &mut self,
        places: impl Iterator<Item = usize>,
        items: impl Iterator<Item = PyResult<Object<'py>>>,
    ) -> PyResult<()> {
        self.make_room()?;
        for (number, (place, item)) in places.zip(items).enumerate() {
            let item = self.items[place].insert(item?);
            if (number + 1) % RUN_ITEMS == 0 {
                item.py().check_signals()?;
            }
        }
        Ok(())
    }

    /// Takes `count` samples as `x[rows]` gives them. If they are all, they are in the batch's order.
    pub(super) fn put_batch(
        &mut self,
        places: impl Iterator<Item = usize>,
        count: usize,
        batch: Object<'py>,
    ) -> PyResult<()> {
        if count == self.len {
            self.whole = Some(batch);
            return Ok(());
        }
        self.put(places, batch.try_iter()?)
    }

    fn make_room(&mut self) -> PyResult<()> {
        let more = self.len - self.items.len();
        reserve(&mut self.items, more)?;
        self.items.resize(self.len, None);
        Ok(())
    }

    pub(super) fn finish(mut self, py: Python<'py>) -> PyResult<Object<'py>> {
        if let Some(whole) = self.whole {
            return Ok(whole);
        }
        self.make_room()?;
        new_list(py, self.items).map(Bound::into_any)
    }
}

pub(super) fn batch_shape(count: usize, shape: &[u64]) -> Vec<u64> {
    [&[count as u64], shape].concat()
}

/// A batch as its indices, its columns, with `keys` those of its first column, and its labels.
/// Where its parts are alike, each column is what `x[rows]` gives; else a list.
pub(crate) fn to_python(
    py: Python<'_>,
    batch: PooledBatch,
    keys: bool,
) -> PyResult<Bound<'_, PyTuple>> {
    let PooledBatch { indices, labels, pieces } = batch;
    let len = indices.len();
    let (mut columns, mut keys) = (Vec::new(), keys.then(|| Slots::new(len)));
    for Piece { places, kinds, columns: cells } in pieces {
        let (count, at) = (places.len(), || places.iter().copied());
        columns.resize_with(cells.len().max(columns.len()), || Slots::new(len));
        if let (Some(keys), Some(Cells::Other(ColumnBatch::Records(records)))) =
            (&mut keys, cells.first())
        {
            keys.put(
                at(),
                records.iter().map(|record| copy_bytes(py, &record.0).map(Bound::into_any)),
            )?;
        }
        for ((cells, kind), slots) in cells.into_iter().zip(&*kinds).zip(&mut columns) {
            match (cells, kind) {
                (Cells::Fixed(buffer), ColumnKind::Fixed(dtype, shape)) => {
                    let array =
                        own_array(buffer, &numpy_dtype(py, *dtype)?, &batch_shape(count, shape))?;
                    slots.put_batch(at(), count, array.into_any())?;
                }
                (
                    Cells::Other(ColumnBatch::Packed(rows)),
                    ColumnKind::Packed { window: None, .. },
                ) if count < len => {
                    slots.put(at(), packed_items(py, rows)?.into_iter().map(Ok))?;
                }
                (Cells::Other(batch), _) => {
                    slots.put_batch(at(), count, to_batch(py, kind, batch, count)?)?;
                }
                (Cells::Fixed(_), _) => unreachable!("a column gives batches of its own kind"),
            }
        }
    }
    let columns =
        columns.into_iter().map(|slots| slots.finish(py)).collect::<PyResult<Vec<_>>>()?;
    let (keys, labels) =
        (keys.map(|keys| keys.finish(py)).transpose()?, Some(labels).filter(|it| !it.is_empty()));
    let indices = PyArray1::from_iter(py, indices.into_iter().map(u64::cast_signed));
    (indices, columns, keys, labels).into_pyobject(py)
}

/// `count` samples that have no fixed width, as `x[rows]` gives them. Records and windows of a
/// packed array are lists.
pub(super) fn to_batch<'py>(
    py: Python<'py>,
    kind: &ColumnKind,
    batch: ColumnBatch,
    count: usize,
) -> PyResult<Object<'py>> {
    match (batch, kind) {
        (ColumnBatch::Records(records), _) => {
            let values = records.into_iter().map(|(_, value)| copy_bytes(py, &value));
            new_list(py, values.collect::<PyResult<_>>()?).map(Bound::into_any)
        }
        (ColumnBatch::Variable(items), ColumnKind::Variable(dtype, shape)) => {
            read::from_items(py, *dtype, &items, &batch_shape(count, shape)).map(Bound::into_any)
        }
        (ColumnBatch::Packed(rows), ColumnKind::Packed { nullable, window, .. }) => {
            let batch = packed::to_batch(py, rows, *nullable)?;
            let Some(size) = *window else { return Ok(batch) };
            let windows = (0..count as u64).map(|at| slice(&batch, at * size, (at + 1) * size));
            new_list(py, windows.collect::<PyResult<_>>()?).map(Bound::into_any)
        }
        _ => unreachable!("a column gives batches of its own kind"),
    }
}

fn slice<'py>(of: &Object<'py>, start: u64, end: u64) -> PyResult<Object<'py>> {
    of.get_item(PySlice::new(of.py(), start.cast_signed() as isize, end.cast_signed() as isize, 1))
}

/// Each of the rows as `x[i]` gives it, except that arrays share their memory.
pub(super) fn packed_items(py: Python<'_>, rows: Ragged) -> PyResult<Vec<Object<'_>>> {
    if rows.dtype().item_size().is_none() {
        return Ok(packed::to_objects(py, &rows)?.iter().collect());
    }
    let (dtype, rank) = (numpy_dtype(py, rows.dtype())?, rows.row_shape().len());
    let row = |at| {
        let (offsets, shape) = (&rows.offsets()[at..], (rank > 1).then(|| rows.shape_of(at)));
        (!rows.is_null(at)).then(|| (offsets[0], offsets[1], shape))
    };
    let spans: Vec<_> = (0..rows.len()).map(row).collect();
    let values =
        array_of_words(&dtype, &[rows.offsets()[rows.len()]], rows.into_buffer())?.into_any();
    let item = |span: Option<(u64, u64, Option<Vec<u64>>)>| match span {
        None => Ok(py.None().into_bound(py)),
        Some((start, ..)) if rank == 0 => values.get_item(start),
        Some((start, end, None)) => slice(&values, start, end),
        Some((start, end, Some(shape))) => {
            slice(&values, start, end)?.call_method1(intern!(py, "reshape"), (shape,))
        }
    };
    spans.into_iter().map(item).collect()
}
