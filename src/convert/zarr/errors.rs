//! The refusals that several parts of the reader make.

use std::fmt::Display;

use serde_json::Value;

use crate::error::Printable;
use crate::{Error, ErrorKind, Result};

/// The most that is decoded in one piece: the limit of Blosc and LZ4 themselves.
pub(super) const MAX_DECODED_BYTES: u64 = 1 << 31;

pub(super) fn unsupported(what: impl Display) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{what} is not supported"))
}

pub(super) fn invalid(member: &str, value: &Value) -> Error {
    if value.is_null() {
        return Error::corrupt(format!("the metadata has no {member:?}"));
    }
    let text: String = value.to_string().chars().take(80).collect();
    let text = Printable(text.as_bytes());
    Error::corrupt(format!("the metadata's {member:?} cannot be {text}"))
}

pub(super) fn ensure_within(len: u64, limit: u64) -> Result<()> {
    if len <= limit {
        Ok(())
    } else if limit == MAX_DECODED_BYTES {
        Err(Error::new(ErrorKind::TooLarge, "a chunk with these codecs is limited to 2 GiB"))
    } else {
        Err(Error::corrupt("the chunk holds more data than its shape and dtype account for"))
    }
}
