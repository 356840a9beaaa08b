//! From a stored chunk to its elements. A shard is read through its index, a part at a time.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use super::codec::{Encoding, Sharding};
use super::compression::{ByteCodec, Stream, decoder, read_all};
use super::errors::MAX_DECODED_BYTES;
use super::files::StoredFile;
use super::metadata::ArrayMetadata;
use crate::array::ArrayMut;
use crate::array::memory::with_capacity;
use crate::convert::dense::{Layout, cut_short, ensure_ended, read_error, read_exactly, strides};
use crate::convert::grid::{
    Region, clipped, for_each_offset, lengths, origin_of, positions, slabs,
};
use crate::{Error, Result};

/// What an index gives as offset and length of a chunk that is not there.
const ABSENT: u64 = u64::MAX;
/// How many elements of variable length are written at a time.
const ELEMENTS_PER_WRITE: u64 = 1 << 16;

/// The encoded bytes of a chunk or shard, and where it starts in the array.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) origin: Vec<u64>,
    file: Arc<StoredFile>,
    /// The contents of a shard that was encoded as a whole, which `range` then refers to.
    decoded: Option<Arc<Vec<u8>>>,
    range: Range<u64>,
}

/// A decoded chunk.
pub(super) struct Decoded {
    /// The part of the array that it covers.
    pub(super) region: Region,
    /// The elements in `region`, in C order. If their length varies: the whole chunk as Zarr has it.
    pub(super) bytes: Vec<u8>,
    /// If their length varies: where each one's length stands in `bytes`, and then the end.
    bounds: Vec<u32>,
}

impl Decoded {
    /// Writes elements of variable length, where `array` has none yet. `poll` may stop that.
    pub(super) fn write_strings(
        &self,
        layout: &Layout,
        array: &mut ArrayMut<'_>,
        mut poll: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let strides = strides(&layout.shape, &layout.order);
        slabs(&lengths(&self.region), 1, ELEMENTS_PER_WRITE).try_for_each(|slab| {
            poll()?;
            let first: u64 = slab.iter().zip(&strides).map(|(at, step)| at.start * step).sum();
            let mut elements = Vec::new();
            for_each_offset(&lengths(&slab), &strides, |offset| {
                let bounds = &self.bounds[(first + offset) as usize..];
                elements.push(&self.bytes[bounds[0] as usize + 4..bounds[1] as usize]);
            });
            if elements.iter().all(|element| *element == array.fill_bytes()) {
                return Ok(());
            }
            let shifted = slab.iter().zip(&self.region);
            let region: Region =
                shifted.map(|(at, chunk)| chunk.start + at.start..chunk.start + at.end).collect();
            array.write_bytes(&region, &elements)
        })
    }
}

impl Part {
    pub(super) fn whole_file(file: Arc<StoredFile>, origin: Vec<u64>) -> Self {
        Self { origin, range: 0..file.len, file, decoded: None }
    }

    /// The bytes of its file that it stands for.
    pub(super) fn stored_bytes(&self) -> u64 {
        if self.decoded.is_some() { 0 } else { self.range.end - self.range.start }
    }

    pub(super) fn attach_path(&self, error: Error) -> Error {
        error.in_file(&self.file.path)
    }

    /// Gives `take` what `codecs` made `range` from, as a stream. About `expected` bytes are accepted.
    fn open<T>(
        &self,
        (range, codecs): (&Range<u64>, &[ByteCodec]),
        expected: u64,
        take: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let decode = |mut source: Stream<'_>| {
            let taken = take(&mut decoder(codecs, Box::new(&mut source), expected)?)?;
            // A decoder may stop short of the end, where an archive's checksum is verified.
            io::copy(&mut source, &mut io::sink()).map_err(read_error)?;
            Ok(taken)
        };
        match &self.decoded {
            Some(bytes) => decode(Box::new(&bytes[range.start as usize..range.end as usize])),
            None => self.file.read(range, decode),
        }
    }

    /// Gives `take` the bytes of an innermost chunk's elements. About `expected` are accepted.
    pub(super) fn stream<T>(
        &self,
        leaf: &Encoding,
        expected: u64,
        take: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        self.open((&self.range, &leaf.codecs), expected, take)
    }

    /// Decodes an innermost chunk in memory. Elements of variable length may take `limit` bytes.
    pub(super) fn decode(&self, array: &ArrayMetadata, limit: u64) -> Result<Decoded> {
        let leaf @ Encoding { layout, .. } = &array.chain.leaf;
        let region = clipped(&self.origin, &layout.shape, &array.shape);
        if layout.dtype.item_size().is_some() {
            let data = self.stream(leaf, layout.bytes(), |source| read_whole(source, layout))?;
            let bytes = layout.normalize(data, &layout.shape, &lengths(&region))?;
            return Ok(Decoded { region, bytes, bounds: Vec::new() });
        }
        let bytes = self.stream(leaf, limit, |source| read_all(Box::new(source), limit))?;
        Ok(Decoded { region, bounds: find_bounds(&bytes, layout.element_count())?, bytes })
    }

    /// The parts of a shard that exist and start inside the array.
    fn split<'a>(&mut self, sharding: &'a Sharding, shape: &'a [u64]) -> Result<Parts<'a>> {
        let is_stored = self.decoded.is_none();
        if !sharding.codecs.is_empty() || is_stored && !self.file.is_seekable() {
            let bytes =
                self.open((&self.range, &sharding.codecs), MAX_DECODED_BYTES, |source| {
                    read_all(Box::new(source), MAX_DECODED_BYTES)
                })?;
            (self.range, self.decoded) = (0..bytes.len() as u64, Some(Arc::new(bytes)));
        } else if is_stored && self.range == (0..self.file.len) {
            self.file.verify()?;
        }
        let Encoding { layout, codecs } = &sharding.index;
        let Range { start, end } = self.range;
        let index_len = layout.bytes() + 4 * codecs.len() as u64;
        let spare = (end - start).checked_sub(index_len).ok_or_else(cut_short)?;
        let at = if sharding.index_at_start { start } else { start + spare };
        let read = |source: &mut dyn Read| read_whole(source, layout);
        let index = self.open((&(at..at + index_len), codecs), layout.bytes(), read)?;
        let index = layout.normalize(index, &layout.shape, &layout.shape)?;

        let grid = layout.shape[..shape.len()].iter().map(|&count| 0..count).collect();
        let shard = self.clone();
        Ok(Box::new(positions(grid).enumerate().filter_map(move |(number, position)| {
            let entry = index.as_chunks::<8>().0.as_chunks::<2>().0[number];
            let [offset, len] = entry.map(u64::from_le_bytes);
            let mut origin = origin_of(&position, &sharding.inner);
            origin.iter_mut().zip(&shard.origin).for_each(|(start, outer)| *start += outer);
            if [offset, len] == [ABSENT; 2] || origin.iter().zip(shape).any(|(at, end)| at >= end) {
                return None;
            }
            if offset.checked_add(len).is_none_or(|last| last > end - start) {
                let error = Error::corrupt("the shard's index points outside the shard");
                return Some(Err(shard.attach_path(error)));
            }
            Some(Ok(Self {
                origin,
                file: Arc::clone(&shard.file),
                decoded: shard.decoded.clone(),
                range: start + offset..start + offset + len,
            }))
        })))
    }
}

type Parts<'a> = Box<dyn Iterator<Item = Result<Part>> + 'a>;

/// The innermost chunks of `files`, in order.
pub(super) fn innermost<'a>(
    array: &'a ArrayMetadata,
    files: impl Iterator<Item = Part> + 'a,
) -> Parts<'a> {
    array.chain.shards.iter().fold(Box::new(files.map(Ok)), |shards: Parts<'a>, sharding| {
        Box::new(shards.flat_map(move |shard| {
            let split = |mut shard: Part| {
                shard.split(sharding, &array.shape).map_err(|error| shard.attach_path(error))
            };
            shard.and_then(split).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        }))
    })
}

fn read_whole(source: &mut dyn Read, layout: &Layout) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    read_exactly(source, layout.bytes(), &mut data)?;
    ensure_ended(source).map(|()| data)
}

/// The number of elements comes first, then each one's length and bytes; numbers take four bytes.
fn find_bounds(data: &[u8], count: u64) -> Result<Vec<u32>> {
    let damaged = || Error::corrupt("the strings in the chunk are damaged or cut short");
    let number = |at: usize| Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?) as usize);
    let count = count as usize;
    if number(0) != Some(count) || count > data.len() / 4 {
        return Err(damaged());
    }
    let (mut bounds, mut at) = (with_capacity(count + 1)?, 4);
    for _ in 0..count {
        bounds.push(at as u32);
        at += 4 + number(at).ok_or_else(damaged)?;
    }
    bounds.push(at as u32);
    if at == data.len() { Ok(bounds) } else { Err(damaged()) }
}

/// Decodes `chunk` as the first of the array that `metadata` describes, and counts the elements.
#[cfg(feature = "testing")]
pub(in crate::convert) fn read_in_memory(metadata: &[u8], chunk: &[u8]) -> Result<u64> {
    use super::metadata::Node;
    use crate::convert::json::Object;
    let document = Object::decode(metadata)?;
    let node = match document.text("node_type") {
        Some(_) => Node::from_v3(&document)?,
        None => Node::from_v2(&document, Object::default())?,
    };
    let Some(array) = node.array else { return Ok(0) };
    drop(array.specs("", crate::array::Codec::None)?);
    let origin =
        ["c", "0", "c/0", "c/0/0", "c/0/0/0", "0.0", "0.0.0"].map(|key| array.origin_of(key));
    let part = origin.into_iter().flatten().take(1).map(|origin| Part {
        decoded: Some(Arc::new(chunk.to_vec())),
        ..Part::whole_file(StoredFile::at("".as_ref(), chunk.len() as u64), origin)
    });
    innermost(&array, part).try_fold(0, |sum, part| {
        let Decoded { region, bytes, .. } = part?.decode(&array, MAX_DECODED_BYTES)?;
        if let Some(structure) = &array.structure {
            structure.columns.iter().try_for_each(|it| structure.extract(it, &bytes).map(drop))?;
        }
        Ok(sum + lengths(&region).iter().product::<u64>())
    })
}
