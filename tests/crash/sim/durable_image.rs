//! What is sure to be on the disk, and what may or may not be.
//!
//! Nothing orders the changes since the last sync. Each sector may hold any version written since,
//! a mix of two, or noise; a hole may be punched in whole, in part or not at all; the
//! file may have any length that it has had; its name may be missing.

use std::ops::Range;
use std::sync::Arc;

use super::{Dice, PAGE};

const SECTOR: usize = 512;

#[derive(Clone)]
pub(crate) enum Change {
    /// Whole pages, as the page cache writes them however few bytes have changed.
    Write {
        offset: usize,
        pages: Arc<[u8]>,
    },
    Resize(usize),
    /// Whole pages that have lost their blocks, and read as zeros.
    Punch(Range<usize>),
    Sync,
    /// The dirty pages count as clean, though the seed decides what became of them.
    DropDirtyPages {
        seed: u64,
    },
    Link,
    SyncName,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Name {
    #[default]
    Missing,
    Unsynced,
    Synced,
}

#[derive(Clone, Default)]
pub(crate) struct DurableImage {
    bytes: Vec<u8>,
    /// The length as of the last sync. Pages that a failed sync wrote may lie beyond it.
    len: usize,
    name: Name,
    /// Writes, holes and changes of length.
    unsynced: Vec<Change>,
}

impl DurableImage {
    pub(crate) fn holding(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec(), len: bytes.len(), name: Name::Synced, unsynced: Vec::new() }
    }

    pub(crate) fn apply(&mut self, change: &Change) {
        match change {
            Change::Write { .. } | Change::Resize(_) | Change::Punch(_) => {
                self.unsynced.push(change.clone());
            }
            Change::Sync => {
                for change in self.unsynced.drain(..) {
                    if let Change::Write { offset, pages } = &change {
                        place(&mut self.bytes, *offset, pages.len()).copy_from_slice(pages);
                    } else if let Change::Resize(len) = change {
                        self.bytes.resize(len, 0);
                        self.len = len;
                    } else if let Change::Punch(hole) = change {
                        zero(&mut self.bytes, hole);
                    }
                }
            }
            Change::DropDirtyPages { seed } => {
                let mut bytes = std::mem::take(&mut self.bytes);
                self.write_some(&mut bytes, &mut Dice::new(*seed));
                self.bytes = bytes;
                // The length is the journal's business, which still owes it to the next sync.
                let len = self.lengths().last();
                self.unsynced = len.map(Change::Resize).into_iter().collect();
            }
            Change::Link => self.name = Name::Unsynced,
            Change::SyncName if self.name == Name::Unsynced => self.name = Name::Synced,
            Change::SyncName => {}
        }
    }

    /// Every length since the last sync, oldest first.
    fn lengths(&self) -> impl Iterator<Item = usize> {
        let later = self.unsynced.iter().filter_map(|change| match change {
            Change::Resize(len) => Some(*len),
            _ => None,
        });
        [self.len].into_iter().chain(later)
    }

    /// What the page would hold if the cache let go of it. Nothing, if it is dirty and cannot go.
    pub(crate) fn clean_page(&self, start: usize) -> Option<Vec<u8>> {
        let is_dirty = self.unsynced.iter().any(|change| match change {
            Change::Write { offset, pages } => (*offset..offset + pages.len()).contains(&start),
            Change::Punch(hole) => hole.contains(&start),
            _ => false,
        });
        let stored = self.bytes.get(start..start + PAGE);
        (!is_dirty).then(|| stored.map_or_else(|| vec![0; PAGE], <[u8]>::to_vec))
    }

    /// Fills `image` with a file that a power cut could leave. Returns false if it leaves none.
    pub(crate) fn cut(&self, image: &mut Vec<u8>, dice: &mut Dice) -> bool {
        if self.name == Name::Missing || (self.name == Name::Unsynced && dice.one_in(2)) {
            return false;
        }
        image.clone_from(&self.bytes);
        self.write_some(image, dice);
        let lengths: Vec<usize> = self.lengths().collect();
        let len = if dice.one_in(3) { dice.pick(&lengths) } else { lengths[lengths.len() - 1] };
        image.resize(len, 0);
        true
    }

    /// Fills `image` with the file as of the last sync, less every hole and cut made since. Returns
    /// false if it may have no name.
    pub(crate) fn with_only_losses(&self, image: &mut Vec<u8>) -> bool {
        image.clone_from(&self.bytes);
        image.resize(self.lengths().min().unwrap(), 0);
        for change in &self.unsynced {
            if let Change::Punch(hole) = change {
                zero(image, hole.clone());
            }
        }
        self.name == Name::Synced
    }

    fn write_some(&self, image: &mut Vec<u8>, dice: &mut Dice) {
        // Light losses matter most: they leave a root that is nearly right.
        let losses_in_16 = dice.pick(&[0, 0, 1, 4, 8, 16]);
        let victim = dice.below(self.unsynced.len() + 1);
        for (index, change) in self.unsynced.iter().enumerate() {
            let is_hit = index == victim || dice.below(16) < losses_in_16;
            match change {
                Change::Write { offset, pages } => {
                    let target = place(image, *offset, pages.len());
                    if !is_hit {
                        target.copy_from_slice(pages);
                    } else if !dice.one_in(3) {
                        tear(target, pages, dice);
                    }
                }
                Change::Resize(len) if !is_hit => image.truncate(*len),
                Change::Punch(hole) => {
                    for page in hole.clone().step_by(PAGE).filter(|_| !is_hit || dice.one_in(2)) {
                        zero(image, page..page + PAGE);
                    }
                }
                _ => {}
            }
        }
    }
}

fn place(image: &mut Vec<u8>, offset: usize, len: usize) -> &mut [u8] {
    image.resize(image.len().max(offset + len), 0);
    &mut image[offset..offset + len]
}

fn zero(image: &mut [u8], hole: Range<usize>) {
    let len = image.len();
    image[hole.start.min(len)..hole.end.min(len)].fill(0);
}

fn tear(target: &mut [u8], pages: &[u8], dice: &mut Dice) {
    let only = dice.one_in(3).then(|| dice.below(pages.len().div_ceil(SECTOR)));
    for (index, (old, new)) in target.chunks_mut(SECTOR).zip(pages.chunks(SECTOR)).enumerate() {
        let edge = dice.word() as usize % new.len();
        match if only.is_some_and(|only| only != index) { 0 } else { dice.word() % 5 } {
            0 => old.copy_from_slice(new),
            1 => old[..edge].copy_from_slice(&new[..edge]),
            2 => old[edge..].copy_from_slice(&new[edge..]),
            3 => dice.fill(old),
            _ => {}
        }
    }
}
