//! Keys that are chosen by a pattern or a list.

use chunkwell::sample::{Column, Columns, KeyChoice, Records};
use chunkwell::{ErrorKind, Store};

use crate::composed::all;

#[test]
fn a_pattern_or_a_list_chooses_keys_and_their_order() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::create(dir.path().join("data.cw")).unwrap();
    let mut txn = store.write().unwrap();
    let keys = "0 1 2 10 007 -1 +3 count 18446744073709551615 18446744073709551616 \
                a-01 a-02 a-100 a-3 a-003 a-01.txt b-01 b-03 b-100 9%.jpg 10%.jpg %.jpg";
    keys.split_whitespace().for_each(|key| txn.put(key, key).unwrap());
    txn.commit().unwrap();
    let choose = |keys| Records::with_keys(store.read().unwrap(), &keys);
    let pattern = |text: &str| choose(KeyChoice::Pattern(text.into()));
    let list = |keys: &str| choose(KeyChoice::List(keys.split(' ').map(Vec::from).collect()));

    for (records, expected) in [
        (pattern("%d"), "0 1 2 10 18446744073709551615"),
        (pattern("a-%02d"), "a-01 a-02 a-100"),
        (pattern("a-%02d.txt"), "a-01.txt"),
        (pattern("%d%%.jpg"), "9%.jpg 10%.jpg"),
        (pattern("c%d"), ""),
        (list("count 0 count"), "count 0 count"),
    ] {
        let expected = expected.split_whitespace().map(|key| (key.into(), key.into()));
        assert_eq!(all(&records.unwrap()), expected.collect::<Vec<_>>());
    }
    for bad in ["", "a", "%d%d", "%9d", "%s", "%d%", "%099999999999999999999d", "{:09d}"] {
        assert_eq!(pattern(bad).unwrap_err().kind(), ErrorKind::InvalidInput, "{bad}");
    }
    let error = list("0 eel").unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("eel"));

    let pair = |both: [&str; 2]| Columns::new(both.map(|it| Column::Records(pattern(it).unwrap())));
    assert!(pair(["a-%02d", "a-%02d"]).is_ok());
    let error = pair(["a-%02d", "b-%02d"]).unwrap_err().to_string();
    assert!(error.contains("\"a-02\" with the key \"b-03\""), "{error}");
}
