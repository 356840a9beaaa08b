//! The elements that a caller gives to a write, and how they get into blocks.

use std::borrow::Cow;

use super::coder::Coder;
use super::dtype::DType;
use super::errors::invalid;
use super::layout::Layout;
use super::memory::{copied, copy_run, repeat_into, scratch};
use super::plan::{Cover, Piece};
use crate::Result;

/// Bytes that another thread may be changing, so that they can be copied but not borrowed.
pub trait SharedBytes: Sync {
    /// How many there are.
    fn size(&self) -> usize;

    /// Fills `out` with the bytes from `offset` on.
    fn copy_to(&self, offset: usize, out: &mut [u8]);
}

/// The elements to write.
#[derive(Clone, Copy)]
pub(super) enum Input<'a> {
    /// Fixed-width elements, one after another.
    Items(&'a [u8]),
    /// The same, in memory that may change.
    Shared(&'a dyn SharedBytes),
    /// Variable-length elements.
    Elements(&'a [&'a [u8]]),
    /// One element of either kind, for every place.
    Repeated(&'a [u8]),
}

impl<'a> Input<'a> {
    /// The length in the units of a plan, or `None` if any will do.
    pub(super) fn len(self) -> Option<usize> {
        match self {
            Self::Items(bytes) => Some(bytes.len()),
            Self::Shared(bytes) => Some(bytes.size()),
            Self::Elements(elements) => Some(elements.len()),
            Self::Repeated(_) => None,
        }
    }

    pub(super) fn check_type(self, layout: &Layout) -> Result<()> {
        let elements = match &self {
            Self::Items(_) | Self::Shared(_) => return layout.expect_fixed(),
            Self::Repeated(item) if !layout.is_variable() && item.len() != layout.item => {
                let (given, dtype, width) = (item.len(), layout.dtype, layout.item);
                return Err(invalid(format!(
                    "the value has {given} bytes, but {dtype} has {width}"
                )));
            }
            Self::Repeated(item) => std::slice::from_ref(item),
            Self::Elements(elements) => layout.expect_variable().map(|()| *elements)?,
        };
        if layout.dtype == DType::Text
            && let Some(index) = elements.iter().position(|text| str::from_utf8(text).is_err())
        {
            return Err(invalid(format!("element {index} of the input is not UTF-8")));
        }
        Ok(())
    }

    /// The bytes to encode for each block of a plan, on average.
    pub(super) fn bytes_per_block(self, layout: &Layout) -> usize {
        match self {
            Self::Elements(all) => {
                all.iter().map(|one| one.len()).sum::<usize>() / all.len().max(1)
            }
            Self::Repeated(item) if layout.is_variable() => item.len(),
            _ => layout.block_bytes,
        }
    }

    /// Fills `out` with fixed-width elements, from the byte `offset` on.
    #[inline]
    pub(super) fn copy_to(self, offset: usize, out: &mut [u8]) {
        match self {
            Self::Items(bytes) => {
                let run = &bytes[offset..][..out.len()];
                copy_run(out.into(), run);
            }
            Self::Shared(bytes) => bytes.copy_to(offset, out),
            Self::Repeated(item) => repeat_into(out, item),
            Self::Elements(_) => unreachable!("a variable-length element is a whole block"),
        }
    }

    pub(super) fn copy_into(self, block: &mut [u8], piece: &Piece<'_>) {
        piece.for_each_run(|inner, outer, len| self.copy_to(outer, &mut block[inner..][..len]));
    }

    /// The new content of a block of which nothing old remains, if the input has it in one piece.
    pub(super) fn borrow_block(self, layout: &Layout, piece: &Piece<'_>) -> Option<&'a [u8]> {
        match (self, piece.single_run()) {
            (Self::Items(bytes), Some(run)) if piece.cover == Cover::All => Some(&bytes[run]),
            (Self::Repeated(element), _) if layout.is_variable() => Some(element),
            (Self::Elements(elements), _) => {
                let mut last = 0;
                piece.for_each_run(|_, position, _| last = position);
                Some(elements[last])
            }
            _ => None,
        }
    }

    /// Puts together in `buffer` a block that [`borrow_block`](Self::borrow_block) cannot give.
    pub(super) fn build_block<'b>(
        self,
        layout: &Layout,
        piece: &Piece<'_>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        let block = scratch(buffer, layout.block_bytes)?;
        if piece.cover != Cover::All {
            repeat_into(block, &layout.fill);
        }
        self.copy_into(block, piece);
        Ok(block)
    }

    /// The value to store for a block of which nothing old remains.
    pub(super) fn encode_block(
        self,
        layout: &Layout,
        piece: &Piece<'_>,
        (coder, buffer): &mut (Coder, Vec<u8>),
    ) -> Result<Option<Cow<'a, [u8]>>> {
        if let Some(block) = self.borrow_block(layout, piece) {
            return coder.encode(layout, block.into());
        }
        Ok(match coder.encode(layout, self.build_block(layout, piece, buffer)?.into())? {
            Some(Cow::Borrowed(plain)) => Some(copied(plain)?.into()),
            Some(Cow::Owned(encoded)) => Some(encoded.into()),
            None => None,
        })
    }
}
