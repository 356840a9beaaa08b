//! Moving a blob that is too long for one step of a compaction.
//!
//! One commit *leases* the new place: the space log calls it held for the commit before, which the
//! compaction pins. So every writer, of any release, leaves it alone, and a crash frees it. Later
//! steps fill it piece by piece, and a last commit points the entry at it.

use std::ops::Range;

use super::workspace::Workspace;
use crate::format::blob::{SEGMENT, Sums, pieces};
use crate::format::root::CommitId;
use crate::format::{BlobPtr, Commit, Extent, page_ceil};
use crate::pager::{BlobReader, Fetched, Pager};
use crate::store::options::Safeguard;
use crate::store::pin::Pin;
use crate::{Error, Result};

const PIECE: u64 = 32 * SEGMENT;

pub(in crate::store) struct Lease {
    pub(in crate::store) pages: Extent,
    /// The commit that the lease pins, which also keeps the blob where it is.
    pub(in crate::store) pinned: CommitId,
    made_in: Commit,
    pub(super) blob: BlobPtr,
    source: Pager,
    _pin: Option<Pin>,
}

/// A blob on its way into a lease.
pub(in crate::store) struct Transfer<'a> {
    lease: &'a Lease,
    reader: BlobReader<'a>,
    sums: Sums,
    pub(in crate::store) done: u64,
}

impl Lease {
    fn commits(&self) -> Range<Commit> {
        self.pinned.number..self.made_in
    }

    pub(in crate::store) fn transfer(&self) -> Result<Transfer<'_>> {
        let reader = BlobReader::new(&self.source, self.blob, Fetched::No)?;
        Ok(Transfer { lease: self, reader, sums: Sums::default(), done: 0 })
    }
}

impl Transfer<'_> {
    pub(in crate::store) fn is_done(&self) -> bool {
        self.done == self.lease.blob.len
    }
}

impl Workspace {
    fn guards_leases(&self) -> bool {
        self.writer.handle.tuning.keeps(Safeguard::LeasesAreHeld)
    }

    /// Leases the free pages at `offset` for a copy of `blob`.
    pub(super) fn lease(&mut self, blob: BlobPtr, offset: u64) -> Result<Lease> {
        let pinned = self.writer.base.id;
        let claim = || Pin::claim(&self.pager.file, pinned.number);
        let lease = Lease {
            pages: Extent { offset, len: page_ceil(blob.extent().len) },
            pinned,
            made_in: self.id.number,
            blob,
            source: self.pager.strict(),
            _pin: self.guards_leases().then(claim).transpose()?,
        };
        self.space.lease(lease.pages, lease.commits())?;
        Ok(lease)
    }

    /// It is gone if the space log has been rebuilt.
    fn holds(&self, lease: &Lease) -> bool {
        self.space.is_leased(lease.pages, lease.commits()) || !self.guards_leases()
    }

    /// Copies a step's worth of the blob. Returns false if the lease is gone.
    pub(super) fn fill_lease(&mut self, transfer: &mut Transfer<'_>) -> Result<bool> {
        let Lease { pages, blob, .. } = *transfer.lease;
        if !self.holds(transfer.lease) {
            return Ok(false);
        }
        let step = self.writer.handle.tuning.step_bytes.next_multiple_of(SEGMENT);
        let mut buffer = Vec::new();
        for piece in pieces(transfer.done..blob.len.min(transfer.done + step), PIECE) {
            buffer.resize((piece.end - piece.start) as usize, 0);
            transfer.reader.read(buffer.as_mut_slice().into())?;
            transfer.sums.add(&buffer);
            if piece.end == blob.len {
                buffer.extend_from_slice(transfer.sums.trailer());
                buffer.resize((pages.len - piece.start) as usize, 0);
            }
            let written = self.pager.file.data.write_all_at(&buffer, pages.offset + piece.start);
            written.map_err(|error| Error::io("write to the store", error))?;
            transfer.done = piece.end;
        }
        // Another writer's failed sync could drop these pages, and no commit would verify them.
        if self.writer.handle.tuning.keeps(Safeguard::LeasesAreSynced) {
            self.writer.sync()?;
        }
        Ok(true)
    }

    /// Makes a filled lease a blob of this commit, unless it is gone.
    pub(super) fn redeem(&mut self, lease: &Lease) -> Result<Option<BlobPtr>> {
        if !self.holds(lease) {
            return Ok(None);
        }
        let copy = BlobPtr { offset: lease.pages.offset, birth: self.id.number, ..lease.blob };
        self.space.redeem(lease.pages)?;
        self.space.free(Extent::between(copy.extent().end(), lease.pages.end()))?;
        Ok(Some(copy))
    }
}
