//! Puts the batches of several parts into one, in the order that was asked for.

use super::columns::ColumnBatch;
use super::composed::Composed;
use super::dataset::{Dataset, Rows};
use super::kind::ColumnKind;
use super::plan::Plan;
use super::table::Records;
use crate::array::memory::{with_capacity, zeroed};
use crate::array::{Element, Ragged};
use crate::{Error, ErrorKind, Result};

/// Which part's batch has each sample. Within a batch they are in order.
pub(super) struct Order {
    batches: Vec<usize>,
    counts: Vec<usize>,
}

impl Order {
    pub(super) fn new(len: usize) -> Result<Self> {
        Ok(Self { batches: zeroed(len)?, counts: Vec::new() })
    }

    /// Says where the samples of the next batch belong.
    pub(super) fn add(&mut self, places: &[usize]) {
        for &place in places {
            self.batches[place] = self.counts.len();
        }
        self.counts.push(places.len());
    }

    fn join<T>(&self, mut batches: Vec<Vec<T>>) -> Result<Vec<T>> {
        if batches.len() <= 1 {
            return Ok(batches.pop().unwrap_or_default());
        }
        let width = batches[0].len() / self.counts[0];
        if batches.iter().zip(&self.counts).any(|(batch, count)| batch.len() != count * width) {
            return Err(unlike());
        }
        let mut all = with_capacity(self.batches.len() * width)?;
        let mut batches: Vec<_> = batches.into_iter().map(Vec::into_iter).collect();
        self.batches.iter().for_each(|&batch| all.extend(batches[batch].by_ref().take(width)));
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
            ColumnKind::Records => self.join(records).map(ColumnBatch::Records),
            ColumnKind::Packed { dtype, row_shape, window, .. } => {
                let all = Ragged::new(*dtype, row_shape);
                self.join_rows(all, packed, window.unwrap_or(1) as usize).map(ColumnBatch::Packed)
            }
            _ => self.join(elements).map(ColumnBatch::Variable),
        }
    }

    fn join_rows(&self, mut all: Ragged, mut batches: Vec<Ragged>, width: usize) -> Result<Ragged> {
        if batches.len() == 1 && batches[0].row_shape() == all.row_shape() {
            return Ok(batches.remove(0));
        }
        let is_ragged: Vec<_> = all.row_shape().iter().map(Option::is_none).collect();
        let needs_lengths = is_ragged.iter().filter(|&&is_ragged| is_ragged).count() > 1;
        let mut taken = vec![0; batches.len()];
        for &batch in &self.batches {
            for at in taken[batch]..taken[batch] + width {
                let row = batches[batch].row(at);
                if needs_lengths && !row.is_null() {
                    let shape = batches[batch].shape_of(at).into_iter().zip(&is_ragged);
                    let lengths: Vec<_> = shape.filter(|axis| *axis.1).map(|axis| axis.0).collect();
                    all.push(row.with_lengths(&lengths))?;
                } else {
                    all.push(row.with_lengths(&[]))?;
                }
            }
            taken[batch] += width;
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
}

impl<D: Dataset> Composed<D> {
    fn read_joined<T>(&self, indices: &[u64]) -> Result<Vec<T>>
    where
        D: Dataset<Batch = Vec<T>>,
    {
        let (mut order, mut batches) = (Order::new(indices.len())?, Vec::new());
        self.plan(indices)?.for_each(|group| {
            order.add(group.places);
            group.part().read(group.rows).map(|batch| batches.push(batch))
        })?;
        order.join(batches)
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

    fn read(&self, indices: &[u64]) -> Result<Self::Batch> {
        self.read_joined(indices)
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

    fn read(&self, indices: &[u64]) -> Result<Vec<T>> {
        self.read_joined(indices)
    }
}
