//! Puts the batches of several parts into one, in the order that was asked for.

use std::mem;

use super::columns::ColumnBatch;
use super::composed::Composed;
use super::dataset::{Dataset, Rows};
use super::kind::ColumnKind;
use super::plan::Plan;
use super::table::Records;
use crate::array::memory::{with_capacity, zeroed};
use crate::array::{Element, Ragged};
use crate::{Error, ErrorKind, Result};

/// For each place in a batch, the number of its sample among those that were read.
pub(super) struct Order {
    numbers: Vec<usize>,
    count: usize,
}

impl Order {
    pub(super) fn new(len: usize) -> Result<Self> {
        Ok(Self { numbers: zeroed(len)?, count: 0 })
    }

    /// Says where the next samples that are read belong.
    pub(super) fn add(&mut self, places: &[usize]) {
        for &place in places {
            self.numbers[place] = self.count;
            self.count += 1;
        }
    }

    /// Every sample has as many items.
    fn join<T>(&self, mut batches: Vec<Vec<T>>, take: fn(&mut T) -> T) -> Result<Vec<T>> {
        if batches.len() <= 1 && self.numbers.is_sorted() {
            return Ok(batches.pop().unwrap_or_default());
        }
        let len = batches.iter().map(Vec::len).sum();
        let (mut read, mut all) = (with_capacity(len)?, with_capacity(len)?);
        for batch in &mut batches {
            read.append(batch);
        }
        let width = len / self.count;
        for number in &self.numbers {
            all.extend(read[number * width..][..width].iter_mut().map(take));
        }
        Ok(all)
    }

    /// Joins batches of one kind, which is not `Fixed`.
    pub(super) fn join_column(
        &self,
        kind: &ColumnKind,
        batches: Vec<ColumnBatch>,
    ) -> Result<ColumnBatch> {
        let (mut records, mut elements, mut packed) = (Vec::new(), Vec::new(), Vec::new());
        for batch in batches {
            match batch {
                ColumnBatch::Records(batch) => records.push(batch),
                ColumnBatch::Variable(batch) => elements.push(batch),
                ColumnBatch::Packed(batch) => packed.push(batch),
                ColumnBatch::Fixed(_) => return Err(unlike()),
            }
        }
        match kind {
            ColumnKind::Records => self.join(records, mem::take).map(ColumnBatch::Records),
            ColumnKind::Packed { dtype, row_shape, window, .. } => {
                let all = Ragged::new(*dtype, row_shape);
                self.join_rows(all, packed, window.unwrap_or(1) as usize).map(ColumnBatch::Packed)
            }
            _ => self.join(elements, mem::take).map(ColumnBatch::Variable),
        }
    }

    fn join_rows(&self, mut all: Ragged, mut batches: Vec<Ragged>, width: usize) -> Result<Ragged> {
        if batches.len() == 1
            && self.numbers.is_sorted()
            && batches[0].row_shape() == all.row_shape()
        {
            return Ok(batches.remove(0));
        }
        let is_ragged: Vec<_> = all.row_shape().iter().map(Option::is_none).collect();
        let needs_lengths = is_ragged.iter().filter(|&&is_ragged| is_ragged).count() > 1;
        let rows: Vec<_> =
            batches.iter().flat_map(|batch| (0..batch.len()).map(move |at| (batch, at))).collect();
        all.reserve(rows.len(), batches.iter().map(|batch| batch.bytes().len()).sum())?;
        for number in &self.numbers {
            for &(batch, at) in &rows[number * width..][..width] {
                let row = batch.row(at);
                if needs_lengths && !row.is_null() {
                    let shape = batch.shape_of(at).into_iter().zip(&is_ragged);
                    let lengths: Vec<_> = shape.filter(|axis| *axis.1).map(|axis| axis.0).collect();
                    all.push(row.with_lengths(&lengths))?;
                } else {
                    all.push(row.with_lengths(&[]))?;
                }
            }
        }
        Ok(all)
    }
}

pub(super) fn unlike() -> Error {
    let message = "the parts of this dataset differ in type or shape, so they make no one batch";
    Error::new(ErrorKind::TypeMismatch, message)
}

impl<D: Dataset> Plan<'_, D> {
    /// See [`Dataset::batch_bytes`].
    pub fn batch_bytes(&self) -> Result<u64> {
        let mut total = 0u64;
        self.for_each(|group| {
            total = total.saturating_add(group.part().batch_bytes(group.rows)?);
            Ok(())
        })?;
        Ok(total)
    }

    /// See [`Dataset::prefetch`].
    pub(super) fn prefetch(&self) -> Result<()> {
        self.for_each(|group| group.part().prefetch(group.rows))
    }
}

impl<D: Dataset> Composed<D> {
    fn read_joined<T>(&self, indices: &[u64], take: fn(&mut T) -> T) -> Result<Vec<T>>
    where
        D: Dataset<Batch = Vec<T>>,
    {
        let (mut order, mut batches, mut width) = (Order::new(indices.len())?, Vec::new(), None);
        self.plan(indices)?.for_each(|group| {
            order.add(group.places);
            let batch = group.part().read(group.rows)?;
            let own = batch.len().checked_div(group.rows.len());
            batches.push(batch);
            if *width.get_or_insert(own) == own { Ok(()) } else { Err(unlike()) }
        })?;
        order.join(batches, take)
    }
}

impl Dataset for Composed<Records> {
    type Batch = <Records as Dataset>::Batch;

    fn len(&self) -> u64 {
        self.0.len
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        self.plan(indices)?.batch_bytes()
    }

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        self.plan(indices)?.prefetch()
    }

    fn read(&self, indices: &[u64]) -> Result<Self::Batch> {
        self.read_joined(indices, mem::take)
    }
}

/// A batch whose rows would differ in length is an error.
impl<T: Element + Send + 'static> Dataset for Composed<Rows<T>> {
    type Batch = Vec<T>;

    fn len(&self) -> u64 {
        self.0.len
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        self.plan(indices)?.batch_bytes()
    }

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        self.plan(indices)?.prefetch()
    }

    fn read(&self, indices: &[u64]) -> Result<Vec<T>> {
        self.read_joined(indices, |element| *element)
    }
}
