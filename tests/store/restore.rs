//! Going back to a tag, and copying a store with its tags.

use std::fs;

use chunkwell::{Error, ErrorKind, Snapshot, Store, Tag, Verify};

use crate::diff::changes;
use crate::support::{Fixture, bytes, key};

const VALUE_LEN: usize = 10_000;

impl Fixture {
    fn fill(&self, numbers: std::ops::Range<u64>, seed: u64) {
        self.commit(|txn| numbers.for_each(|it| txn.put(key(it), value(it, seed)).unwrap()));
    }

    /// Flips a bit in a value.
    fn damage(&self, value: &[u8]) {
        use std::io::{Seek, SeekFrom, Write};
        self.store.sync().unwrap();
        let image = fs::read(&self.path).unwrap();
        let at = (0..image.len()).step_by(64).find(|&at| image[at..].starts_with(value)).unwrap();
        let mut file = fs::File::options().write(true).open(&self.path).unwrap();
        file.seek(SeekFrom::Start(at as u64)).unwrap();
        file.write_all(&[value[0] ^ 1]).unwrap();
    }
}

fn value(number: u64, seed: u64) -> Vec<u8> {
    bytes(number << 8 | seed, VALUE_LEN)
}

/// The tags `v1` and `also` of 100 values, `v2` with ten replaced, and ten more replaced since.
fn versions() -> Fixture {
    let fixture = Fixture::with(Store::options().verify(Verify::Never));
    fixture.fill(0..100, 1);
    fixture.store.tag("v1", "as collected").unwrap();
    fixture.store.tag("also", "").unwrap();
    fixture.fill(0..10, 2);
    fixture.store.tag("v2", "ten fixed").unwrap();
    fixture.fill(5..15, 3);
    fixture
}

fn assert_same(a: &Snapshot, b: &Snapshot) {
    assert!(a.iter().map(Result::unwrap).eq(b.iter().map(Result::unwrap)));
}

fn names(store: &Store) -> Vec<String> {
    store.tags().unwrap().into_iter().map(|tag| tag.name).collect()
}

#[test]
fn restored_data_outlives_its_tag_and_other_tags_stay() {
    let fixture = versions();
    let (store, tags) = (&fixture.store, fixture.store.tags().unwrap());
    assert_eq!(store.diff("v1", None).unwrap().count(), 15);
    assert_eq!(store.diff("v1", Some("v2")).unwrap().count(), 10);
    store.restore("v1").unwrap();
    assert_eq!(store.tags().unwrap(), tags);
    assert_eq!(store.diff("v1", None).unwrap().count(), 0);
    for tag in &tags {
        store.delete_tag(&tag.name).unwrap();
    }
    (4..8).for_each(|seed| fixture.fill(100..150, seed));
    let newest = store.read().unwrap();
    assert!((0..100).all(|it| newest.get(key(it)).unwrap() == Some(&value(it, 1))));
}

#[test]
fn a_restore_writes_only_what_differs() {
    let fixture = versions();
    let written = || {
        let (v1, mut total) = (fixture.store.read_tag("v1").unwrap(), 0);
        let count = |bytes| {
            total += bytes as usize;
            Ok(())
        };
        fixture.commit(|txn| txn.restore_with(&v1, count).unwrap());
        total
    };
    assert_eq!([written(), written()], [15 * VALUE_LEN, 0]);
}

#[test]
fn a_restore_that_is_late_or_stopped_changes_nothing() {
    let fixture = versions();
    let (store, before) = (&fixture.store, fixture.store.read().unwrap());
    let v1 = store.read_tag("v1").unwrap();
    let mut txn = store.write().unwrap();
    txn.put("first", "").unwrap();
    assert_eq!(txn.restore(&v1).unwrap_err().kind(), ErrorKind::InvalidInput);
    txn.abort();

    let (mut txn, mut total) = (store.write().unwrap(), 0);
    let stopped = txn.restore_with(&v1, |bytes| {
        total += bytes;
        if total < 50_000 { Ok(()) } else { Err(Error::new(ErrorKind::Interrupted, "enough")) }
    });
    assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
    assert_eq!(txn.commit().unwrap_err().kind(), ErrorKind::Poisoned);
    assert!(store.restore("v3").unwrap_err().to_string().contains("v2"));
    assert!(before.is_newest());
}

#[test]
fn a_restore_never_gives_damage_a_fresh_checksum() {
    let fixture = versions();
    fixture.damage(&value(3, 1));
    assert_eq!(fixture.store.restore("v1").unwrap_err().kind(), ErrorKind::Corruption);
    for name in ["v1", "also"] {
        fixture.store.delete_tag(name).unwrap();
    }
}

#[test]
fn a_restore_mends_a_damaged_copy_of_the_same_value() {
    let (fixture, other) = (Fixture::new(), Fixture::new());
    other.fill(0..2, 1);
    fixture.fill(1..2, 1);
    fixture.damage(&value(1, 1));
    fixture.commit(|txn| txn.restore(&other.store.read().unwrap()).unwrap());
    assert_same(&fixture.store.read().unwrap(), &other.store.read().unwrap());
}

#[test]
fn entries_of_unknown_kinds_are_compared_and_restored() {
    let fixture = Fixture::new();
    let forge = |metadata: &[u8], value: &[u8]| {
        fixture.commit(|txn| {
            txn.clear_all().unwrap();
            txn.forge_entry(9, "future", metadata, &[(b"key", value)]).unwrap();
        });
        fixture.store.read().unwrap()
    };
    let first = forge(b"meta", &[1; 2000]);
    assert_eq!(changes(&first, &forge(b"meta", &[1; 2000])), []);
    for (metadata, value) in [(&b"other"[..], [1; 2000]), (b"meta", [2; 2000])] {
        let subject = chunkwell::Subject::Entry { kind: 9, name: "future".into() };
        let found = changes(&first, &forge(metadata, &value));
        assert_eq!(found, [(chunkwell::ChangeKind::Changed, subject)]);
        fixture.commit(|txn| txn.restore(&first).unwrap());
        assert_eq!(changes(&first, &fixture.store.read().unwrap()), []);
    }
}

#[test]
fn a_copy_keeps_tags_and_what_they_share() {
    let fixture = versions();
    let (store, path) = (&fixture.store, fixture.dir.path().join("copy.cw"));
    store.copy_to(&path).unwrap();
    let copy = Store::open(&path).unwrap();
    copy.check().unwrap();
    let labels = |store: &Store| {
        let label = |tag: Tag| (tag.name, tag.time, tag.message);
        store.tags().unwrap().into_iter().map(label).collect::<Vec<_>>()
    };
    assert_eq!(labels(&copy), labels(store));
    for name in names(store) {
        assert_same(&copy.read_tag(&name).unwrap(), &store.read_tag(&name).unwrap());
    }
    assert_same(&copy.read().unwrap(), &store.read().unwrap());
    assert!(copy.stats().unwrap().file_bytes < 140 * VALUE_LEN as u64);
}

#[test]
fn a_copy_of_an_older_commit_has_the_tags_up_to_it() {
    let fixture = versions();
    fixture.store.delete_tag("also").unwrap();
    fixture.store.tag("v3", "").unwrap();
    let [some, none, at] = ["some.cw", "none.cw", "at.cw"].map(|it| fixture.dir.path().join(it));
    let v2 = fixture.store.read_tag("v2").unwrap();
    v2.copy_to(&some).unwrap();
    v2.copy_without_tags(&none, |_| Ok(())).unwrap();
    Store::options().tag("v2").open(&fixture.path).unwrap().copy_to(&at).unwrap();
    for (path, tags) in [(some, &["v1", "v2"][..]), (none, &[]), (at, &[])] {
        let copy = Store::open(path).unwrap();
        assert_eq!(names(&copy), tags);
        assert_same(&copy.read().unwrap(), &v2);
    }
}

#[test]
fn a_salvage_keeps_the_intact_tags_and_names_the_others() {
    // The first is only in `v2`, and the second only in the newest commit.
    for (damaged, kept, lost) in
        [(value(7, 2), 2, "tag \"v2\""), (value(7, 3), 3, "the main table")]
    {
        let fixture = versions();
        let path = fixture.dir.path().join("saved.cw");
        fixture.damage(&damaged);
        assert_eq!(fixture.store.copy_to(&path).unwrap_err().kind(), ErrorKind::Corruption);
        let report = fixture.store.salvage_to(&path).unwrap();
        assert_eq!(report.damage.iter().map(|it| &it.place).collect::<Vec<_>>(), [lost]);
        let saved = Store::open(&path).unwrap();
        assert_eq!(names(&saved), names(&fixture.store)[..kept]);
        assert_eq!((report.tags as usize, report.entries), (kept, saved.read().unwrap().len()));
        assert_eq!(report.entries, if kept == 2 { 100 } else { 99 });
        assert_same(&saved.read_tag("v1").unwrap(), &fixture.store.read_tag("v1").unwrap());
        saved.check().unwrap();
        fixture.store.delete_tag("v2").unwrap();
        fixture.fill(7..8, 4);
    }
}

#[test]
fn stats_count_the_space_that_only_tags_hold() {
    let fixture = versions();
    let values_held = || fixture.store.stats().unwrap().tag_bytes as usize / VALUE_LEN;
    // Beside the values, each tagged commit has a few pages of its own.
    assert!((20..25).contains(&values_held()), "{}", values_held());
    fixture.store.delete_tag("v2").unwrap();
    assert!((15..19).contains(&values_held()), "{}", values_held());
    for name in ["v1", "also"] {
        fixture.store.delete_tag(name).unwrap();
    }
    let stats = fixture.store.stats().unwrap();
    assert_eq!((stats.tags, stats.tag_bytes), (0, 0));
}
