//! Particular histories that recovery must get right.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chunkwell::{Durability, ErrorKind, Store};
use tempfile::TempDir;

use crate::overwrite;
use crate::sim::{Cutter, Dice, Model, PAGE, Promise, SAMPLE, SimDisk, Start, scratch};

fn put(store: &Store, byte: u8, durability: Durability) {
    let mut txn = store.write().unwrap();
    txn.put("key", [byte; 9000]).unwrap();
    txn.commit_with(durability).unwrap();
}

fn get(store: &Store) -> u8 {
    store.read().unwrap().get("key").unwrap().unwrap()[0]
}

/// A store with a durable 1 and, on top of it, a deferred 2.
fn deferred_store() -> (TempDir, PathBuf, Store) {
    let dir = scratch();
    let path = dir.path().join("store.cw");
    let store = Store::create(&path).unwrap();
    put(&store, 1, Durability::Durable);
    put(&store, 2, Durability::Deferred);
    (dir, path, store)
}

fn damage_value(path: &Path, byte: u8) {
    let image = std::fs::read(path).unwrap();
    overwrite(path, image.windows(9000).position(|bytes| bytes == [byte; 9000]).unwrap(), &[0]);
}

#[test]
fn a_cut_during_the_repair_of_an_old_second_copy_keeps_the_acknowledged_commit() {
    let (mut image, holds) = (SAMPLE.image.clone(), Arc::new(SAMPLE.model.clone()));
    image[2 * PAGE..3 * PAGE].copy_from_slice(&SAMPLE.history[3][2 * PAGE..3 * PAGE]);
    let promise = Promise { file_exists: true, states: vec![holds.clone()] };
    let (start, mut cutter) = (Start { image, promise, holds }, Cutter::new(None));
    for seed in 0..20 {
        let trace = cutter.workload(Some(&start), Dice::new(seed)).finish();
        cutter.cut_everywhere(&trace, 0);
    }
    assert!(cutter.tally.with_unequal_roots > 20);
}

#[test]
fn a_new_handle_writes_again_what_a_write_back_dropped_unheard() {
    for seed in 0..20 {
        let dir = scratch();
        let (path, disk) = (dir.path().join("store.cw"), SimDisk::new(None, seed, None));
        let options = Store::options().create(true).disk(disk.clone());
        let first = options.open(&path).unwrap();
        put(&first, 2, Durability::Deferred);
        disk.fail_in_background();
        options.open(&path).unwrap().sync().unwrap();

        let holds =
            Model { main: [(b"key".to_vec(), [2; 9000].into())].into(), ..Model::default() };
        disk.take_trace();
        disk.promise(&Promise { file_exists: true, states: vec![Arc::new(holds)] });
        first.close().unwrap();
        let mut cutter = Cutter::new(None);
        cutter.cut_everywhere(&disk.take_trace(), 0);
        assert!(cutter.tally.cuts > 0);
    }
}

#[test]
fn damage_to_a_deferred_commit_rolls_it_back_and_says_so() {
    let (dir, path, _store) = deferred_store();
    let copy = dir.path().join("copy.cw");
    std::fs::copy(&path, &copy).unwrap();
    damage_value(&copy, 2);
    let store = Store::open(&copy).unwrap();
    assert_eq!(get(&store), 1);
    assert!(store.stats().unwrap().rolled_back && store.check().unwrap().rolled_back);
    put(&store, 3, Durability::Deferred);
    let again = Store::open(&copy).unwrap();
    assert_eq!((get(&again), again.stats().unwrap().rolled_back), (3, false));
}

#[test]
fn a_writer_does_not_roll_back_a_commit_that_is_being_read() {
    let (_dir, path, first) = deferred_store();
    let snapshot = first.read().unwrap();
    damage_value(&path, 2);
    let second = Store::open(&path).unwrap();
    assert_eq!(second.write().unwrap_err().kind(), ErrorKind::Corruption);
    drop(snapshot);
    first.release();
    put(&second, 3, Durability::Durable);
    assert_eq!(get(&first), 3);
}

#[test]
fn a_handle_that_finds_its_deferred_commits_lost_never_calls_them_synced() {
    let (_dir, path, store) = deferred_store();
    damage_value(&path, 2);
    // What another process leaves behind when its sync fails.
    overwrite(&path, 5 * PAGE, &[1]);
    assert_eq!(store.sync().unwrap_err().kind(), ErrorKind::Corruption);
    assert_eq!(store.close().unwrap_err().kind(), ErrorKind::Poisoned);
    let store = Store::open(&path).unwrap();
    assert_eq!(get(&store), 1);
    put(&store, 3, Durability::Durable);
    store.check().unwrap();
}

#[test]
fn rebuilding_a_damaged_space_log_keeps_what_a_reader_holds() {
    let (_dir, path, first) = deferred_store();
    let snapshot = first.read().unwrap();
    put(&first, 3, Durability::Durable);
    let image = std::fs::read(&path).unwrap();
    let log = usize::from_le_bytes(*image[PAGE + 128..].first_chunk().unwrap());
    overwrite(&path, log + 33, &[!image[log + 33]]);
    let second = Store::open(&path).unwrap();
    assert_eq!(second.inspect().unwrap().damage[0].place, "the record of free space");
    (4..20).for_each(|byte| put(&second, byte, Durability::Durable));
    assert_eq!(snapshot.get("key").unwrap(), Some(&[2; 9000][..]));
    second.check().unwrap();
}
