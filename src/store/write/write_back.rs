//! Telling the disk to start writing, so that the coming sync has less to wait for.
//!
//! That takes a tenth of a write's time. A short transaction among deferred commits has no sync
//! coming soon, so it does it after its lock is released, while the next writer is already at work.

use std::sync::Arc;

use crate::format::Extent;
use crate::store::file::StoreFile;

const MOST_POSTPONED_BYTES: u64 = 8 << 20;

pub(super) struct WriteBack {
    file: Arc<StoreFile>,
    postponed: Vec<Extent>,
    /// How much more may be postponed.
    room: u64,
}

impl WriteBack {
    pub(super) fn new(file: &Arc<StoreFile>, may_postpone: bool) -> Self {
        let room = if may_postpone { MOST_POSTPONED_BYTES } else { 0 };
        Self { file: file.clone(), postponed: Vec::new(), room }
    }

    pub(super) fn add(&mut self, extent: Extent) {
        self.postponed.push(extent);
        self.room = self.room.saturating_sub(extent.len);
        if self.room == 0 {
            self.start();
        }
    }

    fn start(&mut self) {
        for extent in self.postponed.drain(..) {
            self.file.data.start_write_back(extent.offset, extent.len);
        }
    }
}

impl Drop for WriteBack {
    fn drop(&mut self) {
        self.start();
    }
}
