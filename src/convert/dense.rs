//! Boxes of fixed-size elements as other formats lay them out: any axis order, either byte order.
//!
//! They reach an array in slabs of bounded size, and a buffer grows only as bytes arrive for it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use super::destination::scratch_file;
use super::grid::{Region, for_each_offset, lengths, slabs};
use crate::array::memory::{copied, reserve, zeroed};
use crate::array::{ArrayMut, DType};
use crate::{Error, ErrorKind, Result};

/// The most that is held of one box at a time.
pub(super) const SLAB_BYTES: u64 = 16 << 20;

/// How a box of elements is laid out.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) dtype: DType,
    pub(super) big_endian: bool,
    /// The box's lengths, in the array's axis order.
    pub(super) shape: Vec<u64>,
    /// The array's axes, from the one that varies slowest in storage to the fastest.
    pub(super) order: Vec<usize>,
}

/// An array, or whatever else takes boxes of elements in C order and little-endian.
pub(super) trait Sink {
    fn extent(&self) -> &[u64];
    fn put(&mut self, region: &[Range<u64>], bytes: &[u8]) -> Result<()>;
}

impl Sink for ArrayMut<'_> {
    fn extent(&self) -> &[u64] {
        self.shape()
    }

    fn put(&mut self, region: &[Range<u64>], bytes: &[u8]) -> Result<()> {
        self.write_raw(region, bytes)
    }
}

/// The order of the axes in C's layout, or in Fortran's.
pub(super) fn axis_order(rank: usize, fortran: bool) -> Vec<usize> {
    if fortran { (0..rank).rev().collect() } else { (0..rank).collect() }
}

/// For each axis of a box stored in `order`, the elements from one position to the next.
pub(super) fn strides(shape: &[u64], order: &[usize]) -> Vec<u64> {
    let mut strides = vec![0; shape.len()];
    let mut stride = 1u64;
    for &axis in order.iter().rev() {
        strides[axis] = stride;
        stride = stride.saturating_mul(shape[axis]);
    }
    strides
}

/// A failed read of a source, which may come from a decompressor and not from the system.
pub(super) fn read_error(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => error,
        Err(error)
            if error.raw_os_error().is_some() || error.kind() == io::ErrorKind::OutOfMemory =>
        {
            Error::io("read it", error)
        }
        Err(error) => Error::corrupt(format!("the data cannot be decoded: {error}")),
    }
}

/// Appends exactly `len` bytes of `source` to `buffer`.
pub(super) fn read_exactly(source: &mut dyn Read, len: u64, buffer: &mut Vec<u8>) -> Result<()> {
    // Enough to spare ordinary chunks any regrowth, and too little for a false size to do harm.
    reserve(buffer, len.min(1 << 20) as usize)?;
    if (source.take(len).read_to_end(buffer).map_err(read_error)? as u64) < len {
        return Err(cut_short());
    }
    Ok(())
}

/// Reads past the end, which also makes a decoder verify its checksum.
pub(super) fn ensure_ended(source: &mut dyn Read) -> Result<()> {
    if source.take(1).read_to_end(&mut Vec::new()).map_err(read_error)? > 0 {
        return Err(Error::corrupt("there is more data than the shape and dtype account for"));
    }
    Ok(())
}

pub(super) fn cut_short() -> Error {
    Error::corrupt("there is less data than declared; the file may be cut short")
}

impl Layout {
    /// Refuses sizes that overflow, so that the other calls need not check.
    pub(super) fn validated(self) -> Result<Self> {
        let item = self.item_bytes();
        if item > SLAB_BYTES {
            let message = format!("an element has {item} bytes, and the limit is {SLAB_BYTES}");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let bytes = self.shape.iter().try_fold(item, |bytes, &len| bytes.checked_mul(len.max(1)));
        if bytes.is_none_or(|bytes| i64::try_from(bytes).is_err()) {
            let message = format!("the shape {:?} has more than 2^63 bytes", self.shape);
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(self)
    }

    /// The size of an element, counting 1 for one of variable length.
    pub(super) fn item_bytes(&self) -> u64 {
        self.dtype.item_size().unwrap_or(1) as u64
    }

    pub(super) fn element_count(&self) -> u64 {
        self.shape.iter().product()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.element_count() * self.item_bytes()
    }

    fn is_c_order(&self) -> bool {
        self.order.iter().filter(|&&axis| self.shape[axis] > 1).is_sorted()
    }

    /// Turns a stored box of lengths `stored` into its leading `inside` part, as an array takes it.
    pub(super) fn normalize(
        &self,
        mut data: Vec<u8>,
        stored: &[u64],
        inside: &[u64],
    ) -> Result<Vec<u8>> {
        if stored != inside || !self.is_c_order() {
            data =
                gather(&data, self.item_bytes() as usize, inside, &strides(stored, &self.order))?;
        }
        if self.big_endian {
            swap_bytes(&mut data, self.dtype);
        }
        Ok(data)
    }

    /// Copies the box from `source`, read from front to back, to `origin` in `array`.
    ///
    /// A large box in another order than C's goes through a temporary file in `scratch`.
    pub(super) fn copy_stream(
        &self,
        source: &mut dyn Read,
        scratch: &Path,
        (array, origin): (&mut impl Sink, &[u64]),
        advance: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let regions = slabs(&self.shape, self.item_bytes(), SLAB_BYTES);
        let mut next = |region: &Region| {
            let mut data = Vec::new();
            let len = lengths(region).iter().product::<u64>() * self.item_bytes();
            read_exactly(source, len, &mut data).map(|()| data)
        };
        if self.is_c_order() || self.bytes() <= SLAB_BYTES {
            for region in regions {
                self.place(next(&region)?, &region, (array, origin), advance)?;
            }
            return Ok(());
        }
        let failed = |error| Error::io("write a temporary file", error).in_file(scratch);
        let mut spool = scratch_file(scratch).map_err(failed)?;
        for region in regions {
            spool.write_all(&next(&region)?).map_err(failed)?;
            advance(0)?;
        }
        self.copy_file(&spool, 0, (array, origin), advance)
    }

    /// Copies the box at `start` in `file` to `origin` in `array`, in the array's own order, so
    /// that each block is written about once whatever the order in the file.
    pub(super) fn copy_file(
        &self,
        mut file: &File,
        start: u64,
        (array, origin): (&mut impl Sink, &[u64]),
        advance: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        if file.metadata().map_err(read_error)?.len().saturating_sub(start) < self.bytes() {
            return Err(cut_short());
        }
        let (item, strides) = (self.item_bytes(), strides(&self.shape, &self.order));
        for region in slabs(&self.shape, item, SLAB_BYTES) {
            let extent = lengths(&region);
            // The axes that the slab covers in full, and the next, make one run in the file.
            let split = self.order.iter().rposition(|&axis| extent[axis] < self.shape[axis]);
            let (outer, inner) = self.order.split_at(split.unwrap_or(0));
            let of = |axes: &[usize], values: &[u64]| -> Vec<u64> {
                axes.iter().map(|&axis| values[axis]).collect()
            };
            let run = (of(inner, &extent).iter().product::<u64>() * item) as usize;
            let first: u64 = region.iter().zip(&strides).map(|(at, step)| at.start * step).sum();
            let mut data = zeroed::<u8>((extent.iter().product::<u64>() * item) as usize)?;
            let (mut runs, mut outcome) = (data.chunks_exact_mut(run), Ok(()));
            for_each_offset(&of(outer, &extent), &of(outer, &strides), |offset| {
                if let (Ok(()), Some(run)) = (&outcome, runs.next()) {
                    let position = SeekFrom::Start(start + (first + offset) * item);
                    outcome = file.seek(position).and_then(|_| file.read_exact(run));
                }
            });
            outcome.map_err(read_error)?;
            self.place(data, &region, (array, origin), advance)?;
        }
        Ok(())
    }

    /// Writes the part of a slab that lies inside the array.
    fn place(
        &self,
        data: Vec<u8>,
        slab: &[Range<u64>],
        (array, origin): (&mut impl Sink, &[u64]),
        advance: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let len = data.len() as u64;
        let region: Region = (slab.iter().zip(origin).zip(array.extent()))
            .map(|((range, at), &end)| (at + range.start).min(end)..(at + range.end).min(end))
            .collect();
        if !region.iter().any(Range::is_empty) {
            array.put(&region, &self.normalize(data, &lengths(slab), &lengths(&region))?)?;
        }
        advance(len)
    }
}

/// Collects a box of elements of `item` bytes, `strides` apart in `data`, in C order.
fn gather(data: &[u8], item: usize, extent: &[u64], strides: &[u64]) -> Result<Vec<u8>> {
    fn copy_row<const N: usize>(row: &[u8], step: usize, to: &mut [u8]) {
        for (to, from) in to.as_chunks_mut::<N>().0.iter_mut().zip(row.chunks(step)) {
            to.copy_from_slice(&from[..N]);
        }
    }
    let (Some((&len, outer)), Some(&step)) = (extent.split_last(), strides.last()) else {
        return copied(data);
    };
    let mut out = zeroed::<u8>(extent.iter().product::<u64>() as usize * item)?;
    let mut rows = out.chunks_exact_mut((len as usize * item).max(1));
    let step = step as usize * item;
    for_each_offset(outer, strides, |offset| {
        let (row, Some(to)) = (&data[offset as usize * item..], rows.next()) else { return };
        match item {
            _ if step == item => to.copy_from_slice(&row[..to.len()]),
            1 => copy_row::<1>(row, step, to),
            2 => copy_row::<2>(row, step, to),
            4 => copy_row::<4>(row, step, to),
            8 => copy_row::<8>(row, step, to),
            _ => (to.chunks_exact_mut(item).zip(row.chunks(step)))
                .for_each(|(to, from)| to.copy_from_slice(&from[..item])),
        }
    });
    Ok(out)
}

/// Reverses the bytes of each number: each half of a complex one, each code point of a text.
pub(super) fn swap_bytes(data: &mut [u8], dtype: DType) {
    fn reverse_each<const N: usize>(data: &mut [u8]) {
        data.as_chunks_mut::<N>().0.iter_mut().for_each(|number| number.reverse());
    }
    match (dtype, dtype.item_size()) {
        (DType::FixedBytes(_) | DType::Raw(_), _) => {}
        (DType::Complex64 | DType::FixedText(_), _) | (_, Some(4)) => reverse_each::<4>(data),
        (_, Some(8 | 16)) => reverse_each::<8>(data),
        (_, Some(2)) => reverse_each::<2>(data),
        _ => {}
    }
}

/// Refuses to export an array to a `format` that has only dense ones without nulls.
pub(super) fn refuse_packed(array: &crate::array::Array, format: &str) -> Result<()> {
    let what = match array.dtype() {
        _ if !array.is_packed() => return Ok(()),
        _ if array.is_ragged() => "rows of different lengths",
        DType::Json => "JSON",
        _ if array.is_nullable() => "nulls",
        _ => "packed rows",
    };
    let message = format!(
        "the array {:?} is one of {what}, which {format} cannot hold; export it to Parquet, or \
         give the name of another array or group",
        array.name()
    );
    Err(Error::new(ErrorKind::Unsupported, message).in_file(array.snapshot().path()))
}
