//! The file and its map grow by themselves, and nobody notices.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chunkwell::Store;
use chunkwell::testing::Tuning;

use crate::support::{Fixture, bytes, key};

/// Set to a path when this test binary runs again as a second process.
const CHILD: &str = "CHUNKWELL_TEST_CHILD";

fn assert_child_passes(command: &mut Command, test: &str, path: &std::path::Path) {
    let output =
        command.args(["--exact", test, "--test-threads=1"]).env(CHILD, path).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && printed.contains("1 passed"),
        "{printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
fn held_values_and_cursors_are_unmoved_by_growth_under_threads() {
    let fixture = Fixture::new();
    fixture.commit(|txn| (0..200).for_each(|i| txn.put(key(i), bytes(i, 3000)).unwrap()));
    let (store, done) = (&fixture.store, AtomicBool::new(false));
    let first = store.read().unwrap();
    let held = first.get(key(7)).unwrap().unwrap();
    let mut cursor = first.cursor();
    cursor.seek(key(100)).unwrap();
    let small = fixture.file_len();

    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    let snapshot = store.read().unwrap();
                    let (last, value) = snapshot.nth(snapshot.len() - 1).unwrap().unwrap();
                    std::thread::yield_now();
                    let number = str::from_utf8(&last[4..]).unwrap().parse().unwrap();
                    assert!(value == bytes(number, value.len()));
                }
            });
        }
        let writers = [1000, 2000].map(|start| {
            let fixture = &fixture;
            scope.spawn(move || {
                for i in start..start + 200 {
                    fixture.commit(|txn| {
                        txn.put(key(i), bytes(i, 250_000)).unwrap();
                        txn.put(key(i % 200), "overwritten").unwrap();
                        txn.put(key(199), bytes(199, 3000)).unwrap();
                    });
                }
            })
        });
        let results = writers.map(std::thread::ScopedJoinHandle::join);
        done.store(true, Relaxed);
        assert!(results.iter().all(Result::is_ok));
    });

    assert!(fixture.file_len() > 100 * small);
    assert!(held == bytes(7, 3000));
    for i in 101..200 {
        assert!(cursor.next().unwrap().unwrap() == (key(i).as_bytes(), &bytes(i, 3000)[..]));
    }
    assert_eq!(store.read().unwrap().len(), 600);
}

/// With no spare room in the file, every write is a growth: of a put, of a spill after splits, of
/// the commit. Shifting the start by a page at a time moves the map's end through all of them too.
#[test]
fn growth_may_fall_in_a_put_a_split_or_the_commit() {
    let tuning = Tuning {
        dirty_nodes: 4,
        write_buffer_bytes: 4096,
        growth_bytes: 4096,
        ..Tuning::default()
    };
    let len = |i| if i % 10 == 0 { 5000 } else { 600 };
    for shift in 0..80 {
        let fixture = Fixture::with(Store::options().tuning(tuning));
        fixture.commit(|txn| {
            txn.put("padding", vec![0; shift * 4096]).unwrap();
            for i in (0..150).map(|i| i * 7 % 150) {
                txn.put(key(i), bytes(i, len(i))).unwrap();
                assert!(txn.get(key(0)).unwrap().unwrap() == bytes(0, 5000));
            }
        });
        let snapshot = fixture.store.read().unwrap();
        assert!((0..150).all(|i| snapshot.get(key(i)).unwrap().unwrap() == bytes(i, len(i))));
    }
}

#[test]
fn another_process_grows_the_file_a_thousandfold() {
    if let Some(path) = std::env::var_os(CHILD) {
        let store = Store::open(path).unwrap();
        let mut txn = store.write().unwrap();
        (0..100).for_each(|i| txn.put(key(i), bytes(i, 1 << 20)).unwrap());
        return txn.commit().unwrap();
    }
    let fixture = Fixture::new();
    fixture.commit(|txn| txn.put(key(0), bytes(1234, 2000)).unwrap());
    let (old, small) = (fixture.store.read().unwrap(), fixture.file_len());
    let held = old.get(key(0)).unwrap().unwrap();

    let mut child = Command::new(std::env::current_exe().unwrap());
    assert_child_passes(
        &mut child,
        "growth::another_process_grows_the_file_a_thousandfold",
        &fixture.path,
    );

    assert!(fixture.file_len() >= 1000 * small);
    assert!(fixture.store.read().unwrap().get(key(99)).unwrap().unwrap() == bytes(99, 1 << 20));
    assert!(held == bytes(1234, 2000) && old.len() == 1);
}

#[cfg(target_os = "linux")]
#[test]
fn two_hundred_stores_and_a_large_one_fit_in_a_gigabyte_of_address_space() {
    let Some(dir) = std::env::var_os(CHILD).map(std::path::PathBuf::from) else {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", r#"ulimit -v 1000000 && exec "$@""#, "sh"])
            .arg(std::env::current_exe().unwrap());
        let name = "growth::two_hundred_stores_and_a_large_one_fit_in_a_gigabyte_of_address_space";
        return assert_child_passes(&mut shell, name, tempfile::tempdir().unwrap().path());
    };
    let open = |i| {
        let store = Store::create(dir.join(key(i))).unwrap();
        let mut txn = store.write().unwrap();
        txn.put("number", key(i)).unwrap();
        txn.commit().unwrap();
        assert!(store.path().metadata().unwrap().len() <= 100_000);
        (store.read().unwrap(), store)
    };
    let stores: Vec<_> = (0..200).map(open).collect();

    // More than half of the address space, so an old and a new map cannot both exist.
    let (large, value) = (Store::create(dir.join("large")).unwrap(), bytes(1, 1 << 20));
    let mut txn = large.write().unwrap();
    (0..550).for_each(|i| txn.put(key(i), &value).unwrap());
    txn.commit().unwrap();
    assert!(large.read().unwrap().get(key(549)).unwrap().unwrap() == value);
    assert!(
        (0..)
            .zip(&stores)
            .all(|(i, (snapshot, _))| snapshot.get("number").unwrap() == Some(key(i).as_bytes()))
    );
}
