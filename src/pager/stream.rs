//! One extent that is read past the page cache, from its start to its end.

use super::direct::{DirectReads, LONGEST_REQUEST};
use super::need::{Fetched, Need, Staged};
use super::origin::Origin;
use crate::Result;
use crate::format::Extent;
use crate::format::blob::pieces;
use crate::os::OutBuf;
use crate::remote::Remote;

/// A long extent is read in pieces of this size, so that several are in flight.
const PIECE: u64 = LONGEST_REQUEST / 4;

const REMOTE_PIECE: u64 = 4 << 20;
const REMOTE_PIECES: usize = 8;

pub(crate) struct DirectStream<'a> {
    bytes: Bytes<'a>,
    extent: Extent,
}

enum Bytes<'a> {
    /// A batch has read it.
    Staged(Staged<'a>),
    /// In pieces of this length.
    Reads(DirectReads<'a>, u64),
    /// It is remote, and the cache has no room. These are the pieces that were fetched last.
    Fetched(&'a Remote, Vec<(u64, Vec<u8>)>),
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

impl<'a> DirectStream<'a> {
    /// The bytes of `extent` of a remote object, past its cache.
    pub(super) fn past_the_cache(remote: &'a Remote, extent: Extent) -> Self {
        Self { bytes: Bytes::Fetched(remote, Vec::new()), extent }
    }

    /// The piece that holds the byte at `offset`, which is not before any that was asked for.
    pub(super) fn piece_at(&mut self, offset: u64) -> Result<Staged<'_>> {
        match &mut self.bytes {
            Bytes::Staged(staged) => Ok(*staged),
            Bytes::Fetched(remote, fetched) => {
                let staged = |(offset, bytes): &(u64, Vec<u8>)| *offset + bytes.len() as u64;
                if fetched.last().is_none_or(|last| staged(last) <= offset) {
                    let start = offset - (offset - self.extent.offset) % REMOTE_PIECE;
                    let coming = pieces(start..self.extent.end(), REMOTE_PIECE).take(REMOTE_PIECES);
                    let coming: Vec<_> =
                        coming.map(|it| Extent::between(it.start, it.end)).collect();
                    *fetched = coming
                        .iter()
                        .map(|it| it.offset)
                        .zip(remote.download(&coming)?.wait()?)
                        .collect();
                }
                let (offset, bytes) = &fetched[((offset - fetched[0].0) / REMOTE_PIECE) as usize];
                Ok(Staged { offset: *offset, bytes })
            }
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
