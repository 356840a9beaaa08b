//! The calls for reading, which every kind of handle has.

use std::fmt;
use std::ops::Range;

use super::codec::Codec;
use super::dtype::DType;
use super::element::Element;
use super::handle::{Array, ArrayRef, Held};
use super::handle_mut::ArrayMut;
use super::output::Output;
use super::read::Reader;
use super::scan::{Scan, Storage};
use super::selection::{Select, Selection};
use super::spec::ArraySpec;
use crate::Result;
use crate::os::OutBuf;

macro_rules! read_calls {
    ($handle:ty, $name:literal) => {
        impl $handle {
            /// The array borrowed for reading, for code that serves every kind of handle.
            #[inline]
            pub fn as_array_ref(&self) -> ArrayRef<'_> {
                let Reader { layout, source } = self.reader();
                ArrayRef { layout: Held::Borrowed(layout), source }
            }

            /// The array's path in the store.
            pub fn name(&self) -> &str {
                &self.layout().name
            }

            /// The type of the elements.
            #[inline]
            pub fn dtype(&self) -> DType {
                self.layout().dtype
            }

            /// The length of each axis. It is 0 for a ragged one.
            #[inline]
            pub fn shape(&self) -> &[u64] {
                &self.layout().shape
            }

            /// The shape of a chunk.
            pub fn chunks(&self) -> &[u64] {
                &self.layout().chunks
            }

            /// The shape of a stored block.
            pub fn blocks(&self) -> &[u64] {
                &self.layout().blocks
            }

            /// The number of axes.
            #[inline]
            pub fn rank(&self) -> usize {
                self.shape().len()
            }

            /// The number of rows, which is the length of axis 0; 1 if there are no axes.
            #[inline]
            pub fn len(&self) -> u64 {
                self.shape().first().copied().unwrap_or(1)
            }

            /// Whether there are no rows.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The number of elements.
            pub fn element_count(&self) -> u64 {
                self.shape().iter().product()
            }

            /// The bytes in one row; `None` for a variable-length dtype or a packed array, or if
            /// they overflow.
            #[inline]
            pub fn row_bytes(&self) -> Option<usize> {
                self.layout().row_bytes()
            }

            /// How blocks are compressed.
            #[inline]
            pub fn codec(&self) -> Codec {
                self.layout().codec
            }

            /// Whether bytes are shuffled before they are compressed.
            pub fn shuffle(&self) -> bool {
                self.layout().shuffle
            }

            /// The bytes of the value that elements have until they are written.
            pub fn fill_bytes(&self) -> &[u8] {
                &self.layout().fill
            }

            /// A name or `None` for each axis; empty if no names were given.
            pub fn dimension_names(&self) -> &[Option<String>] {
                &self.layout().dimension_names
            }

            /// A spec that creates an array like this one, without its data or attributes.
            pub fn spec(&self) -> ArraySpec {
                ArraySpec::like(self.layout())
            }

            /// The attributes, as the text of a JSON object.
            pub fn attributes(&self) -> Result<String> {
                self.reader().source.origin.attributes(self.name())
            }

            /// Counts the stored blocks and their bytes, by walking their keys.
            pub fn storage(&self) -> Result<Storage> {
                self.reader().call(Reader::storage)
            }

            /// The shape of what reading `selection` gives.
            pub fn selection_shape<'s>(
                &self,
                selection: impl Into<Selection<'s>>,
            ) -> Result<Vec<u64>> {
                self.reader().call(|reader| selection.into().shape(&reader.layout.shape))
            }

            /// Reads the selected elements, in C order.
            pub fn read<'s, T: Element>(
                &self,
                selection: impl Into<Selection<'s>>,
            ) -> Result<Vec<T>> {
                self.reader().call(|reader| {
                    reader.layout.expect::<T>()?;
                    reader.read_vec(selection.into())
                })
            }

            /// Reads the selected elements into `out`, which must have exactly their number.
            pub fn read_into<'s, T: Element>(
                &self,
                selection: impl Into<Selection<'s>>,
                out: &mut [T],
            ) -> Result<()> {
                self.reader().call(|reader| {
                    reader.layout.expect::<T>()?;
                    reader.read(selection.into(), T::output(out))
                })
            }

            /// Reads the selected elements into an `ndarray` of the selection's shape.
            #[cfg(feature = "ndarray")]
            pub fn read_ndarray<'s, T: Element>(
                &self,
                selection: impl Into<Selection<'s>>,
            ) -> Result<ndarray::ArrayD<T>> {
                let selection = selection.into();
                let shape: Vec<usize> =
                    self.selection_shape(selection)?.iter().map(|&len| len as usize).collect();
                ndarray::ArrayD::from_shape_vec(shape, self.read(selection)?)
                    .map_err(|error| super::errors::too_large(error.to_string()))
            }

            /// Reads rows of axis 0, in the order given. A row may be asked for more than once.
            pub fn take<T: Element>(&self, rows: &[u64]) -> Result<Vec<T>> {
                self.read(Selection::axes(&[Select::List(rows)]))
            }

            /// As [`take`](Self::take), into a buffer of exactly the rows' size.
            pub fn take_into<T: Element>(&self, rows: &[u64], out: &mut [T]) -> Result<()> {
                self.read_into(Selection::axes(&[Select::List(rows)]), out)
            }

            /// Borrows the selected elements without copying them.
            ///
            /// This fails as `Unsupported` unless the array is uncompressed and the selection is
            /// contiguous within one block. Inside a write transaction it can also fail so, for a
            /// block that is not aligned yet.
            pub fn view<'s, T: Element>(
                &self,
                selection: impl Into<Selection<'s>>,
            ) -> Result<&[T]> {
                self.reader().call(|reader| reader.view_as(selection.into()))
            }

            /// As [`read`](Self::read), as little-endian bytes, for any dtype of fixed width.
            pub fn read_raw<'s>(&self, selection: impl Into<Selection<'s>>) -> Result<Vec<u8>> {
                self.reader().call(|reader| reader.read_vec(selection.into()))
            }

            /// As [`read_into`](Self::read_into), as bytes.
            pub fn read_raw_into<'s>(
                &self,
                selection: impl Into<Selection<'s>>,
                out: &mut [u8],
            ) -> Result<()> {
                self.read_out(selection.into(), out.into())
            }

            /// As [`read_raw_into`](Self::read_raw_into), into uninitialised or shared memory.
            #[doc(hidden)]
            pub fn read_out(&self, selection: Selection<'_>, out: OutBuf<'_>) -> Result<()> {
                self.reader().call(|reader| reader.read(selection, Output::Bytes(out)))
            }

            /// As [`take_into`](Self::take_into), as bytes.
            pub fn take_raw_into(&self, rows: &[u64], out: &mut [u8]) -> Result<()> {
                self.read_raw_into(Selection::axes(&[Select::List(rows)]), out)
            }

            /// As [`view`](Self::view), as bytes.
            pub fn view_raw<'s>(&self, selection: impl Into<Selection<'s>>) -> Result<&[u8]> {
                self.reader().call(|reader| reader.view(selection.into()))
            }

            /// Reads the bytes of one row. Where blocks hold whole rows, it is a lookup and a copy.
            #[doc(hidden)]
            pub fn read_row_raw_into(&self, row: u64, out: &mut [u8]) -> Result<()> {
                self.read_row_out(row, out.into())
            }

            /// The same, into uninitialised or shared memory.
            #[doc(hidden)]
            pub fn read_row_out(&self, row: u64, out: OutBuf<'_>) -> Result<()> {
                self.reader().call(|reader| reader.read_row(row, out))
            }

            /// Borrows the bytes of one row, on the terms of [`view`](Self::view).
            #[doc(hidden)]
            pub fn view_row_raw(&self, row: u64) -> Result<&[u8]> {
                self.reader().call(|reader| reader.view_row(row))
            }

            /// As [`view_row_raw`](Self::view_row_raw), but `None` where that would fail or is
            /// likely to wait for the disk or a checksum. For callers that must not block.
            #[doc(hidden)]
            pub fn warm_row(&self, row: u64) -> Option<&[u8]> {
                self.reader().warm_row(row)
            }

            /// Whether `view` shows the fill value of an unwritten block. That memory is shared
            /// with later reads and, unlike the file's, is not protected against writes.
            #[doc(hidden)]
            #[inline]
            pub fn is_unwritten(&self, view: &[u8]) -> bool {
                self.layout().is_in_fill_block(view)
            }

            /// Where the rows from `start` on must end to hold about `bytes`, but at least one row.
            #[doc(hidden)]
            pub fn end_within(&self, start: u64, bytes: u64) -> Result<u64> {
                self.reader().call(|reader| reader.end_within(start, bytes))
            }

            /// Reads the selected elements of a [`DType::Text`] array.
            pub fn read_text<'s>(
                &self,
                selection: impl Into<Selection<'s>>,
            ) -> Result<Vec<String>> {
                self.reader().call(|reader| reader.read_text(selection.into()))
            }

            /// Reads the selected elements of a [`DType::Bytes`] or [`DType::Text`] array.
            pub fn read_bytes<'s>(
                &self,
                selection: impl Into<Selection<'s>>,
            ) -> Result<Vec<Vec<u8>>> {
                self.reader().call(|reader| reader.read_elements(selection.into()))
            }

            /// Iterates over the stored blocks in storage order, prefetching the coming ones.
            /// Every element outside them has the fill value. A packed array gives an error.
            pub fn scan(&self) -> Scan<'_> {
                self.reader().scan()
            }

            /// The regions of the blocks that [`scan`](Self::scan) yields, without reading them.
            pub fn stored_regions(&self) -> impl Iterator<Item = Result<Vec<Range<u64>>>> {
                self.reader().stored_regions()
            }
        }

        impl fmt::Debug for $handle {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct($name)
                    .field("name", &self.name())
                    .field("dtype", &self.dtype())
                    .field("shape", &format_args!("{}", self.shape_in_words()))
                    .field("nullable", &self.is_nullable())
                    .field("chunks", &self.chunks())
                    .field("codec", &self.codec())
                    .finish_non_exhaustive()
            }
        }
    };
}

read_calls!(Array, "Array");
read_calls!(ArrayRef<'_>, "ArrayRef");
read_calls!(ArrayMut<'_>, "ArrayMut");
