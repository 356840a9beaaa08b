//! All of a transaction or none of it, and snapshots that stay as they are.

use std::io::{self, Read};

use chunkwell::testing::Tuning;
use chunkwell::{Durability, ErrorKind, OwnedTable, Snapshot, Store, WriteTxn};

use crate::support::{Fixture, bytes, key};

#[test]
fn handles_snapshots_and_transactions_cross_threads() {
    fn shared<T: Clone + Send + Sync + 'static>(value: T) -> T {
        std::thread::spawn(move || value).join().unwrap()
    }
    let fixture = Fixture::new();
    let mut txn: WriteTxn = shared(fixture.store.clone()).write().unwrap();
    txn.create_table("t").unwrap().put("k", "v").unwrap();
    std::thread::spawn(move || txn.commit().unwrap()).join().unwrap();
    let snapshot: Snapshot = shared(fixture.store.read().unwrap());
    let table: OwnedTable = shared(snapshot.owned_table("t").unwrap());
    drop(snapshot);
    assert_eq!(table.get("k").unwrap(), Some(&b"v"[..]));
}

#[test]
fn an_aborted_transaction_leaves_nothing_and_leaks_nothing() {
    let fixture =
        Fixture::with(Store::options().tuning(Tuning { dirty_nodes: 5, ..Tuning::default() }));
    fixture.commit(|txn| (0..300).for_each(|i| txn.put(key(i), bytes(i, 2000)).unwrap()));
    let mut lengths = Vec::new();
    for _ in 0..10 {
        let mut txn = fixture.store.write().unwrap();
        txn.delete_range(key(50)..).unwrap();
        (0..600)
            .for_each(|i| txn.create_table("t").unwrap().put(key(i), bytes(i + 1, 3000)).unwrap());
        txn.abort();
        lengths.push(fixture.file_len());
    }
    assert_eq!(lengths[0], lengths[9]);
    fixture.commit(|txn| txn.put(key(300), bytes(300, 2000)).unwrap());
    let snapshot = fixture.store.read().unwrap();
    assert!((0..=300).all(|i| snapshot.get(key(i)).unwrap().unwrap() == bytes(i, 2000)));
    assert!(snapshot.table_names().unwrap().is_empty());
}

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("the cable came out"))
    }
}

#[test]
fn a_failed_put_changes_nothing_and_the_rest_commits() {
    let fixture = Fixture::new();
    for (i, good) in (0..).zip([0, 500, 40_000, 3_000_000]) {
        fixture.commit(|txn| {
            txn.put(key(i), bytes(i, 2000)).unwrap();
            let error = txn
                .put_reader(key(i), good + 100, io::repeat(1).take(good).chain(Broken))
                .unwrap_err();
            assert!(error.to_string().contains("the cable came out"), "{error}");
            txn.put("after", bytes(i, 2000)).unwrap();
        });
        let snapshot = fixture.store.read().unwrap();
        assert!(snapshot.get_many(&[&key(i), "after"]).unwrap() == [Some(&bytes(i, 2000)[..]); 2]);
    }
}

#[test]
fn a_token_reopens_a_snapshot_for_as_long_as_someone_holds_it() {
    let fixture = Fixture::new();
    let other = Store::open(&fixture.path).unwrap();
    fixture.commit(|txn| txn.put("k", "old").unwrap());
    let original = fixture.store.read().unwrap();
    let token = original.token();
    assert!(original.is_newest());
    fixture.commit(|txn| txn.put("k", "new").unwrap());
    assert!(!original.is_newest());

    let copy = other.read_at(&token).unwrap();
    assert_eq!(copy.token(), original.token());
    drop(original);
    (0..20).for_each(|i| fixture.commit(|txn| txn.put("k", key(i)).unwrap()));
    assert_eq!(fixture.store.read_at(&token).unwrap().get("k").unwrap(), Some(&b"old"[..]));
    drop(copy);
    assert_eq!(other.read_at(&token).unwrap_err().kind(), ErrorKind::Expired);
    assert_eq!(other.read_at(&token[1..]).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(Fixture::new().store.read_at(&token).unwrap_err().kind(), ErrorKind::Expired);
}

#[test]
fn deferred_commits_become_durable_by_sync_commit_close_or_their_size() {
    let fixture = Fixture::with(
        Store::options().tuning(Tuning { unsynced_bytes: 1 << 20, ..Tuning::default() }),
    );
    let store = &fixture.store;
    let is_durable = || store.stats().map(|stats| stats.durable_commit == stats.commit).unwrap();
    let ways: [&dyn Fn(); 5] = [
        &|| store.sync().unwrap(),
        &|| store.write().unwrap().commit_with(Durability::Durable).unwrap(),
        &|| store.clone().close().unwrap(),
        &|| fixture.commit(|txn| txn.put("large", bytes(0, 1 << 20)).unwrap()),
        &|| {
            let other =
                Store::options().durability(Durability::Deferred).open(&fixture.path).unwrap();
            let mut txn = other.write().unwrap();
            txn.put("dropped", "").unwrap();
            txn.commit().unwrap();
            assert!(!is_durable());
        },
    ];
    for way in ways {
        fixture.commit(|txn| txn.put("k", "v").unwrap());
        assert!(!is_durable());
        way();
        assert!(is_durable());
    }
}

#[test]
fn a_source_that_panics_leaves_the_transaction_as_it_was() {
    struct Panics;
    impl std::io::Read for Panics {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            panic!("as planned");
        }
    }
    let fixture = Fixture::new();
    fixture.commit(|txn| {
        let put = std::panic::AssertUnwindSafe(|| txn.put_reader("lost", 5001, Panics));
        assert!(std::panic::catch_unwind(put).is_err());
        txn.put("kept", [7; 5000]).unwrap();
    });
    assert_eq!(fixture.store.read().unwrap().get("kept").unwrap(), Some(&[7; 5000][..]));
    assert_eq!(fixture.store.check().unwrap().entries, 1);
}
