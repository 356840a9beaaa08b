//! Stores written by each released format must open, whole, for good.
//!
//! The files beside this one are never written again. A new format adds files of its own, made with
//! `CHUNKWELL_WRITE_FIXTURES=DIR cargo test --test format`.
#![cfg(feature = "zstd")]
#![allow(clippy::unwrap_used)]

mod arrays;
mod edges;
mod packed;
mod tables;
mod tags;

use std::fs;
use std::path::Path;

use chunkwell::{Durability, Snapshot, Store};

/// Bytes that depend on `seed` and on their position. The files rely on this never changing.
fn bytes(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|i| (seed * 131 + i * 7 + i / 251) as u8).collect()
}

fn fresh_store(dir: &Path, name: &str, write: fn(&Store)) {
    let scratch = tempfile::tempdir().unwrap();
    let store = Store::options()
        .create_new(true)
        .durability(Durability::Deferred)
        .open(scratch.path().join(name))
        .unwrap();
    write(&store);
    // Copied while it is open, as a killed process would leave it.
    fs::copy(store.path(), dir.join(name)).unwrap();
}

fn assert_opens_whole(file: &Path, is_deferred: bool, assert_holds: fn(&Snapshot)) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("old.cw");
    fs::write(&path, fs::read(file).unwrap()).unwrap();
    let store = Store::open(&path).unwrap();
    let stats = store.stats().unwrap();
    assert_eq!((stats.commit > stats.durable_commit, stats.rolled_back), (is_deferred, false));
    assert_holds(&store.read().unwrap());
    store.check().unwrap();

    // Enough writing to use whatever the old space log says is free.
    for round in 0..4 {
        let mut txn = store.write().unwrap();
        let mut table = txn.create_table("zz new").unwrap();
        (0..40).for_each(|i| table.put(i.to_string(), bytes(round + i, 3000)).unwrap());
        txn.commit().unwrap();
    }
    store.copy_to(dir.path().join("dense.cw")).unwrap();
    store.close().unwrap();
    for name in ["old.cw", "dense.cw"] {
        let store = Store::open(dir.path().join(name)).unwrap();
        assert_holds(&store.read().unwrap());
        assert_eq!(
            store.read().unwrap().table("zz new").unwrap().get("39").unwrap().unwrap(),
            bytes(42, 3000)
        );
        store.check().unwrap();
    }
}

fn assert_all_open(dir: &Path) {
    assert_opens_whole(&dir.join("tables.cw"), true, tables::assert_holds);
    assert_opens_whole(&dir.join("arrays.cw"), false, arrays::assert_holds);
    assert_opens_whole(&dir.join("edges.cw"), false, edges::assert_holds);
}

#[test]
fn stores_of_format_1_open_whole_and_take_writes() {
    assert_all_open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format/1"));
}

#[test]
fn so_does_a_store_with_packed_arrays_and_records() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format/features/packed.cw");
    assert_opens_whole(&file, false, packed::assert_holds);
}

#[test]
fn so_do_the_same_stores_written_today() {
    let scratch = tempfile::tempdir().unwrap();
    let dir =
        std::env::var_os("CHUNKWELL_WRITE_FIXTURES").map_or(scratch.path().to_owned(), Into::into);
    fresh_store(&dir, "tables.cw", tables::write);
    fresh_store(&dir, "arrays.cw", arrays::write);
    fresh_store(&dir, "edges.cw", edges::write);
    fresh_store(&dir, "packed.cw", packed::write);
    fresh_store(&dir, "tags.cw", tags::write);
    assert_all_open(&dir);
    assert_opens_whole(&dir.join("tags.cw"), true, tags::assert_holds);
    assert_opens_whole(&dir.join("packed.cw"), false, packed::assert_holds);
}
