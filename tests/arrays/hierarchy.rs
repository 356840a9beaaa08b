//! Paths, groups and attributes.

use chunkwell::ErrorKind::{AlreadyExists, InvalidInput, NotFound, TooLarge};
use chunkwell::WriteTxn;
use chunkwell::array::{ArraySpec, NodeKind};

use crate::{Fixture, kind};

fn create(txn: &mut WriteTxn, path: &str, value: u8) {
    txn.create_array(path, ArraySpec::new::<u8>(&[0])).unwrap().append(&[value]).unwrap();
}

#[test]
fn arrays_create_the_groups_above_them() {
    let fixture = Fixture::new();
    let mut txn = fixture.store.write().unwrap();
    create(&mut txn, "/train/images/x/", 1);
    create(&mut txn, "train/y", 2);
    create(&mut txn, "train.old", 3);
    txn.create_group("test").unwrap();
    txn.create_group("train").unwrap();
    txn.commit().unwrap();

    let snapshot = fixture.store.read().unwrap();
    assert_eq!(snapshot.array_names().unwrap(), ["train.old", "train/images/x", "train/y"]);
    assert_eq!(snapshot.group_names().unwrap(), ["test", "train", "train/images"]);
    let children = [("images".to_owned(), NodeKind::Group), ("y".to_owned(), NodeKind::Array)];
    assert_eq!(snapshot.children("train").unwrap(), children);
    assert_eq!(snapshot.children("/").unwrap().len(), 3);
    assert_eq!(snapshot.node_kind("train/z").unwrap(), None);
    assert_eq!(kind(snapshot.array("train")), Some(NotFound));
    assert_eq!(kind(snapshot.children("train/y")), Some(NotFound));
    assert!(snapshot.is_empty() && snapshot.table_names().unwrap().is_empty());
}

#[test]
fn a_path_that_is_taken_or_malformed_is_refused() {
    let fixture = Fixture::new();
    let mut txn = fixture.store.write().unwrap();
    create(&mut txn, "a/x", 1);
    create(&mut txn, "other", 2);
    let long = "n".repeat(1001);
    for (path, expected) in [
        ("a/x", AlreadyExists),
        ("a", AlreadyExists),
        ("a/x/b/c", AlreadyExists),
        ("b//c", InvalidInput),
        ("../c", InvalidInput),
        (&long, TooLarge),
    ] {
        assert_eq!(
            kind(txn.create_array(path, ArraySpec::new::<u8>(&[1]))),
            Some(expected),
            "{path}"
        );
        assert_eq!(kind(txn.rename("other", path)), Some(expected), "{path}");
    }
    assert_eq!(kind(txn.create_group("a/x")), Some(AlreadyExists));
    assert_eq!(kind(txn.rename("a", "a/inner")), Some(InvalidInput));
    assert_eq!(kind(txn.rename("a", &long[..999])), Some(TooLarge));
    assert_eq!(kind(txn.rename("absent", "b")), Some(NotFound));
    assert_eq!(kind(txn.drop_group("/")), Some(InvalidInput));
    assert_eq!(txn.group_names().unwrap(), ["a"]);
    assert_eq!(txn.array_names().unwrap(), ["a/x", "other"]);
    txn.commit().unwrap();
}

#[test]
fn renaming_carries_data_attributes_and_uncommitted_writes() {
    let fixture = Fixture::new();
    let mut txn = fixture.store.write().unwrap();
    create(&mut txn, "a/b/x", 1);
    create(&mut txn, "ab", 5);
    txn.set_attributes("a/b/x", r#"{"unit": "K"}"#).unwrap();
    txn.commit().unwrap();

    let mut txn = fixture.store.write().unwrap();
    txn.array("a/b/x").unwrap().append(&[2u8]).unwrap();
    txn.rename("a", "new/a").unwrap();
    assert_eq!(kind(txn.array("a/b/x")), Some(NotFound));
    create(&mut txn, "a/b/x", 9);
    txn.array("new/a/b/x").unwrap().append(&[3u8]).unwrap();
    txn.commit().unwrap();

    let snapshot = fixture.store.read().unwrap();
    assert_eq!(snapshot.array_names().unwrap(), ["a/b/x", "ab", "new/a/b/x"]);
    let (moved, fresh) = (snapshot.array("new/a/b/x").unwrap(), snapshot.array("a/b/x").unwrap());
    assert_eq!(moved.read::<u8>(..).unwrap(), [1, 2, 3]);
    assert_eq!(moved.attributes().unwrap(), r#"{"unit": "K"}"#);
    assert_eq!(
        (fresh.read::<u8>(..).unwrap(), fresh.attributes().unwrap()),
        (vec![9], "{}".into())
    );
    fixture.store.check().unwrap();
}

#[test]
fn what_is_dropped_leaves_nothing_for_its_successor() {
    let drops: [fn(&mut WriteTxn); 3] = [
        |txn| assert!(txn.drop_array("g/x").unwrap() && !txn.drop_array("g").unwrap()),
        |txn| assert!(txn.drop_group("g").unwrap() && !txn.drop_group("g").unwrap()),
        |txn| txn.clear_all().unwrap(),
    ];
    for drop_it in drops {
        let fixture = Fixture::new();
        let mut txn = fixture.store.write().unwrap();
        create(&mut txn, "g/x", 1);
        txn.set_attributes("g/x", r#"{"old": true}"#).unwrap();
        drop_it(&mut txn);
        assert_eq!(kind(txn.read_array("g/x")), Some(NotFound));
        txn.create_array("g/x", ArraySpec::new::<u8>(&[1])).unwrap();
        txn.commit().unwrap();
        let x = fixture.store.read().unwrap().array("g/x").unwrap();
        assert_eq!((x.read::<u8>(..).unwrap(), x.attributes().unwrap()), (vec![0], "{}".into()));
        fixture.store.check().unwrap();
    }
}

#[test]
fn attributes_come_back_exactly_as_they_were_set() {
    let json = r#" {"z": NaN, "a": [-Infinity, Infinity, 1e999, 18446744073709551616], "温度": "NaN \" \\"}"#;
    let large = format!(r#"{{"text": "{}"}}"#, "x".repeat(1 << 20));
    let fixture = Fixture::with(ArraySpec::new::<u8>(&[1]), |_| Ok(()));
    let mut txn = fixture.store.write().unwrap();
    txn.set_attributes("", json).unwrap();
    txn.set_attributes("x", "{}").unwrap();
    txn.set_attributes("x", &large).unwrap();
    for bad in ["", "[]", "NaN", "{", "{} {}", r#"{"a": nan}"#, r#"{"a": 1NaN}"#, "{NaN: 1}"] {
        assert_eq!(kind(txn.set_attributes("", bad)), Some(InvalidInput), "{bad}");
    }
    assert_eq!(kind(txn.set_attributes("absent", "{}")), Some(NotFound));
    txn.commit().unwrap();
    assert_eq!(fixture.store.read().unwrap().attributes("/").unwrap(), json);
    assert!(fixture.x().attributes().unwrap() == large);
}
