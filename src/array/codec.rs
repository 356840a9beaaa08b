//! The choice of compression, and its name in the file.

use std::fmt;
use std::str::FromStr;

use super::errors::invalid;
use crate::error::Printable;
use crate::{Error, ErrorKind, Result, workers};

/// How blocks are compressed. It displays as, and parses from, `none`, `lz4` or `zstd:LEVEL`.
///
/// ```
/// use chunkwell::array::Codec;
///
/// assert_eq!("zstd".parse::<Codec>()?, Codec::Zstd(3));
/// assert_eq!(Codec::Lz4.to_string(), "lz4");
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Codec {
    /// No compression: the fastest to read, and the only one that allows views.
    #[default]
    None,
    /// LZ4: fast, and modest in what it saves.
    Lz4,
    /// Zstandard at a level up to 22; plain `zstd` parses as 3. Needs the cargo feature `zstd`.
    Zstd(i32),
}

impl Codec {
    /// How many threads are worth starting to pass `bytes` through it, the caller's included.
    pub(super) fn threads_for(self, bytes: usize) -> usize {
        // Each is some hundreds of microseconds of work, against some tens to start a thread.
        let bytes_per_thread = match self {
            Self::None => 2 << 20,
            Self::Lz4 => 512 << 10,
            Self::Zstd(_) => 256 << 10,
        };
        workers::worth_starting(bytes / bytes_per_thread)
    }

    /// Refuses a codec that this build cannot encode with.
    pub(super) fn ensure_usable(self) -> Result<()> {
        match self {
            Self::Zstd(level) if !(-131_072..=22).contains(&level) => {
                Err(invalid(format!("zstd has no level {level}; the usual levels are 1 to 22")))
            }
            Self::Zstd(_) if !cfg!(feature = "zstd") => Err(zstd_is_not_built()),
            _ => Ok(()),
        }
    }
}

#[cold]
pub(super) fn zstd_is_not_built() -> Error {
    let message = "this build has no zstd codec; turn on the cargo feature \"zstd\"";
    Error::new(ErrorKind::Unsupported, message)
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Lz4 => f.write_str("lz4"),
            Self::Zstd(level) => write!(f, "zstd:{level}"),
        }
    }
}

impl FromStr for Codec {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let codec = match name {
            "none" => Some(Self::None),
            "lz4" => Some(Self::Lz4),
            "zstd" => Some(Self::Zstd(3)),
            _ => name.strip_prefix("zstd:").and_then(|level| level.parse().ok()).map(Self::Zstd),
        };
        codec.ok_or_else(|| {
            let name = Printable(name.as_bytes());
            let message =
                format!("the codec \"{name}\" is not supported; use none, lz4, zstd or zstd:LEVEL");
            Error::new(ErrorKind::Unsupported, message)
        })
    }
}
