//! Walks the blocks that are stored, in key order. The cost follows them, not the array's shape.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

use super::batch::{BATCH_BLOCKS, element_lens};
use super::codec::Codec;
use super::coder::Coder;
use super::element::Element;
use super::layout::{Layout, in_block};
use super::memory::{copied, zeroed};
use super::output::Sink;
use super::plan::Plan;
use super::read::Reader;
use crate::pager::Fetched;
use crate::{Result, Value};

/// How much an array stores. Blocks that hold only the fill value are not stored or counted.
///
/// ```
/// use chunkwell::array::ArraySpec;
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let mut x = txn.create_array("x", ArraySpec::new::<u8>(&[1 << 30]).blocks(&[1024]))?;
/// x.fill(&[0..2000], 1u8)?;
/// let storage = x.storage()?;
/// assert_eq!((storage.blocks, storage.decoded_bytes), (2, 2048));
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Storage {
    /// The number of stored blocks.
    pub blocks: u64,
    /// Their size in the file. A block that a transaction has yet to encode counts in full.
    pub stored_bytes: u64,
    /// The size of the elements in them.
    pub decoded_bytes: u64,
}

impl Storage {
    /// Decoded bytes for each stored byte, or `None` if nothing is stored.
    #[expect(clippy::cast_precision_loss, reason = "a ratio needs only a few digits")]
    pub fn ratio(&self) -> Option<f64> {
        (self.stored_bytes > 0).then(|| self.decoded_bytes as f64 / self.stored_bytes as f64)
    }
}

/// One stored block, decoded.
pub struct Block<'a> {
    layout: &'a Layout,
    region: Vec<Range<u64>>,
    bytes: Cow<'a, [u8]>,
}

impl Block<'_> {
    /// The box of the array that the block holds.
    pub fn region(&self) -> &[Range<u64>] {
        &self.region
    }

    /// The elements of the region, in C order; for a variable-length dtype, its one element.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The elements of the region, in C order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.layout.expect::<T>()?;
        let mut items = zeroed(self.bytes.len() / size_of::<T>())?;
        T::output(&mut items).copy(0, &self.bytes);
        Ok(items)
    }
}

impl fmt::Debug for Block<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Block").field("region", &self.region).finish_non_exhaustive()
    }
}

/// An iterator over an array's stored blocks, in storage order.
///
/// ```
/// use chunkwell::array::ArraySpec;
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let mut x = txn.create_array("x", ArraySpec::new::<u8>(&[1 << 40]).blocks(&[2]))?;
/// x.write(&[6..7], &[9u8])?;
///
/// let stored = x.scan().collect::<Result<Vec<_>, _>>()?;
/// assert_eq!((stored.len(), stored[0].region(), stored[0].bytes()), (1, &[6..8][..], &[9, 0][..]));
/// # Ok::<(), chunkwell::Error>(())
/// ```
pub struct Scan<'a> {
    reader: Reader<'a>,
    entries: Box<dyn Iterator<Item = Result<Entry<'a>>> + Send + Sync + 'a>,
    coder: Coder,
}

impl<'a> Iterator for Scan<'a> {
    type Item = Result<Block<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.entries.next()?;
        Some(self.reader.call(|reader| {
            let entry = entry?;
            reader.block(entry, &mut self.coder).map_err(|error| in_block(error, entry.key()))
        }))
    }
}

impl fmt::Debug for Scan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("array", &self.reader.layout.name).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy)]
enum Entry<'a> {
    Pending(&'a [u8], &'a [u8]),
    Stored(Value<'a>),
}

impl<'a> Entry<'a> {
    fn key(self) -> &'a [u8] {
        match self {
            Self::Pending(key, _) => key,
            Self::Stored(value) => value.key(),
        }
    }
}

impl<'a> Reader<'a> {
    pub(super) fn scan(self) -> Scan<'a> {
        let entries: Box<dyn Iterator<Item = _> + Send + Sync> = match self.layout.packing {
            Some(_) => Box::new(std::iter::once_with(move || Err(self.layout.only_by_rows()))),
            None => Box::new(self.with_pending(self.source.table.iter().found())),
        };
        Scan { reader: self, entries, coder: Coder::default() }
    }

    /// Merges a transaction's pending blocks into the stored ones, which they replace.
    fn with_pending(
        self,
        stored: impl Iterator<Item = Result<Value<'a>>>,
    ) -> impl Iterator<Item = Result<Entry<'a>>> {
        let mut stored = stored.peekable();
        let mut pending = self.source.pending.into_iter().flatten().peekable();
        std::iter::from_fn(move || {
            let order = match (pending.peek(), stored.peek()) {
                (Some((key, _)), Some(Ok(value))) => key.as_slice().cmp(value.key()),
                (Some(_), None) => Ordering::Less,
                _ => Ordering::Greater,
            };
            if order == Ordering::Greater {
                return Some(stored.next()?.map(Entry::Stored));
            }
            stored.next_if(|_| order == Ordering::Equal);
            pending.next().map(|(key, block)| Ok(Entry::Pending(key, block)))
        })
        .filter(move |entry| !matches!(entry, Ok(Entry::Pending(_, block)) if self.layout.is_fill(block)))
    }

    /// Decodes an entry that the table's scan has fetched.
    fn block(self, entry: Entry<'a>, coder: &mut Coder) -> Result<Block<'a>> {
        let layout = self.layout;
        let region = layout.region(entry.key())?;
        let mut bytes = match entry {
            Entry::Pending(_, block) => Cow::Borrowed(block),
            Entry::Stored(value) => {
                match (value.borrow(0..value.len(), Fetched::Yes)?, layout.is_variable()) {
                    (stored, true) if layout.codec == Codec::None => stored.into(),
                    (stored, false) if stored.len() == layout.block_bytes => stored.into(),
                    (stored, _) => coder.decode_owned(layout, stored)?.into(),
                }
            }
        };
        if !layout.is_variable() && layout.region_bytes(&region) != bytes.len() as u64 {
            let plan = Plan::new(layout, (&region).into())?;
            let mut clipped = copied(&bytes[..plan.bytes])?;
            for piece in plan.batch(0, 1).pieces() {
                piece.for_each_run(|inner, outer, len| {
                    clipped[outer..][..len].copy_from_slice(&bytes[inner..][..len]);
                });
            }
            bytes = clipped.into();
        }
        Ok(Block { layout, region, bytes })
    }

    /// Finds the blocks by position, which reads only the tree; iterating would prefetch them.
    fn entries_unread(self) -> impl Iterator<Item = Result<Entry<'a>>> {
        let table = self.source.table;
        self.with_pending((0..table.len()).step_by(BATCH_BLOCKS).flat_map(move |start| {
            let positions: Vec<u64> = (start..table.len()).take(BATCH_BLOCKS).collect();
            match self.source.interrupt.check().and_then(|()| table.find_nth_many(&positions)) {
                Ok(values) => values.into_iter().flatten().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        }))
    }

    pub(super) fn stored_regions(self) -> impl Iterator<Item = Result<Vec<Range<u64>>>> {
        let is_packed = self.layout.packing.is_some();
        let region =
            move |entry: Result<Entry<'_>>| self.call(|_| self.layout.region(entry?.key()));
        let of_grid = (!is_packed).then(|| self.entries_unread().map(region));
        of_grid
            .into_iter()
            .flatten()
            .chain(is_packed.then(|| self.packed_regions()).into_iter().flatten())
    }

    pub(super) fn storage(self) -> Result<Storage> {
        let layout = self.layout;
        if layout.packing.is_some() {
            return self.packed_storage();
        }
        let mut storage = Storage::default();
        let mut entries = self.entries_unread().peekable();
        while entries.peek().is_some() {
            let (mut elements, mut decoded) = (Vec::new(), Vec::new());
            for entry in entries.by_ref().take(BATCH_BLOCKS) {
                let entry = entry?;
                let in_shape = layout.region_bytes(&layout.region(entry.key())?);
                let stored = match entry {
                    Entry::Pending(_, block) => block.len() as u64,
                    Entry::Stored(value) => value.len(),
                };
                match entry {
                    Entry::Stored(value) if layout.is_variable() => elements.push(value),
                    _ => decoded.push(in_shape),
                }
                storage.blocks += 1;
                storage.stored_bytes = storage.stored_bytes.saturating_add(stored);
            }
            decoded.extend(element_lens(layout, &elements)?);
            storage.decoded_bytes =
                decoded.into_iter().fold(storage.decoded_bytes, u64::saturating_add);
        }
        Ok(storage)
    }
}
