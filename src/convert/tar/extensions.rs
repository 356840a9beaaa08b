//! Pax's records, and GNU's long names: what does not fit a member's own header.

use super::sparse::Map;

/// What headers of their own say about the next member.
#[derive(Default)]
pub(super) struct Extensions {
    pub(super) name: Option<Vec<u8>>,
    pub(super) link: Option<Vec<u8>>,
    pub(super) stored: Option<u64>,
    pub(super) sparse_name: Option<Vec<u8>>,
    pub(super) sparse_len: Option<u64>,
    pub(super) map: Map,
    pub(super) map_is_in_data: bool,
}

impl Extensions {
    /// Each record is its own length in digits, a space, `key=value` and a newline.
    pub(super) fn add_pax(&mut self, mut text: &[u8]) -> Option<()> {
        while text.first().is_some_and(|&byte| byte != 0) {
            let digits = text.iter().position(|&byte| byte == b' ')?;
            let (record, rest) = text.split_at_checked(number(&text[..digits])? as usize)?;
            let mut pair =
                record.get(digits + 1..)?.strip_suffix(b"\n")?.splitn(2, |&it| it == b'=');
            match (pair.next()?, pair.next()?) {
                (_, b"") => {}
                (b"path", name) => self.name = Some(name.into()),
                (b"linkpath", name) => self.link = Some(name.into()),
                (b"size", len) => self.stored = Some(number(len)?),
                (b"GNU.sparse.name", name) => self.sparse_name = Some(name.into()),
                (b"GNU.sparse.size" | b"GNU.sparse.realsize", len) => {
                    self.sparse_len = Some(number(len)?);
                }
                (b"GNU.sparse.major", version) => self.map_is_in_data = version != b"0",
                (b"GNU.sparse.offset" | b"GNU.sparse.numbytes" | b"GNU.sparse.map", list) => {
                    for item in list.split(|&byte| byte == b',') {
                        self.map.0.push(number(item)?);
                    }
                }
                _ => {}
            }
            text = rest;
        }
        Some(())
    }
}

pub(super) fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}
