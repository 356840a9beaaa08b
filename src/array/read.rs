//! Reads fixed-width elements: the one implementation behind snapshots and write transactions.
//! A block is a transaction's pending copy if there is one, else the stored value, else fill.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::batch::{BATCH_BLOCKS, BATCH_BYTES};
use super::cache::{CACHE_BYTES, Cache};
use super::codec::Codec;
use super::coder::Coder;
use super::directory::Directory;
use super::element::Element;
use super::errors::in_array;
use super::gather::gather;
use super::interrupt::Interrupt;
use super::layout::{Layout, in_block};
use super::memory::zeroed;
use super::origin::Origin;
use super::output::{Output, Sink, Stripes};
use super::plan::{Batch, Cover, Piece, Plan};
use super::row_block::OpenBlock;
use super::selection::{Select, Selection};
use crate::os::OutBuf;
use crate::pager::{Access, Fetched, Need};
use crate::{Error, ErrorKind, Result, Table, Value, workers};

/// The blocks that a write transaction has changed and not yet stored, decoded and by key.
pub(super) type PendingBlocks = BTreeMap<Vec<u8>, Vec<u8>>;

/// Where an array's blocks are.
#[derive(Clone, Copy)]
pub(super) struct BlockSource<'a> {
    pub(super) origin: Origin<'a>,
    pub(super) table: Table<'a>,
    pub(super) pending: Option<&'a PendingBlocks>,
    pub(super) open: Option<&'a OpenBlock>,
    pub(super) directory: Option<&'a Directory>,
    pub(super) interrupt: Interrupt<'a>,
}

impl<'a> BlockSource<'a> {
    #[inline]
    pub(super) fn new(origin: Origin<'a>, table: Table<'a>) -> Self {
        Self {
            origin,
            table,
            pending: None,
            open: None,
            directory: None,
            interrupt: Interrupt::default(),
        }
    }

    /// Asked for anew by each call, so that a forked child never meets its parent's lock.
    pub(super) fn cache(self) -> Arc<Cache> {
        /// A writer verifies all that it reads, so it takes no block that a reader decoded.
        #[derive(Default)]
        struct ForWriters(Arc<Cache>);

        match self.origin {
            Origin::Snapshot(snapshot) => snapshot.shared(),
            Origin::Txn(txn) => Arc::clone(&txn.shared::<ForWriters>().0),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) layout: &'a Layout,
    pub(super) source: BlockSource<'a>,
}

/// A block that was looked up.
#[derive(Clone, Copy)]
enum Found<'a> {
    Decoded(&'a [u8]),
    Raw(Value<'a>),
    Encoded(Value<'a>),
}

/// One thread's space for decoding.
#[derive(Default)]
struct Scratch {
    coder: Coder,
    block: Vec<u8>,
}

fn wide(range: &Range<usize>) -> Range<u64> {
    range.start as u64..range.end as u64
}

/// Copies a piece to its places in the caller's buffer, from the bytes of its extent.
#[inline]
fn scatter(piece: &Piece<'_>, bytes: &[u8], sink: &mut impl Sink) {
    let start = piece.extent().start;
    piece.for_each_run(|inner, outer, len| sink.copy(outer, &bytes[inner - start..][..len]));
}

impl<'a> Reader<'a> {
    /// Runs a public call, and names the array and the file in its error.
    #[inline]
    pub(super) fn call<T>(self, call: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        call(self).map_err(|error| in_array(error, &self.layout.name, self.source.origin.file()))
    }

    pub(super) fn plan(self, selection: Selection<'_>) -> Result<Plan<'a>> {
        Plan::interruptible(self.layout, selection, self.source.interrupt)
    }

    #[inline]
    fn classify(self, key: &[u8], value: Option<Value<'a>>) -> Result<Found<'a>> {
        if let Some(block) = self.source.pending.and_then(|pending| pending.get(key)) {
            return Ok(Found::Decoded(block));
        }
        Ok(match value {
            None => Found::Decoded(self.layout.fill_block()?),
            Some(value) if value.len() == self.layout.block_bytes as u64 => Found::Raw(value),
            Some(value) => Found::Encoded(value),
        })
    }

    #[inline]
    fn find(self, key: &[u8]) -> Result<Found<'a>> {
        self.classify(key, self.source.table.find(key)?)
    }

    /// The cache, for a read of `blocks` blocks that would not simply flush it.
    fn cache(self, blocks: usize) -> Option<Arc<Cache>> {
        let fits = blocks.saturating_mul(self.layout.block_bytes) <= CACHE_BYTES;
        (self.layout.codec != Codec::None && fits).then(|| self.source.cache())
    }

    pub(super) fn read_vec<T: Element>(self, selection: Selection<'_>) -> Result<Vec<T>> {
        self.layout.expect_fixed()?;
        let plan = self.plan(selection)?;
        let mut items = zeroed(plan.bytes / size_of::<T>())?;
        if !self.gather(selection, &mut T::output(&mut items))? {
            self.read_plan(&plan, T::output(&mut items))?;
        }
        Ok(items)
    }

    pub(super) fn read(self, selection: Selection<'_>, mut output: Output<'_>) -> Result<()> {
        self.layout.expect_fixed()?;
        if self.gather(selection, &mut output)? {
            return Ok(());
        }
        let plan = self.plan(selection)?;
        self.layout.expect_len(output.len(), plan.bytes)?;
        self.read_plan(&plan, output)
    }

    /// Returns false if the selection needs a plan.
    fn gather(self, selection: Selection<'_>, output: &mut Output<'_>) -> Result<bool> {
        match (selection.rows(), output, self.source.pending) {
            (Some(rows), Output::Bytes(out), None) => {
                let BlockSource { table, directory, interrupt, .. } = self.source;
                gather(self.layout, table, directory, interrupt, rows, out)
            }
            _ => Ok(false),
        }
    }

    fn read_plan(self, plan: &Plan<'_>, mut output: Output<'_>) -> Result<()> {
        if plan.blocks == 0 {
            return Ok(());
        }
        let Layout { codec, block_bytes, .. } = *self.layout;
        let decoded =
            if codec == Codec::None { 0 } else { plan.blocks.saturating_mul(block_bytes) };
        let work = plan.bytes.max(decoded);
        let threads = codec.threads_for(work).min(plan.blocks);
        let mut size = (BATCH_BYTES / (work / plan.blocks)).clamp(1, BATCH_BLOCKS);
        let cache = self.cache(plan.blocks);
        let cache = cache.as_deref();
        if threads == 1 {
            let mut scratch = Scratch::default();
            return (0..plan.batch_count(size)).try_for_each(|number| {
                self.source.interrupt.before_step(number)?;
                self.read_batch(&plan.batch(number, size), cache, &mut scratch, &mut output)
            });
        }
        // Several batches for each thread, so that they finish together.
        size = size.min(plan.blocks.div_ceil(threads * 8));
        let stripes = Stripes::new(output);
        let read = |scratch: &mut Scratch, number| {
            self.read_batch(&plan.batch(number, size), cache, scratch, &mut stripes.sink())
        };
        workers::run_all(threads, plan.batch_count(size), read, || self.source.interrupt.check())
    }

    fn read_batch(
        self,
        batch: &Batch<'_>,
        cache: Option<&Cache>,
        scratch: &mut Scratch,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let pieces: Vec<Piece<'_>> = batch.pieces().collect();
        let keys: Vec<&[u8]> = pieces.iter().map(|piece| piece.key).collect();
        let mut blocks = Vec::with_capacity(pieces.len());
        for (piece, value) in pieces.iter().zip(self.source.table.find_many(&keys)?) {
            blocks.push(self.classify(piece.key, value)?);
        }
        let need = |(piece, found): (&Piece<'_>, &Found<'_>)| match found {
            Found::Raw(value) => value.need(wide(&piece.extent())),
            Found::Encoded(value) => value.need_all(),
            Found::Decoded(_) => Need::NOTHING,
        };
        let needs: Vec<_> = pieces.iter().zip(&blocks).map(need).collect();
        self.source.table.pager.read_many(&needs, Access::Copy, |at, fetched| {
            let read = self.read_piece(&pieces[at], blocks[at], fetched, cache, scratch, sink);
            sink.release();
            read.map_err(|error| in_block(error, pieces[at].key))
        })
    }

    #[inline]
    fn read_piece(
        self,
        piece: &Piece<'_>,
        found: Found<'a>,
        fetched: Fetched<'_>,
        cache: Option<&Cache>,
        scratch: &mut Scratch,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let extent = piece.extent();
        if let Some(run) = piece.single_run() {
            if let Found::Raw(value) = found
                && let Some(target) = sink.target(run.clone())
            {
                return value.copy(extent.start as u64, target, fetched);
            }
            if let (Found::Encoded(value), Cover::All, None) = (found, piece.cover, cache)
                && let Some(mut target) = sink.target(run)
                && let Some(target) = target.as_slice()
            {
                return self.decode(value, fetched, &mut scratch.coder, target);
            }
        }
        let visit = |bytes: &[u8]| scatter(piece, bytes, sink);
        self.with_bytes(found, extent, fetched, cache, scratch, visit)
    }

    fn decode(
        self,
        value: Value<'a>,
        fetched: Fetched<'_>,
        coder: &mut Coder,
        out: &mut [u8],
    ) -> Result<()> {
        value.visit(0..value.len(), fetched, |stored| coder.decode(self.layout, stored, out))?
    }

    /// Shows `visit` a range of a block's decoded bytes.
    fn with_bytes(
        self,
        found: Found<'a>,
        range: Range<usize>,
        fetched: Fetched<'_>,
        cache: Option<&Cache>,
        scratch: &mut Scratch,
        visit: impl FnOnce(&[u8]),
    ) -> Result<()> {
        let value = match found {
            Found::Encoded(value) => value,
            Found::Raw(value) => return value.visit(wide(&range), fetched, visit),
            Found::Decoded(block) => {
                visit(&block[range]);
                return Ok(());
            }
        };
        let block_bytes = self.layout.block_bytes;
        let slot = cache.zip(value.identity());
        if let Some(block) = slot.and_then(|(cache, id)| cache.get(id))
            && block.len() == block_bytes
        {
            visit(&block[range]);
            return Ok(());
        }
        if scratch.block.len() != block_bytes {
            scratch.block = zeroed(block_bytes)?;
        }
        self.decode(value, fetched, &mut scratch.coder, &mut scratch.block)?;
        visit(&scratch.block[range]);
        if let Some((cache, id)) = slot {
            scratch.block = cache.insert(id, std::mem::take(&mut scratch.block));
        }
        Ok(())
    }

    #[inline]
    fn borrow(self, found: Found<'a>, range: Range<usize>) -> Result<&'a [u8]> {
        match found {
            Found::Decoded(block) => Ok(&block[range]),
            Found::Raw(value) => value.borrow(wide(&range), Fetched::No),
            Found::Encoded(value) => {
                let (len, expected) = (value.len(), self.layout.block_bytes);
                Err(Error::corrupt(format!("it has {len} bytes instead of {expected}")))
            }
        }
    }

    #[inline]
    pub(super) fn read_row(self, row: u64, mut out: OutBuf<'_>) -> Result<()> {
        let Some(place) = self.layout.place_row(row).filter(|place| place.bytes.len() == out.len())
        else {
            return self.read(Selection::axes(&[Select::Index(row)]), Output::Bytes(out));
        };
        match self.find(place.key())? {
            Found::Raw(value) => value.copy(place.bytes.start as u64, out, Fetched::No),
            found => {
                let (cache, range) = (self.cache(1), place.bytes.clone());
                let (scratch, copy) = (&mut Scratch::default(), |row: &[u8]| out.copy_from(row));
                self.with_bytes(found, range, Fetched::No, cache.as_deref(), scratch, copy)
            }
        }
        .map_err(|error| in_block(error, place.key()))
    }

    #[inline]
    pub(super) fn warm_row(self, row: u64) -> Option<&'a [u8]> {
        let place = self.layout.place_row(row).filter(|_| self.layout.codec == Codec::None)?;
        match self.find(place.key()).ok()? {
            Found::Raw(value) => value.warm_part(wide(&place.bytes)),
            found => self.borrow(found, place.bytes).ok(),
        }
    }

    #[inline]
    pub(super) fn view_row(self, row: u64) -> Result<&'a [u8]> {
        match self.layout.place_row(row) {
            Some(place) if self.layout.codec == Codec::None => self
                .borrow(self.find(place.key())?, place.bytes.clone())
                .map_err(|error| in_block(error, place.key())),
            _ => self.view(Selection::axes(&[Select::Index(row)])),
        }
    }

    pub(super) fn view(self, selection: Selection<'_>) -> Result<&'a [u8]> {
        self.layout.expect_fixed()?;
        let plan = self.plan(selection)?;
        if self.layout.codec != Codec::None {
            return Err(no_view(format_args!("it is compressed with {}", self.layout.codec)));
        }
        if plan.blocks == 0 {
            return Ok(&self.layout.fill_block()?[..0]);
        }
        let batch = plan.batch(0, 1);
        match batch.pieces().find(|piece| piece.single_run() == Some(0..plan.bytes)) {
            Some(piece) => self
                .borrow(self.find(piece.key)?, piece.extent())
                .map_err(|error| in_block(error, piece.key)),
            None => Err(no_view(format_args!(
                "the selection is not one run of bytes within one block of shape {:?}",
                self.layout.blocks
            ))),
        }
    }

    pub(super) fn view_as<T: Element>(self, selection: Selection<'_>) -> Result<&'a [T]> {
        self.layout.expect::<T>()?;
        bytemuck::checked::try_cast_slice(self.view(selection)?).map_err(|_| {
            no_view(format_args!("the bytes are not aligned, or not valid, as {}", T::DTYPE))
        })
    }
}

#[cold]
pub(super) fn no_view(reason: std::fmt::Arguments<'_>) -> Error {
    let message = format!("cannot give a view, because {reason}; read a copy instead");
    Error::new(ErrorKind::Unsupported, message)
}
