//! Deleting works on a full disk, and makes room.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use chunkwell::testing::{Disk, RealDisk};
use chunkwell::{Durability, ErrorKind, Result, Store};

use crate::support::key;

/// A disk on which a file cannot grow beyond so many bytes.
struct Room(u64);

impl Disk for Room {
    fn extend(&self, file: &File, from: u64, to: u64) -> io::Result<()> {
        if to > self.0 {
            Err(io::ErrorKind::StorageFull.into())
        } else {
            RealDisk.extend(file, from, to)
        }
    }
}

fn open(path: &Path, room: u64, durability: Durability) -> Store {
    let options = Store::options().create(true).durability(durability);
    options.disk(Arc::new(Room(room))).open(path).unwrap()
}

fn put(store: &Store, keys: std::ops::Range<u64>) -> Result<()> {
    let mut txn = store.write()?;
    keys.into_iter().try_for_each(|number| txn.put(key(number), [7; 4096]))?;
    txn.commit()
}

fn delete(store: &Store, keys: std::ops::Range<u64>) {
    let mut txn = store.write().unwrap();
    assert_eq!(txn.delete_range(key(keys.start)..key(keys.end)).unwrap(), keys.end - keys.start);
    txn.commit().unwrap();
}

#[test]
fn a_store_that_has_filled_the_disk_can_be_emptied_and_filled_again() {
    for (room, durability) in [(300 << 10, Durability::Durable), (2 << 20, Durability::Deferred)] {
        let dir = tempfile::tempdir().unwrap();
        let store = open(&dir.path().join("data.cw"), room, durability);
        let fill = |from: u64| {
            (from..from + room).find(|&number| put(&store, number..number + 1).is_err())
        };
        let count = fill(0).unwrap();
        assert_eq!(put(&store, count..count + 20).unwrap_err().kind(), ErrorKind::DiskFull);
        assert!(count * 4096 > room / 2, "only {count} values fitted");
        (0..count).for_each(|number| delete(&store, number..number + 1));
        assert!(fill(count).unwrap() > count + count * 3 / 4);
        store.check().unwrap();
    }
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn a_closed_store_keeps_a_small_reserve_for_a_disk_that_others_fill() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("data.cw");
    let store = Store::create(&path).unwrap();
    put(&store, 0..2300).unwrap();
    store.close().unwrap();

    let store = open(&path, 0, Durability::Durable);
    assert!(store.stats().unwrap().free_bytes <= 128 << 10);
    assert_eq!(put(&store, 5000..5010).unwrap_err().kind(), ErrorKind::DiskFull);
    delete(&store, 100..1000);
    put(&store, 5000..5500).unwrap();
    store.check().unwrap();
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn deleting_what_a_tag_holds_leaves_room_to_delete_the_tag() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("data.cw");
    let store = Store::create(&path).unwrap();
    put(&store, 0..2300).unwrap();
    store.tag("all", "").unwrap();
    store.close().unwrap();

    // Each of these copies another leaf, and the tag keeps the old one.
    let store = open(&path, 0, Durability::Durable);
    let refusal = (0..46).find_map(|leaf| {
        let mut txn = store.write().unwrap();
        let outcome = txn.delete(key(leaf * 50)).and_then(|_| txn.commit());
        outcome.err().map(|error| (leaf, error.kind()))
    });
    assert!(matches!(refusal, Some((2.., ErrorKind::DiskFull))), "{refusal:?}");
    store.delete_tag("all").unwrap();
    delete(&store, 2001..2040);
    put(&store, 5000..5010).unwrap();
    store.check().unwrap();
}
