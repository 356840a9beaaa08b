//! Which source, and which of its samples, each place of a mixture has in each epoch.
//!
//! Checkpoints rely on the order, so every step here is fixed for good.

use std::cmp::Reverse;
use std::hint::select_unpredictable;

use super::permutation::{derive, hash, shuffled};
use crate::{Error, ErrorKind, Result};

/// Places that are dealt together.
pub(super) const LANES: usize = 8;

/// Divides `total` in proportion to `weights`. What rounding leaves goes to the largest remainders.
pub(super) fn apportion(total: u64, weights: &[f64]) -> Result<Vec<u64>> {
    let invalid = |message| Err(Error::new(ErrorKind::InvalidInput, message));
    if let Some(bad) = weights.iter().find(|weight| !(weight.is_finite() && **weight >= 0.0)) {
        return invalid(format!("a weight must be a finite number that is at least 0, not {bad}"));
    }
    let largest = weights.iter().copied().fold(0.0, f64::max);
    if largest == 0.0 {
        return invalid("at least one weight must be above 0".to_owned());
    }
    // From here on in integers, so that the parts add up whatever the total.
    #[expect(clippy::cast_sign_loss, reason = "no weight is negative")]
    let scale = |weight: &f64| (weight / largest * 2f64.powi(53)).ceil() as u128;
    let sum: u128 = weights.iter().map(scale).sum();
    let quotas: Vec<_> = weights.iter().map(|weight| scale(weight) * u128::from(total)).collect();
    let mut counts: Vec<_> = quotas.iter().map(|quota| (quota / sum) as u64).collect();
    let mut by_remainder: Vec<_> = (0..counts.len()).collect();
    by_remainder.sort_by_key(|&part| Reverse(quotas[part] % sum));
    let left = total - counts.iter().sum::<u64>();
    by_remainder[..left as usize].iter().for_each(|&part| counts[part] += 1);
    Ok(counts)
}

/// A binary tree deals the places to the sources. Each source's draws ascend with the places and
/// are spread evenly over them, so any run of places has about the mixture's proportions.
pub(super) struct Mixture {
    sources: Vec<Source>,
    /// First one for each source, which leads to itself, so that all places take as many steps.
    forks: Vec<Fork>,
    root: usize,
    depth: u32,
}

struct Source {
    len: u64,
    /// Its draws in each epoch.
    count: u64,
    seed: u64,
}

/// Cuts its places into as many even strata as its smaller side has draws, and gives that side
/// one random place of each.
struct Fork {
    draws: u64,
    /// The strata for each place, in units of 2^-64.
    rate: u64,
    seed: u64,
    /// The larger side, and the smaller.
    sides: [usize; 2],
}

impl Mixture {
    /// Takes each source's length and count. One that is drawn from is not empty.
    pub(super) fn new(shares: impl Iterator<Item = (u64, u64)>, seed: u64) -> Self {
        let source = |(number, (len, count)): (u64, _)| Source {
            len,
            count,
            seed: derive(seed, 2 * number),
        };
        let sources: Vec<_> = (0_u64..).zip(shares).map(source).collect();
        let drawn: Vec<_> = (0..sources.len()).filter(|&at| sources[at].count > 0).collect();
        let end = |at| Fork { draws: 0, rate: 0, seed: 0, sides: [at, at] };
        let (forks, depth) =
            ((0..sources.len()).map(end).collect(), drawn.len().next_power_of_two().ilog2());
        let mut mixture = Self { sources, forks, root: 0, depth };
        if !drawn.is_empty() {
            mixture.root = mixture.grow(&drawn, seed).1;
        }
        mixture
    }

    /// Makes the tree over some sources. Returns its places and its number.
    fn grow(&mut self, sources: &[usize], seed: u64) -> (u64, usize) {
        if let [only] = *sources {
            return (self.sources[only].count, only);
        }
        let (left, right) = sources.split_at(sources.len() / 2);
        let (left, right) = (self.grow(left, seed), self.grow(right, seed));
        let ((draws, smaller), (others, larger)) = (left.min(right), left.max(right));
        let rate = (u128::from(draws) << 64).div_ceil(u128::from(draws + others)) as u64;
        let seed = derive(seed, 2 * (self.forks.len() - self.sources.len()) as u64 + 1);
        self.forks.push(Fork { draws, rate, seed, sides: [larger, smaller] });
        (draws + others, self.forks.len() - 1)
    }

    pub(super) fn counts(&self) -> impl Iterator<Item = u64> {
        self.sources.iter().map(|source| source.count)
    }

    /// Turns places into the numbers of their sources' draws, and gives those sources. At most [`LANES`] places go
    /// down the tree together, so that the CPU works on several at once.
    #[inline]
    pub(super) fn deal(&self, places: &mut [u64]) -> [usize; LANES] {
        let mut forks = [self.root; LANES];
        for _ in 0..self.depth {
            for (at, place) in forks.iter_mut().zip(&mut *places) {
                (*at, *place) = self.forks[*at].deal(*place);
            }
        }
        forks
    }

    /// The sample that a source gives at a draw, and how often it has been used up by then.
    #[inline]
    pub(super) fn draw(&self, source: usize, draw: u64, epoch: u64) -> (u64, u64) {
        self.sources[source].draw(draw, epoch)
    }
}

impl Fork {
    /// The side that has `place`, and how many of the earlier places it has.
    #[inline]
    #[expect(clippy::needless_bitwise_bool, reason = "a branch here cannot be predicted")]
    fn deal(&self, place: u64) -> (usize, u64) {
        let point = u128::from(place) * u128::from(self.rate);
        let (stratum, start) = ((point >> 64) as u64, point as u64);
        // The place covers `start..start + rate` of its stratum, and the first also what is before.
        let target = hash(self.seed ^ stratum);
        let is_past = (start > target) & (start >= self.rate);
        // Rounding the rate up can leave places after the last stratum.
        let is_drawn =
            !is_past & (target.saturating_sub(start) < self.rate) & (stratum < self.draws);
        let drawn = (stratum + u64::from(is_past)).min(self.draws);
        (self.sides[usize::from(is_drawn)], select_unpredictable(is_drawn, drawn, place - drawn))
    }
}

impl Source {
    /// The epochs go round and round one shuffled order. From the second pass on, the part of a pass
    /// that lies in one epoch is shuffled again. So a sample never repeats before all the others
    /// have come, whether one counts from the start of an epoch or from the first.
    #[inline]
    fn draw(&self, draw: u64, epoch: u64) -> (u64, u64) {
        let position = u128::from(epoch) * u128::from(self.count) + u128::from(draw);
        let wide = |_| (position / u128::from(self.len)) as u64;
        let pass = u64::try_from(position).map_or_else(wide, |position| position / self.len);
        let mut at = (position as u64).wrapping_sub(pass.wrapping_mul(self.len));
        if pass > 0 {
            let (before, after) = (at.min(draw), (self.len - at).min(self.count - draw));
            at = at - before + shuffled(before + after, derive(self.seed, pass), before);
        }
        (shuffled(self.len, self.seed, at), pass)
    }
}
