//! Reading a remote store. Its bytes are filled into the cache's file before the map is touched,
//! and only what has been verified there counts as seen. So a warm read never comes here.
//!
//! The cache may claim bytes that it lacks. Those that fail their checksum are fetched once more,
//! and only then called damaged. When the cache has no room, copying reads go past it.

use std::ops::Range;

use super::blob::{verify_segments, with_trailer};
use super::need::{Need, WINDOW};
use super::pages::{Pager, mismatch};
use super::remote_batch;
use super::residency::Content;
use crate::format::blob::pieces;
use crate::format::{BlobPtr, Extent, checksum};
use crate::remote::{Purpose, Remote};
use crate::{ErrorKind, Result};

/// A longer range is never kept in memory in place of the cache.
const LONGEST_SPARE: u64 = 1 << 20;

/// Verified bytes of a remote store.
pub(super) struct Loaded<'a> {
    pub(super) bytes: &'a [u8],
    /// False if the cache had no room, and they are in memory.
    pub(super) is_mapped: bool,
}

impl Pager {
    pub(crate) fn is_remote(&self) -> bool {
        self.file.origin.remote.is_some()
    }

    /// Starts to fill what a batch will need, if the store is remote.
    pub(crate) fn prefetch_remote(&self, needs: &[Need]) {
        if let Some(remote) = &self.file.origin.remote {
            remote_batch::prefetch(remote, needs);
        }
    }

    /// The bytes of an extent, once `verify` has accepted them.
    fn load_remote<'a>(
        &'a self,
        remote: &'a Remote,
        (extent, purpose): (Extent, Purpose),
        verify: impl Fn(&[u8]) -> Result<()>,
    ) -> Result<Loaded<'a>> {
        self.mapped(extent)?;
        if let Some(bytes) = remote.spare(extent) {
            return verify(bytes).map(|()| Loaded { bytes, is_mapped: false });
        }
        let mapped = || {
            // A hole that the record lies about may need disk space, whose lack must be no signal.
            self.populate(extent)?;
            let bytes = self.mapped(extent)?;
            verify(bytes).map(|()| Loaded { bytes, is_mapped: true })
        };
        let is_cached = remote.fill(&[extent], purpose)?;
        if is_cached {
            self.file.origin.fetch_if_cold(Content::Values, extent, true);
            if let Ok(loaded) = mapped() {
                return Ok(loaded);
            }
        } else if purpose != Purpose::Index && extent.len > LONGEST_SPARE {
            return Err(remote.no_room());
        }
        let download = || {
            let bytes = remote.download(&[extent])?.wait()?.swap_remove(0);
            verify(&bytes).map(|()| bytes)
        };
        let bytes = match download() {
            Err(error) if !is_cached && error.kind() == ErrorKind::Corruption => download(),
            outcome => outcome,
        };
        let bytes = bytes.map_err(|error| remote.explain(error))?;
        if remote.repair(extent.offset, &bytes)
            && let Ok(loaded) = mapped()
        {
            return Ok(loaded);
        }
        Ok(Loaded { bytes: remote.keep_spare(extent, bytes, purpose)?, is_mapped: false })
    }

    /// A node, or the checksums of a blob's segments.
    #[cold]
    pub(super) fn load_remote_index<'a>(
        &'a self,
        remote: &'a Remote,
        (what, extent): (&str, Extent),
        expected: u64,
    ) -> Result<Loaded<'a>> {
        self.load_remote(remote, (extent, Purpose::Index), |bytes| {
            if checksum(bytes) == expected { Ok(()) } else { Err(mismatch(what, extent)) }
        })
    }

    /// Borrows a range, which lies within the blob, and verifies the segments that it touches.
    #[cold]
    pub(super) fn borrow_remote<'a>(
        &'a self,
        remote: &'a Remote,
        blob: BlobPtr,
        range: Range<u64>,
    ) -> Result<&'a [u8]> {
        let segments = blob.whole_segments(&range);
        if remote.spare(blob.locate(&segments)).is_none() {
            fill_blob(remote, blob, &range)?;
        }
        let sums = self.trailer(blob)?;
        for window in pieces(segments.clone(), WINDOW) {
            let verify = |bytes: &[u8]| verify_segments(blob, sums, window.start, bytes);
            match self.load_remote(remote, (blob.locate(&window), Purpose::Values), verify)? {
                Loaded { is_mapped: true, .. } => {}
                Loaded { bytes, .. } if window == segments => {
                    return Ok(&bytes[(range.start - window.start) as usize..]
                        [..(range.end - range.start) as usize]);
                }
                Loaded { .. } => return Err(remote.no_room()),
            }
        }
        self.remember_segments(blob, segments);
        self.mapped(blob.locate(&range))
    }
}

/// Fills what reading a range of a blob needs. Returns false if the cache has no room for it.
pub(super) fn fill_blob(remote: &Remote, blob: BlobPtr, range: &Range<u64>) -> Result<bool> {
    let segments = blob.whole_segments(range);
    if segments.end < blob.len {
        remote.prefetch(&[blob.trailer()], Purpose::Index);
    }
    remote.fill(&[with_trailer(blob, &segments)], Purpose::Values)
}
