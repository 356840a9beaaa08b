//! Every schedule of growth and of the verified table. `tests/loom` runs these tests.

use std::sync::Arc;

use loom::thread;

use super::generation::Generations;
use super::verified::{Mark, Verified};
use crate::format::{Commit, Extent};
use crate::{Error, ErrorKind};

#[test]
fn each_thread_gets_a_map_that_is_large_enough_and_the_largest_stays() {
    loom::model(|| {
        let generations = Arc::new(Generations::<u64>::new());
        let threads = [10, 30, 90].map(|needed| {
            let generations = generations.clone();
            thread::spawn(move || generations.covering(needed, |_| 2 * needed, Ok).unwrap())
        });
        let held = threads.map(|thread| thread.join().unwrap());
        assert!(*held[0] >= 10 && *held[1] >= 30 && *held[2] >= 90);
        let kept = generations.covering(90, |_| 0, |_| panic!("the largest map was replaced"));
        assert!(Arc::ptr_eq(&kept.unwrap(), &held[2]));
    });
}

#[test]
fn an_old_map_goes_with_its_last_holder_even_when_address_space_is_short() {
    loom::model(|| {
        let generations = Arc::new(Generations::<u64>::new());
        let grow = move |needed| {
            let map = |len| match len {
                ..100 => Ok(len),
                _ => Err(Error::new(ErrorKind::OutOfMemory, "no room")),
            };
            let generation = generations.covering(needed, |_| 2 * needed, map).unwrap();
            generations.release();
            assert!(*generation >= needed);
            Arc::downgrade(&generation)
        };
        let other = thread::spawn({
            let grow = grow.clone();
            move || grow(90)
        });
        let generations = [grow(10), other.join().unwrap()];
        assert!(generations.iter().all(|generation| generation.upgrade().is_none()));
    });
}

#[test]
fn the_verified_table_may_forget_but_never_invents() {
    loom::model(|| {
        let table = Arc::new(Verified::new(1 << 20).unwrap());
        // Versions of one page, which compete for one slot.
        let mark = |sum| Mark::new(Extent { offset: 1 << 16, len: 4096 }, Commit(1), sum);
        let threads = [1, 2].map(|sum| {
            let table = table.clone();
            thread::spawn(move || table.insert(mark(sum)))
        });
        assert!(!table.contains(mark(0)) && !table.contains(mark(3)));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert!(table.contains(mark(1)) || table.contains(mark(2)));
        assert!(!table.contains(mark(0)) && !table.contains(mark(3)));
    });
}
