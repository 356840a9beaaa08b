//! Which samples a process reads in an epoch, and in what order.
//!
//! An epoch has one global order, which depends on the length, seed, epoch and shuffle alone.
//! Ranks take its positions in turn, so a single number says how far all of them have come.
//! Where whole blocks are dealt to the ranks instead, each has such an order of its own samples.

use std::iter::FusedIterator;
use std::ops::Range;

use super::permutation::{Permutation, derive};
use crate::{Error, ErrorKind, Result};

/// How an epoch is ordered.
///
/// ```
/// use chunkwell::sample::{Sampler, Shuffle};
///
/// assert!(Sampler::new(4).shuffle(Shuffle::None).iter().eq(0..4));
///
/// let runs = Sampler::new(1000).shuffle(Shuffle::Blocks { size: 50, window: 4 });
/// assert_eq!(runs.iter().sum::<u64>(), 999 * 1000 / 2);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shuffle {
    /// Ascending, in every epoch.
    None,
    /// Any sample may come anywhere.
    #[default]
    Full,
    /// Runs of neighbouring samples are drawn at random, and a few runs at a time are mixed, so
    /// that a spinning disk or a network file system serves few regions at once.
    Blocks {
        /// The samples in a run. Zero counts as one.
        size: u64,
        /// The runs that are mixed together. Zero counts as one.
        window: u64,
    },
}

/// One process's share of one epoch.
///
/// The order is computed, not stored, and is the same on every platform and in every release.
///
/// ```
/// use chunkwell::sample::Sampler;
///
/// let epoch = Sampler::new(1_000_000_000).seed(7).epoch(3);
/// let order: Vec<u64> = epoch.iter().take(12).collect();
///
/// // Two ranks stop after four samples each, and one rank goes on from there.
/// let position = epoch.shard(1, 2)?.position_after(4);
/// assert!(epoch.resume(position).iter().take(4).eq(order[8..].iter().copied()));
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Sampler {
    samples: u64,
    seed: u64,
    epoch: u64,
    shuffle: Shuffle,
    rank: u64,
    world_size: u64,
    drop_last: bool,
    pad: bool,
    start: u64,
    /// The size of the blocks that are dealt to the ranks whole.
    dealt: Option<u64>,
}

impl Sampler {
    /// All of `0..samples`, fully shuffled with seed 0, in epoch 0.
    pub fn new(samples: u64) -> Self {
        Self {
            samples,
            seed: 0,
            epoch: 0,
            shuffle: Shuffle::Full,
            rank: 0,
            world_size: 1,
            drop_last: false,
            pad: true,
            start: 0,
            dealt: None,
        }
    }

    /// Sets the seed, which must be the same on every rank.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the epoch. Each has an order of its own. Moving to another one forgets
    /// [`resume`](Self::resume).
    pub fn epoch(self, epoch: u64) -> Self {
        Self { epoch, start: if epoch == self.epoch { self.start } else { 0 }, ..self }
    }

    /// Sets how the epoch is ordered.
    pub fn shuffle(self, shuffle: Shuffle) -> Self {
        Self { shuffle, ..self }
    }

    /// Keeps the share of process `rank` out of `world_size`. All shares are equally long, unless
    /// [`pad`](Self::pad) is off.
    pub fn shard(self, rank: u64, world_size: u64) -> Result<Self> {
        if rank >= world_size {
            let message = format!("rank {rank} must be below the world size, {world_size}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self { rank, world_size, ..self })
    }

    /// Deals whole blocks of `size` neighbouring samples to the ranks, so that each reads only its
    /// own part of the data. The seed says which, and they are the same in every epoch.
    ///
    /// Shares then differ by up to one block. They are evened out as usual, but a rank pads with its
    /// own samples, so there must be a block for each. [`resume`](Self::resume) needs the same
    /// world size. A size of zero counts as one.
    ///
    /// ```
    /// use chunkwell::sample::Sampler;
    ///
    /// let share = Sampler::new(400).split_blocks(100).shard(1, 4)?;
    /// let block = share.iter().next().unwrap() / 100;
    /// assert!(share.epoch(5).iter().all(|sample| sample / 100 == block));
    /// # Ok::<(), chunkwell::Error>(())
    /// ```
    pub fn split_blocks(self, size: u64) -> Self {
        Self { dealt: Some(size.max(1)), ..self }
    }

    /// Evens the shares out by leaving the epoch's last few samples out, instead of repeating
    /// its first few.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// Sets whether the epoch's first few samples are repeated to even the shares out, as they are
    /// unless told. Without that, shares may differ by one and each sample comes exactly once, which
    /// suits evaluation. [`drop_last`](Self::drop_last) takes precedence.
    ///
    /// ```
    /// use chunkwell::sample::Sampler;
    ///
    /// let exact = Sampler::new(5).pad(false);
    /// assert_eq!((exact.shard(0, 2)?.len(), exact.shard(1, 2)?.len()), (3, 2));
    /// # Ok::<(), chunkwell::Error>(())
    /// ```
    pub fn pad(self, pad: bool) -> Self {
        Self { pad, ..self }
    }

    /// Skips the global order up to `position`, which came from
    /// [`position_after`](Self::position_after) at any world size.
    pub fn resume(self, position: u64) -> Self {
        Self { start: position.min(self.samples), ..self }
    }

    /// How far the global order has come once every rank has taken `taken` samples.
    pub fn position_after(&self, taken: u64) -> u64 {
        let Some(size) = self.dealt else {
            return self
                .start
                .saturating_add(taken.saturating_mul(self.world_size))
                .min(self.samples);
        };
        // Here it counts the samples of one rank, until all ranks have ended.
        let last = self.own_samples(size, if self.drop_last { self.world_size - 1 } else { 0 });
        let position = self.start.saturating_add(taken);
        if position >= last { self.samples } else { position }
    }

    /// The samples in a rank's blocks. They are dealt in turn, and a short last one comes last.
    fn own_samples(&self, size: u64, rank: u64) -> u64 {
        let blocks = self.samples / size;
        let (rounds, next) = (blocks / self.world_size, blocks % self.world_size);
        (rounds + u64::from(rank < next)) * size
            + if rank == next { self.samples % size } else { 0 }
    }

    /// The number of samples in this share.
    pub fn len(&self) -> u64 {
        if let Some(size) = self.dealt {
            let like = match (self.drop_last, self.pad && self.own_samples(size, self.rank) > 0) {
                (true, _) => self.world_size - 1,
                (false, true) => 0,
                (false, false) => self.rank,
            };
            return self.own_samples(size, like).saturating_sub(self.start);
        }
        let left = self.samples - self.start;
        let rest = left % self.world_size;
        let has_extra = !self.drop_last && rest > if self.pad { 0 } else { self.rank };
        left / self.world_size + u64::from(has_extra)
    }

    /// Whether this share has no samples.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The samples of this share, in order.
    pub fn iter(&self) -> Indices {
        let (seed, steps) = (derive(self.seed, self.epoch), 0..self.len());
        let Some(size) = self.dealt else {
            let order = Order::new(self.shuffle, self.samples, seed, true);
            return Indices { sampler: *self, order, deal: None, steps };
        };
        let samples = self.own_samples(size, self.rank);
        let order =
            Order::new(self.shuffle, samples, derive(seed, self.rank.wrapping_add(3)), false);
        let deck = Permutation::new(self.samples / size, derive(self.seed, u64::MAX));
        let deck = Some(deck).filter(|_| self.shuffle != Shuffle::None);
        Indices { sampler: *self, order, deal: Some(Deal { size, samples, deck }), steps }
    }
}

impl IntoIterator for Sampler {
    type Item = u64;
    type IntoIter = Indices;

    fn into_iter(self) -> Indices {
        self.iter()
    }
}

impl IntoIterator for &Sampler {
    type Item = u64;
    type IntoIter = Indices;

    fn into_iter(self) -> Indices {
        self.iter()
    }
}

/// The samples of a [`Sampler`]. Skipping with `nth` takes constant time.
#[derive(Clone, Debug)]
pub struct Indices {
    sampler: Sampler,
    order: Order,
    deal: Option<Deal>,
    steps: Range<u64>,
}

/// The blocks that were dealt to one rank.
#[derive(Clone, Debug)]
struct Deal {
    size: u64,
    samples: u64,
    /// The order in which the whole blocks are dealt, unless it is ascending.
    deck: Option<Permutation>,
}

impl Iterator for Indices {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        self.nth(0)
    }

    fn nth(&mut self, n: usize) -> Option<u64> {
        let step = self.steps.nth(n)?;
        let Sampler { samples, rank, world_size, start, .. } = self.sampler;
        if let Some(Deal { size, samples, deck }) = &self.deal {
            let own = self.order.at((start + step) % samples, *samples);
            let turn = own / size * world_size + rank;
            return Some(
                deck.as_ref().and_then(|deck| deck.get(turn)).unwrap_or(turn) * size + own % size,
            );
        }
        let position = add_wrapping_at(start + step * world_size, rank, samples);
        Some(self.order.at(position, samples))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.steps.size_hint()
    }
}

impl ExactSizeIterator for Indices {}

impl FusedIterator for Indices {}

/// The global order of one epoch.
#[derive(Clone, Debug)]
enum Order {
    Ascending,
    Full(Permutation),
    Blocks { blocks: Permutation, size: u64, window_len: u64, window_seed: u64, shift: u64 },
}

impl Order {
    fn new(shuffle: Shuffle, samples: u64, seed: u64, shifts: bool) -> Self {
        match shuffle {
            Shuffle::None => Self::Ascending,
            Shuffle::Full => Self::Full(Permutation::new(samples, seed)),
            Shuffle::Blocks { size, window } => {
                let size = size.max(1);
                Self::Blocks {
                    blocks: Permutation::new(samples / size, derive(seed, 0)),
                    size,
                    window_len: size.saturating_mul(window.max(1)),
                    window_seed: derive(seed, 1),
                    shift: if shifts { derive(seed, 2) } else { 0 },
                }
            }
        }
    }

    fn at(&self, position: u64, samples: u64) -> u64 {
        match self {
            Self::Ascending => position,
            Self::Full(permutation) => permutation.at(position),
            Self::Blocks { blocks, size, window_len, window_seed, shift } => {
                let (window, within) = (position / window_len, position % window_len);
                let first = position - within;
                let len = (samples - first).min(*window_len);
                let slot = first + Permutation::new(len, derive(*window_seed, window)).at(within);
                // A short last block keeps its place. The shift moves it, and every block's
                // edges, to other samples in each epoch.
                let sample =
                    blocks.get(slot / size).map_or(slot, |block| block * size + slot % size);
                add_wrapping_at(sample, *shift, samples)
            }
        }
    }
}

fn add_wrapping_at(a: u64, b: u64, modulus: u64) -> u64 {
    ((u128::from(a) + u128::from(b)) % u128::from(modulus)) as u64
}
