//! Feature bits: what a program must know of to read a store, or to write it.

use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Features {
    pub(crate) read: u64,
    pub(crate) write: u64,
}

impl Features {
    pub(crate) const NONE: Self = Self { read: 0, write: 0 };
    /// A writer that did not know of tags would reuse their space. Bit 0 is never given a meaning.
    pub(crate) const TAGS: Self = Self { read: 0, write: 2 };
    const KNOWN: Self = Self::TAGS;

    pub(crate) fn with(self, other: Self) -> Self {
        Self { read: self.read | other.read, write: self.write | other.write }
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        self.with(other) == self
    }

    /// Those of a newer version.
    pub(crate) fn unknown(self) -> Self {
        Self { read: self.read & !Self::KNOWN.read, write: self.write & !Self::KNOWN.write }
    }

    pub(crate) fn ensure_readable(self) -> Result<()> {
        match self.unknown().read {
            0 => Ok(()),
            bits => Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "reading the store needs features ({bits:#x}) of a newer version; upgrade Chunkwell"
                ),
            )),
        }
    }

    /// Why this version may not write a store that has these.
    pub(crate) fn refusal(self) -> Option<(ErrorKind, &'static str)> {
        let reason = "writing the store needs a newer version; upgrade Chunkwell";
        (self.unknown() != Self::NONE).then_some((ErrorKind::Unsupported, reason))
    }
}
