//! The first six pages of a store, and the lock bytes far beyond its end.

use std::ops::Range;

use super::features::Features;
use super::root::{CommitId, Root, Slot};
use super::{Commit, DATA_START, PAGE, checksum, read_words};
use crate::{Error, ErrorKind, Result};

pub(crate) const VERSION: u32 = 1;

/// Its high bit and line ending show up a copy that was made as text.
const MAGIC: [u8; 16] = *b"\x89Chunkwell\r\n\x1a\n\0\0";
const CHECKED_LEN: usize = 56;
pub(crate) const IDENTITY_LEN: usize = 64;

/// A word of flags, each set before a sync and cleared once that sync has succeeded. A failed sync
/// may leave pages that look written and are not; the flags tell the next writer which.
pub(crate) const SYNC_FLAGS: u64 = 5 * PAGE;
pub(crate) const SYNCING_DEFERRED_COMMITS: u64 = 1;
pub(crate) const SYNCING_RESTORED_ROOT: u64 = 2;

/// After the flags: how many rollbacks there have been, and a ring of the commits that they kept.
pub(crate) const ROLLBACK_COUNT: u64 = SYNC_FLAGS + 8;
pub(crate) const ROLLBACKS_KEPT: u64 = 256;

pub(crate) fn rollback_entry(number: u64) -> u64 {
    ROLLBACK_COUNT + 8 + number % ROLLBACKS_KEPT * 8
}

/// The last word of that page is not zero if holes may have been punched in the free space.
pub(crate) const HAS_HOLES: u64 = DATA_START - 8;

pub(crate) const WRITER_LOCK: u64 = 1 << 60;
/// Held on Windows while searching for other locks.
pub(crate) const SEARCH_LOCK: u64 = WRITER_LOCK + 2;
/// Taken for a moment at open, to see whether locks work.
pub(crate) const TEST_LOCK: u64 = WRITER_LOCK + 4;
/// Only another program's lock covers this byte.
pub(crate) const UNUSED_LOCK: u64 = WRITER_LOCK + 6;
const TICKETS: u64 = WRITER_LOCK + (1 << 59);
const CLAIMS: u64 = 1 << 61;
const CONFIRMATIONS: u64 = 1 << 62;
const NONCE_BITS: u32 = 17;

/// The tickets, in one period of the clock, of writers that began to wait before `arrival_ms`.
pub(crate) fn tickets_before(period: u64, arrival_ms: u64) -> Range<u64> {
    let start = TICKETS + ((period % (1 << 16)) << 42);
    start..start + arrival_ms % (1 << 42)
}

pub(crate) fn claim_lock(commit: Commit) -> u64 {
    CLAIMS + commit.0
}

pub(crate) fn claimed_commit(lock: u64) -> Commit {
    Commit(lock - CLAIMS)
}

pub(crate) fn confirmation_lock(id: CommitId) -> u64 {
    CONFIRMATIONS + (id.number.0 << NONCE_BITS) + id.nonce % (1 << NONCE_BITS)
}

pub(crate) fn confirmations_after(commit: Commit) -> Range<u64> {
    CONFIRMATIONS + (commit.next().0 << NONCE_BITS)..CONFIRMATIONS + (Commit::LIMIT.0 << NONCE_BITS)
}

/// The start of page 0, in which only the features ever change.
#[derive(Clone, Copy)]
pub(crate) struct Identity {
    pub(crate) store_id: u128,
    pub(crate) features: Features,
}

impl Identity {
    /// `bytes` is the start of the file: all of it, if it is shorter than [`IDENTITY_LEN`].
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() || !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(Error::new(ErrorKind::NotAStore, describe_other_format(bytes)));
        }
        let Some([_, _, version, id_low, id_high, read, write, sum]) = read_words(bytes) else {
            return Err(cut_short(bytes.len() as u64, DATA_START));
        };
        if sum != checksum(&bytes[..CHECKED_LEN]) {
            return Err(Error::corrupt(
                "the header fails its checksum; `chunkwell copy --salvage` saves what is intact",
            ));
        }
        if version != u64::from(VERSION) {
            let message = format!(
                "the store has format version {version} and this Chunkwell reads {VERSION}; upgrade Chunkwell"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let features = Features { read, write };
        features.ensure_readable()?;
        Ok(Self { store_id: u128::from(id_low) | u128::from(id_high) << 64, features })
    }

    /// All of page 0.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut page = MAGIC.to_vec();
        page.extend(u64::from(VERSION).to_le_bytes());
        page.extend(self.store_id.to_le_bytes());
        page.extend(self.features.read.to_le_bytes());
        page.extend(self.features.write.to_le_bytes());
        page.extend(checksum(&page).to_le_bytes());
        page.resize(PAGE as usize, 0);
        page
    }

    /// Whether a store can do without a page 0 that gives `error`, given the features in its roots.
    /// Only setting one of those writes the page, so only then can it be torn.
    pub(crate) fn roots_stand_in(error: &Error, features: Features) -> bool {
        error.kind() != ErrorKind::Unsupported && features != Features::NONE
    }
}

/// The whole file of a new store.
pub(crate) fn new_file(root: &Root) -> Vec<u8> {
    let mut file = Identity { store_id: root.store_id, features: root.features }.encode();
    for slot in Slot::ALL {
        file.resize(slot.offset() as usize, 0);
        file.extend(root.encode());
    }
    file.resize(DATA_START as usize, 0);
    file
}

pub(crate) fn cut_short(len: u64, expected: u64) -> Error {
    Error::corrupt(format!(
        "the file is cut short: it has {len} of at least {expected} bytes; copy it again, \
         or save what is intact with `chunkwell copy --salvage`"
    ))
}

fn describe_other_format(bytes: &[u8]) -> String {
    const IMPORT: &str = "; convert it with `chunkwell import`";
    // LMDB's magic follows a page header whose length depends on the version and the word size.
    let is_lmdb = [12, 16, 24]
        .iter()
        .any(|&at| bytes.get(at..at + 4) == Some(&0xBEEF_C0DE_u32.to_le_bytes()));
    let (what, remedy) = match bytes {
        [] => ("empty", "; remove it to create a store in its place"),
        _ if is_lmdb => ("an LMDB database", IMPORT),
        _ if bytes.starts_with(b"\x93NUMPY") => ("a NumPy array", IMPORT),
        _ if bytes.starts_with(b"PK\x03\x04") => ("a zip archive", ""),
        _ if bytes.starts_with(b"\x89HDF") => ("in HDF5 format", ""),
        _ if bytes.starts_with(b"SQLite format 3") => ("an SQLite database", ""),
        _ => ("in another format", ""),
    };
    format!("not a Chunkwell store: the file is {what}{remedy}")
}
