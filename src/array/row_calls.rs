//! The calls for reading whole rows, which every kind of handle has.

use std::ops::Range;

use super::handle::{Array, ArrayRef};
use super::handle_mut::ArrayMut;
use super::ragged::Ragged;
use super::row::Row;
use super::selection::{Select, Selection};
use crate::{Result, Value};

macro_rules! row_calls {
    ($handle:ty) => {
        impl $handle {
            /// Whether blocks hold whole rows of any length, as those of every ragged or nullable
            /// array do. Numbers in such an array are read with [`take_rows`](Self::take_rows),
            /// [`read_rows`](Self::read_rows) and [`view_row`](Self::view_row).
            #[inline]
            pub fn is_packed(&self) -> bool {
                self.layout().packing.is_some()
            }

            /// Whether rows may differ in length along some axis.
            #[inline]
            pub fn is_ragged(&self) -> bool {
                self.layout().packing.as_ref().is_some_and(|packing| packing.ragged != 0)
            }

            /// Whether a row may be null.
            #[inline]
            pub fn is_nullable(&self) -> bool {
                self.layout().is_nullable()
            }

            /// The length of each axis after the first, or `None` where rows differ.
            pub fn row_shape(&self) -> Vec<Option<u64>> {
                self.layout().row_shape()
            }

            /// The shape as text, with `?` for each ragged axis.
            pub(crate) fn shape_in_words(&self) -> String {
                self.layout().shape_in_words()
            }

            /// Reads rows in the order given, as one batch. It takes any array that has rows, but
            /// text and bytes only with one axis.
            pub fn take_rows(&self, rows: &[u64]) -> Result<Ragged> {
                self.select_rows(Selection::axes(&[Select::List(rows)]))
            }

            /// As [`take_rows`](Self::take_rows), for a range.
            pub fn read_rows(&self, rows: Range<u64>) -> Result<Ragged> {
                self.select_rows(Selection::axes(&[Select::Range(rows)]))
            }

            /// As [`take_rows`](Self::take_rows), for any selection along axis 0.
            #[doc(hidden)]
            pub fn select_rows(&self, selection: Selection<'_>) -> Result<Ragged> {
                let mut out = Ragged::new(self.dtype(), &[]);
                self.reader().call(|reader| reader.read_rows(selection, &mut out, None))?;
                Ok(out)
            }

            /// As [`take_rows`](Self::take_rows), but long rows that are not compressed are left
            /// empty, and listed by position for the caller to read into memory of its own.
            #[doc(hidden)]
            pub fn take_short_rows(
                &self,
                rows: &[u64],
            ) -> Result<(Ragged, Vec<(usize, Value<'_>)>)> {
                self.select_short_rows(Selection::axes(&[Select::List(rows)]))
            }

            /// The same, for any selection along axis 0.
            #[doc(hidden)]
            pub fn select_short_rows(
                &self,
                selection: Selection<'_>,
            ) -> Result<(Ragged, Vec<(usize, Value<'_>)>)> {
                let (mut out, mut unread) = (Ragged::new(self.dtype(), &[]), Vec::new());
                self.reader().call(|it| it.read_rows(selection, &mut out, Some(&mut unread)))?;
                Ok((out, unread))
            }

            /// Borrows a row without copying it, on the terms of [`view`](Self::view).
            /// Every row of an uncompressed packed array can be borrowed.
            pub fn view_row(&self, row: u64) -> Result<Row<'_>> {
                self.reader().call(|reader| reader.borrow_row(row))
            }

            /// The length of each axis of `row`, which is a row of this array.
            pub fn shape_of(&self, row: Row<'_>) -> Vec<u64> {
                match &self.layout().packing {
                    Some(packing) => packing.row_type.shape_of(row),
                    None => self.shape().iter().skip(1).copied().collect(),
                }
            }
        }
    };
}

row_calls!(Array);
row_calls!(ArrayRef<'_>);
row_calls!(ArrayMut<'_>);

impl Array {
    /// About the bytes in these rows, without reading those of a packed array.
    pub(crate) fn rows_bytes(&self, rows: &[u64]) -> Result<u64> {
        self.reader().call(|reader| reader.rows_bytes(rows))
    }
}
