//! Several writers and readers of one array.

use std::process::Command;
use std::thread;

use chunkwell::array::ArraySpec;
use chunkwell::{Durability, Store};

use crate::Fixture;

const ROUNDS: u32 = 30;
const WIDTH: usize = 3000;

/// Rewrites one row of `x`, which spans several blocks, and appends to `log`, many times over.
fn write_rounds(store: &Store, row: u64) {
    for round in 1..=ROUNDS {
        let mut txn = store.write().unwrap();
        txn.array("x").unwrap().fill(&[row..row + 1], round).unwrap();
        txn.array("log").unwrap().append(&[row]).unwrap();
        txn.commit_with(Durability::Deferred).unwrap();
    }
}

/// Runs itself again as a child process, which is then one of the writers.
#[test]
fn threads_handles_and_processes_that_share_blocks_lose_no_write() {
    const STORE: &str = "CHUNKWELL_TEST_ARRAY_STORE";
    if let Some(path) = std::env::var_os(STORE) {
        return write_rounds(&Store::open(path).unwrap(), 3);
    }
    let spec = ArraySpec::new::<u32>(&[4, WIDTH as u64]).blocks(&[4, 1000]);
    let fixture = Fixture::with(spec, |_| Ok(()));
    let store = &fixture.store;
    let mut txn = store.write().unwrap();
    txn.create_array("log", ArraySpec::new::<u64>(&[0])).unwrap();
    txn.commit().unwrap();

    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap()]).env(STORE, store.path());
    thread::scope(|scope| {
        let writers = [
            scope.spawn(|| write_rounds(store, 0)),
            scope.spawn(|| write_rounds(store, 1)),
            scope.spawn(|| write_rounds(&Store::open(store.path()).unwrap(), 2)),
            scope.spawn(|| assert!(child.output().unwrap().status.success())),
        ];
        while !writers.iter().all(thread::ScopedJoinHandle::is_finished) {
            let x = fixture.x();
            let all = x.read::<u32>(..).unwrap();
            assert!(all.chunks(WIDTH).all(|row| row.iter().all(|&n| n == row[0])));
            let rounds: u32 = all.iter().step_by(WIDTH).sum();
            assert_eq!(x.snapshot().array("log").unwrap().len(), u64::from(rounds));
        }
    });
    assert_eq!(fixture.x().read::<u32>(..).unwrap(), vec![ROUNDS; 4 * WIDTH]);
    let log = store.read().unwrap().array("log").unwrap().read::<u64>(..).unwrap();
    for row in 0..4 {
        assert_eq!(log.iter().filter(|&&entry| entry == row).count(), ROUNDS as usize);
    }
}
