//! The public handle for changing an array. It holds no state of its own, so it needs no `Drop`
//! and can be forgotten or reopened at any time.

use super::element::Element;
use super::errors::in_array;
use super::handle::Array;
use super::input::{Input, SharedBytes};
use super::interrupt::Interrupt;
use super::layout::Layout;
use super::memory::collected;
use super::pending::{OpenArray, OpenArrays, with_open_arrays};
use super::read::Reader;
use super::row::Row;
use super::row_set::RowSet;
use super::selection::{Select, Selection};
use super::write::Writer;
use crate::{Result, WriteTxn};

/// An array in a write transaction. It reads its own writes.
///
/// A call that is refused, for a wrong type, shape or index or for a damaged block, changes nothing.
///
/// ```
/// use chunkwell::array::ArraySpec;
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let mut x = txn.create_array("x", ArraySpec::new::<i32>(&[0, 2]))?;
/// x.append(&[1, 2, 3, 4])?;
/// x.fill(&[0..2, 0..1], 9)?;
/// x.resize(&[3, 2])?;
/// assert_eq!(x.read::<i32>(..)?, [9, 2, 9, 4, 0, 0]);
/// txn.commit()?;
/// # Ok::<(), chunkwell::Error>(())
/// ```
pub struct ArrayMut<'a> {
    txn: &'a mut WriteTxn,
    slot: usize,
    interrupt: Interrupt<'a>,
}

impl<'a> ArrayMut<'a> {
    pub(super) fn new(txn: &'a mut WriteTxn, slot: usize) -> Self {
        Self { txn, slot, interrupt: Interrupt::default() }
    }

    /// Makes long calls run `check` on the calling thread, often. An error from it ends the call,
    /// and the transaction too if a write or resize had begun to change blocks.
    #[must_use]
    pub fn with_interrupt(self, check: &'a (dyn Fn() -> Result<()> + Sync)) -> Self {
        Self { interrupt: Interrupt(Some(check)), ..self }
    }

    fn open_array(&self) -> &OpenArray {
        let arrays = self.txn.attachment::<OpenArrays>();
        &arrays.expect("opening an array attaches it to the transaction").slots[self.slot]
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        self.open_array().reader(self.txn, self.interrupt)
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.open_array().layout
    }

    fn change(&mut self, change: impl FnOnce(&mut Writer<'_>) -> Result<()>) -> Result<()> {
        with_open_arrays(self.txn, |txn, arrays| {
            let mut writer = Writer { txn, arrays, slot: self.slot, interrupt: self.interrupt };
            (writer.layout().codec.ensure_usable().and_then(|()| change(&mut writer)))
                .map_err(|error| in_array(error, &writer.layout().name, writer.txn.path()))
        })
    }

    /// The bytes of `items`, if they are of the array's type.
    fn bytes_of<'i, T: Element>(&self, items: &'i [T]) -> Result<&'i [u8]> {
        self.reader().call(|reader| reader.layout.expect::<T>())?;
        Ok(bytemuck::cast_slice(items))
    }

    /// Sets the selected elements to `items`, which has exactly their number, in C order.
    pub fn write<'s, T: Element>(
        &mut self,
        selection: impl Into<Selection<'s>>,
        items: &[T],
    ) -> Result<()> {
        self.write_raw(selection, self.bytes_of(items)?)
    }

    /// As [`write`](Self::write), from little-endian bytes, for any dtype of fixed width.
    pub fn write_raw<'s>(
        &mut self,
        selection: impl Into<Selection<'s>>,
        bytes: &[u8],
    ) -> Result<()> {
        self.change(|writer| writer.write(selection.into(), Input::Items(bytes)))
    }

    /// Sets one row of axis 0 from its bytes. Where blocks hold whole rows, this is the cheapest way.
    #[doc(hidden)]
    pub fn write_row_raw(&mut self, row: u64, bytes: &[u8]) -> Result<()> {
        self.change(|writer| writer.write_row(row, Input::Items(bytes)))
    }

    /// As [`write_raw`](Self::write_raw), from memory that may change meanwhile.
    #[doc(hidden)]
    pub fn write_shared(
        &mut self,
        selection: Selection<'_>,
        bytes: &dyn SharedBytes,
    ) -> Result<()> {
        self.change(|writer| writer.write(selection, Input::Shared(bytes)))
    }

    /// As [`write_row_raw`](Self::write_row_raw), from memory that may change meanwhile.
    #[doc(hidden)]
    pub fn write_row_shared(&mut self, row: u64, bytes: &dyn SharedBytes) -> Result<()> {
        self.change(|writer| writer.write_row(row, Input::Shared(bytes)))
    }

    /// As [`append_raw_along`](Self::append_raw_along), from memory that may change meanwhile.
    #[doc(hidden)]
    pub fn append_shared(&mut self, axis: usize, bytes: &dyn SharedBytes) -> Result<()> {
        self.change(|writer| writer.append(axis, Input::Shared(bytes)))
    }

    /// As [`write`](Self::write), for a variable-length dtype. Text must be UTF-8.
    pub fn write_bytes<'s>(
        &mut self,
        selection: impl Into<Selection<'s>>,
        elements: &[impl AsRef<[u8]>],
    ) -> Result<()> {
        let elements = collected(elements.len(), elements.iter().map(AsRef::as_ref))?;
        self.change(|writer| writer.write(selection.into(), Input::Elements(&elements)))
    }

    /// As [`write`](Self::write), from an `ndarray` of the selection's shape, in any memory order.
    #[cfg(feature = "ndarray")]
    pub fn write_ndarray<'s, T: Element, D: ndarray::Dimension>(
        &mut self,
        selection: impl Into<Selection<'s>>,
        items: &ndarray::ArrayRef<T, D>,
    ) -> Result<()> {
        let selection = selection.into();
        let (needed, given) = (self.selection_shape(selection)?, items.shape());
        if !needed.iter().map(|&len| len as usize).eq(given.iter().copied()) {
            let message =
                format!("the selection has shape {needed:?}, but the input has {given:?}");
            return self.reader().call(|_| Err(super::errors::invalid(message)));
        }
        match items.as_slice() {
            Some(items) => self.write(selection, items),
            None => self.write(selection, &collected(items.len(), items.iter().copied())?),
        }
    }

    /// Sets every selected element to `value`.
    pub fn fill<'s, T: Element>(
        &mut self,
        selection: impl Into<Selection<'s>>,
        value: T,
    ) -> Result<()> {
        self.fill_raw(selection, self.bytes_of(&[value])?)
    }

    /// As [`fill`](Self::fill), from the bytes of one element of any dtype.
    pub fn fill_raw<'s>(&mut self, selection: impl Into<Selection<'s>>, item: &[u8]) -> Result<()> {
        self.change(|writer| writer.write(selection.into(), Input::Repeated(item)))
    }

    /// Adds whole rows at the end of axis 0.
    pub fn append<T: Element>(&mut self, rows: &[T]) -> Result<()> {
        self.append_along(0, rows)
    }

    /// Lengthens `axis` by `items`, a box in C order that is as long as the array on every other axis.
    pub fn append_along<T: Element>(&mut self, axis: usize, items: &[T]) -> Result<()> {
        self.append_raw_along(axis, self.bytes_of(items)?)
    }

    /// As [`append`](Self::append), from bytes.
    pub fn append_raw(&mut self, rows: &[u8]) -> Result<()> {
        self.append_raw_along(0, rows)
    }

    /// As [`append_along`](Self::append_along), from bytes.
    pub fn append_raw_along(&mut self, axis: usize, bytes: &[u8]) -> Result<()> {
        self.change(|writer| writer.append(axis, Input::Items(bytes)))
    }

    /// As [`append`](Self::append), for a variable-length dtype.
    pub fn append_bytes(&mut self, elements: &[impl AsRef<[u8]>]) -> Result<()> {
        self.append_bytes_along(0, elements)
    }

    /// As [`append_along`](Self::append_along), for a variable-length dtype.
    pub fn append_bytes_along(&mut self, axis: usize, elements: &[impl AsRef<[u8]>]) -> Result<()> {
        let elements = collected(elements.len(), elements.iter().map(AsRef::as_ref))?;
        self.change(|writer| writer.append(axis, Input::Elements(&elements)))
    }

    /// Adds rows at the end of axis 0. If one is refused, the error says which, and none is added.
    /// See [`Ragged`](super::Ragged) for an example.
    pub fn append_rows(&mut self, rows: &[Row<'_>]) -> Result<()> {
        self.change(|writer| writer.append_rows(rows))
    }

    /// Replaces the row at each of `positions`. The new one may have another length.
    pub fn write_rows(&mut self, positions: &[u64], rows: &[Row<'_>]) -> Result<()> {
        self.change(|writer| writer.write_rows(positions, rows))
    }

    /// Lets rows be null from now on. An array that is not packed yet is stored anew.
    pub fn allow_nulls(&mut self) -> Result<()> {
        #[expect(clippy::redundant_closure_for_method_calls, reason = "it fixes a lifetime")]
        self.change(|writer| writer.allow_nulls())
    }

    /// Adds the rows of `source`, which may be in any store, at the end of axis 0.
    ///
    /// The dtype and the other axes must be equal. Blocks are copied without decoding if the codec,
    /// fill value and block shape are equal too, and this array ends where a block ends.
    ///
    /// ```
    /// use chunkwell::array::ArraySpec;
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
    /// let mut txn = store.write()?;
    /// txn.create_array("part", ArraySpec::new::<u8>(&[0]))?.append(&[1u8, 2])?;
    /// txn.commit()?;
    ///
    /// let (part, mut txn) = (store.read()?.array("part")?, store.write()?);
    /// let mut all = txn.create_array("all", part.spec().shape(&[0]))?;
    /// all.append_array(&part)?;
    /// all.append_array(&part)?;
    /// assert_eq!(all.read::<u8>(..)?, [1, 2, 1, 2]);
    /// # Ok::<(), chunkwell::Error>(())
    /// ```
    pub fn append_array(&mut self, source: &Array) -> Result<()> {
        self.append_array_with(source, &mut |_| Ok(()))
    }

    /// As [`append_array`](Self::append_array), telling `progress` the bytes copied since its last
    /// call. If it returns an error, the rows copied so far are taken away again.
    #[doc(hidden)]
    pub fn append_array_with(
        &mut self,
        source: &Array,
        progress: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        self.change(|writer| writer.append_array(source.reader(), progress))
    }

    /// Deletes rows of axis 0, and returns how many. Later rows move up, and keep their order.
    ///
    /// A row that is named twice goes once. The cost follows the rows after the first that goes, but
    /// one that has blocks of its own is not rewritten. Damage among them ends the transaction.
    ///
    /// ```
    /// use chunkwell::array::{ArraySpec, Select};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
    /// let mut txn = store.write()?;
    /// let mut x = txn.create_array("x", ArraySpec::new::<u8>(&[0]))?;
    /// x.append(&[10u8, 11, 12, 13, 14])?;
    /// assert_eq!(x.delete_rows(&Select::List(&[3, 0]))?, 2);
    /// assert_eq!(x.read::<u8>(..)?, [11, 12, 14]);
    /// # Ok::<(), chunkwell::Error>(())
    /// ```
    pub fn delete_rows(&mut self, rows: &Select<'_>) -> Result<u64> {
        let rows = self.reader().call(|it| RowSet::new(rows, &it.layout.shape, self.interrupt))?;
        self.delete_row_set(&rows).map(|()| rows.len())
    }

    pub(super) fn delete_row_set(&mut self, rows: &RowSet<'_>) -> Result<()> {
        self.change(|writer| writer.delete_rows(rows))
    }

    /// Changes the length of any of the axes. Elements keep their indices; new ones have the fill
    /// value, also where an earlier resize cut data away. A packed array changes only along axis 0,
    /// and new ragged rows are empty.
    pub fn resize(&mut self, shape: &[u64]) -> Result<()> {
        self.change(|writer| writer.resize(shape))
    }
}
