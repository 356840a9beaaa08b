//! A handle's recently decoded blocks. They are found by the identity of the committed value, which
//! no other value ever has, so nothing needs invalidating.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::store::ValueId;

pub(super) const CACHE_BYTES: usize = 32 << 20;
/// What an entry costs beside its block.
const ENTRY_BYTES: usize = 160;

#[derive(Default)]
pub(super) struct Cache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// Each block, and whether it was used since it last came up for eviction.
    blocks: HashMap<ValueId, (Arc<Vec<u8>>, bool)>,
    queue: VecDeque<ValueId>,
    bytes: usize,
}

impl Cache {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, id: ValueId) -> Option<Arc<Vec<u8>>> {
        let mut entries = self.entries();
        let (block, used) = entries.blocks.get_mut(&id)?;
        *used = true;
        Some(Arc::clone(block))
    }

    /// Keeps `block`. Returns the memory of a block that made room, if there is one, for reuse.
    pub(super) fn insert(&self, id: ValueId, block: Vec<u8>) -> Vec<u8> {
        let entries = &mut *self.entries();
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
