//! The sizes that a store refuses to exceed. Values, transactions and files have no limit of their own.

use crate::{Error, ErrorKind, Result};

/// The longest key, in bytes. The empty key is allowed.
pub const MAX_KEY_LEN: usize = 1024;

/// The longest name of a table, array, group or tag, in bytes of UTF-8.
pub const MAX_NAME_LEN: usize = 1000;

/// The longest message of a tag, in bytes of UTF-8.
pub const MAX_MESSAGE_LEN: usize = 16 << 10;

#[inline]
pub(crate) fn check_key(key: &[u8]) -> Result<()> {
    check_len("key", key.len(), MAX_KEY_LEN)
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    check_len("name", name.len(), MAX_NAME_LEN)
}

pub(crate) fn check_tag(name: &str, message: &str) -> Result<()> {
    if name.is_empty() {
        return Err(Error::new(ErrorKind::InvalidInput, "a tag's name cannot be empty"));
    }
    check_name(name).and_then(|()| check_len("message", message.len(), MAX_MESSAGE_LEN))
}

#[inline]
fn check_len(what: &str, len: usize, limit: usize) -> Result<()> {
    if len <= limit {
        return Ok(());
    }
    let message =
        format!("the {what} is {len} bytes long and the limit is {limit}; use a shorter one");
    Err(Error::new(ErrorKind::TooLarge, message))
}
