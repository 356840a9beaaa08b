//! A seeded permutation that is computed, not stored.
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

/// A seed for the purpose numbered `stream`, unrelated to that of any nearby seed or stream.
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
    use super::Permutation;

    #[test]
    fn the_order_never_changes_and_ends_at_its_length() {
        let order = Permutation::new(10, 0);
        assert!((0..).map_while(|position| order.get(position)).eq([0, 6, 2, 1, 8, 3, 9, 5, 4, 7]));
    }
}
