//! A store with a tree of three levels, every kind of value, a used space log and a deferred root.

use std::collections::BTreeMap;

use chunkwell::array::{ArraySpec, Select, Selection};
use chunkwell::{Snapshot, Store};

use crate::bytes;

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

fn tables() -> [(&'static str, Entries); 4] {
    let lengths = [0, 1, 960, 961, 32_768, 32_769, 100_000];
    let long_key = |i: usize| [vec![b'/'; 1023], vec![i as u8]].concat();
    [
        ("", Entries::new()),
        ("deep", (0..16).map(|i| (long_key(i), bytes(i, 10))).collect()),
        (
            "sizes",
            lengths.iter().map(|&len| (len.to_string().into_bytes(), bytes(len, len))).collect(),
        ),
        ("\u{8868}", [(Vec::new(), b"the empty key".to_vec())].into()),
    ]
}

fn main_key(i: usize) -> String {
    format!("image-{i:09}")
}

pub(crate) fn write(store: &Store) {
    let mut txn = store.write().unwrap();
    for (name, entries) in tables() {
        let mut table = txn.create_table(name).unwrap();
        for (key, value) in entries {
            table.put(key, value).unwrap();
        }
    }
    (0..20).for_each(|i| txn.put(main_key(i), bytes(i, 1000)).unwrap());
    let spec = ArraySpec::new::<u8>(&[2400]).chunks(&[1]).blocks(&[1]);
    txn.create_array("holes", spec).unwrap().fill(.., 1_u8).unwrap();
    txn.commit().unwrap();
    // Dropping every other block leaves so many holes that commits append to the log instead of restating it.
    let mut txn = store.write().unwrap();
    (0..20).step_by(2).for_each(|i| assert!(txn.delete(main_key(i)).unwrap()));
    let every_other = [Select::Step { start: 1, step: 2, count: 1200 }];
    txn.array("holes").unwrap().fill(Selection::axes(&every_other), 0_u8).unwrap();
    txn.commit().unwrap();
    store.sync().unwrap();
    for i in 20..22 {
        let mut txn = store.write().unwrap();
        txn.put(main_key(i), bytes(i, 1000)).unwrap();
        txn.commit().unwrap();
    }
}

pub(crate) fn assert_holds(snapshot: &Snapshot) {
    let owned = |entry: chunkwell::Result<(&[u8], &[u8])>| {
        entry.map(|(key, value)| (key.to_vec(), value.to_vec())).unwrap()
    };
    assert_eq!(snapshot.array("holes").unwrap().read::<u8>(..).unwrap(), [1, 0].repeat(1200));
    let main: Entries = (0..22)
        .filter(|i| i % 2 == 1 || *i >= 20)
        .map(|i| (main_key(i).into_bytes(), bytes(i, 1000)))
        .collect();
    for (table, entries) in tables()
        .map(|(name, entries)| (snapshot.table(name).unwrap(), entries))
        .into_iter()
        .chain([(snapshot.as_table(), main)])
    {
        assert!(table.iter().map(owned).eq(entries.clone()));
        assert!(entries.iter().all(|(key, value)| table.get(key).unwrap() == Some(value)));
    }
}
