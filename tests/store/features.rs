//! Feature bits in page 0 and in the roots, and what the first release does to tags.
//!
//! The first release is imitated here. `python/tests/test_released_tags.py` runs the real one.

use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use chunkwell::testing::{Safeguard, Tuning};
use chunkwell::{ErrorKind, Store};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::Fixture;
use crate::tags::{churn, holds_version, names, tagged, write_version};

const TAGS: u64 = 2;
const UNKNOWN: u64 = 1 << 40;

fn write_at(path: &Path, offset: usize, bytes: &[u8]) {
    let mut file = fs::OpenOptions::new().write(true).open(path).unwrap();
    file.seek(SeekFrom::Start(offset as u64)).and_then(|_| file.write_all(bytes)).unwrap();
}

/// The features needed to write, in page 0 and in root A.
fn bits(path: &Path) -> [u64; 2] {
    let file = fs::read(path).unwrap();
    [48, 4096 + 192].map(|at| u64::from_le_bytes(*file[at..].first_chunk().unwrap()))
}

fn set_in_first_page(path: &Path, offset: usize, word: u64) {
    write_at(path, offset, &word.to_le_bytes());
    write_at(path, 56, &xxh3_64(&fs::read(path).unwrap()[..56]).to_le_bytes());
}

fn set_in_roots(path: &Path, offset: usize, bytes: &[u8]) {
    for root in [1, 2, 3, 4].map(|page| page * 4096) {
        write_at(path, root + offset, bytes);
        write_at(
            path,
            root,
            &xxh3_64(&fs::read(path).unwrap()[root + 8..root + 256]).to_le_bytes(),
        );
    }
}

/// Writes as the first release does: with no care for tags, and zeros at the end of each root.
fn as_the_first_release(path: &Path, write: impl FnOnce(&Store)) {
    let tuning = Tuning { without: Some(Safeguard::TagsArePins), ..Tuning::default() };
    write(&Store::options().tuning(tuning).open(path).unwrap());
    set_in_roots(path, 184, &[0; 72]);
}

#[test]
fn the_first_tag_sets_the_bit_and_deleting_the_last_leaves_it() {
    let fixture = tagged(Store::options(), 0);
    write_version(&fixture.store, 0);
    assert_eq!(bits(&fixture.path), [0, 0]);
    fixture.store.tag("v0", "").unwrap();
    assert_eq!(bits(&fixture.path), [TAGS, TAGS]);
    fixture.store.delete_tag("v0").unwrap();
    churn(&fixture.store);
    assert_eq!(bits(&fixture.path), [TAGS, TAGS]);
    assert!(!fixture.store.tags_in_doubt().unwrap());

    let copy = fixture.dir.path().join("copy.cw");
    fixture.store.copy_to(&copy).unwrap();
    assert_eq!(bits(&copy), [0, 0]);
}

#[test]
fn a_store_with_bits_opens_from_its_root_and_the_next_writer_mends_page_0() {
    let fixture = tagged(Store::options(), 1);
    let sound = fs::read(&fixture.path).unwrap()[..4096].to_vec();
    for torn in [&[0; 4096][..], &[0xa7; 512], &[&sound[..48], &[0; 8]].concat()] {
        write_at(&fixture.path, 0, torn);
        let store = Store::open(&fixture.path).unwrap();
        assert!(holds_version(&store.read_tag("v0").unwrap(), 0));
        assert!(store.check().unwrap().warnings[0].contains("first page"));
        store.write().unwrap().abort();
        assert!(fs::read(&fixture.path).unwrap()[..4096] == sound);
    }
    set_in_first_page(&fixture.path, 48, 0);
    fixture.store.write().unwrap().abort();
    assert_eq!(bits(&fixture.path), [TAGS, TAGS]);
    assert!(fixture.store.check().unwrap().warnings.is_empty());
}

#[test]
fn an_open_handle_stops_writing_once_a_newer_version_has_set_a_bit() {
    let settings: [fn(&Path); 4] = [
        |path| set_in_first_page(path, 40, UNKNOWN),
        |path| set_in_first_page(path, 48, UNKNOWN),
        |path| set_in_roots(path, 184, &UNKNOWN.to_le_bytes()),
        |path| set_in_roots(path, 192, &UNKNOWN.to_le_bytes()),
    ];
    for (set_a_bit, is_readable) in settings.into_iter().zip([false, true, false, true]) {
        let fixture = Fixture::new();
        fixture.commit(|txn| txn.put("key", "value").unwrap());
        let sound = fs::read(&fixture.path).unwrap();
        set_a_bit(&fixture.path);
        let changed = fs::read(&fixture.path).unwrap();
        assert_eq!(fixture.store.write().unwrap_err().kind(), ErrorKind::Unsupported);
        assert!(fs::read(&fixture.path).unwrap() == changed);

        match Store::open(&fixture.path) {
            Ok(store) => {
                assert!(is_readable && store.is_read_only());
                // Nothing says that the copy can do without it.
                let copy = fixture.dir.path().join("copy.cw");
                store.copy_to(&copy).unwrap();
                assert_eq!(bits(&copy), [UNKNOWN, UNKNOWN]);
                assert_eq!(Store::open(copy).unwrap().check().unwrap().entries, 1);
            }
            Err(error) => assert!(!is_readable && error.kind() == ErrorKind::Unsupported),
        }
        write_at(&fixture.path, 0, &sound);
    }
}

#[test]
fn tags_that_the_first_release_has_not_harmed_stay_readable_and_in_doubt() {
    let fixture = Fixture::new();
    fixture.commit(|txn| txn.put("key", [1; 5000]).unwrap());
    let token = fixture.store.read().unwrap().token();
    fixture.store.tag("old", "").unwrap();
    as_the_first_release(&fixture.path, |store| write_version(store, 0));

    let store = Store::open(&fixture.path).unwrap();
    assert!(store.tags_in_doubt().unwrap());
    store.tag("new", "").unwrap();
    fixture.commit(|txn| txn.clear_all().unwrap());
    churn(&store);
    assert_eq!(bits(&fixture.path), [TAGS, TAGS]);
    let doubted_below = fs::read(&fixture.path).unwrap()[4096 + 208];
    assert_eq!(u64::from(doubted_below), store.find_tag("new").unwrap().commit);
    let report = store.check().unwrap();
    assert!(report.tags == 2 && report.warnings[0].contains("version 0.1.0 has written"));
    for old in [store.read_tag("old"), store.read_at(&token)] {
        assert_eq!(old.unwrap().get("key").unwrap(), Some(&[1; 5000][..]));
    }
    store.delete_tag("old").unwrap();
    assert!(!store.tags_in_doubt().unwrap() && holds_version(&store.read_tag("new").unwrap(), 0));
}

#[test]
fn a_tag_that_the_first_release_has_harmed_is_refused_also_after_later_writes() {
    let fixture = tagged(Store::options(), 1);
    let token = fixture.store.read_tag("v0").unwrap().token();
    as_the_first_release(&fixture.path, churn);
    for _ in 0..2 {
        let store = &fixture.store;
        let at_tag = Store::options().tag("v0").open(&fixture.path).unwrap_err();
        for error in [at_tag, store.read_tag("v0").unwrap_err(), store.read_at(&token).unwrap_err()]
        {
            assert_eq!(error.kind(), ErrorKind::Corruption);
            assert!(error.to_string().contains("harmed by version 0.1.0"), "{error}");
        }
        assert!(store.check().unwrap_err().to_string().contains("tag \"v0\""));
        write_version(store, 7);
    }
    fixture.store.delete_tag("v0").unwrap();
    assert!(names(&fixture.store).is_empty());
}
