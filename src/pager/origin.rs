//! Where a file's bytes come from. The page cache is asked for about the bytes that are wanted.

use std::sync::Arc;

use super::budget::Budget;
use super::direct::{DirectReads, close_descriptors};
use super::read_ahead::{ReadAhead, STRIDE};
use super::residency::{self, Content, ResidencyEstimate};
use super::route::{Io, Router};
use crate::format::Extent;
use crate::os::{DataFile, OutBuf, Residency};
use crate::remote::{Purpose, Remote};
use crate::{Error, Result};

/// The kernel silently caps a request for read-ahead, at a size that depends on the device and may
/// be as low as this.
const ADVICE_SLICE: u64 = 128 << 10;
/// A fast device takes this much in one request, with one interrupt.
const LONG_ADVICE: u64 = 1 << 20;

pub(crate) struct Origin {
    pub(super) data: Arc<DataFile>,
    pub(super) router: Router,
    /// The object that `data` is the cache of.
    pub(crate) remote: Option<Box<Remote>>,
    residency: ResidencyEstimate,
    read_ahead: ReadAhead,
}

impl Origin {
    pub(crate) fn new(data: Arc<DataFile>, io: Io, budget: &Arc<Budget>) -> Result<Self> {
        let router = Router::new(&data, io, budget)
            .map_err(|error| Error::io("identify the file", error))?;
        Ok(Self {
            data,
            router,
            remote: None,
            residency: ResidencyEstimate::default(),
            read_ahead: ReadAhead::default(),
        })
    }

    /// A hole in the cache's file is no data, so nothing reads that file past the page cache.
    pub(crate) fn of_remote(remote: Remote, budget: &Arc<Budget>) -> Result<Self> {
        let mut origin = Self::new(Arc::clone(remote.data()), Io::Cached, budget)?;
        origin.remote = Some(Box::new(remote));
        Ok(origin)
    }

    /// Says how much of the file is being read, which counts against the memory.
    pub(crate) fn set_len(&self, len: u64) {
        self.router.set_len(len);
    }

    /// The file counts against the memory for as long as this is held.
    pub(crate) fn count(&self) -> Arc<dyn Send + Sync> {
        self.router.file.clone()
    }

    /// The way in which most of the file is copied, and why.
    pub(crate) fn explain(&self) -> (Io, String) {
        if self.remote.is_some() {
            return (Io::Cached, "the store is remote".into());
        }
        if self.router.is_on() {
            // Only an attempt shows whether the file system allows it.
            drop(DirectReads::new(&self.data, &self.router, Vec::new()));
        }
        self.router.explain()
    }

    /// Copies out the bytes at `offset`, unverified. Returns the copy, unless others may change it.
    pub(crate) fn read<'o>(&self, offset: u64, out: OutBuf<'o>) -> Result<Option<&'o [u8]>> {
        let extent = Extent { offset, len: out.len() as u64 };
        let read = self.data.read_into(out, offset);
        read.map_err(|error| Error::io(format_args!("read {extent}"), error))
    }

    /// As `read`, and shows `verify` exactly the bytes that `out` gets.
    pub(super) fn read_verified(
        &self,
        offset: u64,
        mut out: OutBuf<'_>,
        verify: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<()> {
        if !out.is_shared() {
            return self.read(offset, out)?.map_or(Ok(()), verify);
        }
        let mut private = vec![0; out.len()];
        self.read(offset, private.as_mut_slice().into())?;
        verify(&private).map(|()| out.copy_from(&private))
    }

    /// Starts reading this range into the page cache. Only in a long stream does it read more, or wait.
    pub(super) fn advise(&self, offset: u64, len: u64) {
        if len == 0 {
            return;
        }
        let Some(strides) = self.read_ahead.note(offset, len) else {
            return self.advise_exactly(offset, len);
        };
        for start in strides.step_by(STRIDE as usize) {
            if !self.data.read_huge_page(start, STRIDE) {
                self.advise_exactly(start, STRIDE);
            }
        }
    }

    fn advise_exactly(&self, offset: u64, len: u64) {
        let end = offset.saturating_add(len);
        let mut start = offset;
        for slice in 0.. {
            if start >= end {
                break;
            }
            // Some slices offer more. If the kernel takes it, the next ones find nothing left to do.
            let offered =
                if slice % (LONG_ADVICE / ADVICE_SLICE) == 0 { LONG_ADVICE } else { ADVICE_SLICE };
            let page = start & !4095;
            self.data.will_need(start, end.min(page.saturating_add(offered)) - start);
            start = page.saturating_add(ADVICE_SLICE);
        }
    }

    /// Notes that `len` bytes of values are being read, which earns nodes their neighbours.
    #[inline]
    pub(super) fn note_values(&self, len: u64) {
        if self.is_cold() {
            self.read_ahead.earn(len);
        }
    }

    /// Reads the pages around a node that is not in memory, if values have earned that. Nodes that
    /// were written together lie together, so one wait for the disk saves several.
    pub(super) fn fetch_with_neighbours(&self, offset: u64) {
        if self.is_cold()
            && self.read_ahead.can_afford_neighbours()
            && matches!(residency::probe(&self.data, offset), Residency::OnDisk)
        {
            let around = self.read_ahead.neighbours(offset);
            self.advise_exactly(around.start, around.end - around.start);
        }
    }

    /// Whether an extent seems to be out of memory. `seen` says that it has been read before.
    #[inline]
    pub(super) fn seems_cold(&self, content: Content, extent: Extent, seen: bool) -> bool {
        // The first and last pages are shared with neighbours, so the middle is the one to ask about.
        let probe = || residency::probe(&self.data, extent.offset + extent.len / 2);
        self.residency.seems_cold(content, extent.len, !seen, probe)
    }

    /// Starts reading an extent unless it seems to be in memory.
    #[inline]
    pub(super) fn fetch_if_cold(&self, content: Content, extent: Extent, seen: bool) {
        if !seen && let Some(remote) = self.remote.as_ref().filter(|remote| !remote.has(extent)) {
            let is_node = matches!(content, Content::Nodes);
            return remote
                .prefetch(&[extent], if is_node { Purpose::Index } else { Purpose::Values });
        }
        // What a stream has read ahead is in memory, but the stream must go on.
        if self.seems_cold(content, extent, seen)
            || (!seen && self.read_ahead.is_streaming_at(extent.offset))
        {
            self.advise(extent.offset, extent.len);
        }
    }

    /// Whether recent reads of values have had to wait for the disk.
    #[inline]
    pub(super) fn is_cold(&self) -> bool {
        self.residency.values_are_cold()
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        close_descriptors(&self.data);
    }
}
