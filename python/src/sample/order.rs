//! The crate's sampler, for `chunkwell._sampler`.

use chunkwell::sample::{Sampler, Shuffle};
use pyo3::prelude::*;

use crate::errors::OrRaise;

/// One rank's share of one epoch.
#[pyclass(frozen, module = "chunkwell._native")]
pub(crate) struct Order(pub(crate) Sampler);

#[derive(FromPyObject)]
#[pyo3(from_item_all, crate = "crate::derives")]
struct Settings {
    length: u64,
    seed: u64,
    epoch: u64,
    position: u64,
    shuffle: bool,
    block_size: Option<u64>,
    window: u64,
    #[pyo3(default)]
    split: Option<String>,
}

#[pymethods]
impl Order {
    #[new]
    fn new(settings: Settings, ranks: (u64, u64), drop_last: bool, pad: bool) -> PyResult<Self> {
        let Settings { length, seed, epoch, position, shuffle, block_size, window, split } =
            settings;
        let shuffle = match (shuffle, block_size) {
            (false, _) => Shuffle::None,
            (true, None) => Shuffle::Full,
            (true, Some(size)) => Shuffle::Blocks { size, window },
        };
        let sampler = Sampler::new(length).seed(seed).epoch(epoch).shuffle(shuffle);
        let sampler = sampler.drop_last(drop_last).pad(pad).resume(position);
        let dealt = block_size.filter(|_| split.as_deref() == Some("blocks"));
        let sampler = dealt.map_or(sampler, |size| sampler.split_blocks(size));
        sampler.shard(ranks.0, ranks.1).map(Self).or_raise()
    }

    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    fn indices(&self, skip: usize, count: u16) -> Vec<u64> {
        self.0.iter().skip(skip).take(count.into()).collect()
    }

    fn position_after(&self, taken: u64) -> u64 {
        self.0.position_after(taken)
    }
}
