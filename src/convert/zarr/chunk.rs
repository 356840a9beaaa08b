//! From a stored chunk to its elements. A shard is read through its index, a part at a time.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::codec::{Encoding, Sharding};
use super::compression::{MAX_DECODED_BYTES, Source, decoder, read_all};
use super::metadata::ArrayMetadata;
use crate::convert::dense::{cut_short, ensure_ended, read_error, read_exactly, strides};
use crate::convert::grid::{Region, clipped, for_each_offset, lengths, origin_of, positions};
use crate::{Error, Result};

/// What an index gives as offset and length of a chunk that is not there.
const ABSENT: u64 = u64::MAX;

/// The encoded bytes of a chunk or shard, and where it starts in the array.
pub(super) struct Part {
    pub(super) origin: Vec<u64>,
    file: Arc<PathBuf>,
    /// The contents of a shard that was encoded as a whole, which `range` then refers to.
    decoded: Option<Arc<Vec<u8>>>,
    range: Range<u64>,
    /// How many shards lie around it.
    level: usize,
}

/// The elements of a chunk that lie inside the array, in C order.
pub(super) enum Elements {
    Fixed(Vec<u8>),
    Variable(Vec<Vec<u8>>),
}

impl Part {
    pub(super) fn whole_file(file: PathBuf, len: u64, origin: Vec<u64>) -> Self {
        Self { origin, file: Arc::new(file), decoded: None, range: 0..len, level: 0 }
    }

    /// The bytes of its file that it stands for.
    pub(super) fn stored_bytes(&self) -> u64 {
        if self.decoded.is_some() { 0 } else { self.range.end - self.range.start }
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        error.in_file(&self.file)
    }

    fn open(&self, range: &Range<u64>) -> Result<Source<'_>> {
        if let Some(bytes) = &self.decoded {
            return Ok(Box::new(&bytes[range.start as usize..range.end as usize]));
        }
        let mut file = File::open(&*self.file).map_err(read_error)?;
        file.seek(SeekFrom::Start(range.start)).map_err(read_error)?;
        Ok(Box::new(file.take(range.end - range.start)))
    }

    /// The bytes of an innermost chunk's elements, as a stream.
    pub(super) fn stream(&self, leaf: &Encoding) -> Result<Source<'_>> {
        let is_fixed = leaf.layout.dtype.item_size().is_some();
        let expected = if is_fixed { leaf.layout.bytes() } else { MAX_DECODED_BYTES };
        decoder(&leaf.codecs, self.open(&self.range)?, expected)
    }

    /// Decodes an innermost chunk in memory.
    pub(super) fn decode(&self, array: &ArrayMetadata) -> Result<(Region, Elements)> {
        let layout = &array.chain.leaf.layout;
        let region = clipped(&self.origin, &layout.shape, &array.shape);
        let (source, kept) = (self.stream(&array.chain.leaf)?, lengths(&region));
        if layout.dtype.item_size().is_some() {
            let data = read_whole(source, layout.bytes())?;
            return Ok((region, Elements::Fixed(layout.normalize(data, &layout.shape, &kept))));
        }
        let data = read_all(source, MAX_DECODED_BYTES)?;
        let stored = split_variable(&data, layout.element_count())
            .ok_or_else(|| Error::corrupt("the strings in the chunk are damaged or cut short"))?;
        let mut elements = Vec::new();
        for_each_offset(&kept, &strides(&layout.shape, &layout.order), |offset| {
            elements.push(stored[offset as usize].to_vec());
        });
        Ok((region, Elements::Variable(elements)))
    }

    /// The parts of a shard that exist and start inside the array.
    fn split(&mut self, sharding: &Sharding, shape: &[u64]) -> Result<Vec<Self>> {
        if !sharding.codecs.is_empty() {
            let source = decoder(&sharding.codecs, self.open(&self.range)?, MAX_DECODED_BYTES)?;
            let bytes = read_all(source, MAX_DECODED_BYTES)?;
            (self.range, self.decoded) = (0..bytes.len() as u64, Some(Arc::new(bytes)));
        }
        let Encoding { layout, codecs } = &sharding.index;
        let Range { start, end } = self.range;
        let index_len = layout.bytes() + 4 * codecs.len() as u64;
        let spare = (end - start).checked_sub(index_len).ok_or_else(cut_short)?;
        let at = if sharding.index_at_start { start } else { start + spare };
        let source = decoder(codecs, self.open(&(at..at + index_len))?, layout.bytes())?;
        let index =
            layout.normalize(read_whole(source, layout.bytes())?, &layout.shape, &layout.shape);

        let grid = layout.shape[..shape.len()].iter().map(|&count| 0..count).collect();
        let mut parts = Vec::new();
        for (position, entry) in positions(grid).zip(index.as_chunks::<8>().0.as_chunks::<2>().0) {
            let [offset, len] = entry.map(u64::from_le_bytes);
            let mut origin = origin_of(&position, &sharding.inner);
            origin.iter_mut().zip(&self.origin).for_each(|(start, outer)| *start += outer);
            if [offset, len] == [ABSENT; 2] || origin.iter().zip(shape).any(|(at, end)| at >= end) {
                continue;
            }
            if offset.checked_add(len).is_none_or(|last| last > end - start) {
                return Err(Error::corrupt("the shard's index points outside the shard"));
            }
            parts.push(Self {
                origin,
                file: Arc::clone(&self.file),
                decoded: self.decoded.clone(),
                range: start + offset..start + offset + len,
                level: self.level + 1,
            });
        }
        Ok(parts)
    }
}

/// The innermost chunks of `files`, in order.
pub(super) fn innermost(
    array: &ArrayMetadata,
    mut files: impl Iterator<Item = Part>,
) -> impl Iterator<Item = Result<Part>> {
    let mut waiting = Vec::new();
    std::iter::from_fn(move || {
        loop {
            let mut part = waiting.pop().or_else(|| files.next())?;
            let Some(sharding) = array.chain.shards.get(part.level) else { return Some(Ok(part)) };
            match part.split(sharding, &array.shape) {
                Ok(parts) => waiting.extend(parts.into_iter().rev()),
                Err(error) => return Some(Err(part.blame(error))),
            }
        }
    })
}

fn read_whole(mut source: Source<'_>, len: u64) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    read_exactly(&mut source, len, &mut data)?;
    ensure_ended(&mut source).map(|()| data)
}

/// The number of elements, then each one's length and bytes; numbers take four bytes.
fn split_variable(mut data: &[u8], count: u64) -> Option<Vec<&[u8]>> {
    let number = |data: &mut &[u8]| Some(u32::from_le_bytes(*data.split_off(..4)?.first_chunk()?));
    if u64::from(number(&mut data)?) != count {
        return None;
    }
    let mut elements = Vec::new();
    for _ in 0..count {
        let len = number(&mut data)? as usize;
        elements.push(data.split_off(..len)?);
    }
    data.is_empty().then_some(elements)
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
    drop(array.spec(crate::array::Codec::None));
    let origin =
        ["c", "0", "c/0", "c/0/0", "c/0/0/0", "0.0", "0.0.0"].map(|key| array.origin_of(key));
    let part = origin.into_iter().flatten().take(1).map(|origin| Part {
        decoded: Some(Arc::new(chunk.to_vec())),
        ..Part::whole_file(PathBuf::new(), chunk.len() as u64, origin)
    });
    innermost(&array, part).try_fold(0, |sum, part| {
        Ok(sum + lengths(&part?.decode(&array)?.0).iter().product::<u64>())
    })
}
