//! A store with tags: one on the empty store, one whose message is a blob, and one that only a
//! deferred commit has deleted.

use std::path::Path;

use chunkwell::{Snapshot, Store};

use crate::bytes;

fn message() -> String {
    "\u{732b} ".repeat(400)
}

fn write_version(store: &Store, version: usize) {
    let mut txn = store.write().unwrap();
    txn.put("changed", bytes(version, 2000)).unwrap();
    txn.create_table("labels").unwrap().put(version.to_string(), "").unwrap();
    if version == 1 {
        txn.put("shared", bytes(0, 3000)).unwrap();
    }
    txn.commit().unwrap();
}

fn assert_holds_version(snapshot: &Snapshot, version: usize) {
    assert_eq!(snapshot.get("changed").unwrap().unwrap(), bytes(version, 2000));
    assert_eq!(snapshot.get("shared").unwrap().unwrap(), bytes(0, 3000));
    assert_eq!(snapshot.table("labels").unwrap().len(), version as u64);
}

pub(crate) fn write(store: &Store) {
    store.tag("empty", "").unwrap();
    write_version(store, 1);
    store.tag("v1", &message()).unwrap();
    write_version(store, 2);
    store.tag("deleted", "").unwrap();
    write_version(store, 3);
    store.delete_tag("deleted").unwrap();
}

/// Looks at the tags too, so it holds for each later state and copy of the file.
pub(crate) fn assert_holds(snapshot: &Snapshot) {
    assert_holds_version(snapshot, 3);
    let store = Store::options().read_only(true).open(snapshot.path()).unwrap();
    let tags = store.tags().unwrap();
    let listed: Vec<_> = tags.iter().map(|tag| (&tag.name[..], &tag.message[..])).collect();
    assert_eq!(listed, [("empty", ""), ("v1", &message()[..])]);
    assert!(store.read_tag("empty").unwrap().is_empty() && !store.tags_in_doubt().unwrap());
    assert_holds_version(&store.read_tag("v1").unwrap(), 1);
}

#[test]
fn a_store_with_tags_opens_whole_and_takes_writes() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format/features/tags.cw");
    crate::assert_opens_whole(&file, true, assert_holds);
    let tag = Store::options().read_only(true).open(file).unwrap().find_tag("v1").unwrap();
    let seconds = tag.time.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs();
    assert_eq!((&tag.id[..], seconds), ("3-31649417fc8d7e13", 1_798_558_503));
}
