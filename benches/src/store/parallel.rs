//! M2 and M3: several readers at once, as processes and as threads that share a handle.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use super::cold::{VALUE_LEN, build};
use super::data::{KeyStyle, Records};
use super::engines;
use crate::harness::{Row, Settings, Suite, Unit, drop_from_cache, measure, measure_warm};

/// Holds a worker's orders: the contender, the number of records, its share and the round.
const WORKER: &str = "CHUNKWELL_BENCH_WORKER";
const NAMES: [&str; 3] = ["chunkwell", "LMDB", "LMDB, no read-ahead"];

pub fn run(settings: &Settings, suite: &mut Suite<'_>) {
    if settings.wants(&["M2"]) {
        processes(settings, suite);
    }
    if settings.wants(&["M3"]) {
        threads(settings, suite);
    }
}

fn processes(settings: &Settings, suite: &mut Suite<'_>) {
    let (dir, records) =
        (settings.scratch(), Records::new(KeyStyle::Uuid, settings.scaled(20_000), VALUE_LEN));
    build(&NAMES[..2], dir.path(), &records);
    for workers in [1, 2, 16] {
        let samples = settings.alternate(&NAMES, |index, round| {
            drop_from_cache(&engines::file_of(NAMES[index], dir.path()));
            let start = |worker| {
                let mut child = Command::new(std::env::current_exe().unwrap())
                    .env(
                        WORKER,
                        format!("{}|{}|{worker}|{workers}|{round}", NAMES[index], records.len()),
                    )
                    .current_dir(dir.path())
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .spawn()
                    .unwrap();
                let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
                assert_eq!(replies.next().unwrap().unwrap(), "ready");
                (child, replies)
            };
            let mut children: Vec<_> = (0..workers).map(start).collect();
            let sample = measure(|| {
                children
                    .iter_mut()
                    .for_each(|(child, _)| child.stdin.take().unwrap().write_all(b"go").unwrap());
                children
                    .iter_mut()
                    .for_each(|(_, replies)| assert_eq!(replies.next().unwrap().unwrap(), "done"));
            });
            children.iter_mut().for_each(|(child, _)| assert!(child.wait().unwrap().success()));
            sample
        });
        let work = format!(
            "Cold random get of 110 KB values, in batches, from {workers} process{}",
            if workers > 1 { "es" } else { "" }
        );
        suite.add(Row::new("M2", &work, Unit::PerSecond(records.len().div_ceil(20)), samples));
    }
}

/// Does a worker's share, if this process is one. Returns whether it was.
pub fn serve_as_worker() -> bool {
    let Ok(orders) = std::env::var(WORKER) else { return false };
    let (name, numbers) = orders.split_once('|').unwrap();
    let numbers: Vec<usize> = numbers.split('|').map(|number| number.parse().unwrap()).collect();
    let [count, worker, workers, round] = numbers[..] else { panic!("malformed orders: {orders}") };
    let records = Records::new(KeyStyle::Uuid, count, VALUE_LEN);
    let mut order: Vec<usize> = (0..count).collect();
    fastrand::Rng::with_seed(round as u64).shuffle(&mut order);
    let query =
        records.query(order.into_iter().take(count.div_ceil(20)).skip(worker).step_by(workers));
    let store = engines::open(name, Path::new("."));
    println!("ready");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(store.get_batches(&query.keys()), query.digest);
    println!("done");
    true
}

fn threads(settings: &Settings, suite: &mut Suite<'_>) {
    let (dir, records) =
        (settings.scratch(), Records::new(KeyStyle::Random, settings.scaled(1_000_000), 100));
    let count = settings.scaled(500_000);
    let queries = [0, 1].map(|seed| records.sample(count, seed));
    let keys = queries.each_ref().map(|query| (query.keys(), query.digest));
    let stores = [NAMES[0], NAMES[1]].map(|name| {
        let store = engines::open(name, dir.path());
        store.commit(&records.pairs(0..records.len()), false);
        store
    });
    for threads in [1, 2] {
        let samples = settings.alternate(&NAMES[..2], |index, _| {
            let store = &*stores[index];
            measure_warm(
                || _ = store.scan(&[0], records.len()),
                || {
                    std::thread::scope(|scope| {
                        for (keys, digest) in &keys[..threads] {
                            scope.spawn(move || assert_eq!(store.get_each(keys), *digest));
                        }
                    });
                },
            )
        });
        let work = format!(
            "Warm random get of 100 B values, from {}",
            ["one thread", "two threads that share a handle"][threads - 1]
        );
        suite.add(Row::new("M3", &work, Unit::PerSecond(count * threads), samples));
    }
}
