//! What opens, what is refused, and how handles on one file get along.

use std::fs;
use std::path::Path;
use std::time::Duration;

use chunkwell::{ErrorKind, Store};

use crate::support::{Fixture, bytes, key};

#[track_caller]
fn assert_refused(path: &Path, kind: ErrorKind, words: &str) {
    let before = fs::read(path).ok();
    for error in [Store::open(path).unwrap_err(), Store::open_or_create(path).unwrap_err()] {
        assert_eq!((error.kind(), error.path()), (kind, Some(path)), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
    assert!(fs::read(path).ok() == before, "a refused file was changed");
}

fn small_store() -> (tempfile::TempDir, Vec<u8>) {
    let fixture = Fixture::new();
    fixture.commit(|txn| (0..100).for_each(|i| txn.put(key(i), bytes(i, 5000)).unwrap()));
    fixture.store.clone().close().unwrap();
    (tempfile::tempdir().unwrap(), fs::read(&fixture.path).unwrap())
}

/// Sets a word of the first page, as another version would have.
fn with_header_word(mut file: Vec<u8>, offset: usize, word: u64) -> Vec<u8> {
    file[offset..offset + 8].copy_from_slice(&word.to_le_bytes());
    let sum = xxhash_rust::xxh3::xxh3_64(&file[..56]);
    file[56..64].copy_from_slice(&sum.to_le_bytes());
    file
}

#[test]
fn each_kind_of_wrong_file_is_refused_by_name() {
    let (dir, store) = small_store();
    let lmdb = [vec![0; 16], 0xBEEF_C0DE_u32.to_le_bytes().to_vec(), vec![0; 9000]].concat();
    let cases = [
        (Vec::new(), ErrorKind::NotAStore, "empty"),
        (b"some text".to_vec(), ErrorKind::NotAStore, "another format"),
        (bytes(1, 100_000), ErrorKind::NotAStore, "another format"),
        (lmdb, ErrorKind::NotAStore, "chunkwell import"),
        (store[..10].to_vec(), ErrorKind::Corruption, "cut short"),
        (store[..10_000].to_vec(), ErrorKind::Corruption, "cut short"),
        (store[..store.len() / 2].to_vec(), ErrorKind::Corruption, "cut short"),
        (store[..store.len() - 1].to_vec(), ErrorKind::Corruption, "cut short"),
        (with_header_word(store.clone(), 16, 2), ErrorKind::Unsupported, "format version 2"),
        (with_header_word(store, 40, 1), ErrorKind::Unsupported, "newer version"),
    ];
    let path = dir.path().join("wrong");
    for (contents, kind, words) in cases {
        fs::write(&path, contents).unwrap();
        assert_refused(&path, kind, words);
    }
    assert_refused(dir.path(), ErrorKind::NotAStore, "directory");
}

#[test]
fn a_cut_file_can_still_be_checked() {
    let (dir, store) = small_store();
    let path = dir.path().join("cut");
    fs::write(&path, &store[..store.len() / 2]).unwrap();
    let report = Store::options().allow_truncated(true).open(&path).unwrap().inspect().unwrap();
    assert!(report.damage.iter().any(|damage| damage.problem.contains("cut short")), "{report:?}");
}

#[test]
fn a_store_that_only_a_newer_version_may_write_is_still_read() {
    let (dir, store) = small_store();
    let path = dir.path().join("newer");
    fs::write(&path, with_header_word(store, 48, 1)).unwrap();
    let store = Store::open(&path).unwrap();
    assert_eq!(store.read().unwrap().len(), 100);
    assert_eq!(store.write().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn open_never_creates_and_create_never_replaces() {
    let fixture = Fixture::new();
    fixture.commit(|txn| txn.put("kept", "").unwrap());
    assert_eq!(
        Store::open(fixture.dir.path().join("absent")).unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(Store::create(&fixture.path).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(fixture.store.copy_to(&fixture.path).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(Store::open_or_create(&fixture.path).unwrap().read().unwrap().len(), 1);
    assert_eq!(fs::read_dir(fixture.dir.path()).unwrap().count(), 1);
}

#[test]
fn racing_creators_all_get_the_same_store() {
    let dir = tempfile::tempdir().unwrap();
    let (path, start) = (dir.path().join("raced"), std::sync::Barrier::new(8));
    let ids = std::thread::scope(|scope| {
        let create = || (start.wait(), Store::open_or_create(&path).unwrap().id()).1;
        [(); 8].map(|()| scope.spawn(create)).map(|thread| thread.join().unwrap())
    });
    assert_eq!(ids, [ids[0]; 8]);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn a_read_only_handle_refuses_to_write_and_changes_nothing() {
    let fixture = Fixture::new();
    fixture.commit(|txn| txn.put("a", "1").unwrap());
    let before = fs::read(&fixture.path).unwrap();
    let reader = Store::options().read_only(true).open(&fixture.path).unwrap();
    assert_eq!(reader.write().unwrap_err().kind(), ErrorKind::ReadOnly);
    assert_eq!(reader.check().unwrap().entries, 1);
    reader.close().unwrap();
    assert!(fs::read(&fixture.path).unwrap() == before);
}

#[test]
fn a_directory_stands_for_the_data_file_in_it() {
    let dir = tempfile::tempdir().unwrap();
    let id = Store::create(dir.path().join("data.mdb")).unwrap().id();
    assert_eq!(Store::open(dir.path()).unwrap().id(), id);
}

#[test]
fn handles_by_path_and_by_links_are_independent_but_share_one_writer() {
    let fixture = Fixture::new();
    let mut paths = vec![fixture.path.clone(), fixture.dir.path().join("hard")];
    fs::hard_link(&fixture.path, &paths[1]).unwrap();
    #[cfg(unix)]
    {
        paths.push(fixture.dir.path().join("soft"));
        std::os::unix::fs::symlink(&fixture.path, &paths[2]).unwrap();
    }
    for (i, path) in (0..).zip(paths.drain(..)) {
        let other = Store::open(&path).unwrap();
        let mut txn = fixture.store.write().unwrap();
        txn.put(key(i), "by the first").unwrap();
        assert!(other.try_write().unwrap().is_none());
        // Closing a handle must not release the locks of another.
        Store::open(&path).unwrap().close().unwrap();
        assert_eq!(
            other.write_timeout(Duration::from_millis(5)).unwrap_err().kind(),
            ErrorKind::Busy
        );
        txn.commit().unwrap();

        let mut txn = other.write().unwrap();
        assert!(txn.delete(key(i)).unwrap());
        assert!(fixture.store.try_write().unwrap().is_none());
        txn.commit().unwrap();
        assert!(fixture.store.read().unwrap().is_empty());
    }
}
