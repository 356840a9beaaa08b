//! Loom runs the code that threads share under every schedule. `tests/loom` runs these tests.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use loom::sync::atomic::AtomicU64;
use loom::thread;

use super::cached::Cached;
use super::wait::Wait;
use super::writer_lock::WriterLock;
use super::{Options, Store};
use crate::pager::Budget;

#[test]
fn the_writer_lock_admits_one_at_a_time_and_forgets_no_waiter() {
    loom::model(|| {
        let lock = Arc::new(WriterLock::new(0));
        let pass = |wait| {
            let lock = lock.clone();
            thread::spawn(move || lock.take(wait).map(|count| lock.give_back(count + 1)))
        };
        let threads = [pass(Wait::Forever), pass(Wait::Forever), pass(Wait::Until(Instant::now()))];
        let passed = threads.into_iter().filter_map(|thread| thread.join().unwrap()).count();
        assert!(passed >= 2);
        assert_eq!(lock.take(Wait::Forever), Some(passed));
    });
}

#[test]
fn the_cache_never_gives_a_value_older_than_the_call() {
    loom::model(|| {
        let shared = Arc::new((Cached::new(), AtomicU64::new(0)));
        let commit_and_read = move || {
            let (cached, newest) = &*shared;
            let committed = newest.fetch_add(1, SeqCst) + 1;
            let got = cached.get(|&held| held == newest.load(SeqCst), || Ok(newest.load(SeqCst)));
            assert!(got.unwrap() >= committed);
        };
        let other = thread::spawn(commit_and_read.clone());
        commit_and_read();
        other.join().unwrap();
    });
}

/// Runs two threads on a real store that holds version 1, with at most two preemptions.
fn with_a_store(first: fn(&Store), second: fn(&Store), finally: fn(&Store)) {
    // The model's own thread has too small a stack for a store.
    fn spawn(body: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
        thread::Builder::new().stack_size(1 << 16).spawn(body).unwrap()
    }
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(2), 100_000);
    model.check(move || {
        let main = spawn(move || {
            let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
            // The process's own budget would carry a lock from one execution into the next.
            let options = Options { budget: Some(Budget::new(u64::MAX)), ..Options::new() };
            let store = options.create_new(true).open(dir.path().join("loom.cw")).unwrap();
            advance(&store, 2000);
            let clone = store.clone();
            let other = spawn(move || second(&clone));
            first(&store);
            other.join().unwrap();
            finally(&store);
        });
        main.join().unwrap();
    });
}

/// Replaces the one value with the next version.
fn advance(store: &Store, len: usize) {
    let mut txn = store.write().unwrap();
    let version = txn.get_part("key", 0..1).unwrap().map_or(1, |value| value[0] + 1);
    txn.put("key", vec![version; len]).unwrap();
    txn.commit().unwrap();
}

fn version(store: &Store) -> u8 {
    let snapshot = store.read().unwrap();
    let value = snapshot.get("key").unwrap().unwrap();
    // A chance for the writer to run while the value is borrowed.
    store.release();
    assert_eq!(u64::from(value[value.len() - 1]), snapshot.commit_number());
    value[0]
}

#[test]
fn a_reader_is_safe_from_a_writer_that_reuses_space_and_grows_the_map() {
    with_a_store(
        |store| [2000, 2000, 400_000].into_iter().for_each(|len| advance(store, len)),
        |store| assert!((1..=4).contains(&version(store))),
        |store| assert_eq!(version(store), 4),
    );
}

#[test]
fn two_writers_lose_no_update_and_each_reads_its_own() {
    let write_and_read = |store: &Store| {
        advance(store, 2000);
        assert!(version(store) >= 2);
    };
    with_a_store(write_and_read, write_and_read, |store| assert_eq!(version(store), 3));
}
