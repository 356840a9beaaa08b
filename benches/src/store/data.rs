//! Records to store, and the means to tell that the right ones came back.

use std::hint::black_box;

#[derive(Clone, Copy)]
pub enum KeyStyle {
    Random,
    Numbered,
    Path,
    Decimal,
    Uuid,
}

impl KeyStyle {
    pub const ALL: [Self; 5] =
        [Self::Random, Self::Numbered, Self::Path, Self::Decimal, Self::Uuid];

    pub fn label(self) -> &'static str {
        match self {
            Self::Random => "random 16 B keys",
            Self::Numbered => "`image-%09d` keys",
            Self::Path => "file paths",
            Self::Decimal => "decimal indices",
            Self::Uuid => "UUID text",
        }
    }

    fn key(self, index: usize) -> Vec<u8> {
        let random = fastrand::Rng::with_seed(index as u64).u128(..);
        match self {
            Self::Random => random.to_le_bytes().to_vec(),
            Self::Numbered => format!("image-{index:09}").into_bytes(),
            Self::Path => {
                let class = 1_440_764 + index / 1300 * 13_577;
                format!(
                    "imagenet/train/n{class:08}/n{class:08}_{}.JPEG",
                    index % 1300 * 37 + random as usize % 37
                )
                .into_bytes()
            }
            Self::Decimal => index.to_string().into_bytes(),
            Self::Uuid => {
                let hex = format!("{random:032x}");
                [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]]
                    .join("-")
                    .into_bytes()
            }
        }
    }
}

/// Values are slices of one pool of noise, so making them costs the contenders nothing.
pub struct Records {
    pub keys: Vec<Vec<u8>>,
    value_len: fn(usize, usize) -> usize,
    typical_len: usize,
    pool: Vec<u8>,
}

impl Records {
    const POOL: usize = 4 << 20;

    pub fn new(style: KeyStyle, count: usize, value_len: usize) -> Self {
        let mut pool = vec![0; Self::POOL + 4 * value_len];
        fastrand::Rng::with_seed(1).fill(&mut pool);
        Self {
            keys: (0..count).map(|index| style.key(index)).collect(),
            value_len: |_, len| len,
            typical_len: value_len,
            pool,
        }
    }

    /// Spreads the lengths over ten octaves, up to four times the given one.
    #[must_use]
    pub fn of_mixed_size(self) -> Self {
        let value_len = |index, len: usize| {
            ((4 * len) as f64 / (fastrand::Rng::with_seed(index as u64).f64() * 10.0).exp2())
                as usize
                + 8
        };
        Self { value_len, ..self }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn value(&self, index: usize) -> &[u8] {
        &self.pool[index.wrapping_mul(1_000_003) % (Self::POOL - 8)..]
            [..(self.value_len)(index, self.typical_len)]
    }

    pub fn pairs(&self, indices: impl Iterator<Item = usize>) -> Vec<(&[u8], &[u8])> {
        indices.map(|index| (&self.keys[index][..], self.value(index))).collect()
    }

    pub fn payload(&self) -> usize {
        (0..self.len()).map(|index| self.value(index).len()).sum()
    }

    pub fn in_key_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.len()).collect();
        order.sort_by_key(|&index| &self.keys[index]);
        order
    }

    /// A read of `count` records, each once unless there are too few.
    pub fn sample(&self, count: usize, seed: u32) -> Query {
        let mut order: Vec<usize> = (0..self.len()).collect();
        fastrand::Rng::with_seed(seed.into()).shuffle(&mut order);
        self.query(order.into_iter().cycle().take(count))
    }

    pub fn query(&self, indices: impl Iterator<Item = usize>) -> Query {
        let mut query = Query::default();
        for index in indices {
            query.bytes.extend(&self.keys[index]);
            query.ends.push(query.bytes.len());
            query.digest = query.digest.wrapping_add(digest(self.value(index)));
            query.payload += self.value(index).len();
        }
        query
    }
}

/// Keys to read, side by side in memory, and what their values must add up to.
#[derive(Default)]
pub struct Query {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    pub digest: u64,
    pub payload: usize,
}

impl Query {
    pub fn keys(&self) -> Vec<&[u8]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.bytes[start..end]).collect()
    }
}

#[inline]
fn digest(value: &[u8]) -> u64 {
    u64::from_le_bytes(*value.first_chunk().unwrap())
        ^ u64::from_le_bytes(*value.last_chunk().unwrap())
        ^ value.len() as u64
}

/// Touches every cache line of a value, and adds it to a digest.
#[inline]
pub fn consume(sum: u64, value: &[u8]) -> u64 {
    black_box(value.iter().step_by(64).fold(0, |all, byte| all ^ byte));
    sum.wrapping_add(digest(value))
}
