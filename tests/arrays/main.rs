//! Tests of the array layer, through the public API.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]
#![expect(clippy::single_range_in_vec_init, reason = "a list of one range selects along one axis")]

mod append;
mod attributes;
mod cost;
mod damage;
mod deleting;
mod diff;
mod growth;
mod hierarchy;
mod interrupts;
mod model;
mod packed;
mod packed_model;
mod reading;
mod records;
mod refusals;
mod sharing;
mod values;

use chunkwell::array::{Array, ArrayMut, ArrayRef, ArraySpec, Codec};
use chunkwell::{Durability, ErrorKind, Result, Store};
use tempfile::TempDir;

/// Every codec of this build.
const CODECS: &[Codec] = &[
    Codec::None,
    Codec::Lz4,
    #[cfg(feature = "zstd")]
    Codec::Zstd(1),
];

/// A store in a folder of its own. Most tests keep one array in it, called `x`.
struct Fixture {
    store: Store,
    dir: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let options = Store::options().create(true).durability(Durability::Deferred);
        Self { store: options.open(dir.path().join("arrays.cw")).unwrap(), dir }
    }

    /// A store with the array `x`, which `fill` writes to.
    fn with(spec: ArraySpec, fill: impl FnOnce(&mut ArrayMut<'_>) -> Result<()>) -> Self {
        let fixture = Self::new();
        let mut txn = fixture.store.write().unwrap();
        fill(&mut txn.create_array("x", spec).unwrap()).unwrap();
        txn.commit().unwrap();
        fixture
    }

    fn change(&self, change: impl FnOnce(&mut ArrayMut<'_>) -> Result<()>) {
        let mut txn = self.store.write().unwrap();
        change(&mut txn.array("x").unwrap()).unwrap();
        txn.commit().unwrap();
    }

    /// Runs transactions, each of which commits or not, on `x` and on a model of it. `apply` is also
    /// given both as they were last committed.
    fn replay<M: Clone, S>(
        &self,
        mut committed: M,
        transactions: &[(Vec<S>, bool)],
        apply: impl Fn(&S, &mut ArrayMut<'_>, &mut M, (&Array, &M)),
        assert_same: fn(&ArrayRef<'_>, &M),
    ) {
        for (steps, commits) in transactions {
            let (before, mut model) = (self.x(), committed.clone());
            let mut txn = self.store.write().unwrap();
            for step in steps {
                apply(step, &mut txn.array("x").unwrap(), &mut model, (&before, &committed));
            }
            assert_same(&txn.read_array("x").unwrap(), &model);
            if *commits {
                txn.commit().unwrap();
                assert_same(&before.as_array_ref(), &committed);
                committed = model;
            }
            assert_same(&self.x().as_array_ref(), &committed);
        }
        self.store.check().unwrap();
    }

    fn x(&self) -> Array {
        self.store.read().unwrap().array("x").unwrap()
    }
}

fn kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

fn counting(count: u32) -> Vec<u32> {
    (1..=count).collect()
}

/// Bytes that no codec can shrink.
fn noise(len: usize, seed: u64) -> Vec<u8> {
    let word = |index: u64| xxhash_rust::xxh3::xxh3_64_with_seed(&index.to_le_bytes(), seed);
    (0..).flat_map(|index| word(index).to_le_bytes()).take(len).collect()
}
