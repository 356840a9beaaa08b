//! S12 to S15: what a store costs in disk and memory, and how its costs grow.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use super::cold::VALUE_LEN;
use super::data::{KeyStyle, Records};
use super::engines::{self, ALL, Engine};
use super::ingest::{fill, fill_plain_file};
use crate::harness::{Row, Settings, Suite, Unit, measure};

/// Names the contender that a reader, which is about to be killed, should open.
const VICTIM: &str = "CHUNKWELL_BENCH_VICTIM";

fn file_len(name: &str, dir: &Path) -> f64 {
    engines::file_of(name, dir).metadata().unwrap().len() as f64
}

pub fn run(settings: &Settings, suite: &mut Suite<'_>) {
    if settings.wants(&["S12"]) {
        overhead(settings, suite);
    }
    if settings.wants(&["S14"]) {
        idle_reader(settings, suite);
        killed_reader(settings, suite);
    }
    if settings.wants(&["S15"]) {
        ten_times_the_data(settings, suite);
        small_commits(settings, suite);
    }
}

/// S13. It must run first: later, a heap that others have grown would hide what it needs.
pub fn one_large_transaction(settings: &Settings, suite: &mut Suite<'_>) {
    if settings.wants(&["S13"]) {
        let records =
            Records::new(KeyStyle::Uuid, settings.scaled(8_000_000_000 / VALUE_LEN), VALUE_LEN);
        // Memory does not vary as time does, so one run of each is enough.
        let samples = ALL[..2]
            .iter()
            .map(|&name| (name.to_owned(), vec![fill(name, settings, &records, usize::MAX)]));
        let row = Row::new(
            "S13",
            "One transaction of 8 GB of 110 KB values",
            Unit::MegabytesResident,
            samples.collect(),
        );
        suite.add(row.at_most(256.0, " MB", Row::ours));
    }
}

fn overhead(settings: &Settings, suite: &mut Suite<'_>) {
    for (value_len, count, limit) in
        [(2100, 100_000, 1.10), (4096, 50_000, 1.05), (VALUE_LEN, 4000, 1.01)]
    {
        let records = Records::new(KeyStyle::Random, settings.scaled(count), value_len);
        let sizes = ALL.map(|name| {
            let dir = settings.scratch();
            engines::load(
                &*engines::open(name, dir.path()),
                &records.pairs(0..records.len()),
                1000,
            );
            (name, file_len(name, dir.path()) / records.payload() as f64)
        });
        let work =
            format!("File size over payload, {value_len} B values, random keys, commit per 1,000");
        suite.add(Row::exact("S12", &work, "x", sizes).at_most(limit, "x", Row::ours));
    }
}

fn idle_reader(settings: &Settings, suite: &mut Suite<'_>) {
    let records = Records::new(KeyStyle::Numbered, 1000, 4000);
    let pairs = records.pairs(0..records.len());
    let sizes = ALL.map(|name| {
        let dir = settings.scratch();
        let store = engines::open(name, dir.path());
        store.commit(&pairs, false);
        // The writer has a thread of its own, because LMDB allows a thread one transaction.
        let rewrite = || (0..100).for_each(|_| store.commit(&pairs, false));
        store.while_reading(&mut || {
            std::thread::scope(|scope| scope.spawn(rewrite).join().unwrap())
        });
        (name, file_len(name, dir.path()) / 1e6)
    });
    suite.add(
        Row::exact("S14", "A 4 MB table rewritten 100 times beside an idle reader", "MB", sizes)
            .at_most(20.0, " MB", Row::ours),
    );
}

/// Only one process can have redb open, so it takes no part.
fn killed_reader(settings: &Settings, suite: &mut Suite<'_>) {
    let records = Records::new(KeyStyle::Numbered, 1000, 4000);
    let pairs = records.pairs(0..records.len());
    let sizes = ALL[..3].iter().map(|&name| {
        let dir = settings.scratch();
        let store = engines::open(name, dir.path());
        store.commit(&pairs, false);
        let mut reader = Command::new(std::env::current_exe().unwrap())
            .env(VICTIM, name)
            .current_dir(dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        reader.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        reader.kill().and_then(|()| reader.wait()).unwrap();
        (0..100).for_each(|_| store.commit(&pairs, false));
        (name, file_len(name, dir.path()) / 1e6)
    });
    let row = Row::exact("S14", "The same beside a killed reader", "MB", sizes);
    suite.add(row.at_most(20.0, " MB", Row::ours));
}

/// Reads until it is killed, if this process was started for that. Returns whether it was.
pub fn serve_as_victim() -> bool {
    let Ok(name) = std::env::var(VICTIM) else { return false };
    engines::open(&name, Path::new(".")).while_reading(&mut || {
        println!();
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    });
    true
}

fn no_dearer(row: Row, than: &str) -> Row {
    row.at_most(1.5, "x dearer", |row| 1.0 / row.lead_over(than))
}

fn ten_times_the_data(settings: &Settings, suite: &mut Suite<'_>) {
    let sets =
        [40_000, 4000].map(|count| Records::new(KeyStyle::Uuid, settings.scaled(count), VALUE_LEN));
    let names = ["chunkwell", "a tenth of the data", "plain file", "plain file, a tenth"];
    let samples = settings.alternate(&names, |who, _| {
        let index = who % 2;
        let mut sample = if who < 2 {
            fill("chunkwell", settings, &sets[index], 1000)
        } else {
            fill_plain_file(settings, &sets[index], 1000)
        };
        sample.seconds /= sets[index].len() as f64;
        sample.cpu_seconds /= sets[index].len() as f64;
        sample
    });
    suite.add(no_dearer(
        Row::new("S15", "Ingest of 4.4 GB, for each 110 KB value", Unit::Micros(1), samples),
        "a tenth",
    ));
}

fn small_commits(settings: &Settings, suite: &mut Suite<'_>) {
    let (old, commits) = (settings.scaled(2_000_000), settings.scaled(1000));
    let blobs = Records::new(KeyStyle::Numbered, old, 4096);
    let new = Records::new(KeyStyle::Numbered, old, 100);
    let dirs = [(); 3].map(|()| settings.scratch());
    let stores = [(0, old), (1, old / 2), (2, old / 20)].map(|(index, count)| {
        let store = chunkwell::Store::create(dirs[index].path().join("store")).unwrap();
        engines::load(&store, &blobs.pairs(0..count), 100_000);
        (store, count)
    });
    let mut txn = stores[0].0.write().unwrap();
    blobs.keys.iter().step_by(2).for_each(|key| assert!(txn.delete(key).unwrap()));
    txn.commit().unwrap();

    let mut samples =
        settings.alternate(&["chunkwell", "no frees", "a tenth of the data"], |index, round| {
            let (store, count) = &stores[index];
            let mut random = fastrand::Rng::with_seed(round.into());
            let pairs = new.pairs((0..commits).map(|_| random.usize(..count)));
            measure(|| pairs.chunks(1).for_each(|pair| store.commit(pair, false)))
        });
    let tenth = samples.remove(2);
    let whole = ("chunkwell".to_owned(), samples[1].1.clone());
    let unit = Unit::Micros(commits);
    suite.add(no_dearer(
        Row::new("S15", "Small durable commit among a million records", unit, vec![whole, tenth]),
        "a tenth",
    ));
    suite.add(no_dearer(
        Row::new("S15", "The same after a million scattered frees", unit, samples),
        "no frees",
    ));
}
