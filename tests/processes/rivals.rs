//! Writers that compete for the lock, and locks that are not Chunkwell's.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use chunkwell::{Durability, Error, ErrorKind, Store};

use crate::support::{Scene, increment, number};

/// Adds one to the counter, and holds the lock for a while.
fn increment_slowly(store: &Store) {
    let mut txn = store.write().unwrap();
    let count = number(txn.get("counter").unwrap());
    txn.put("counter", (count + 1).to_le_bytes()).unwrap();
    thread::sleep(Duration::from_millis(2));
    txn.commit_with(Durability::Deferred).unwrap();
}

/// How many commits of `rivals`, which write without a break, typically pass a waiter.
fn overtaken_by(rivals: &[&Store], waiter: &Store) -> u64 {
    let stop = AtomicBool::new(false);
    let overtaken = || {
        thread::sleep(Duration::from_millis(10));
        let before = number(waiter.read()?.get("counter")?);
        let txn = waiter.write_with(Some(Duration::from_secs(20)), || Ok(()))?;
        Ok(number(txn.get("counter")?) - before)
    };
    let counts: chunkwell::Result<Vec<_>> = thread::scope(|scope| {
        for rival in rivals {
            scope.spawn(|| {
                while !stop.load(Relaxed) {
                    increment_slowly(rival);
                }
            });
        }
        let counts = (0..9).map(|_| overtaken()).collect();
        stop.store(true, Relaxed);
        counts
    });
    let mut counts = counts.unwrap();
    counts.sort_unstable();
    counts[6]
}

#[test]
fn a_waiter_gets_its_turn_among_handles_and_among_threads() {
    let scene = Scene::new();
    let [a, b, c, waiter] = [(); 4].map(|()| scene.store());
    for rivals in [&[&a][..], &[&a, &b, &c], &[&waiter], &[&waiter, &waiter, &a]] {
        let overtaken = overtaken_by(rivals, &waiter);
        assert!(overtaken <= 16, "{overtaken} commits of {} rivals went first", rivals.len());
    }
}

#[test]
fn a_check_ends_a_wait_and_may_use_the_store_itself() {
    let scene = Scene::new();
    let (store, other) = (scene.store(), scene.store());
    increment(&store, Durability::Deferred);
    let mut txn = Some(other.write().unwrap());
    let stop = || Err(Error::new(ErrorKind::Interrupted, "stop"));
    let stopped = [
        store.write_with(None, stop).map(drop),
        store.sync_with(stop),
        store.clone().close_with(stop),
    ];
    assert_eq!(stopped.map(|result| result.unwrap_err().kind()), [ErrorKind::Interrupted; 3]);
    let timed_out = store.write_with(Some(Duration::from_millis(60)), || Ok(()));
    assert_eq!(timed_out.unwrap_err().kind(), ErrorKind::Busy);
    let write_meanwhile = || {
        txn = None;
        increment(&store, Durability::Deferred);
        Ok(())
    };
    assert_eq!(number(store.write_with(None, write_meanwhile).unwrap().get("counter").unwrap()), 2);
}

#[test]
fn a_thread_is_refused_a_wait_for_itself_and_its_close_comes_after_the_transaction() {
    let scene = Scene::new();
    let (other, copy) = (scene.store(), scene.dir.path().join("copy.cw"));
    std::fs::copy(&scene.path, &copy).unwrap();
    let store = Store::options().detect_self_waits(true).open(&scene.path).unwrap();
    increment(&other, Durability::Deferred);
    let txn = store.write().unwrap();
    for refused in [store.write().map(drop), other.write().map(drop), other.sync()] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Deadlock);
    }
    assert!(other.try_write().unwrap().is_none());
    increment(&Store::open(copy).unwrap(), Durability::Deferred);
    let elsewhere = || store.write_timeout(Duration::ZERO).unwrap_err().kind();
    assert_eq!(thread::scope(|scope| scope.spawn(elsewhere).join().unwrap()), ErrorKind::Busy);

    other.clone().close().unwrap();
    assert_eq!(store.stats().unwrap().durable_commit, 0);
    thread::spawn(|| drop(txn)).join().unwrap();
    assert_eq!(store.stats().unwrap().durable_commit, 1);
    increment(&store, Durability::Deferred);
}

#[cfg(unix)]
mod unix {
    use chunkwell::{Durability, ErrorKind, Store};

    use super::{Duration, Scene, increment, number, thread};
    use crate::unix::{Signal, fork, try_lock};

    #[test]
    fn a_writer_that_knows_only_the_one_byte_excludes_and_is_excluded() {
        let scene = Scene::new();
        let (store, old_writer) = (scene.store(), || try_lock(&scene.path, 1 << 60, 1));
        let txn = store.write().unwrap();
        assert!(old_writer().is_none());
        drop(txn);
        let held = old_writer().unwrap();
        let waited = store.write_timeout(Duration::from_millis(20));
        assert_eq!(waited.unwrap_err().kind(), ErrorKind::Busy);
        drop(held);
        assert!(try_lock(&scene.path, 0, 0).is_some(), "the waiter left its ticket");
    }

    #[test]
    fn a_stopped_waiter_loses_its_place() {
        let scene = Scene::new();
        let (store, waiting) = (scene.store(), Signal::new());
        let txn = store.write().unwrap();
        let waiter = fork(|| {
            let say_so = || {
                waiting.send();
                Ok(())
            };
            drop(store.write_with(None, say_so));
        });
        waiting.wait();
        thread::sleep(Duration::from_millis(10));
        waiter.stop();
        drop(txn);
        drop(store.write_timeout(Duration::from_secs(20)).unwrap());
    }

    #[test]
    fn a_foreign_lock_gives_an_error_that_names_it() {
        let scene = Scene::new();
        let store = scene.store();
        increment(&store, Durability::Durable);
        let foreign = try_lock(&scene.path, 0, 0).unwrap();
        let errors = thread::scope(|scope| {
            let reading = scope.spawn(|| Store::open(&scene.path).unwrap_err());
            [store.write().unwrap_err(), reading.join().unwrap()]
        });
        for error in errors {
            assert_eq!(error.kind(), ErrorKind::Busy);
            assert!(error.to_string().contains("another program has locked"), "{error}");
        }
        let unlocked = Store::options().without_locks(true).open(&scene.path).unwrap();
        assert_eq!(number(unlocked.read().unwrap().get("counter").unwrap()), 1);
        drop(foreign);
        increment(&store, Durability::Durable);
    }
}
