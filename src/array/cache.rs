//! Recently decoded blocks, within one budget for the whole process. They are found by the handle
//! and the identity of the committed value, which no other value ever has, so nothing needs
//! invalidating.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::os::sync::ProcessLocal;
use crate::store::ValueId;

pub(super) const CACHE_BYTES: usize = 32 << 20;
/// What an entry costs beside its block.
const ENTRY_BYTES: usize = 176;

/// One user's access to the process's blocks, which are freed when the last user goes.
/// Users share the budget but no blocks, since they may verify what they read differently.
pub(super) struct Cache {
    user: u64,
    entries: Arc<Mutex<Entries>>,
}

#[derive(Default)]
struct Entries {
    /// Each block, and whether it was used since it last came up for eviction.
    blocks: HashMap<Key, (Arc<Vec<u8>>, bool)>,
    queue: VecDeque<Key>,
    bytes: usize,
}

type Key = (u64, ValueId);

impl Default for Cache {
    fn default() -> Self {
        static USERS: AtomicU64 = AtomicU64::new(0);
        static IN_USE: ProcessLocal<Mutex<Weak<Mutex<Entries>>>> = ProcessLocal::new();
        let mut in_use = IN_USE.get(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner);
        let entries = in_use.upgrade().unwrap_or_default();
        *in_use = Arc::downgrade(&entries);
        Self { user: USERS.fetch_add(1, Relaxed), entries }
    }
}

impl Cache {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, id: ValueId) -> Option<Arc<Vec<u8>>> {
        let mut entries = self.entries();
        let (block, used) = entries.blocks.get_mut(&(self.user, id))?;
        *used = true;
        Some(Arc::clone(block))
    }

    /// Keeps `block`. Returns the memory of a block that made room, if there is one, for reuse.
    pub(super) fn insert(&self, id: ValueId, block: Vec<u8>) -> Vec<u8> {
        let (entries, id) = (&mut *self.entries(), (self.user, id));
        if entries.blocks.contains_key(&id) {
            return block;
        }
        entries.bytes += block.capacity() + ENTRY_BYTES;
        entries.blocks.insert(id, (Arc::new(block), false));
        entries.queue.push_back(id);
        let mut spare = None;
        while entries.bytes > CACHE_BYTES
            && let Some(oldest) = entries.queue.pop_front()
            && let Some((block, used)) = entries.blocks.remove(&oldest)
        {
            if used {
                entries.blocks.insert(oldest, (block, false));
                entries.queue.push_back(oldest);
            } else {
                entries.bytes -= block.capacity() + ENTRY_BYTES;
                spare = Arc::into_inner(block);
            }
        }
        spare.unwrap_or_default()
    }
}
