//! The choices that hold for an import of any format.

use std::path::Path;

use super::job::Summary;
use super::paths::last_name;
use crate::array::Codec;
use crate::{ErrorKind, Result};

/// How [`import`](super::import()) works.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The name of a single array or of records, the group that takes a hierarchy or an `.npz`, or
    /// the table that takes LMDB's main database or a tar's keys. By default arrays and records are named after
    /// their files.
    pub name: Option<String>,
    /// The codec of the new arrays. By default it is zstd if the source is compressed, else none.
    pub codec: Option<Codec>,
    /// Leaves out the arrays of a hierarchy or an `.npz` whose dtype or codec is not supported,
    /// and lists them in the summary, where one would fail the whole import.
    pub skip_unsupported: bool,
    /// Makes records of tar archives, in place of keys: members whose names agree up to the first
    /// dot are one sample, with that name in `__key__` and a column of bytes for each extension.
    pub samples: bool,
}

impl ImportOptions {
    pub(super) fn codec_for(&self, source_is_compressed: bool) -> Codec {
        self.codec.unwrap_or(if source_is_compressed { Codec::Zstd(3) } else { Codec::None })
    }

    /// The name of the one array that `source` holds.
    pub(super) fn array_name(&self, source: &Path) -> String {
        self.name.clone().unwrap_or_else(|| {
            let name = last_name(source);
            let is_suffix =
                |suffix: &str| ["npy", "zarr", "zr"].contains(&&*suffix.to_ascii_lowercase());
            match name.rsplit_once('.') {
                Some((stem, suffix)) if !stem.is_empty() && is_suffix(suffix) => stem.into(),
                _ if name.is_empty() => "array".into(),
                _ => name,
            }
        })
    }

    /// The outcome of examining one array among several: nothing, if it is to be skipped.
    pub(super) fn screen<T>(
        &self,
        name: &str,
        outcome: Result<T>,
        summary: &mut Summary,
    ) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                if !self.skip_unsupported {
                    let remedy = "turn skip-unsupported on to import the other arrays";
                    return Err(error.leading_to(ErrorKind::Unsupported, remedy));
                }
                summary.skip(name, error.message());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}
