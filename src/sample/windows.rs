//! Runs of neighbouring rows as samples, which may cross from one array into the next.

use std::ops::Range;

use super::composed::Composed;
use super::keys::check_indices;
use super::kind::ColumnKind;
use super::plan::Plan;
use crate::array::Array;
use crate::array::memory::{collected, zeroed};
use crate::array::spans::{Span, Spans};
use crate::{OutBuf, Result};

#[derive(Debug)]
pub struct Windows<D> {
    pub(super) source: Composed<D>,
    /// Finds the array in a part of the source.
    pub(super) array: fn(&D) -> &Array,
    pub(super) size: u64,
    pub(super) stride: u64,
    pub(super) len: u64,
    pub(super) kind: ColumnKind,
}

impl<D: Send + Sync + 'static> Windows<D> {
    #[inline]
    fn range(&self, index: u64) -> Range<u64> {
        index * self.stride..index * self.stride + self.size
    }

    /// The source's rows in these windows.
    pub(super) fn rows(&self, indices: &[u64]) -> Result<Vec<u64>> {
        check_indices(indices, self.len)?;
        let rows = indices.iter().flat_map(|&index| self.range(index));
        collected(indices.len().saturating_mul(self.size as usize), rows)
    }

    /// The first and the last row of each of these windows.
    pub(super) fn ends(&self, indices: &[u64]) -> Result<Vec<u64>> {
        check_indices(indices, self.len)?;
        let ranges = indices.iter().map(|&index| self.range(index));
        Ok(ranges.flat_map(|rows| [rows.start, rows.end - 1]).collect())
    }

    /// Reads windows whose rows have a fixed width.
    pub(super) fn read(&self, indices: &[u64]) -> Result<Vec<u8>> {
        check_indices(indices, self.len)?;
        let bytes = self.kind.sample_bytes().unwrap_or(0);
        let mut all = zeroed(bytes.saturating_mul(indices.len()))?;
        let windows = indices.iter().enumerate().map(|(at, &index)| (index, at * bytes));
        let mut spans = Spans::new(&|| Ok(()));
        let mut out = all.as_mut_slice().into();
        self.add_or_read(windows, &mut spans, &mut out)?;
        spans.read(&mut out).map(|()| all)
    }

    /// Takes windows with their offsets in `out`. Those of one open array join `spans`, and those
    /// of several are read now.
    pub(super) fn add_or_read<'a>(
        &'a self,
        windows: impl Iterator<Item = (u64, usize)>,
        spans: &mut Spans<'a>,
        out: &mut OutBuf<'_>,
    ) -> Result<()> {
        if let Some(part) = self.source.as_part() {
            let span = |(index, at)| Span { row: self.range(index).start, rows: self.size, at };
            spans.add((self.array)(part), windows.map(span));
            return Ok(());
        }
        let row_bytes = self.kind.sample_bytes().unwrap_or(0) / self.size as usize;
        let mut runs = Vec::new();
        for (index, mut at) in windows {
            self.source.for_each_run(self.range(index), &mut |part, rows| {
                let span = Span { row: rows.start, rows: rows.end - rows.start, at };
                at += span.rows as usize * row_bytes;
                runs.push((part, span));
            });
        }
        let plan = Plan::of(runs.len(), |at| (runs[at].0, 0))?;
        plan.waves().try_for_each(|wave| {
            let (wave, mut spans) = (wave?, Spans::new(spans.check));
            for group in &wave {
                spans.add((self.array)(group.part()), group.places.iter().map(|&at| runs[at].1));
            }
            spans.read(out)
        })
    }
}

impl<D> Clone for Windows<D> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), kind: self.kind.clone(), ..*self }
    }
}
