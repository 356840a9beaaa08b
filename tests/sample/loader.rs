//! The loader's order, memory bound and failures.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use chunkwell::sample::{Buffers, Dataset, Loader, Transform};
use chunkwell::{Error, ErrorKind, Result};
use crossbeam::channel::{bounded, unbounded};

/// Samples of 100 bytes that are their own indices. Each read calls the function first.
struct Numbers<F>(F);

impl<F: Fn(&[u64]) -> Result<()> + Send + Sync + 'static> Dataset for Numbers<F> {
    type Batch = Vec<u64>;

    fn len(&self) -> u64 {
        u64::MAX
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        Ok(100 * indices.len() as u64)
    }

    fn read(&self, indices: &[u64]) -> Result<Vec<u64>> {
        self.0(indices).map(|()| indices.to_vec())
    }
}

fn numbers(
    read: impl Fn(&[u64]) -> Result<()> + Send + Sync + 'static,
) -> impl Dataset<Batch = Vec<u64>> {
    Numbers(read)
}

#[test]
fn batches_keep_their_order_when_a_later_read_finishes_first() {
    let (release, released) = bounded(1);
    let data = numbers(move |indices| {
        match indices[0] {
            0 => released.recv().unwrap(),
            8 => release.send(()).unwrap(),
            _ => {}
        }
        Ok(())
    });
    let batches = Loader::options().batch_size(4).start(data, 0..10).unwrap();
    let batches: Vec<_> = batches.map(Result::unwrap).collect();
    assert_eq!(batches, [vec![0, 1, 2, 3], vec![4, 5, 6, 7], vec![8, 9]]);
}

#[test]
fn a_short_last_batch_can_be_dropped() {
    let options = Loader::options().batch_size(4).drop_last(true);
    assert_eq!(options.start(numbers(|_| Ok(())), 0..10).unwrap().count(), 2);
}

#[test]
fn reading_runs_ahead_up_to_the_memory_bound_and_no_further() {
    for (memory, ahead) in [(350, 3), (1, 1)] {
        let asked = Arc::new(AtomicU64::new(0));
        let (started, starts) = unbounded();
        let data = numbers({
            let asked = Arc::clone(&asked);
            move |indices| {
                started.send(indices[0] - asked.load(SeqCst).min(indices[0])).unwrap();
                Ok(())
            }
        });
        let mut loader = Loader::options().threads(4).memory(memory).start(data, 0..200).unwrap();
        let mut leads: Vec<u64> = starts.iter().take(ahead).collect();
        for index in 0..200 {
            asked.fetch_add(1, SeqCst);
            assert_eq!(loader.next().unwrap().unwrap(), [index]);
        }
        leads.extend(starts.try_iter());
        assert_eq!(leads.into_iter().max(), Some(ahead as u64 - 1));
    }
}

#[test]
fn a_failed_batch_gives_an_error_in_its_place() {
    let data = numbers(|indices| match indices {
        [1] => Err(Error::new(ErrorKind::Corruption, "damaged")),
        _ => Ok(()),
    });
    let loader = Loader::options().start(data, 0..3).unwrap();
    let outcomes: Vec<_> = loader.map(|batch| batch.map_err(|error| error.kind())).collect();
    assert_eq!(outcomes, [Ok(vec![0]), Err(ErrorKind::Corruption), Ok(vec![2])]);
}

#[test]
#[should_panic(expected = "the dataset's own bug")]
fn a_panic_in_the_dataset_reaches_the_consumer() {
    let data =
        numbers(|indices| if indices == [5] { panic!("the dataset's own bug") } else { Ok(()) });
    Loader::options().threads(1).start(data, 0..100).unwrap().for_each(drop);
}

#[test]
fn dropping_an_endless_loader_ends_its_threads() {
    let alive = Arc::new(());
    let held = Arc::clone(&alive);
    let data = numbers(move |_| {
        assert_eq!(Arc::strong_count(&held), 2);
        Ok(())
    });
    let mut loader = Loader::options().start(data, 0..).unwrap();
    assert_eq!(loader.next().unwrap().unwrap(), [0]);
    drop(loader);
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
fn waiting_says_whether_a_batch_is_ready() {
    let (release, released) = bounded(1);
    let data = numbers(move |_| {
        released.recv().unwrap();
        Ok(())
    });
    let mut loader = Loader::options().start(data, 0..1).unwrap();
    assert!(!loader.wait(Duration::from_millis(5)));
    release.send(()).unwrap();
    assert!(loader.wait(Duration::MAX));
    assert_eq!(loader.next().unwrap().unwrap(), [0]);
    assert!(loader.wait(Duration::MAX) && loader.next().is_none());
}

#[test]
fn senseless_options_are_refused() {
    let options = Loader::options;
    for options in [options().batch_size(0), options().threads(0), options().threads(65)] {
        let error = options.start(numbers(|_| Ok(())), 0..1).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
}

/// Calls the function for each sample. A result counts as 1,000 bytes.
struct Each<F>(F);

impl<F: Fn(u64) -> Result<u64> + Send + Sync + 'static> Transform<Vec<u64>> for Each<F> {
    type Sample = u64;
    type Batch = Vec<u64>;

    fn sample(&self, batch: &Vec<u64>, at: usize) -> Result<u64> {
        self.0(batch[at])
    }

    fn sample_bytes(&self, _: &u64) -> u64 {
        1000
    }

    fn collate(&self, samples: Vec<u64>, _: &Buffers) -> Result<Vec<u64>> {
        Ok(samples)
    }
}

#[test]
fn transformed_batches_keep_their_order_on_any_number_of_threads() {
    let uneven = |index: u64| {
        (0..index * 7919 % 5).for_each(|_| std::thread::yield_now());
        Ok(index * 2)
    };
    for (threads, size, memory) in [(1, 7, 1), (3, 1, 5000), (8, 64, 1 << 20), (64, 3, u64::MAX)] {
        let options = Loader::options().threads(threads).batch_size(size).memory(memory);
        let mut loader = options.start_with(numbers(|_| Ok(())), 0..500, Each(uneven)).unwrap();
        let batches: Vec<_> = loader.by_ref().map(Result::unwrap).collect();
        let expected: Vec<_> = (0..500).map(|index| index * 2).collect();
        assert_eq!(batches, expected.chunks(size).collect::<Vec<_>>());
        assert_eq!((loader.stats().batches, loader.stats().samples), (batches.len() as u64, 500));
    }
}

#[test]
fn all_threads_share_one_batch_even_if_no_other_fits() {
    let meeting = Barrier::new(4);
    let meet = Each(move |index| {
        meeting.wait();
        Ok(index)
    });
    let options = Loader::options().threads(4).batch_size(4).memory(1);
    assert_eq!(options.start_with(numbers(|_| Ok(())), 0..12, meet).unwrap().count(), 3);
}

#[test]
fn what_a_transform_makes_counts_against_the_memory_bound() {
    let asked = Arc::new(AtomicU64::new(0));
    let (started, starts) = unbounded();
    let note = Each({
        let asked = Arc::clone(&asked);
        move |index: u64| {
            started.send((index / 2).saturating_sub(asked.load(SeqCst))).unwrap();
            Ok(index)
        }
    });
    let options = Loader::options().batch_size(2).memory(2 * 2200 + 100);
    let mut loader = options.start_with(numbers(|_| Ok(())), 0..200, note).unwrap();
    let mut leads: Vec<u64> = starts.iter().take(4).collect();
    for _ in 0..100 {
        asked.fetch_add(1, SeqCst);
        loader.next().unwrap().unwrap();
    }
    leads.extend(starts.try_iter());
    assert_eq!(leads.into_iter().max(), Some(1));
}

#[test]
fn the_first_sample_that_fails_in_a_transform_is_named() {
    let fail = Each(|index| match index {
        105.. => Err(Error::new(ErrorKind::InvalidInput, "no image")),
        _ => Ok(index),
    });
    let options = Loader::options().threads(4).batch_size(8);
    let mut loader = options.start_with(numbers(|_| Ok(())), (100..108).chain([0]), fail).unwrap();
    let error = loader.next().unwrap().unwrap_err();
    assert_eq!(error.to_string(), "in the transform of sample 105: no image");
    assert_eq!(loader.next().unwrap().unwrap(), [0]);
}

#[test]
#[should_panic(expected = "the transform's own bug")]
fn a_panic_in_a_transform_reaches_the_consumer() {
    let bug = Each(|index| if index == 5 { panic!("the transform's own bug") } else { Ok(index) });
    let options = Loader::options().batch_size(4);
    options.start_with(numbers(|_| Ok(())), 0..100, bug).unwrap().for_each(drop);
}

#[test]
fn a_pool_lends_a_buffer_to_one_owner_at_a_time_and_keeps_within_its_limit() {
    let made = Arc::new(AtomicU64::new(0));
    let count = Arc::clone(&made);
    let buffers = Buffers::with_allocator(250, move |len| {
        count.fetch_add(1, SeqCst);
        Ok(vec![0; len])
    });
    let take = |lens: &[usize]| {
        let mut held: Vec<_> = lens.iter().map(|&len| buffers.take(len).unwrap()).collect();
        held.iter_mut().zip(1..).for_each(|(buffer, mark)| buffer.fill(mark));
        for ((buffer, mark), &len) in held.iter().zip(1..).zip(lens) {
            assert_eq!(**buffer, vec![mark; len]);
        }
        made.swap(0, SeqCst)
    };
    assert_eq!([take(&[100; 3]), take(&[100; 3]), take(&[90, 100])], [3, 1, 0]);
    assert_eq!([take(&[1000, 10]), take(&[1000, 10]), take(&[100])], [2, 0, 1]);
}
