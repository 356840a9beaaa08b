//! Stores under a limit on open files.

use std::fs::File;

use chunkwell::{Durability, ErrorKind, Store};

use crate::support::{Scene, assert_space_is_reused, increment, number, overwrite, version_in};
use crate::unix::{fork, limit_descriptors};

#[test]
fn a_reader_needs_one_descriptor_and_a_snapshot_none() {
    let scene = Scene::in_memory();
    let store = scene.store();
    overwrite(&store, 1);
    let child = fork(|| {
        limit_descriptors(250);
        let readers: Vec<_> = (0..200).map(|_| scene.store().read().unwrap()).collect();
        let snapshots = (0..300).map(|_| {
            increment(&store, Durability::Deferred);
            store.read().unwrap()
        });
        let snapshots: Vec<_> = snapshots.collect();
        (2..8).for_each(|version| overwrite(&store, version));
        assert!(readers.iter().all(|snapshot| version_in(snapshot) == 1));
        for (count, snapshot) in (1..).zip(&snapshots) {
            assert_eq!(
                (number(snapshot.get("counter").unwrap()), version_in(snapshot)),
                (count, 1)
            );
        }
        assert_eq!(store.stats().unwrap().pinned_commits.len(), 301);
        drop((readers, snapshots));
        assert_space_is_reused(&store);
    });
    child.finish();
}

#[test]
fn a_handle_goes_on_after_running_out_of_descriptors() {
    let scene = Scene::new();
    drop(scene.store());
    let child = fork(|| {
        limit_descriptors(64);
        let use_up = || std::iter::from_fn(|| File::open("/dev/null").ok()).collect::<Vec<_>>();
        let store = Store::open(&scene.path).unwrap();
        let all = use_up();
        assert_eq!(store.read().unwrap_err().kind(), ErrorKind::Io);
        assert_eq!(store.write().unwrap_err().kind(), ErrorKind::Io);
        drop(all);
        let mut txn = store.write().unwrap();
        txn.put("lost", "").unwrap();
        let all = use_up();
        assert_eq!(txn.commit().unwrap_err().kind(), ErrorKind::Io);
        drop(all);
        increment(&store, Durability::Durable);
        assert_eq!(store.check().unwrap().entries, 1);
    });
    child.finish();
}
