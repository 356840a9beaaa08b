//! Tables and arrays as numbered samples.

use chunkwell::array::ArraySpec;
use chunkwell::sample::{
    Column, ColumnBatch, Columns, Dataset, Loader, Records, Rows, Sampler, pair,
};
use chunkwell::{ErrorKind, Store};
use tempfile::TempDir;

fn store_with(keys: &[&[u8]]) -> (TempDir, Store) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("data.cw")).unwrap();
    let mut txn = store.write().unwrap();
    for key in keys {
        txn.put(key, key.repeat(2000)).unwrap();
    }
    txn.commit().unwrap();
    (dir, store)
}

#[test]
fn a_prefix_numbers_exactly_its_own_records() {
    let keys: [&[u8]; 7] = [b"", b"a", b"a\xff", b"a\xff\xff", b"b", b"\xff", b"\xff\x01"];
    let (_dir, store) = store_with(&keys);
    for prefix in keys.into_iter().chain([&b"ab"[..], b"c"]) {
        let records = Records::with_prefix(store.read().unwrap(), prefix).unwrap();
        let matching = keys.iter().filter(|key| key.starts_with(prefix));
        let expected: Vec<_> = matching.map(|key| (key.to_vec(), key.repeat(2000))).collect();
        let all: Vec<u64> = (0..records.len()).collect();
        assert_eq!(records.read(&all).unwrap(), expected);
        let bytes: usize = expected.iter().map(|(key, value)| key.len() + value.len()).sum();
        assert_eq!(records.batch_bytes(&all).unwrap(), bytes as u64);
        assert_eq!(records.read(&[records.len()]).unwrap_err().kind(), ErrorKind::OutOfBounds);
    }
}

#[test]
fn later_writes_do_not_renumber_records() {
    let (_dir, store) = store_with(&[b"m", b"n"]);
    let records = Records::new(store.read().unwrap());
    let mut txn = store.write().unwrap();
    txn.put("a", "new").unwrap();
    txn.commit().unwrap();
    let keys: Vec<_> = records.read(&[1, 0, 1]).unwrap().into_iter().map(|(key, _)| key).collect();
    assert_eq!((records.len(), keys.concat()), (2, b"nmn".to_vec()));
}

#[test]
fn a_pair_of_arrays_is_loaded_row_by_row() {
    let (_dir, store) = store_with(&[]);
    let mut txn = store.write().unwrap();
    let x: Vec<u32> = (0..300).collect();
    let y: Vec<u64> = (0..100).collect();
    txn.create_array("x", ArraySpec::new::<u32>(&[0, 3])).unwrap().append(&x).unwrap();
    txn.create_array("y", ArraySpec::new::<u64>(&[0])).unwrap().append(&y).unwrap();
    txn.commit().unwrap();

    let snap = store.read().unwrap();
    let wrong = Rows::<f32>::new(snap.array("x").unwrap()).unwrap_err();
    assert_eq!(wrong.kind(), ErrorKind::TypeMismatch);
    let data = pair(
        Rows::<u32>::new(snap.array("x").unwrap()).unwrap(),
        Rows::<u64>::new(snap.array("y").unwrap()).unwrap(),
    )
    .unwrap();
    assert_eq!(data.batch_bytes(&[0, 1]).unwrap(), 40);
    let sampler = Sampler::new(data.len());
    let mut labels = Vec::new();
    for batch in Loader::options().batch_size(32).start(data, sampler).unwrap() {
        let (rows, batch_labels) = batch.unwrap();
        assert!(rows.chunks(3).map(|row| u64::from(row[0] / 3)).eq(batch_labels.iter().copied()));
        labels.extend(batch_labels);
    }
    assert!(sampler.iter().eq(labels));
}

#[test]
fn unequal_lengths_are_refused_except_by_a_bare_tuple() {
    let (_dir, store) = store_with(&[b"a1", b"a2", b"b1"]);
    let part = |prefix| Records::with_prefix(store.read().unwrap(), prefix).unwrap();
    assert_eq!((part("a"), part("b")).len(), 1);
    assert_eq!(pair(part("a"), part("b")).unwrap_err().kind(), ErrorKind::InvalidInput);
    let error = Columns::by_position([part("a"), part("b")].map(Column::Records)).unwrap_err();
    assert!(error.to_string().contains("[2, 1]"), "{error}");
    assert_eq!(Columns::new([]).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn columns_never_pair_different_keys_unless_told_to() {
    let tables = |odd_one: u32| {
        let [(dir, first), (other_dir, second)] = [u32::MAX, odd_one].map(|odd_one| {
            let key = |i| format!("{i:03}{}", if i == odd_one { "x" } else { "" });
            let keys: Vec<_> = (0..200).map(key).collect();
            store_with(&keys.iter().map(String::as_bytes).collect::<Vec<_>>())
        });
        let columns = [first, second].map(|s| Column::Records(Records::new(s.read().unwrap())));
        (columns, [dir, other_dir])
    };
    let (columns, _dirs) = tables(199);
    assert!(Columns::new(columns).unwrap_err().to_string().contains("\"199x\""));

    // No probe falls on this one, so it is found by the read.
    let (columns, _dirs) = tables(3);
    let data = Columns::new(columns.clone()).unwrap();
    assert_eq!(data.read(&[4, 2]).unwrap().indices, [4, 2]);
    assert!(data.read(&[4, 3]).unwrap_err().to_string().contains("sample 3 "));
    let batch = Columns::by_position(columns).unwrap().read(&[3]).unwrap();
    assert_eq!(batch.columns[1], ColumnBatch::Records(vec![("003x".into(), b"003x".repeat(2000))]));
}
