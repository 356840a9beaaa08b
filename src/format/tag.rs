//! The metadata of a tag in the catalog: the root of the commit that it names, a time and a message.

use std::time::{Duration, SystemTime};

use super::read_words;
use super::root::{ROOT_LEN, Root};

pub(crate) fn encode(root: &Root, time: SystemTime, message: &str) -> Vec<u8> {
    let nanoseconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
    let nanoseconds = u64::try_from(nanoseconds).unwrap_or(u64::MAX);
    [&root.encode()[..], &nanoseconds.to_le_bytes(), message.as_bytes()].concat()
}

pub(crate) fn decode(metadata: &[u8]) -> Option<(Root, SystemTime, &str)> {
    let (root, rest) = metadata.split_at_checked(ROOT_LEN)?;
    let [nanoseconds] = read_words(rest)?;
    let time = SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds);
    Some((Root::decode(root)?, time, str::from_utf8(&rest[8..]).ok()?))
}
