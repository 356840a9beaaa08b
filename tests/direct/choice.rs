//! With default options, what is cached follows the memory and the way in which the store is read.

use std::sync::Arc;

use chunkwell::testing::Budget;
use chunkwell::{Io, Store};

use crate::{Counting, Filled, evict, key};

const LEN: usize = 16_384;
const COUNT: usize = 2000;
const BYTES: u64 = (LEN * COUNT) as u64;

fn open(filled: &Filled, budget: &Arc<Budget>, disk: &Arc<Counting>) -> Store {
    Store::options().budget(budget.clone()).disk(disk.clone()).open(&filled.path).unwrap()
}

/// The percentage of these values' bytes that is read directly.
fn direct_percent(filled: &Filled, store: &Store, disk: &Counting, numbers: &[usize]) -> u64 {
    numbers.chunks(100).for_each(|batch| filled.assert_batch(&store.read().unwrap(), batch));
    disk.take() * 100 / (numbers.len() * LEN) as u64
}

#[test]
fn a_store_that_fits_is_cached_however_many_handles_it_has() {
    let (filled, disk) = (Filled::new([LEN; COUNT]), Counting::new());
    let budget = Budget::new(BYTES / 4 * 5);
    for store in
        [open(&filled, &budget, &disk), open(&filled, &budget, &disk)].iter().cycle().take(3)
    {
        assert_eq!(direct_percent(&filled, store, &disk, &filled.shuffled(0)), 0);
        assert_eq!(store.stats().unwrap().io, Io::Cached);
    }
}

#[test]
fn stores_count_together_for_as_long_as_they_are_open() {
    let ([a, b], disk) = ([0; 2].map(|_| Filled::new([LEN; 100])), Counting::new());
    let budget = Budget::new(LEN as u64 * 150);
    let (a, b) = (open(&a, &budget, &disk), open(&b, &budget, &disk));
    let ways = [&a, &b, &a].map(|store| store.stats().unwrap().io);
    assert_eq!(ways, [Io::Cached, Io::Direct, Io::Direct]);
    assert!(a.stats().unwrap().io_reason.contains("% of each is cached"));
    drop(b);
    assert_eq!(a.stats().unwrap().io, Io::Cached);
}

#[test]
fn epochs_of_a_store_twice_the_memory_keep_a_fixed_share_cached() {
    let (filled, disk) = (Filled::new([LEN; COUNT]), Counting::new());
    let store = open(&filled, &Budget::new(BYTES / 2), &disk);
    let first = direct_percent(&filled, &store, &disk, &filled.shuffled(0));
    assert!((60..=70).contains(&first), "{first}%");
    for epoch in 1..4 {
        let later = direct_percent(&filled, &store, &disk, &filled.shuffled(epoch));
        assert!((45..=70).contains(&later), "{later}% in epoch {epoch}");
    }
    let other = open(&filled, &Budget::new(BYTES / 2), &disk);
    assert_eq!(direct_percent(&filled, &other, &disk, &(0..COUNT / 3).collect::<Vec<_>>()), 0);
}

#[test]
fn a_part_that_is_read_again_and_again_is_cached() {
    let (filled, disk) = (Filled::new([LEN; COUNT]), Counting::new());
    let is_in_a_range = |number: &usize| (1500..1900).contains(number);
    for is_in_part in [is_in_a_range, |number: &usize| number.is_multiple_of(5)] {
        evict(&filled.path);
        let store = open(&filled, &Budget::new(BYTES / 2), &disk);
        let epoch = |epoch| {
            let part: Vec<_> = filled.shuffled(epoch).into_iter().filter(is_in_part).collect();
            direct_percent(&filled, &store, &disk, &part)
        };
        let percents = [0, 1, 2, 3].map(epoch);
        // The history is hashed by the file's inode, and forgets the few values that share a slot.
        assert!(percents[0] > 50 && percents[3] <= 10, "{percents:?}");
    }
}

#[test]
fn one_hot_value_is_cached_and_so_is_what_is_in_memory_anyway() {
    let (filled, disk) = (Filled::new([LEN; COUNT]), Counting::new());
    let store = open(&filled, &Budget::new(BYTES / 2), &disk);
    let snapshot = store.read().unwrap();
    (0..50).for_each(|_| assert!(snapshot.get_into(key(1999), &mut Vec::new()).unwrap()));
    assert!((1..=2 * LEN as u64).contains(&disk.take()));

    std::fs::read(&filled.path).unwrap();
    assert!(direct_percent(&filled, &store, &disk, &filled.shuffled(0)) <= 5);
}
