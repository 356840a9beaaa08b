//! What reading from the disk costs, in bytes and faults.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use chunkwell::{ErrorKind, Snapshot, Store};
use tempfile::TempDir;

use crate::support::{bytes, key};

const VALUE_BYTES: u64 = 110_000;

/// A closed store of values that were written in key order.
struct OnDisk {
    path: PathBuf,
    _dir: TempDir,
}

fn value(number: u64) -> Vec<u8> {
    bytes(number, VALUE_BYTES as usize)
}

/// This thread's bytes read from the disk, and its faults that waited for the disk.
fn traffic() -> (u64, u64) {
    let io = fs::read_to_string("/proc/thread-self/io").unwrap_or_default();
    let stat = fs::read_to_string("/proc/thread-self/stat").unwrap();
    let read = io.lines().find_map(|line| line.strip_prefix("read_bytes: "));
    let faults = stat.rsplit_once(") ").unwrap().1.split(' ').nth(9).unwrap();
    (read.map_or(0, |bytes| bytes.parse().unwrap()), faults.parse().unwrap())
}

impl OnDisk {
    /// Nothing, if the temporary folder is not on a disk.
    fn new(count: u64) -> Option<Self> {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("cold.cw");
        let mut txn = Store::create(&path).unwrap().write().unwrap();
        (0..count).for_each(|number| txn.put(key(number), value(number)).unwrap());
        txn.commit().unwrap();
        let store = Self { path, _dir: dir };
        if store.cold(|snapshot| assert!(snapshot.get(key(0)).unwrap().is_some())).0 == 0 {
            crate::skip::skip("the temporary folder is not on a disk");
            return None;
        }
        Some(store)
    }

    /// Drops the file's pages from memory, but for those that are mapped.
    fn evict(&self) {
        let dropped = std::process::Command::new("dd")
            .args(["iflag=nocache", "count=0", "status=none"])
            .stdin(fs::File::open(&self.path).unwrap())
            .status();
        assert!(dropped.unwrap().success());
    }

    /// The traffic of `read`, with the file out of memory.
    fn cold(&self, read: impl FnOnce(&Snapshot)) -> (u64, u64) {
        self.evict();
        let snapshot = Store::open(&self.path).unwrap().read().unwrap();
        let before = traffic();
        read(&snapshot);
        (traffic().0 - before.0, traffic().1 - before.1)
    }
}

#[test]
fn cold_reads_fetch_about_the_bytes_asked_for_without_a_fault_for_each_page() {
    let Some(store) = OnDisk::new(400) else { return };
    let keys: Vec<_> = (0..400).step_by(10).map(key).collect();
    let reads: [&dyn Fn(&Snapshot); 3] = [
        &|snapshot| assert!(keys.iter().all(|key| snapshot.get(key).unwrap().is_some())),
        &|snapshot| {
            assert!(keys.iter().all(|key| snapshot.get_into(key, &mut Vec::new()).unwrap()));
        },
        // Batches this small stay on the thread whose traffic is counted.
        &|snapshot| assert!(keys.chunks(20).all(|keys| snapshot.get_many(keys).is_ok())),
    ];
    for read in reads {
        let (bytes, faults) = store.cold(read);
        let is_frugal = bytes < 40 * VALUE_BYTES * 110 / 100 && faults < 200;
        assert!(is_frugal, "{bytes} bytes and {faults} faults");
    }
    let (bytes, _) = store.cold(|snapshot| assert_eq!(snapshot.keys().count(), 400));
    assert!(bytes < 100_000, "listing the keys read {bytes} bytes");
}

#[test]
fn evicted_values_are_fetched_whole_while_the_tree_stays_in_memory() {
    let Some(store) = OnDisk::new(200) else { return };
    let keys: Vec<_> = (0..200).map(|i| key(i * 37 % 200)).collect();
    let absent: Vec<_> = keys.iter().cycle().take(5000).map(|key| format!("{key}!")).collect();
    store.cold(|snapshot| {
        // Copies verify the values without mapping them, so that they can be evicted.
        assert!(keys.iter().all(|key| snapshot.get_into(key, &mut Vec::new()).unwrap()));
        store.evict();
        let before = traffic();
        for keys in keys.chunks(20) {
            assert!(snapshot.get_many(&absent).unwrap().iter().all(Option::is_none));
            for value in snapshot.get_many(keys).unwrap() {
                std::hint::black_box(value.unwrap().to_vec());
            }
        }
        let (bytes, faults) = (traffic().0 - before.0, traffic().1 - before.1);
        assert!(bytes > 150 * VALUE_BYTES && faults < 400, "{bytes} bytes and {faults} faults");
    });
}

#[test]
fn a_long_read_in_order_is_right_and_stops_soon_after_its_end() {
    let Some(store) = OnDisk::new(900) else { return };
    let reads: [&dyn Fn(&Snapshot); 2] = [
        &|snapshot| {
            let values = snapshot.range(..key(600)).map(|entry| entry.unwrap().1);
            assert!(values.eq((0..600).map(value)));
        },
        &|snapshot| assert!((0..600).all(|i| snapshot.get(key(i)).unwrap().unwrap() == value(i))),
    ];
    for read in reads {
        let (bytes, faults) = store.cold(read);
        // Of 16,000 pages, some hundreds are touched while they are still on their way.
        let is_frugal = bytes < 600 * VALUE_BYTES + (16 << 20) && faults < 4000;
        assert!(is_frugal, "{bytes} bytes and {faults} faults");
    }
}

#[test]
fn a_large_cold_batch_keeps_its_order_and_meets_damage_anywhere() {
    let Some(store) = OnDisk::new(200) else { return };
    let numbers: Vec<u64> = (0..220).map(|i| i * 37 % 220).collect();
    let keys: Vec<_> = numbers.iter().copied().map(key).collect();
    store.cold(|snapshot| {
        for (found, &number) in snapshot.get_many(&keys).unwrap().into_iter().zip(&numbers) {
            assert!(found == (number < 200).then(|| value(number)).as_deref());
        }
    });
    let last = numbers[219];
    let start = value(last);
    let at = fs::read(&store.path).unwrap().chunks(64).position(|line| *line == start[..64]);
    let file = fs::OpenOptions::new().write(true).open(&store.path).unwrap();
    file.write_all_at(b"damage", at.unwrap() as u64 * 64).and_then(|()| file.sync_data()).unwrap();
    store.cold(|snapshot| {
        let error = snapshot.get_many(&keys).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corruption);
        assert!(error.to_string().contains(&key(last)), "{error}");
    });
}
