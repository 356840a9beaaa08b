//! Handles, snapshots and transactions that cross `fork`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chunkwell::{Durability, ErrorKind, Store};

use crate::support::{
    Job, Scene, Worker, assert_space_is_reused, increment, number, overwrite, pause, say,
    version_in,
};
use crate::unix::{Signal, fork};

/// Runs `body` while some threads read, one writes and others wait to write.
fn while_busy<T>(store: &Store, body: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let stop = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        for writes in [true, true, true, false, false] {
            scope.spawn(move || {
                while !stop.load(Relaxed) {
                    if writes {
                        increment(store, Durability::Deferred);
                    } else {
                        version_in(&store.read().unwrap());
                        std::thread::yield_now();
                    }
                }
            });
        }
        let _stop = Stop(stop);
        body()
    })
}

#[test]
fn a_child_keeps_its_snapshot_when_the_parent_ends_its_own_and_overwrites_everything() {
    let scene = Scene::new();
    let (store, overwritten) = (scene.store(), Signal::new());
    let children = [0, 1, 2, 3, 4, 5].map(|version| {
        overwrite(&store, version);
        let (snapshot, overwritten) = (store.read().unwrap(), &overwritten);
        let handle = store.clone();
        while_busy(&store, || {
            fork(move || {
                overwritten.wait();
                assert_eq!(version_in(&snapshot), version);
                assert_eq!(version_in(&handle.read().unwrap()), 19);
                handle.close().unwrap();
            })
        })
    });
    (6..20).for_each(|version| overwrite(&store, version));
    let own = store.read().unwrap();
    (0..children.len()).for_each(|_| overwritten.send());
    children.into_iter().for_each(crate::unix::Fork::finish);
    (20..25).for_each(|version| overwrite(&store, version));
    assert_eq!(version_in(&own), 19);
    drop(own);
    assert_space_is_reused(&store);
}

#[test]
fn a_child_forked_among_waiting_threads_can_run_waiting_threads_of_its_own() {
    let scene = Scene::new();
    let store = scene.store();
    overwrite(&store, 1);
    while_busy(&store, || {
        for round in 0..60 {
            let path = scene.dir.path().join(round.to_string());
            let child = fork(|| {
                let own = Store::create(path).unwrap();
                std::thread::scope(|scope| {
                    for _ in 0..8 {
                        scope.spawn(|| (0..20).for_each(|_| increment(&own, Durability::Deferred)));
                    }
                });
                assert_eq!(number(own.read().unwrap().get("counter").unwrap()), 160);
                assert_eq!(version_in(&store.read().unwrap()), 1);
            });
            child.finish();
        }
    });
}

#[test]
fn a_child_can_neither_use_nor_end_its_parents_transaction() {
    let scene = Scene::new();
    let store = scene.store();
    increment(&store, Durability::Deferred);
    let mut txn = Some(store.write().unwrap());
    txn.as_mut().unwrap().put("parent", vec![1; 1 << 20]).unwrap();
    let before = std::fs::read(&scene.path).unwrap();
    let child = fork(|| {
        let mut txn = txn.take().unwrap();
        assert_eq!(txn.put("child", "").unwrap_err().kind(), ErrorKind::Forked);
        assert_eq!(txn.get("parent").unwrap_err().kind(), ErrorKind::Forked);
        assert_eq!(txn.commit().unwrap_err().kind(), ErrorKind::Forked);
        assert!(store.try_write().unwrap().is_none());
        store.clone().close().unwrap();
    });
    child.finish();
    assert!(std::fs::read(&scene.path).unwrap() == before, "the child changed the file");
    assert!(scene.store().try_write().unwrap().is_none(), "the child released the lock");
    txn.unwrap().commit().unwrap();
    assert_eq!(store.check().unwrap().entries, 2);
}

#[test]
fn children_and_grandchildren_write_through_an_inherited_handle() {
    let scene = Scene::new();
    let store = scene.store();
    let count = || (0..50).for_each(|_| increment(&store, Durability::Deferred));
    count();
    let children = [(); 3].map(|()| {
        fork(|| {
            count();
            let grandchild = fork(count);
            count();
            grandchild.finish();
        })
    });
    count();
    children.into_iter().for_each(crate::unix::Fork::finish);
    assert_eq!(number(store.read().unwrap().get("counter").unwrap()), 11 * 50);
    store.check().unwrap();
}

#[test]
fn closing_syncs_for_descendants_and_for_nobody_else() {
    let scene = Scene::new();
    let (store, other) = (scene.store(), scene.store());
    let is_synced = || other.stats().map(|stats| stats.durable_commit == stats.commit).unwrap();
    let commit_in_a_child = || fork(|| increment(&store, Durability::Deferred)).finish();
    let close_in_a_child = || fork(|| store.clone().close().unwrap()).finish();
    commit_in_a_child();
    close_in_a_child();
    assert!(!is_synced(), "a sibling synced");
    store.clone().close().unwrap();
    assert!(is_synced());

    increment(&other, Durability::Deferred);
    store.clone().close().unwrap();
    assert!(!is_synced(), "another handle's commit was synced");
    let child = fork(|| {
        commit_in_a_child();
        store.clone().close().unwrap();
    });
    child.finish();
    assert!(is_synced());
}

#[test]
fn closing_fails_if_a_childs_commit_was_rolled_back() {
    let scene = Scene::new();
    let store = scene.store();
    let child = fork(|| {
        let mut txn = store.write().unwrap();
        txn.put("key", [0xab; 3000]).unwrap();
        txn.commit_with(Durability::Deferred).unwrap();
    });
    child.finish();
    let image = std::fs::read(&scene.path).unwrap();
    let at = image.windows(3000).position(|bytes| bytes == [0xab; 3000]).unwrap();
    let file = std::fs::File::options().write(true).open(&scene.path).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, &[0], at as u64).unwrap();
    increment(&scene.store(), Durability::Durable);
    assert_eq!(store.close().unwrap_err().kind(), ErrorKind::Corruption);
}

#[test]
fn an_idle_child_does_not_keep_its_killed_parents_lock() {
    let this = an_idle_child_does_not_keep_its_killed_parents_lock;
    if let Some(job) = Job::given() {
        let _txn = job.store().write().unwrap();
        let _idle = fork(|| {
            say("forked");
            pause();
            say("still here");
        });
        return Signal::new().wait();
    }
    let scene = Scene::new();
    let store = scene.store();
    let mut writer = Worker::spawn(this, "writer", &scene.path);
    writer.expect("forked");
    assert!(store.try_write().unwrap().is_none());
    writer.kill();
    assert!(store.try_write().unwrap().is_some());
    writer.resume();
    writer.expect("still here");
}

#[test]
fn a_thousand_reading_processes_meet_no_limit_and_need_no_clean_up() {
    let scene = Scene::new();
    let (store, ready, never) = (scene.store(), Signal::new(), Signal::new());
    let mut readers = Vec::new();
    for version in 0..10 {
        overwrite(&store, version);
        readers.extend((0..100).map(|_| {
            fork(|| {
                let snapshot = scene.store().read().unwrap();
                assert_eq!(snapshot.get([1]).unwrap().unwrap()[0], version);
                ready.send();
                never.wait();
            })
        }));
        (0..100).for_each(|_| ready.wait());
    }
    overwrite(&store, 10);
    assert_eq!(store.stats().unwrap().pinned_commits, (1..=10).collect::<Vec<_>>());
    drop(readers);
    assert_space_is_reused(&store);
}
