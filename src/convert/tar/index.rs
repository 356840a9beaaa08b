//! A number for each name that an import has met, in 16 bytes however long the name.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use xxhash_rust::xxh3::xxh3_128;

use crate::{Error, Result};

/// A name is known by 96 bits of its hash. Among a billion, two agree once in 10^11 imports.
#[derive(Default)]
pub(super) struct Index(HashMap<[u32; 3], u32>);

fn hash(name: &[u8]) -> [u32; 3] {
    let hash = xxh3_128(name);
    [0, 32, 64].map(|shift| (hash >> shift) as u32)
}

impl Index {
    pub(super) fn get(&self, name: &[u8]) -> Option<u32> {
        self.0.get(&hash(name)).copied()
    }

    /// The number that `name` has already. If it is new, it gets `number`.
    pub(super) fn add(&mut self, name: &[u8], number: u32) -> Result<Option<u32>> {
        self.0.try_reserve(1).map_err(|error| Error::io("list the members", error.into()))?;
        Ok(match self.0.entry(hash(name)) {
            Entry::Occupied(known) => Some(*known.get()),
            Entry::Vacant(place) => {
                place.insert(number);
                None
            }
        })
    }
}
