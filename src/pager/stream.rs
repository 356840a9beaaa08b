//! One extent that is read past the page cache, from its start to its end.

use super::direct::{DirectReads, LONGEST_REQUEST};
use super::need::{Fetched, Need, Staged};
use super::origin::Origin;
use crate::Result;
use crate::format::Extent;
use crate::format::blob::pieces;
use crate::os::OutBuf;

/// A long extent is read in pieces of this size, so that several are in flight.
const PIECE: u64 = LONGEST_REQUEST / 4;

pub(crate) struct DirectStream<'a> {
    bytes: Bytes<'a>,
    extent: Extent,
}

enum Bytes<'a> {
    /// A batch has read it.
    Staged(Staged<'a>),
    /// In pieces of this length.
    Reads(DirectReads<'a>, u64),
}

impl Origin {
    /// Whether a copying read may be direct, which is all that one from memory pays for them.
    #[inline]
    pub(crate) fn may_stream(&self, fetched: Fetched<'_>) -> bool {
        match fetched {
            Fetched::Yes => false,
            Fetched::No => self.router.is_on(),
            Fetched::Direct(_) => true,
        }
    }

    /// The bytes of `extent`, which starts as `need` does, unless they are to come through the cache.
    pub(crate) fn stream<'a>(
        &'a self,
        need: Need,
        extent: Extent,
        fetched: Fetched<'a>,
    ) -> Option<DirectStream<'a>> {
        let bytes = match fetched {
            Fetched::Direct(&staged) if staged.get(extent).is_some() => Bytes::Staged(staged),
            Fetched::No if extent.len > 0 && self.router.is_direct(&self.data, need) => {
                self.note_values(extent.len);
                let step = if extent.len <= LONGEST_REQUEST { extent.len } else { PIECE };
                let all = pieces(extent.offset..extent.end(), step);
                let all = all.map(|piece| Extent::between(piece.start, piece.end));
                Bytes::Reads(DirectReads::new(&self.data, &self.router, all.collect())?, step)
            }
            _ => return None,
        };
        Some(DirectStream { bytes, extent })
    }
}

impl DirectStream<'_> {
    /// The piece that holds the byte at `offset`, which is not before any that was asked for.
    pub(super) fn piece_at(&mut self, offset: u64) -> Result<Staged<'_>> {
        match &mut self.bytes {
            Bytes::Staged(staged) => Ok(*staged),
            Bytes::Reads(reads, step) => {
                reads.get(((offset - self.extent.offset) / *step) as usize)
            }
        }
    }

    /// Copies out the bytes at `offset`, unverified.
    #[cfg_attr(
        not(feature = "convert"),
        expect(dead_code, reason = "stores verify what they read")
    )]
    pub(crate) fn read(&mut self, mut offset: u64, mut out: OutBuf<'_>) -> Result<()> {
        while out.len() > 0 {
            let piece = self.piece_at(offset)?;
            let bytes = &piece.bytes[(offset - piece.offset) as usize..];
            let len = bytes.len().min(out.len());
            let (mut now, later) = out.split_at(len);
            now.copy_from(&bytes[..len]);
            (offset, out) = (offset + len as u64, later);
        }
        Ok(())
    }
}
