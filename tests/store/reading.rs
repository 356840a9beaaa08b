//! Reads touch what they need and no more, and stop at damage instead of stepping over it.

use std::fs::{self, OpenOptions};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use chunkwell::{ErrorKind, Store, Verify};

use crate::support::{bytes, key};

fn closed_store(dir: &Path, count: u64, len: usize) -> PathBuf {
    let store = Store::create(dir.join("test.cw")).unwrap();
    let mut txn = store.write().unwrap();
    (0..count).for_each(|i| txn.put(key(i), bytes(i, len)).unwrap());
    txn.commit().unwrap();
    store.path().to_owned()
}

/// Changes the first of these bytes, wherever they are in the file.
fn damage(path: &Path, target: &[u8]) {
    let offset =
        fs::read(path).unwrap().windows(target.len()).position(|window| window == target).unwrap();
    let mut file = OpenOptions::new().write(true).open(path).unwrap();
    file.seek(SeekFrom::Start(offset as u64)).unwrap();
    file.write_all(&[!target[0]]).unwrap();
}

#[test]
fn an_iterator_ends_at_damage_and_a_cursor_stays_before_it() {
    // First a value in a leaf, which takes its neighbours with it, and then a blob.
    for len in [200, 5000] {
        let dir = tempfile::tempdir().unwrap();
        let path = closed_store(dir.path(), 300, len);
        damage(&path, &bytes(150, 100)[3..]);
        let snapshot = Store::open(&path).unwrap().read().unwrap();

        let items: Vec<_> = snapshot.iter().collect();
        let (last, good) = items.split_last().unwrap();
        assert_eq!(last.as_ref().unwrap_err().kind(), ErrorKind::Corruption);
        assert!((130..=150).contains(&good.len()));
        assert!((0..).zip(good).all(|(i, item)| item.as_ref().unwrap().1 == bytes(i, len)));

        let mut cursor = snapshot.cursor();
        (0..good.len()).for_each(|_| assert!(cursor.next().unwrap().is_some()));
        assert!(cursor.next().is_err() && cursor.next().is_err());
        assert_eq!(cursor.prev().unwrap().unwrap().0, key(good.len() as u64 - 2).as_bytes());
    }
}

#[test]
fn a_partial_read_verifies_only_its_own_segments() {
    let dir = tempfile::tempdir().unwrap();
    let (path, value) = (closed_store(dir.path(), 1, 300_000), bytes(0, 300_000));
    damage(&path, &value[200_000..200_016]);
    let snapshot = Store::open(&path).unwrap().read().unwrap();
    let found = snapshot.find(key(0)).unwrap().unwrap();
    let mut copy = vec![0; 150_000];
    found.read_into(100, &mut copy).unwrap();
    assert!(
        copy == value[100..150_100] && found.part(250_000..u64::MAX).unwrap() == &value[250_000..]
    );
    let failures = [
        found.part(199_990..199_999).err(),
        found.read_into(120_000, &mut copy).err(),
        found.bytes().err(),
        snapshot.get_into(key(0), &mut copy).err(),
    ];
    for error in failures.map(Option::unwrap) {
        assert!(
            error.kind() == ErrorKind::Corruption && error.to_string().contains(&key(0)),
            "{error}"
        );
    }
}

#[test]
fn each_setting_verifies_as_often_as_it_says() {
    let dir = tempfile::tempdir().unwrap();
    let path = closed_store(dir.path(), 2, 5000);
    let snapshots = [Verify::Once, Verify::Always, Verify::Never]
        .map(|verify| Store::options().verify(verify).open(&path).unwrap().read().unwrap());
    assert!(snapshots.iter().all(|snapshot| snapshot.get(key(0)).is_ok()));
    (0..2).for_each(|i| damage(&path, &bytes(i, 100)[3..]));
    let noticed = snapshots.map(|snapshot| [0, 1].map(|i| snapshot.get(key(i)).is_err()));
    assert_eq!(noticed, [[false, true], [true, true], [false, false]]);
}

#[test]
fn blobs_are_aligned_for_any_number_type() {
    let dir = tempfile::tempdir().unwrap();
    let snapshot = Store::open(closed_store(dir.path(), 50, 1001)).unwrap().read().unwrap();
    assert!(snapshot.iter().all(|entry| entry.unwrap().1.as_ptr().addr() % 64 == 0));
}

#[cfg(target_os = "linux")]
#[test]
fn cold_reads_fetch_about_the_bytes_asked_for_without_a_fault_for_each_page() {
    use chunkwell::Snapshot;

    /// This thread's bytes read from the disk, and its faults that waited for the disk.
    fn traffic() -> (u64, u64) {
        let io = fs::read_to_string("/proc/thread-self/io").unwrap_or_default();
        let stat = fs::read_to_string("/proc/thread-self/stat").unwrap();
        let read = io
            .lines()
            .find_map(|line| line.strip_prefix("read_bytes: "))
            .map_or(0, |bytes| bytes.parse().unwrap());
        (read, stat.rsplit_once(") ").unwrap().1.split(' ').nth(9).unwrap().parse().unwrap())
    }
    let dir = tempfile::tempdir().unwrap();
    let path = closed_store(dir.path(), 400, 110_000);
    let keys: Vec<_> = (0..400).step_by(10).map(key).collect();
    let cold = |read: &dyn Fn(&Snapshot)| {
        let dropped = std::process::Command::new("dd")
            .args(["iflag=nocache", "count=0", "status=none"])
            .stdin(fs::File::open(&path).unwrap())
            .status();
        assert!(dropped.unwrap().success());
        let snapshot = Store::open(&path).unwrap().read().unwrap();
        let before = traffic();
        read(&snapshot);
        (traffic().0 - before.0, traffic().1 - before.1)
    };
    let reads: [&dyn Fn(&Snapshot); 3] = [
        &|snapshot| assert!(keys.iter().all(|key| snapshot.get(key).unwrap().is_some())),
        &|snapshot| {
            assert!(keys.iter().all(|key| snapshot.get_into(key, &mut Vec::new()).unwrap()));
        },
        &|snapshot| assert_eq!(snapshot.get_many(&keys).unwrap().len(), 40),
    ];
    for read in reads {
        let (bytes, faults) = cold(read);
        if bytes == 0 {
            return eprintln!("skipped: the temporary folder is not on a disk");
        }
        assert!(
            bytes < 40 * 110_000 * 110 / 100 && faults < 200,
            "{bytes} bytes and {faults} faults"
        );
    }
    let (bytes, _) = cold(&|snapshot| assert_eq!(snapshot.keys().count(), 400));
    assert!(bytes < 100_000, "listing the keys read {bytes} bytes");
}

#[test]
fn a_check_or_a_copy_reports_progress_and_can_be_stopped() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(closed_store(dir.path(), 10, 5000)).unwrap();
    let mut done = 0;
    let mut stop_halfway = |bytes| {
        done += bytes;
        if done % 25_000 == 0 {
            Err(chunkwell::Error::new(ErrorKind::Interrupted, "enough"))
        } else {
            Ok(())
        }
    };
    assert_eq!(store.check_with(&mut stop_halfway).unwrap_err().kind(), ErrorKind::Interrupted);
    let copied = store.read().unwrap().copy_to_with(dir.path().join("copy.cw"), &mut stop_halfway);
    assert_eq!((copied.unwrap_err().kind(), done), (ErrorKind::Interrupted, 50_000));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn progress_comes_within_a_long_value_and_errors_never_name_the_hidden_file() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(closed_store(dir.path(), 1, 1_000_000)).unwrap();
    let (snapshot, copy) = (store.read().unwrap(), dir.path().join("copy.cw"));
    let stop = |_| Err(chunkwell::Error::new(ErrorKind::Io, "enough"));
    assert_eq!(snapshot.copy_to_with(&copy, stop).unwrap_err().path(), Some(&*copy));
    assert_eq!(store.check_with(stop).unwrap_err().to_string(), "enough");

    let mut steps = Vec::new();
    let mut note = |bytes| {
        steps.push(bytes);
        Ok(())
    };
    store.check_with(&mut note).unwrap();
    snapshot.copy_to_with(&copy, &mut note).unwrap();
    assert!(steps.iter().sum::<u64>() == 2_000_000 && steps.iter().all(|&bytes| bytes < 500_000));
}
