//! What stands in for direct reads on systems other than Linux, where every read is cached.
#![expect(clippy::unused_self, reason = "the calls are those of Linux")]

use std::fs::File;
use std::io;

pub(super) fn bypass_cache(_file: &File) -> io::Result<u64> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn is_cached(_file: &File, _range: std::ops::Range<u64>) -> bool {
    false
}

pub(crate) struct ReadQueue(());

impl ReadQueue {
    pub(crate) const BYTES: usize = 4 << 20;

    pub(crate) fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn is_usable(&self) -> bool {
        false
    }

    pub(crate) fn push(&mut self, _offset: u64, _len: usize) -> bool {
        false
    }

    pub(crate) fn counts(&self) -> (usize, usize) {
        (0, 0)
    }

    pub(super) fn submit(&mut self, _file: &File) {}

    pub(crate) fn front(&mut self) -> Option<(u64, &mut [u8], &mut usize)> {
        None
    }

    pub(crate) fn pop(&mut self) -> bool {
        false
    }
}
