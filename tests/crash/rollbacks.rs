//! Whoever made a commit learns if it is gone, and salvage saves what is intact in it.

use std::path::{Path, PathBuf};

use chunkwell::array::ArraySpec;
use chunkwell::{Durability, ErrorKind, Store, Verify, WriteTxn};
use tempfile::TempDir;

use crate::overwrite;
use crate::sim::{PAGE, scratch};

fn commit(store: &Store, durability: Durability, change: impl FnOnce(&mut WriteTxn)) {
    let mut txn = store.write().unwrap();
    change(&mut txn);
    txn.commit_with(durability).unwrap();
}

fn value(version: &str, number: usize) -> String {
    format!("{:2000}", format!("<{version} {number:03}>"))
}

fn put(store: &Store, durability: Durability, version: &str, number: usize) {
    commit(store, durability, |txn| {
        txn.put(format!("{number:03}"), value(version, number)).unwrap();
    });
}

/// Flips a bit wherever the file holds `marker`.
fn damage(path: &Path, marker: &[u8]) {
    let image = std::fs::read(path).unwrap();
    let places: Vec<_> = (0..image.len()).filter(|&at| image[at..].starts_with(marker)).collect();
    assert!(!places.is_empty());
    for at in places {
        overwrite(path, at, &[image[at] ^ 1]);
    }
}

fn new_store() -> (TempDir, PathBuf, Store) {
    let dir = scratch();
    let path = dir.path().join("store.cw");
    let store = Store::create(&path).unwrap();
    (dir, path, store)
}

/// The file as a kill would leave it.
fn as_if_killed(path: &Path) -> PathBuf {
    let copy = path.with_extension("killed");
    std::fs::copy(path, &copy).unwrap();
    copy
}

fn salvaged(path: &Path) -> (chunkwell::Report, chunkwell::Snapshot) {
    let saved = path.with_extension("saved");
    let _ = std::fs::remove_file(&saved);
    let report = Store::open(path).unwrap().salvage_to(&saved).unwrap();
    let saved = Store::open(saved).unwrap();
    saved.check().unwrap();
    (report, saved.read().unwrap())
}

#[test]
fn salvage_saves_the_intact_values_of_rolled_back_commits_and_older_ones_for_the_rest() {
    let (_dir, path, store) = new_store();
    (0..10).for_each(|number| put(&store, Durability::Durable, "old", number));
    commit(&store, Durability::Deferred, |txn| assert!(txn.delete("000").unwrap()));
    (5..100).for_each(|number| put(&store, Durability::Deferred, "new", number));
    let path = as_if_killed(&path);
    damage(&path, b"<new 007>");
    damage(&path, b"<new 099>");

    let (report, saved) = salvaged(&path);
    assert!(report.rolled_back && report.damage.len() == 3, "{report:?}");
    assert!(report.damage[2].problem.starts_with("1 of the entries saved are as they were"));
    let version = |number| if number < 5 || number == 7 { "old" } else { "new" };
    let expected = (1..99).map(|number| value(version(number), number).into_bytes());
    assert!(saved.iter().map(|entry| entry.unwrap().1).eq(expected));
}

#[test]
fn salvage_finds_what_damaged_nodes_of_rolled_back_commits_hide() {
    let (_dir, path, store) = new_store();
    commit(&store, Durability::Durable, |txn| {
        txn.put("old", "kept").unwrap();
        txn.create_table("old table").unwrap().put("key", "kept").unwrap();
    });
    commit(&store, Durability::Deferred, |txn| txn.put("earlier", "kept").unwrap());
    commit(&store, Durability::Deferred, |txn| {
        txn.put("DOOMED", "").unwrap();
        txn.create_table("DOOMED").unwrap();
    });
    let path = as_if_killed(&path);
    damage(&path, b"DOOMED");

    let (_, saved) = salvaged(&path);
    assert!(saved.keys().map(Result::unwrap).eq([&b"earlier"[..], b"old"]));
    assert_eq!(saved.table_names().unwrap(), ["old table"]);
    assert_eq!(saved.table("old table").unwrap().get("key").unwrap(), Some(&b"kept"[..]));
}

#[test]
fn salvage_takes_an_older_block_only_for_an_array_that_has_at_most_grown() {
    for is_replaced in [false, true] {
        let (_dir, path, store) = new_store();
        let spec = ArraySpec::new::<u8>(&[2000]).blocks(&[2000]);
        commit(&store, Durability::Durable, |txn| {
            txn.create_array("x", spec).unwrap().write(.., value("old", 0).as_bytes()).unwrap();
        });
        commit(&store, Durability::Deferred, |txn| {
            if is_replaced {
                txn.drop_array("x").unwrap();
                txn.create_array("x", ArraySpec::new::<u16>(&[1000]).blocks(&[1000])).unwrap();
            }
            let mut array = txn.array("x").unwrap();
            array.write_raw(.., value("new", 0).as_bytes()).unwrap();
            array.resize(&[4000]).unwrap();
        });
        let path = as_if_killed(&path);
        damage(&path, b"<new 000>");
        let bytes = salvaged(&path).1.array("x").unwrap().read_raw(..).unwrap();
        assert_eq!(&bytes[..9], if is_replaced { &[0; 9] } else { b"<old 000>" });
    }
}

#[test]
fn a_close_that_must_wait_for_the_threads_own_transaction_still_tells_of_lost_commits() {
    let (_dir, path, store) = new_store();
    put(&store, Durability::Deferred, "new", 1);
    damage(&path, b"<new 001>");
    let _txn = Store::options().detect_self_waits(true).open(&path).unwrap().write().unwrap();
    assert_eq!(store.close().unwrap_err().kind(), ErrorKind::Corruption);
}

#[test]
fn a_flipped_bit_in_a_deferred_root_is_reported_exactly_when_it_costs_a_commit() {
    let (_dir, path, store) = new_store();
    for commits in 1..=2 {
        put(&store, Durability::Deferred, "new", commits);
        for at in
            [3 * PAGE, 4 * PAGE].into_iter().flat_map(|slot| [0, 24, 48, 90].map(|at| slot + at))
        {
            let path = as_if_killed(&path);
            overwrite(&path, at, &[std::fs::read(&path).unwrap()[at] ^ 2]);
            let reopened = Store::open(&path).unwrap();
            assert_eq!(reopened.rolled_back(), reopened.read().unwrap().len() < commits as u64);
            assert_eq!(salvaged(&path).1.len(), commits as u64);
        }
    }
}

#[test]
fn a_handle_is_told_when_another_has_rolled_its_commits_back() {
    type Call = fn(Store) -> chunkwell::Result<()>;
    let calls: [Call; 3] = [|store| store.sync(), Store::close, |store| store.write().map(drop)];
    let harms: [fn(&Path); 2] =
        [|path| damage(path, b"<new 001>"), |path| overwrite(path, 4 * PAGE + 70, b"torn")];
    for (call, harm) in calls.into_iter().flat_map(|call| harms.map(|harm| (call, harm))) {
        for later_commits in [0, 3] {
            let (_dir, path, store) = new_store();
            put(&store, Durability::Deferred, "new", 1);
            harm(&path);
            let other = Store::open(&path).unwrap();
            assert!(other.rolled_back());
            other.write().unwrap().abort();
            (0..later_commits).for_each(|number| put(&other, Durability::Durable, "other", number));
            assert_eq!(call(store).unwrap_err().kind(), ErrorKind::Corruption);
        }
    }
}

#[test]
fn a_handle_whose_commits_were_synced_is_not_troubled_by_the_loss_of_later_ones() {
    let (_dir, path, store) = new_store();
    put(&store, Durability::Deferred, "new", 1);
    let other = Store::open(&path).unwrap();
    other.sync().unwrap();
    put(&other, Durability::Deferred, "new", 2);
    damage(&path, b"<new 002>");
    put(&Store::open(&path).unwrap(), Durability::Durable, "new", 3);
    store.close().unwrap();
    assert_eq!(other.close().unwrap_err().kind(), ErrorKind::Corruption);
}

#[test]
fn old_damage_does_not_undo_newer_commits() {
    let (_dir, path, store) = new_store();
    let notes = format!(r#"{{"notes": "{}"}}"#, value("old", 0));
    commit(&store, Durability::Durable, |txn| txn.set_attributes("", &notes).unwrap());
    commit(&store, Durability::Deferred, |txn| txn.create_table("new").map(drop).unwrap());
    let path = as_if_killed(&path);
    damage(&path, b"<old 000>");
    let store = Store::open(&path).unwrap();
    put(&store, Durability::Durable, "new", 1);
    assert!(!store.rolled_back());
    assert_eq!(store.read().unwrap().table_names().unwrap(), ["new"]);
}

#[test]
fn a_writer_gives_damaged_bytes_no_fresh_checksum() {
    for verify in [Verify::Once, Verify::Never] {
        let (_dir, path, _) = new_store();
        let store = Store::options().verify(verify).open(&path).unwrap();
        commit(&store, Durability::Durable, |txn| {
            txn.put("key", "<in a node>").unwrap();
            let mut array = txn.create_array("bytes", ArraySpec::new::<u8>(&[2000])).unwrap();
            array.write(.., value("in a block", 0).as_bytes()).unwrap();
        });
        let snapshot = store.read().unwrap();
        assert!(snapshot.contains("key").unwrap());
        assert_eq!(snapshot.array("bytes").unwrap().read::<u8>(..).unwrap().len(), 2000);
        damage(&path, b"<in a ");

        let put = store.write().unwrap().put("neighbour", "");
        assert_eq!(put.unwrap_err().kind(), ErrorKind::Corruption);
        let write = store
            .write()
            .unwrap()
            .array("bytes")
            .unwrap()
            .write(std::slice::from_ref(&(1999..2000)), &[7_u8]);
        assert_eq!(write.unwrap_err().kind(), ErrorKind::Corruption);
    }
}

#[test]
#[cfg(unix)]
fn a_commit_fails_if_the_file_is_deleted_or_replaced_but_not_if_it_is_renamed() {
    for durability in [Durability::Durable, Durability::Deferred] {
        for is_replaced in [false, true] {
            let (_dir, path, store) = new_store();
            let renamed = path.with_extension("renamed");
            std::fs::rename(&path, &renamed).unwrap();
            put(&store, durability, "new", 1);
            let mut txn = store.write().unwrap();
            txn.put("key", "value").unwrap();
            if is_replaced {
                Store::create(&path).unwrap();
                std::fs::rename(&path, &renamed).unwrap();
            } else {
                std::fs::remove_file(&renamed).unwrap();
            }
            assert_eq!(txn.commit_with(durability).unwrap_err().kind(), ErrorKind::NotFound);
            store.close().unwrap();
        }
    }
}
