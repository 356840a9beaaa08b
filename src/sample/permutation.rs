//! Seeded permutations that are computed, not stored.
//!
//! Checkpoints rely on the order, so every constant and step here is fixed for good.

const ROUNDS: usize = 8;

/// Narrower halves would leave too few round functions for short lengths to be shuffled evenly.
const MIN_BITS: u32 = 8;

/// 2^64 divided by the golden ratio: the step of the `SplitMix64` generator.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// A pseudorandom order of `0..len` that takes constant time and memory to make and to index.
///
/// A length and a seed give the same order on every platform and in every release. It is not
/// meant to keep secrets.
#[derive(Clone, Debug)]
pub(super) struct Permutation {
    len: u64,
    bits: u32,
    keys: [u64; ROUNDS],
}

impl Permutation {
    /// The order of `0..len` for `seed`.
    pub(super) fn new(len: u64, seed: u64) -> Self {
        let bits = (u64::BITS - len.saturating_sub(1).leading_zeros()).max(MIN_BITS);
        Self { len, bits, keys: std::array::from_fn(|round| derive(seed, round as u64)) }
    }

    /// The number at `position`, or `None` past the end.
    pub(super) fn get(&self, position: u64) -> Option<u64> {
        (position < self.len).then(|| self.at(position))
    }

    /// Follows the cycle of `position`, which is below the length, until it is below it again.
    pub(super) fn at(&self, position: u64) -> u64 {
        let mut number = self.scramble(position);
        while number >= self.len {
            number = self.scramble(number);
        }
        number
    }

    /// A Feistel network: a bijection on numbers of `bits` bits, whatever the round function.
    fn scramble(&self, number: u64) -> u64 {
        let low_bits = self.bits / 2;
        let low_mask = (1 << low_bits) - 1;
        let high_mask = (1 << (self.bits - low_bits)) - 1;
        let (mut high, mut low) = (number >> low_bits, number & low_mask);
        for keys in self.keys.chunks_exact(2) {
            high ^= mix(low ^ keys[0]) & high_mask;
            low ^= mix(high ^ keys[1]) & low_mask;
        }
        high << low_bits | low
    }
}

/// The number at `position`, which is below `len`, in the order of `0..len` for a derived seed.
///
/// This serves where each sample of a batch has an order of its own, as the sources of a mixture
/// do. It makes no keys, and its Feistel network adds to the high part modulo any number, so it
/// seldom overshoots the length: it takes a fifth of the time of a new [`Permutation`].
#[inline]
pub(super) fn shuffled(len: u64, seed: u64, position: u64) -> u64 {
    let low_bits = (u64::BITS - (len - 1).leading_zeros()) / 2;
    let (low_mask, high_len) = ((1 << low_bits) - 1, ((len - 1) >> low_bits) + 1);
    let (mut high, mut low) = (position >> low_bits, position & low_mask);
    loop {
        let mut key = seed;
        // Short parts give few round functions, and more rounds make up for that.
        for _ in 0..if low_bits < 4 { 8 } else { 3 } {
            key = key.wrapping_add(STEP);
            high += ((u128::from(hash(low ^ key)) * u128::from(high_len)) >> 64) as u64;
            high = high.min(high.wrapping_sub(high_len));
            key = key.wrapping_add(STEP);
            low ^= (hash(high ^ key) >> 32) & low_mask;
        }
        let number = high << low_bits | low;
        if number < len {
            return number;
        }
    }
}

/// One multiplication of two words that both depend on `x`, with the product's halves folded.
#[inline]
pub(super) fn hash(x: u64) -> u64 {
    let product = u128::from(x) * u128::from(x.rotate_left(32) ^ STEP);
    product as u64 ^ (product >> 64) as u64
}

/// A seed for the purpose numbered `stream`, unrelated to that of any nearby seed or stream.
#[inline]
pub(super) fn derive(seed: u64, stream: u64) -> u64 {
    mix(mix(seed).wrapping_add(stream.wrapping_add(1).wrapping_mul(STEP)))
}

/// The output function of `SplitMix64`.
fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

#[cfg(test)]
mod tests {
    use super::{Permutation, derive, shuffled};

    #[test]
    fn the_order_never_changes_and_ends_at_its_length() {
        let order = Permutation::new(10, 0);
        assert!((0..).map_while(|position| order.get(position)).eq([0, 6, 2, 1, 8, 3, 9, 5, 4, 7]));
    }

    #[test]
    fn a_shuffle_has_every_number_once() {
        for len in (1..70).chain([255, 256, 257, 1000, 4097]) {
            let mut order: Vec<_> = (0..len).map(|at| shuffled(len, derive(len, 0), at)).collect();
            order.sort_unstable();
            assert!(order.into_iter().eq(0..len), "length {len}");
        }
        let len = i64::MAX as u64;
        assert!(shuffled(len, derive(0, 0), len - 1) < len);
    }

    #[test]
    #[expect(clippy::cast_precision_loss, reason = "the counts are small")]
    fn neighbours_land_anywhere_in_a_shuffle() {
        for len in [2, 3, 5, 12, 130, 100_000] {
            // The pairs of tenths, or of smaller parts, in which two neighbours land.
            let parts = len.min(10);
            let mut counts = vec![0.0; (parts * parts) as usize];
            let part_len =
                |part: u64| ((part + 1) * len).div_ceil(parts) - (part * len).div_ceil(parts);
            for seed in (0..20_000).map(|seed| derive(seed, 0)) {
                let [a, b] = [0, 1].map(|at| shuffled(len, seed, at) * parts / len);
                counts[(a * parts + b) as usize] += 1.0;
            }
            for (cell, count) in (0..).zip(counts) {
                let (a, b) = (cell / parts, cell % parts);
                let pairs = part_len(a) * (part_len(b) - u64::from(a == b));
                let expected = 20_000.0 * pairs as f64 / (len * (len - 1)) as f64;
                assert!((count - expected).abs() <= 5.0 * expected.sqrt(), "{len}: {a}, {b}");
            }
        }
    }
}
