//! An open store file, shared by a handle, its snapshots and its write transaction.

use std::any::Any;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::generation::{Generation, Generations, map_ahead};
use super::origin::Origin;
use super::verified::Verify;
use crate::format::DATA_START;
use crate::format::features::Features;
use crate::format::header::{IDENTITY_LEN, Identity, SYNC_FLAGS};
use crate::format::root::{CommitId, ROOT_LEN, ROOT_WORDS, Root, Slot, Slots};
use crate::os::sync::Mutex;
use crate::os::{DataFile, PerProcess};
use crate::{Error, Result};

pub(crate) struct StoreFile {
    /// For writes and locks.
    pub(crate) data: Arc<DataFile>,
    pub(crate) origin: Origin,
    pub(crate) store_id: u128,
    pub(super) verify: Verify,
    /// A map of the header alone, which never has to grow.
    pub(super) header: Arc<Generation>,
    has_locks: bool,
    /// Deferred commits that failed verification when the file was opened.
    rejected: OnceLock<Vec<CommitId>>,
    rolled_back: AtomicBool,
    local: PerProcess<Local>,
}

/// The part that a forked child starts afresh.
struct Local {
    generations: Generations,
    shared: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Local {
    fn new(generations: Generations) -> Self {
        Self { generations, shared: Mutex::default() }
    }
}

impl StoreFile {
    /// The file is known to be as long as its header.
    pub(crate) fn new(
        origin: Origin,
        store_id: u128,
        verify: Verify,
        has_locks: bool,
    ) -> Result<Self> {
        let data = origin.data.clone();
        Ok(Self {
            header: Arc::new(Generation::new(&data, DATA_START)?),
            has_locks,
            origin,
            data,
            store_id,
            verify,
            rejected: OnceLock::new(),
            rolled_back: AtomicBool::new(false),
            local: PerProcess::new(Local::new(Generations::new())),
        })
    }

    fn local(&self) -> &Local {
        self.local.get(|parent| Local::new(parent.generations.inherit()))
    }

    pub(crate) fn path(&self) -> &Path {
        self.origin.remote.as_ref().map_or(self.data.path(), |remote| remote.address())
    }

    /// Makes an error name this file.
    #[inline]
    pub(crate) fn named<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.in_file(self.path()))
    }

    pub(crate) fn has_locks(&self) -> bool {
        self.has_locks
    }

    pub(crate) fn len(&self) -> Result<u64> {
        if let Some(remote) = &self.origin.remote {
            return Ok(remote.len());
        }
        self.data.len().map_err(|error| Error::io("measure the file", error))
    }

    /// The disk space that the file takes.
    pub(crate) fn disk_use(&self) -> Result<u64> {
        if self.origin.remote.is_some() {
            return self.len();
        }
        self.data.disk_use().map_err(|error| Error::io("measure the file", error))
    }

    /// A map of at least the first `len` bytes, which the file has.
    pub(super) fn map_covering(&self, len: u64) -> Result<Arc<Generation>> {
        let map = |len| Generation::new(&self.data, len);
        self.local().generations.covering(len, |is_held| map_ahead(len, is_held), map)
    }

    /// Lets go of the current map, which stays for as long as others hold it.
    pub(crate) fn release_map(&self) {
        self.local().generations.release();
    }

    /// A number that changes whenever a slot does, as long as no slot is half written.
    #[inline]
    pub(crate) fn stamp(&self) -> u64 {
        stamp_of(Slot::ALL.map(|slot| self.header_word(slot.offset())))
    }

    pub(crate) fn slots(&self) -> Slots {
        self.stamped_slots().0
    }

    /// The slots, and their stamp if it can be relied on.
    pub(crate) fn stamped_slots(&self) -> (Slots, Option<u64>) {
        let copy = || Slot::ALL.map(|slot| self.slot_words(slot));
        // A writer may be at work. Two passes that agree show the slots as they were at one moment.
        let mut words = copy();
        loop {
            let again = copy();
            if again == words {
                break;
            }
            words = again;
        }
        let decode = |words| Root::decode(&bytemuck::cast::<_, [u8; ROOT_LEN]>(words));
        let slots =
            Slots(words.map(|words| decode(words).filter(|root| root.store_id == self.store_id)));
        // A half-written slot may already begin with the checksum that it will have when it is whole.
        let whole = slots.0.iter().all(Option::is_some);
        (slots, whole.then(|| stamp_of(words.map(|words| words[0]))))
    }

    fn slot_words(&self, slot: Slot) -> [u64; ROOT_WORDS] {
        std::array::from_fn(|word| self.header_word(slot.offset() + word as u64 * 8))
    }

    pub(crate) fn slot_bytes(&self, slot: Slot) -> [u8; ROOT_LEN] {
        bytemuck::cast(self.slot_words(slot))
    }

    /// The commit that stands, as far as this handle knows.
    pub(crate) fn newest_in(&self, slots: &Slots) -> Result<Root> {
        let newest = slots.newest(self.rejected.get().map_or(&[], Vec::as_slice));
        newest.copied().ok_or_else(|| {
            Error::corrupt("both copies of the root are damaged; restore the file from a backup")
        })
    }

    /// Remembers deferred commits that cannot be trusted. Returns false if it has done so before.
    pub(crate) fn reject(&self, commits: Vec<CommitId>) -> bool {
        self.set_rolled_back();
        self.rejected.set(commits).is_ok()
    }

    pub(crate) fn rolled_back(&self) -> bool {
        self.rolled_back.load(Relaxed)
    }

    pub(crate) fn set_rolled_back(&self) {
        self.rolled_back.store(true, Relaxed);
    }

    /// Page 0 as it is now. It looks damaged while a writer is changing it.
    pub(crate) fn identity(&self) -> Result<Identity> {
        let words: [u64; IDENTITY_LEN / 8] =
            std::array::from_fn(|word| self.header_word(word as u64 * 8));
        Identity::decode(bytemuck::bytes_of(&words))
    }

    /// The features that page 0 or any root has.
    pub(crate) fn features(&self) -> Features {
        self.identity().map_or(Features::NONE, |page| page.features).with(self.slots().features())
    }

    pub(crate) fn sync_flags(&self) -> u64 {
        self.header_word(SYNC_FLAGS)
    }

    /// A word of the header, which a writer may be changing.
    #[inline]
    pub(crate) fn header_word(&self, offset: u64) -> u64 {
        self.header.map.live_word(offset)
    }

    /// This handle's one `T` in this process, for the layers above the pager.
    pub(crate) fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut shared = self.local().shared.lock();
        shared.iter().find_map(|any| any.clone().downcast().ok()).unwrap_or_else(|| {
            let new = Arc::new(T::default());
            shared.push(new.clone());
            new
        })
    }
}

/// Never zero, so that zero can stand for no stamp.
#[inline]
fn stamp_of([a, b, c, d]: [u64; 4]) -> u64 {
    (a ^ b.rotate_left(13)).wrapping_add(c.rotate_left(29) ^ d.rotate_left(43)) | 1
}
