//! What the tests share.

use std::path::PathBuf;

use chunkwell::{Store, WriteTxn};
use tempfile::TempDir;

/// A new store, which is checked when the test ends.
pub(crate) struct Fixture {
    pub(crate) store: Store,
    pub(crate) path: PathBuf,
    pub(crate) dir: TempDir,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        Self::with(Store::options())
    }

    pub(crate) fn with(options: chunkwell::Options) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("test.cw");
        Self { store: options.create(true).open(&path).unwrap(), path, dir }
    }

    pub(crate) fn commit(&self, change: impl FnOnce(&mut WriteTxn)) {
        let mut txn = self.store.write().unwrap();
        change(&mut txn);
        txn.commit_with(chunkwell::Durability::Deferred).unwrap();
    }

    pub(crate) fn file_len(&self) -> u64 {
        self.path.metadata().unwrap().len()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.store.check().unwrap();
        }
    }
}

/// Bytes that depend on `seed` and on their position.
pub(crate) fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len + 8);
    let mut word = seed;
    while bytes.len() < len {
        word = scramble(word);
        bytes.extend(word.to_le_bytes());
    }
    bytes.truncate(len);
    bytes
}

pub(crate) fn scramble(number: u64) -> u64 {
    let mixed = (number ^ number >> 29).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 32
}

/// Keys that sort as their numbers do.
pub(crate) fn key(number: u64) -> String {
    format!("key-{number:09}")
}
