//! Attributes that are read and changed one at a time, and their limit.

use std::sync::Arc;

use chunkwell::ErrorKind::{NotFound, TooLarge};
use chunkwell::array::MAX_ATTRIBUTE_DEPTH;

use crate::{Fixture, kind};

#[test]
fn single_changes_keep_the_order_and_text_of_the_other_attributes() {
    let fixture = Fixture::new();
    let mut txn = fixture.store.write().unwrap();
    let json = r#"{"z": [1e0, {"a,": ":}\""}], "\u00e9": -Infinity, "\ud800": 1, "gone": 0}"#;
    txn.set_attributes("", json).unwrap();
    txn.update_attributes("/", r#"{"new": NaN, "é": 2}"#).unwrap();
    let removed = [r#""gone""#; 2].map(|name| txn.remove_attribute("", name).unwrap());
    assert_eq!(removed, [true, false]);
    assert_eq!(kind(txn.update_attributes("absent", "{}")), Some(NotFound));

    let expected = r#"{"z": [1e0, {"a,": ":}\""}], "é": 2, "\ud800": 1, "new": NaN}"#;
    assert_eq!(txn.attributes("").unwrap(), expected);
    txn.commit().unwrap();
    assert_eq!(fixture.store.read().unwrap().attributes("").unwrap(), expected);
}

#[test]
fn single_changes_follow_renames_drops_and_replacements() {
    let fixture = Fixture::new();
    let mut txn = fixture.store.write().unwrap();
    for group in ["moved", "dropped", "replaced"] {
        txn.create_group(group).unwrap();
        txn.update_attributes(group, r#"{"n": 1}"#).unwrap();
    }
    txn.rename("moved", "here").unwrap();
    txn.drop_group("dropped").unwrap();
    txn.create_group("dropped").unwrap();
    txn.set_attributes("replaced", r#"{"m": 2}"#).unwrap();
    txn.commit().unwrap();
    let snapshot = fixture.store.read().unwrap();
    let all = ["here", "dropped", "replaced"].map(|group| snapshot.attributes(group).unwrap());
    assert_eq!(all, [r#"{"n": 1}"#, "{}", r#"{"m": 2}"#]);
}

#[test]
fn attributes_are_parsed_once_for_many_changes_or_lookups() {
    let fixture = Fixture::new();
    let mut txn = fixture.store.write().unwrap();
    let parsed = Arc::as_ptr(&txn.parsed_attributes("").unwrap());
    for i in 0..100 {
        txn.update_attributes("", &format!(r#"{{"{i}": {i}}}"#)).unwrap();
        assert_eq!(Arc::as_ptr(&txn.parsed_attributes("").unwrap()), parsed);
    }
    let look = || fixture.store.read().unwrap().parsed_attributes("").unwrap();
    assert_eq!(look().count(), 0);
    txn.commit().unwrap();
    assert!(Arc::ptr_eq(&look(), &look()) && look().get(r#""99""#) == Some("99"));
}

#[test]
fn attributes_that_are_nested_too_deeply_are_refused() {
    let nested = |depth: usize| {
        format!(r#"{{"a": {}"[["{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
    };
    let fixture = Fixture::new();
    let mut txn = fixture.store.write().unwrap();
    txn.set_attributes("", &nested(MAX_ATTRIBUTE_DEPTH)).unwrap();
    txn.update_attributes("", &nested(MAX_ATTRIBUTE_DEPTH)).unwrap();
    for depth in [MAX_ATTRIBUTE_DEPTH + 1, 100_000] {
        assert_eq!(kind(txn.set_attributes("", &nested(depth))), Some(TooLarge));
        assert_eq!(kind(txn.update_attributes("", &nested(depth))), Some(TooLarge));
    }
}
