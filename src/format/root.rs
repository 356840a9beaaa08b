//! A root describes one commit. Four slots hold roots, and together they say which commit is the newest.

use std::fmt;

use super::features::Features;
use super::{BlobPtr, Commit, DATA_START, MAX_FILE_LEN, NodePtr, PAGE, checksum, read_words};

pub(crate) const ROOT_WORDS: usize = 32;
pub(crate) const ROOT_LEN: usize = ROOT_WORDS * 8;

/// A number can come round again after a crash has undone commits; with its nonce it cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CommitId {
    pub(crate) number: Commit,
    pub(crate) nonce: u64,
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}", self.number.0, self.nonce)
    }
}

/// What a root says of its tags. The first release writes zeros here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TagState {
    /// Changes whenever a tag is added or deleted. Zero says nothing, and stays until one is added.
    pub(crate) version: u64,
    /// The tags of earlier commits were there when the first release wrote the store.
    pub(crate) doubted_below: Commit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Root {
    pub(crate) store_id: u128,
    pub(crate) id: CommitId,
    /// The durable commit that this one builds on; its own id if it is durable itself.
    pub(crate) base: CommitId,
    /// Everything from here on is free.
    pub(crate) end: u64,
    pub(crate) main: NodePtr,
    pub(crate) catalog: NodePtr,
    pub(crate) space_log: BlobPtr,
    /// Written since the base.
    pub(crate) unsynced_bytes: u64,
    pub(crate) free_bytes: u64,
    pub(crate) held_bytes: u64,
    pub(crate) features: Features,
    pub(crate) tags: TagState,
}

impl Root {
    /// The empty commit of a new store.
    pub(crate) fn first(store_id: u128, nonce: u64) -> Self {
        let id = CommitId { number: Commit(0), nonce };
        Self {
            store_id,
            id,
            base: id,
            end: DATA_START,
            main: NodePtr::EMPTY,
            catalog: NodePtr::EMPTY,
            space_log: BlobPtr::NONE,
            unsynced_bytes: 0,
            free_bytes: 0,
            held_bytes: 0,
            features: Features::NONE,
            tags: TagState::default(),
        }
    }

    pub(crate) fn is_deferred(&self) -> bool {
        self.base != self.id
    }

    pub(crate) fn made_durable(self) -> Self {
        Self { base: self.id, unsynced_bytes: 0, ..self }
    }

    /// Whether a writer that ignores tags may have reused the space of this root's tag on `commit`.
    pub(crate) fn doubts(&self, commit: Commit) -> bool {
        !self.features.contains(Features::TAGS) || commit < self.tags.doubted_below
    }

    pub(crate) fn encode(&self) -> [u8; ROOT_LEN] {
        let commits =
            [self.id.number.0, self.id.nonce, self.base.number.0, self.base.nonce, self.end]
                .map(u64::to_le_bytes);
        let totals = [self.unsynced_bytes, self.free_bytes, self.held_bytes].map(u64::to_le_bytes);
        let (Features { read, write }, tags) = (self.features, self.tags);
        let additions = [read, write, tags.version, tags.doubted_below.0].map(u64::to_le_bytes);
        let fields: [&[u8]; 7] = [
            &self.store_id.to_le_bytes(),
            commits.as_flattened(),
            &self.main.encode(),
            &self.catalog.encode(),
            &self.space_log.encode(),
            totals.as_flattened(),
            additions.as_flattened(),
        ];
        let mut bytes = [0; ROOT_LEN];
        let mut at = 8;
        for field in fields {
            bytes[at..at + field.len()].copy_from_slice(field);
            at += field.len();
        }
        let sum = checksum(&bytes[8..]);
        bytes[..8].copy_from_slice(&sum.to_le_bytes());
        bytes
    }

    /// Nothing, if the root is torn or damaged.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let [sum, id_low, id_high, number, nonce, base_number, base_nonce, end] =
            read_words(bytes)?;
        if bytes.len() != ROOT_LEN || sum != checksum(&bytes[8..]) {
            return None;
        }
        let [unsynced_bytes, free_bytes, held_bytes, read, write, version, doubted_below] =
            read_words(&bytes[160..])?;
        let plausible = base_number <= number
            && number < Commit::LIMIT.0
            && (DATA_START..=MAX_FILE_LEN).contains(&end)
            && end.is_multiple_of(PAGE);
        plausible.then_some(Self {
            store_id: u128::from(id_low) | u128::from(id_high) << 64,
            id: CommitId { number: Commit(number), nonce },
            base: CommitId { number: Commit(base_number), nonce: base_nonce },
            end,
            main: NodePtr::decode_root(&bytes[64..])?,
            catalog: NodePtr::decode_root(&bytes[96..])?,
            space_log: BlobPtr::decode(&bytes[128..])?,
            unsynced_bytes,
            free_bytes,
            held_bytes,
            features: Features { read, write },
            tags: TagState { version, doubted_below: Commit(doubted_below) },
        })
    }

    /// The root that differs from these damaged bytes by one bit, if there is one.
    pub(crate) fn repair(bytes: &[u8; ROOT_LEN]) -> Option<Self> {
        (0..ROOT_LEN * 8).find_map(|bit| {
            let mut bytes = *bytes;
            bytes[bit / 8] ^= 1 << (bit % 8);
            Self::decode(&bytes)
        })
    }

    /// Whether these damaged bytes still read as the root of a commit on top of `base`.
    pub(crate) fn seems_deferred_on(bytes: &[u8; ROOT_LEN], base: CommitId) -> bool {
        read_words(bytes).is_some_and(|[_, _, _, _, nonce, _, base_nonce]| {
            base_nonce == base.nonce && nonce != base.nonce
        })
    }
}

/// A and B are copies of the durable root. C and D take turns holding deferred ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    A,
    B,
    C,
    D,
}

impl Slot {
    pub(crate) const ALL: [Self; 4] = [Self::A, Self::B, Self::C, Self::D];

    #[inline]
    pub(crate) fn offset(self) -> u64 {
        (self as u64 + 1) * PAGE
    }

    fn in_header(self, header: &[u8]) -> Option<&[u8]> {
        header.get(self.offset() as usize..)?.get(..ROOT_LEN)
    }
}

/// The valid roots in the four slots at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Slots(pub(crate) [Option<Root>; 4]);

impl Slots {
    /// Those in `header`, which is the start of a file.
    pub(crate) fn in_header(header: &[u8]) -> Self {
        Self(Slot::ALL.map(|slot| Root::decode(slot.in_header(header)?)))
    }

    /// Whether a slot in `header` is neither blank nor valid.
    #[cfg(feature = "remote")]
    pub(crate) fn has_damage(header: &[u8]) -> bool {
        let mut slots = Slot::ALL.into_iter().filter_map(|slot| slot.in_header(header));
        slots.any(|bytes| bytes != [0; ROOT_LEN] && Root::decode(bytes).is_none())
    }

    pub(crate) fn get(&self, slot: Slot) -> Option<&Root> {
        self.0[slot as usize].as_ref()
    }

    /// The newest durable root. While the copies are being repaired, C or D may hold a third.
    ///
    /// Without A and B there is none, since C and D may be left over from long ago.
    pub(crate) fn durable(&self) -> Option<&Root> {
        self.get(Slot::A).or(self.get(Slot::B))?;
        let durable = self.0.iter().rev().flatten().filter(|root| !root.is_deferred());
        durable.max_by_key(|root| root.id.number)
    }

    /// The features that any of the roots has.
    pub(crate) fn features(&self) -> Features {
        self.0.iter().flatten().fold(Features::NONE, |all, root| all.with(root.features))
    }

    pub(crate) fn copies_agree(&self) -> bool {
        self.get(Slot::A) == self.get(Slot::B)
    }

    /// The deferred roots that build on the durable one.
    pub(crate) fn deferred(&self) -> impl Iterator<Item = &Root> {
        let base = self.durable().map(|root| root.id);
        self.0[2..]
            .iter()
            .flatten()
            .filter(move |root| Some(root.base) == base && root.id.number > root.base.number)
    }

    /// The commit that stands, given the deferred ones that have failed verification.
    pub(crate) fn newest(&self, rejected: &[CommitId]) -> Option<&Root> {
        let deferred = self
            .deferred()
            .filter(|root| !rejected.contains(&root.id))
            .max_by_key(|root| root.id.number);
        deferred.or_else(|| self.durable())
    }

    /// The slot for a deferred commit on top of `newest`: the one that does not hold `newest`.
    pub(crate) fn spare(&self, newest: CommitId) -> Slot {
        if self.get(Slot::C).is_some_and(|root| root.id == newest) { Slot::D } else { Slot::C }
    }

    /// A number above that of every root.
    pub(crate) fn next_number(&self) -> Commit {
        self.0.iter().flatten().map(|root| root.id.number).max().unwrap_or_default().next()
    }
}
