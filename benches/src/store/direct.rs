//! D1 to D7: copying values and rows past the page cache, and choosing when to.

use std::path::Path;

use chunkwell::array::ArraySpec;
use chunkwell::{Io, Store};

use super::cold::{VALUE_LEN, build, cold, fio, has_fio};
use super::data::{KeyStyle, Query, Records};
use super::engines::{self, ALL, BATCH, CACHED, COPYING, DIRECT, WITH_SETTINGS};
use crate::harness::{Row, Sample, Settings, Suite, Unit, drop_from_cache, measure, touch_memory};

pub fn run(settings: &Settings, suite: &mut Suite<'_>) {
    if settings.wants(&["D1", "D3", "D6"]) {
        let (dir, count) = (settings.scratch(), settings.scaled(20_000));
        let records = Records::new(KeyStyle::Uuid, count, VALUE_LEN);
        build(&ALL, dir.path(), &records);
        large_values(settings, suite, dir.path(), &records);
        second_epoch(settings, suite, dir.path(), &records);
    }
    if settings.wants(&["D4"]) {
        small_values(settings, suite);
        array_rows(settings, suite);
    }
}

fn samples_of(settings: &Settings, records: &Records) -> (usize, Vec<Query>) {
    let count = records.len().div_ceil(20);
    (count, (0..settings.rounds).map(|round| records.sample(count, round)).collect())
}

fn large_values(settings: &Settings, suite: &mut Suite<'_>, dir: &Path, records: &Records) {
    let (count, queries) = samples_of(settings, records);
    let stores = [&[DIRECT, CACHED], &WITH_SETTINGS[..]].concat();
    if settings.wants(&["D1"]) {
        let names = [&stores[..], &["fio, depth 32"][..usize::from(has_fio())]].concat();
        let samples = settings.alternate(&names, |index, round| {
            let query = &queries[round as usize];
            let Some(name) = stores.get(index) else {
                return fio(&engines::file_of(DIRECT, dir), count, VALUE_LEN, round);
            };
            cold(name, dir, |store| assert_eq!(store.get_batches(&query.keys()), query.digest))
        });
        let work = "Cold random get, 256 a batch, 110 KB values, direct";
        let row = Row::new("D1", work, Unit::PerSecond(count), samples).beats("LMDB", 10.0);
        let row = row.at_most(0.33, "x the CPU time of cached copies", |row| {
            row.our_run().cpu_seconds / row.run_of(CACHED).cpu_seconds
        });
        suite.add(if has_fio() { row.beats("fio", 0.9) } else { row });
    }
    if settings.wants(&["D3"]) {
        let samples = settings.alternate(&stores, |index, round| {
            let query = &queries[round as usize];
            cold(stores[index], dir, |store| {
                assert_eq!(store.get_each(&query.keys()), query.digest)
            })
        });
        let row = Row::new(
            "D3",
            "Cold random get, 110 KB values, direct",
            Unit::PerSecond(count),
            samples,
        );
        suite.add(row.beats("LMDB", 3.0).beats("libmdbx", 1.0).beats("redb", 1.0));
    }
}

fn second_epoch(settings: &Settings, suite: &mut Suite<'_>, dir: &Path, records: &Records) {
    if !settings.wants(&["D6"]) {
        return;
    }
    let (names, count) = ([COPYING, CACHED], records.len());
    let samples = settings.alternate(&names, |index, round| {
        let epochs = [0, 1].map(|epoch| records.sample(count, 2 * round + epoch));
        epochs_of(names[index], dir, &epochs)[1]
    });
    let row = Row::new("D6", "Second epoch of a store that fits", Unit::PerSecond(count), samples);
    suite.add(
        row.at_most(0.0, " MB read", |row| row.our_run().bytes_read as f64 / 1e6)
            .beats(CACHED, 1.0),
    );
}

/// Reads in batches through one handle, starting cold.
fn epochs_of(name: &str, dir: &Path, epochs: &[Query]) -> Vec<Sample> {
    drop_from_cache(&engines::file_of(name, dir));
    let store = engines::open(name, dir);
    let read = |query: &Query| {
        let keys = query.keys();
        measure(|| assert_eq!(store.get_batches(&keys), query.digest))
    };
    epochs.iter().map(read).collect()
}

fn small_values(settings: &Settings, suite: &mut Suite<'_>) {
    for (len, count, target) in [(2000, 1_000_000, 1.2), (16_000, 125_000, 1.7)] {
        let (dir, names) = (settings.scratch(), [DIRECT, CACHED]);
        let records = Records::new(KeyStyle::Numbered, settings.scaled(count), len);
        build(&[DIRECT], dir.path(), &records);
        let (count, queries) = samples_of(settings, &records);
        let samples = settings.alternate(&names, |index, round| {
            epochs_of(names[index], dir.path(), &queries[round as usize..][..1])[0]
        });
        let work = format!("Cold random get, 256 a batch, {} KB values, direct", len / 1000);
        suite.add(Row::new("D4", &work, Unit::PerSecond(count), samples).beats(CACHED, target));
    }
}

fn array_rows(settings: &Settings, suite: &mut Suite<'_>) {
    const WIDTH: usize = 128;
    let (dir, rows) = (settings.scratch(), settings.scaled(2_000_000) as u64);
    let path = dir.path().join("rows.cw");
    let mut txn = Store::create(&path).unwrap().write().unwrap();
    let mut array = txn.create_array("x", ArraySpec::new::<u64>(&[0, WIDTH as u64])).unwrap();
    for start in (0..rows).step_by(4096) {
        let numbers = (start..rows).take(4096).flat_map(|row| [row; WIDTH]);
        array.append(&numbers.collect::<Vec<_>>()).unwrap();
    }
    txn.commit().unwrap();

    // A block has sixteen rows, so this reads a twentieth of the blocks.
    let count = rows.div_ceil(16 * 20) as usize;
    let samples = settings.alternate(&[DIRECT, CACHED], |index, round| {
        let mut random = fastrand::Rng::with_seed(round.into());
        let asked: Vec<_> = (0..count).map(|_| random.u64(..rows)).collect();
        drop_from_cache(&path);
        let store = Store::options().io([Io::Direct, Io::Cached][index]).open(&path).unwrap();
        let (array, mut out) = (store.read().unwrap().array("x").unwrap(), vec![0; BATCH * WIDTH]);
        measure(|| {
            for batch in asked.chunks(BATCH) {
                let out = &mut out[..batch.len() * WIDTH];
                array.take_into::<u64>(batch, out).unwrap();
                assert!(out.iter().step_by(WIDTH).eq(batch));
            }
        })
    });
    let work = "Cold random 1 KB rows of an array, 256 a batch, direct";
    suite.add(Row::new("D4", work, Unit::PerSecond(count), samples).beats(CACHED, 1.7));
}

/// D5 and D7, with default options. Each contender in turn has a store of twice the memory, and all
/// of the cache, so they run only when named.
pub fn beyond_memory(settings: &Settings, suite: &mut Suite<'_>) {
    if !settings.only.iter().any(|id| id == "D5" || id == "D7") {
        return;
    }
    let memory = super::cold::memory_bytes();
    let records = Records::new(KeyStyle::Uuid, settings.scaled(2 * memory / VALUE_LEN), VALUE_LEN);
    let (count, payload) = (records.len(), records.payload() as f64);
    let label =
        format!("a store of {:.0} GB on {:.0} GB of memory", payload / 1e9, memory as f64 / 1e9);
    let epochs = [0, 1, 2].map(|epoch| records.sample(count, epoch));
    let mut runs = Vec::new();
    for name in [COPYING, "LMDB"].into_iter().take(1 + usize::from(settings.wants(&["D5"]))) {
        let dir = settings.scratch();
        build(&[name], dir.path(), &records);
        if name == COPYING && settings.wants(&["D7"]) {
            part_that_fits(settings, suite, dir.path(), &records, &label);
        }
        if settings.wants(&["D5"]) {
            runs.push((name, epochs_of(name, dir.path(), &epochs)));
        }
    }
    let Some((_, ours)) = runs.first() else { return };
    // The fixed share is seven tenths of the memory.
    let uncached = payload - 0.7 * memory as f64;
    let later = ours[1].bytes_read.max(ours[2].bytes_read) as f64 / uncached;
    let totals = runs.iter().map(|(name, epochs)| (name.to_string(), vec![Sample::sum(epochs)]));
    let work = format!("Three shuffled epochs, 256 a batch, {label}");
    let row =
        Row::new("D5", &work, Unit::PerSecond(3 * count), totals.collect()).beats("LMDB", 5.0);
    suite.add(row.at_most(1.1, "x the uncached bytes in a later epoch", |_| later));
}

fn part_that_fits(
    settings: &Settings,
    suite: &mut Suite<'_>,
    dir: &Path,
    records: &Records,
    label: &str,
) {
    let (names, mut part) = ([COPYING, CACHED], (0..records.len()).step_by(20).collect::<Vec<_>>());
    let shuffled = |epoch| {
        fastrand::Rng::with_seed(epoch).shuffle(&mut part);
        records.query(part.iter().copied())
    };
    let epochs: Vec<_> = (0..10).map(shuffled).collect();
    let samples = settings.alternate(&names, |index, _| {
        drop_from_cache(&engines::file_of(COPYING, dir));
        touch_memory(epochs[0].payload);
        Sample::sum(&epochs_of(names[index], dir, &epochs))
    });
    let work = format!("Ten shuffled epochs of a twentieth of {label}");
    suite.add(Row::new("D7", &work, Unit::PerSecond(10 * part.len()), samples).beats(CACHED, 1.0));
}
