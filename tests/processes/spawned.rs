//! Separate programs on one store. These tests run on every platform.

use std::time::Duration;

use chunkwell::{Durability, ErrorKind, Store};

use crate::support::{
    Job, Scene, Worker, assert_space_is_reused, increment, number, overwrite, pause, say,
    version_in,
};

#[test]
fn processes_that_race_to_create_and_count_lose_no_increment() {
    let this = processes_that_race_to_create_and_count_lose_no_increment;
    if let Some(job) = Job::given() {
        say("ready");
        pause();
        for _ in 0..10 {
            let store = job.store();
            (0..19).for_each(|_| increment(&store, Durability::Deferred));
            increment(&store, Durability::Durable);
        }
        return;
    }
    let scene = Scene::new();
    let mut workers = [(); 6].map(|()| Worker::spawn(this, "counter", &scene.path));
    for worker in &mut workers {
        worker.expect("ready");
    }
    workers.iter_mut().for_each(Worker::resume);
    workers.into_iter().for_each(Worker::finish);
    let store = scene.store();
    assert_eq!(number(store.read().unwrap().get("counter").unwrap()), 6 * 200);
    assert_eq!(scene.dir.path().read_dir().unwrap().count(), 1, "there is a side file");
    store.check().unwrap();
}

#[test]
fn growth_by_another_process_is_seen_and_moves_nothing() {
    let this = growth_by_another_process_is_seen_and_moves_nothing;
    if let Some(job) = Job::given() {
        let store = job.store();
        for step in 0..10_u8 {
            let mut txn = store.write().unwrap();
            txn.put([b'+', step], vec![step; 48 << 10 << step]).unwrap();
            txn.commit_with(Durability::Deferred).unwrap();
            say("grown");
            pause();
        }
        return;
    }
    let scene = Scene::new();
    let store = scene.store();
    increment(&store, Durability::Durable);
    let (first, mut later) = (store.read().unwrap(), Vec::new());
    let (borrowed, used) = (first.get("counter").unwrap(), store.stats().unwrap().used_bytes);
    let mut worker = Worker::spawn(this, "grower", &scene.path);
    for _ in 0..10 {
        worker.expect("grown");
        later.push(store.read().unwrap());
        worker.resume();
    }
    worker.finish();
    assert!(store.stats().unwrap().file_bytes > 1000 * used);
    assert_eq!((number(borrowed), first.len()), (1, 1));
    for (step, snapshot) in (0..).zip(later) {
        assert_eq!(snapshot.len(), u64::from(step) + 2);
        assert!(snapshot.get([b'+', step]).unwrap() == Some(&vec![step; 48 << 10 << step]));
    }
}

#[test]
fn readers_are_protected_until_they_are_killed() {
    let this = readers_are_protected_until_they_are_killed;
    if let Some(job) = Job::given() {
        let snapshots: Vec<_> = (0..25).map(|_| job.store().read().unwrap()).collect();
        say("reading");
        pause();
        assert!(snapshots.iter().all(|snapshot| version_in(snapshot).to_string() == job.role));
        say("intact");
        return pause();
    }
    let scene = Scene::new();
    let store = scene.store();
    let mut readers = Vec::new();
    for version in 0..8 {
        overwrite(&store, version);
        readers.push(Worker::spawn(this, &version.to_string(), &scene.path));
        readers[usize::from(version)].expect("reading");
    }
    (8..20).for_each(|version| overwrite(&store, version));
    assert_eq!(store.stats().unwrap().pinned_commits, [1, 2, 3, 4, 5, 6, 7, 8]);
    for reader in &mut readers {
        reader.resume();
        reader.expect("intact");
        reader.kill();
    }
    assert_space_is_reused(&store);
}

#[test]
fn a_killed_writer_frees_the_lock_and_keeps_its_deferred_commits() {
    let this = a_killed_writer_frees_the_lock_and_keeps_its_deferred_commits;
    if let Some(job) = Job::given() {
        let store = Store::options().durability(Durability::Deferred).open(job.path).unwrap();
        overwrite(&store, 2);
        let mut txn = store.write().unwrap();
        txn.put([1], vec![9; 3 << 20]).unwrap();
        say("writing");
        return pause();
    }
    let scene = Scene::new();
    let store = scene.store();
    overwrite(&store, 1);
    let mut writer = Worker::spawn(this, "writer", &scene.path);
    writer.expect("writing");
    assert!(store.try_write().unwrap().is_none());
    assert_eq!(store.write_timeout(Duration::from_millis(5)).unwrap_err().kind(), ErrorKind::Busy);
    std::thread::scope(|scope| {
        scope.spawn(|| increment(&store, Durability::Deferred));
        writer.kill();
    });
    assert_eq!(version_in(&scene.store().read().unwrap()), 2);
    assert_space_is_reused(&store);
}

#[test]
fn a_token_gives_another_process_an_old_snapshot_for_as_long_as_someone_holds_it() {
    let this = a_token_gives_another_process_an_old_snapshot_for_as_long_as_someone_holds_it;
    if let Some(job) = Job::given() {
        let snapshot = job.store().read_at(&std::fs::read(&job.role).unwrap()).unwrap();
        say("holding");
        pause();
        return assert_eq!(version_in(&snapshot), 1);
    }
    let scene = Scene::new();
    let (store, file) = (scene.store(), scene.dir.path().join("token"));
    overwrite(&store, 1);
    let snapshot = store.read().unwrap();
    let token = snapshot.token();
    std::fs::write(&file, &token).unwrap();
    (2..6).for_each(|version| overwrite(&store, version));
    let mut worker = Worker::spawn(this, file.to_str().unwrap(), &scene.path);
    worker.expect("holding");
    drop(snapshot);
    (6..12).for_each(|version| overwrite(&store, version));
    worker.resume();
    worker.finish();
    assert_eq!(store.read_at(&token).unwrap_err().kind(), ErrorKind::Expired);
}

#[cfg(feature = "cli")]
#[test]
fn the_command_names_a_flipped_bit_and_salvages_the_rest() {
    let scene = Scene::new();
    let store = scene.store();
    overwrite(&store, 1);
    let mut txn = store.write().unwrap();
    txn.create_table("images").unwrap().put("cat", [0xca; 5000]).unwrap();
    txn.commit().unwrap();
    store.close().unwrap();
    let mut image = std::fs::read(&scene.path).unwrap();
    let at = image.windows(5000).position(|bytes| bytes == [0xca; 5000]).unwrap();
    image[at + 4321] ^= 4;
    std::fs::write(&scene.path, image).unwrap();

    let run = |arguments: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_chunkwell"));
        let output = command.args(arguments).current_dir(&scene.dir).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains(r#"table "images", key "cat""#), "{text}");
        output.status
    };
    assert!(!run(&["check", "store.cw"]).success());
    run(&["copy", "--salvage", "store.cw", "saved.cw"]);
    let saved = Store::open(scene.dir.path().join("saved.cw")).unwrap().read().unwrap();
    assert_eq!((version_in(&saved), saved.table("images").unwrap().len()), (1, 0));
}
