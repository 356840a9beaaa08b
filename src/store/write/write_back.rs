//! Telling the disk to start writing, so that the coming sync has less to wait for.
//!
//! That takes a third of a write's time. A short transaction among deferred commits therefore
//! leaves it undone until their sync draws near, and then does it after releasing its lock.

use std::sync::Arc;

use crate::format::Extent;
use crate::format::root::Root;
use crate::pager::StoreFile;
use crate::store::handle::Handle;

const SHORT_TRANSACTION_BYTES: u64 = 8 << 20;
/// A length of zero reaches to the file's end.
const WHOLE_FILE: Extent = Extent { offset: 0, len: 0 };

pub(super) struct WriteBack {
    file: Arc<StoreFile>,
    /// How much more may be put off, and whether anything has been.
    room: u64,
    is_owed: bool,
    is_sync_near: bool,
}

impl WriteBack {
    pub(super) fn new(handle: &Handle, base: &Root) -> Self {
        Self {
            file: handle.file.clone(),
            room: if base.is_deferred() { SHORT_TRANSACTION_BYTES } else { 0 },
            is_owed: false,
            is_sync_near: base.unsynced_bytes > handle.tuning.unsynced_bytes / 2,
        }
    }

    /// Notes that `extent` has been written and will not change.
    pub(super) fn add(&mut self, extent: Extent) {
        self.room = self.room.saturating_sub(extent.len);
        if self.room == 0 {
            self.start(if self.is_owed { WHOLE_FILE } else { extent });
        }
        self.is_owed = self.room > 0;
    }

    fn start(&self, extent: Extent) {
        self.file.data.start_write_back(extent.offset, extent.len);
    }
}

impl Drop for WriteBack {
    fn drop(&mut self) {
        if self.is_owed && self.is_sync_near {
            self.start(WHOLE_FILE);
        }
    }
}
