//! Space is reused, held only for those who need it, and given back.

use chunkwell::{Durability, Store};

use crate::support::{Fixture, bytes, key, scramble};

fn rewrite(fixture: &Fixture, round: u64) {
    fixture.commit(|txn| (0..250).for_each(|i| txn.put(key(i), bytes(round + i, 4000)).unwrap()));
}

#[test]
fn a_long_run_of_appends_leaves_full_nodes_though_it_writes_them_early() {
    let fixture = Fixture::new();
    fixture.commit(|txn| (0..200_000).for_each(|i| txn.put(key(i), [i as u8; 100]).unwrap()));
    let snapshot = fixture.store.read().unwrap();
    assert!(snapshot.keys().map(Result::unwrap).eq((0..200_000).map(|i| key(i).into_bytes())));
    assert!(fixture.store.stats().unwrap().used_bytes < 200_000 * (13 + 100 + 10) * 107 / 100);
}

#[test]
fn deleting_and_rewriting_for_ever_levels_off() {
    for durability in [Durability::Deferred, Durability::Durable] {
        let fixture = Fixture::new();
        let mut lengths = Vec::new();
        for round in 0..1200 {
            let mut txn = fixture.store.write().unwrap();
            for random in (0..10).map(|i| scramble(round * 10 + i)) {
                txn.delete(key(scramble(random) % 400)).unwrap();
                txn.put(
                    key(random % 400),
                    bytes(random, (random >> 20) as usize % (1 << (8 + random % 9))),
                )
                .unwrap();
            }
            txn.commit_with(if round % 4 == 0 { durability } else { Durability::Deferred })
                .unwrap();
            lengths.push(fixture.file_len());
        }
        assert!(
            lengths[1199] <= lengths[300] * 3 / 2,
            "{} grew to {}",
            lengths[300],
            lengths[1199]
        );
    }
}

#[test]
fn a_stalled_reader_holds_back_its_own_snapshot_and_nothing_later() {
    let fixture = Fixture::new();
    rewrite(&fixture, 0);
    let stalled = fixture.store.read().unwrap();
    (1..60).for_each(|round| rewrite(&fixture, round));
    assert!(fixture.file_len() < 5_000_000, "a table of 1 MB takes {}", fixture.file_len());
    assert!((0..250).all(|i| stalled.get(key(i)).unwrap().unwrap() == bytes(i, 4000)));
    assert_eq!(fixture.store.stats().unwrap().pinned_commits, [stalled.commit_number()]);
}

#[test]
fn an_idle_handle_holds_its_last_snapshot_until_it_is_released() {
    let fixture = Fixture::new();
    rewrite(&fixture, 0);
    let idle = Store::open(&fixture.path).unwrap();
    let commit = idle.read().unwrap().commit_number();
    rewrite(&fixture, 1);
    assert_eq!(fixture.store.stats().unwrap().pinned_commits, [commit]);
    idle.release();
    fixture.store.release();
    assert!(fixture.store.stats().unwrap().pinned_commits.is_empty());
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn closing_trims_the_free_end_but_not_what_a_snapshot_holds() {
    let fixture = Fixture::new();
    rewrite(&fixture, 0);
    let held = fixture.store.read().unwrap();
    fixture.commit(|txn| txn.clear_all().unwrap());
    fixture.store.clone().close().unwrap();
    assert!((0..250).all(|i| held.get(key(i)).unwrap().unwrap() == bytes(i, 4000)));

    drop(held);
    fixture.commit(|txn| assert!(!txn.delete("nothing").unwrap()));
    fixture.store.clone().close().unwrap();
    assert!(fixture.file_len() < 100_000, "an empty store takes {}", fixture.file_len());
}

#[test]
#[cfg(unix)]
fn closing_a_file_that_was_emptied_is_an_error_and_no_signal() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("data.cw");
    let store = Store::open_or_create(&path).unwrap();
    let mut txn = store.write().unwrap();
    txn.put("key", "value").unwrap();
    txn.commit_with(Durability::Deferred).unwrap();
    std::fs::write(&path, "junk").unwrap();
    assert_eq!(store.close().unwrap_err().kind(), chunkwell::ErrorKind::Corruption);
    assert_eq!(std::fs::read(path).unwrap(), b"junk");
}

#[test]
fn ascending_keys_fill_their_nodes_also_in_two_streams() {
    let fixture = Fixture::new();
    fixture.commit(|txn| {
        for i in 0..20_000 {
            txn.put(format!("image-{i:09}"), [0; 100]).unwrap();
            txn.put(format!("label-{i:09}"), [0; 100]).unwrap();
        }
    });
    // An entry takes 125 bytes, so 32 fit in a leaf.
    let nodes = fixture.store.check().unwrap().nodes;
    assert!(nodes < 40_000 / 32 * 105 / 100, "{nodes} nodes");
}

#[test]
fn deletes_merge_the_nodes_that_they_thin_out() {
    let fixture = Fixture::new();
    fixture.commit(|txn| (0..20_000).for_each(|i| txn.put(key(i), [0; 100]).unwrap()));
    let full = fixture.store.check().unwrap().nodes;
    fixture.commit(|txn| {
        (0..20_000).filter(|i| i % 20 != 0).for_each(|i| assert!(txn.delete(key(i)).unwrap()));
    });
    let thinned = fixture.store.check().unwrap().nodes;
    assert!(thinned < full / 8, "{full} nodes became {thinned}");
}

#[test]
fn a_small_commit_writes_little_however_fragmented_the_file() {
    let fixture = Fixture::new();
    fixture.commit(|txn| (0..40_000).for_each(|i| txn.put(key(i), [0; 1000]).unwrap()));
    fixture.commit(|txn| (0..40_000).step_by(2).for_each(|i| assert!(txn.delete(key(i)).unwrap())));
    fixture.store.sync().unwrap();
    (0..400).for_each(|i| fixture.commit(|txn| txn.put(key(i * 100), "small").unwrap()));
    let written = fixture.store.stats().unwrap().unsynced_bytes;
    assert!((400 * 4096..400 * 5 * 4096).contains(&written), "400 commits wrote {written} bytes");
}

#[test]
fn a_store_that_is_written_in_one_go_has_nothing_to_trim() {
    let fixture = Fixture::new();
    fixture.commit(|txn| (0..250).for_each(|i| txn.put(key(i), bytes(i, 4200)).unwrap()));
    let len = fixture.file_len();
    fixture.store.clone().close().unwrap();
    assert_eq!(fixture.file_len(), len);
}

#[test]
fn a_copy_is_dense_and_its_figures_add_up() {
    let fixture = Fixture::new();
    (0..5).for_each(|round| rewrite(&fixture, round));
    let path = fixture.dir.path().join("copy.cw");
    fixture.store.copy_to(&path).unwrap();
    for stats in [fixture.store.stats().unwrap(), Store::open(&path).unwrap().stats().unwrap()] {
        assert_eq!(stats.used_bytes + stats.free_bytes + stats.held_bytes, stats.file_bytes);
        assert!(
            (1_000_000..1_100_000).contains(&stats.used_bytes) && stats.entries == 250,
            "{stats:?}"
        );
    }
    assert!(path.metadata().unwrap().len() < 1_100_000);
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn values_of_half_a_page_are_packed_although_freed_nodes_leave_small_holes() {
    let fixture = Fixture::new();
    for start in (0..20_000).step_by(500) {
        let mut txn = fixture.store.write().unwrap();
        (start..start + 500).for_each(|i| txn.put(scramble(i).to_le_bytes(), [1; 2100]).unwrap());
        txn.commit().unwrap();
    }
    fixture.store.clone().close().unwrap();
    assert!(fixture.file_len() < 20_000 * 2100 * 115 / 100, "{} bytes", fixture.file_len());
}
