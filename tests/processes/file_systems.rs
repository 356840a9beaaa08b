//! File systems that are read-only, full, without locks or without hard links.

use std::io;
use std::sync::Arc;

use chunkwell::testing::{Call, Disk};
use chunkwell::{ErrorKind, Store};

use crate::support::{Job, Scene, Worker, overwrite, version_in};

struct NoLocks;

impl Disk for NoLocks {
    fn permit(&self, call: Call) -> io::Result<()> {
        // Windows says `ERROR_NOT_SUPPORTED`.
        let code = if cfg!(windows) { 50 } else { libc::ENOLCK };
        if call == Call::Lock { Err(io::Error::from_raw_os_error(code)) } else { Ok(()) }
    }
}

#[test]
fn without_locks_reading_works_and_writing_says_what_to_do() {
    let this = without_locks_reading_works_and_writing_says_what_to_do;
    let options = Store::options().disk(Arc::new(NoLocks));
    if let Some(job) = Job::given() {
        let store = options.open(job.path).unwrap();
        assert_eq!(version_in(&store.read().unwrap()), 9);
        let error = store.write().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoLocks);
        return assert!(error.to_string().contains("`without_locks`"), "{error}");
    }
    let scene = Scene::new();
    let store = options.create(true).without_locks(true).open(&scene.path).unwrap();
    overwrite(&store, 1);
    let snapshot = store.read().unwrap();
    (2..10).for_each(|version| overwrite(&store, version));
    assert_eq!(version_in(&snapshot), 1);
    store.close().unwrap();
    Worker::spawn(this, "reader", &scene.path).finish();
}

#[test]
fn a_handle_that_needs_no_locks_still_takes_them_where_they_work() {
    let scene = Scene::new();
    let store = scene.store();
    overwrite(&store, 1);
    let lockless = Store::options().without_locks(true).open(&scene.path).unwrap();
    let snapshot = lockless.read().unwrap();
    (2..10).for_each(|version| overwrite(&store, version));
    assert_eq!(version_in(&snapshot), 1);
    let _txn = lockless.write().unwrap();
    assert!(store.try_write().unwrap().is_none());
}

#[test]
fn without_hard_links_one_of_many_creators_wins() {
    struct NoLinks;
    impl Disk for NoLinks {
        fn link(&self, _from: &std::path::Path, _to: &std::path::Path) -> io::Result<()> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }

    let scene = Scene::new();
    let (options, path) = (Store::options().create_new(true).disk(Arc::new(NoLinks)), &scene.path);
    let outcomes = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| options.open(path))).map(|thread| thread.join().unwrap())
    });
    let ids: Vec<_> = outcomes.iter().flatten().map(Store::id).collect();
    assert_eq!(ids, [scene.store().id()]);
    let mut errors = outcomes.into_iter().filter_map(Result::err);
    assert!(errors.all(|error| error.kind() == ErrorKind::AlreadyExists));
    assert_eq!(scene.dir.path().read_dir().unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_user_who_may_only_read_creates_nothing_and_is_protected_from_a_writer() {
    use std::os::unix::fs::PermissionsExt;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use crate::unix::{Signal, become_nobody, fork};

    #[derive(Default)]
    struct Counter(AtomicU64);
    impl Disk for Counter {
        fn permit(&self, _call: Call) -> io::Result<()> {
            self.0.fetch_add(1, Relaxed);
            Ok(())
        }
    }

    let scene = Scene::new();
    let (store, reading, overwritten) = (scene.store(), Signal::new(), Signal::new());
    overwrite(&store, 1);
    let set_mode = |path, mode| std::fs::set_permissions(path, PermissionsExt::from_mode(mode));
    set_mode(scene.path.as_path(), 0o444).and(set_mode(scene.dir.path(), 0o555)).unwrap();
    let reader = fork(|| {
        become_nobody();
        let calls = Arc::new(Counter::default());
        let store = Store::options().disk(calls.clone()).open(&scene.path).unwrap();
        assert_eq!(store.write().unwrap_err().kind(), ErrorKind::PermissionDenied);
        let (snapshot, before) = (store.read().unwrap(), calls.0.load(Relaxed));
        (0..100).for_each(|_| assert_eq!(version_in(&store.read().unwrap()), 1));
        assert_eq!(calls.0.load(Relaxed), before, "reading again took locks or maps");
        reading.send();
        overwritten.wait();
        assert_eq!((version_in(&snapshot), version_in(&store.read().unwrap())), (1, 9));
        store.check().unwrap();
    });
    reading.wait();
    (2..10).for_each(|version| overwrite(&store, version));
    overwritten.send();
    reader.finish();
    assert_eq!(scene.dir.path().read_dir().unwrap().count(), 1);
    set_mode(scene.dir.path(), 0o755).unwrap();
}

#[cfg(target_os = "linux")]
mod full {
    use std::fs::File;
    use std::io::Write;
    use std::path::Path;
    use std::process::Command;

    use chunkwell::{Durability, ErrorKind, Store};

    use crate::support::{Scene, overwrite, version_in};
    use crate::unix::{fork, keep_mounts_private};

    /// Mounts a small file system with a shell command, where only a child sees it, and lets
    /// `fill` work in it.
    fn in_mounted(mount: &str, fill: fn(&Path)) {
        let scene = Scene::new();
        std::fs::create_dir(scene.dir.path().join("small")).unwrap();
        let child = fork(|| {
            let mut shell = Command::new("sh");
            shell.args(["-c", mount]).current_dir(&scene.dir);
            if keep_mounts_private() && shell.output().unwrap().status.success() {
                fill(&scene.dir.path().join("small"));
            } else {
                crate::skip::skip(&format!("this user cannot `{mount}`"));
            }
        });
        child.finish();
    }

    fn fill(dir: &Path) {
        let (path, ballast) = (dir.join("store.cw"), dir.join("ballast"));
        std::fs::write(&ballast, vec![1; 2 << 20]).unwrap();
        let store = Store::create(&path).unwrap();
        overwrite(&store, 1);
        let mut count = 0_u32;
        let mut add = |len| -> chunkwell::Result<u32> {
            let mut txn = store.write()?;
            txn.put(count.to_be_bytes(), vec![count as u8; len])?;
            txn.commit_with([Durability::Durable, Durability::Deferred][count as usize % 2])?;
            count += 1;
            Ok(count)
        };
        let mut committed = 0;
        for len in [1 << 20, 100_000, 3000] {
            let error = loop {
                match add(len) {
                    Ok(count) => committed = count,
                    Err(error) => break error,
                }
            };
            assert_eq!(error.kind(), ErrorKind::DiskFull, "{error}");
        }
        store.sync().unwrap();
        let other = Store::open(&path).unwrap();
        assert_eq!(other.check().unwrap().entries, 40 + u64::from(committed));
        assert_eq!(version_in(&other.read().unwrap()), 1);
        assert_eq!(other.copy_to(dir.join("copy.cw")).unwrap_err().kind(), ErrorKind::DiskFull);
        let names = dir.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(names.filter(|name| name != "lost+found").count(), 2, "the copy left files");

        std::fs::remove_file(&ballast).unwrap();
        assert_eq!(add(1 << 20).unwrap(), committed + 1);
        other.check().unwrap();
        store.close().unwrap();
    }

    #[test]
    fn a_full_tmpfs_fails_the_transaction_and_nothing_else() {
        in_mounted("mount -t tmpfs -o size=6m tmpfs small", fill);
    }

    #[test]
    fn a_full_ext4_fails_the_transaction_and_nothing_else() {
        in_mounted("mkfs.ext4 -q -b 4096 image 12M && mount -o loop image small", fill);
    }

    /// Takes every block that is left, as another program might.
    fn crowd(dir: &Path) {
        let mut other = File::options().create(true).append(true).open(dir.join("other")).unwrap();
        for len in [64 << 10, 4096] {
            while other.write_all(&vec![1; len]).is_ok() {}
            other.sync_all().unwrap();
        }
    }

    fn delete(store: &Store, numbers: impl Iterator<Item = u32>) -> chunkwell::Result<()> {
        let mut txn = store.write()?;
        numbers.into_iter().try_for_each(|at| txn.delete(at.to_be_bytes()).map(drop))?;
        txn.commit()
    }

    /// A store of 6 MB, from which every other value has been deleted, on a disk that is full.
    fn half_empty(dir: &Path, len: usize) -> (Store, u32) {
        let (store, count) = (Store::create(dir.join("store.cw")).unwrap(), 6_000_000 / len as u32);
        let mut txn = store.write().unwrap();
        (0..count).for_each(|at| txn.put(at.to_be_bytes(), vec![at as u8; len]).unwrap());
        txn.commit().unwrap();
        store.close().unwrap();
        crowd(dir);
        let store = Store::open(dir.join("store.cw")).unwrap();
        for start in (0..count).step_by(40) {
            delete(&store, (start..count.min(start + 40)).step_by(2)).unwrap();
        }
        (store, count)
    }

    fn compact_and_go_on(dir: &Path) {
        // Half of the short values go without freeing a page.
        for (len, is_pinned) in [(2100, false), (50_000, false), (50_000, true)] {
            let (store, count) = half_empty(dir, len);
            let reader = is_pinned.then(|| store.read().unwrap());
            let done = store.compact().unwrap();
            assert!(done.freed_bytes > 2_500_000, "{len}: {done:?}");
            assert_eq!(done.file_bytes < 3_600_000, !is_pinned, "{len}: {done:?}");
            drop(reader);
            store.close().unwrap();

            // Each time the free pages are holes, and there is no block left to fill one.
            for deleted in (1..20).step_by(2) {
                crowd(dir);
                let store = Store::open(dir.join("store.cw")).unwrap();
                let mut txn = store.write().unwrap();
                let added = txn.put("more", vec![1; 2 << 20]).and_then(|()| txn.commit());
                assert_eq!(added.unwrap_err().kind(), ErrorKind::DiskFull);
                crowd(dir);
                delete(&store, deleted..=deleted).unwrap();
                store.close().unwrap();
            }
            let store = Store::open(dir.join("store.cw")).unwrap();
            assert_eq!(store.check().unwrap().entries, u64::from(count / 2 - 10));
            drop(store);
            for name in ["store.cw", "other"] {
                std::fs::remove_file(dir.join(name)).unwrap();
            }
        }
    }

    #[test]
    fn compaction_makes_room_on_a_full_tmpfs_and_keeps_the_reserve() {
        in_mounted("mount -t tmpfs -o size=8m tmpfs small", compact_and_go_on);
    }

    #[test]
    fn compaction_makes_room_on_a_full_ext4_and_keeps_the_reserve() {
        let mount = "mkfs.ext4 -q -b 4096 image 16M && mount -o loop image small";
        in_mounted(mount, compact_and_go_on);
    }
}
