//! Finding out that deferred commits are gone, so that nobody loses one in silence.
//!
//! A handle that opens the store sees it in the root slots. A handle that made the commits may look
//! only after another has mended those, so each rollback is also entered in a ring in the header.
//! The ring matters only to handles that are open, so it is never synced.

use std::cmp::Reverse;

use crate::format::Commit;
use crate::format::header::{ROLLBACK_COUNT, ROLLBACKS_KEPT, rollback_entry};
use crate::format::root::{Root, Slot, Slots};
use crate::pager::StoreFile;
use crate::{Error, Result};

/// What a handle keeps of its last deferred commit, until that is durable.
#[derive(Clone, Copy)]
pub(super) struct Receipt {
    pub(super) commit: Commit,
    pub(super) rollbacks_before: u64,
}

impl Receipt {
    pub(super) fn new(file: &StoreFile, commit: Commit) -> Self {
        Self { commit, rollbacks_before: file.header_word(ROLLBACK_COUNT) }
    }

    /// The commit that the store has gone back to, if this one is gone. `standing` is the newest.
    pub(super) fn lost_to(self, file: &StoreFile, standing: Commit) -> Option<Commit> {
        let since = file.header_word(ROLLBACK_COUNT).wrapping_sub(self.rollbacks_before);
        let entry = |n| rollback_entry(self.rollbacks_before.wrapping_add(n));
        let kept = (0..since.min(ROLLBACKS_KEPT)).map(|n| Commit(file.header_word(entry(n))));
        // A ring that has gone round proves nothing.
        let unknown = (since > ROLLBACKS_KEPT).then(|| Commit(self.commit.0.saturating_sub(1)));
        kept.chain(unknown).chain([standing]).min().filter(|&kept| kept < self.commit)
    }
}

/// Tells every open handle that the commits after `kept` are about to go. Only the writer calls it.
pub(super) fn record(file: &StoreFile, kept: Commit) -> Result<()> {
    file.set_rolled_back();
    let count = file.header_word(ROLLBACK_COUNT);
    let write = |word: u64, offset| file.data.write_all_at(&word.to_le_bytes(), offset);
    write(kept.0, rollback_entry(count))
        .and_then(|()| write(count.wrapping_add(1), ROLLBACK_COUNT))
        .map_err(|error| Error::io("write the header", error))
}

/// Whether a slot for deferred roots is damaged, and may have held a commit after `standing`.
pub(super) fn has_lost_a_root(file: &StoreFile, slots: &Slots, standing: &Root) -> bool {
    damaged_slots(slots).any(|slot| {
        let bytes = file.slot_bytes(slot);
        match Root::repair(&bytes) {
            Some(root) => follows(&root, standing),
            // Deferred commits take turns in the slots, so after one the other slot is next.
            None => standing.is_deferred() || Root::seems_deferred_on(&bytes, standing.id),
        }
    })
}

/// The roots of the commits after `standing` that do not count, newest first.
pub(super) fn lost_roots(file: &StoreFile, standing: &Root) -> Vec<Root> {
    let slots = file.slots();
    let repaired = damaged_slots(&slots).filter_map(|slot| Root::repair(&file.slot_bytes(slot)));
    let mut roots: Vec<_> =
        slots.deferred().copied().chain(repaired).filter(|root| follows(root, standing)).collect();
    roots.sort_by_key(|root| Reverse(root.id.number));
    roots
}

fn damaged_slots(slots: &Slots) -> impl Iterator<Item = Slot> {
    [Slot::C, Slot::D].into_iter().filter(|&slot| slots.get(slot).is_none())
}

fn follows(root: &Root, standing: &Root) -> bool {
    root.base == standing.base && root.id.number > standing.id.number
}
