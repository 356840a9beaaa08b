//! A segment of the space log: a pointer to the segment before it, then changes to the free space.
//!
//! It is stored as a blob that has its pages to itself. A chain starts from "all free", and each
//! segment's own pages count as taken after its changes.

use super::{BlobPtr, Commit, Extent, POINTER_LEN, page_ceil};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Free or held bytes came into use.
    Allocate(Extent),
    /// Bytes that no commit ever saw became free.
    Free(Extent),
    /// Bytes that the commits from `birth` to before `death` see went out of use.
    Hold { extent: Extent, birth: Commit, death: Commit },
}

/// The pages that a segment takes.
pub(crate) fn pages_of(segment: BlobPtr) -> Extent {
    Extent { offset: segment.offset, len: page_ceil(segment.extent().len) }
}

pub(crate) fn encode(previous: BlobPtr, changes: impl Iterator<Item = Change>) -> Vec<u8> {
    let mut bytes = previous.encode().to_vec();
    let mut last_end = 0;
    for change in changes {
        let (tag, extent) = match change {
            Change::Allocate(extent) => (1, extent),
            Change::Free(extent) => (2, extent),
            Change::Hold { extent, .. } => (3, extent),
        };
        bytes.push(tag);
        let gap = extent.offset.wrapping_sub(last_end).cast_signed();
        push_varint(&mut bytes, ((gap << 1) ^ (gap >> 63)).cast_unsigned());
        push_varint(&mut bytes, extent.len);
        if let Change::Hold { birth, death, .. } = change {
            push_varint(&mut bytes, birth.0);
            push_varint(&mut bytes, death.0 - birth.0);
        }
        last_end = extent.end();
    }
    bytes
}

/// The pointer to the previous segment, and the changes.
pub(crate) fn decode(bytes: &[u8]) -> Result<(BlobPtr, impl Iterator<Item = Result<Change>>)> {
    let previous = BlobPtr::decode(bytes).ok_or_else(malformed)?;
    let mut reader = Reader { bytes: &bytes[POINTER_LEN..], last_end: 0 };
    Ok((
        previous,
        std::iter::from_fn(move || {
            (!reader.bytes.is_empty()).then(|| reader.change().ok_or_else(malformed))
        }),
    ))
}

fn malformed() -> Error {
    Error::corrupt("a segment of the space log is malformed")
}

fn push_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

struct Reader<'a> {
    bytes: &'a [u8],
    last_end: u64,
}

impl Reader<'_> {
    fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.bytes.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn change(&mut self) -> Option<Change> {
        let tag = *self.bytes.split_off_first()?;
        let zigzag = self.varint()?;
        let offset = self.last_end.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
        let extent = Extent { offset, len: self.varint()? };
        if !extent.is_plausible() || extent.len == 0 {
            return None;
        }
        self.last_end = extent.end();
        match tag {
            1 => Some(Change::Allocate(extent)),
            2 => Some(Change::Free(extent)),
            3 => {
                let birth = self.varint()?;
                Some(Change::Hold {
                    extent,
                    birth: Commit(birth),
                    death: Commit(birth.checked_add(self.varint()?)?),
                })
            }
            _ => None,
        }
    }
}
