//! The loader's order, memory bound and failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use chunkwell::sample::{Dataset, Loader};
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
