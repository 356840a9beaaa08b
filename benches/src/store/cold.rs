//! S4 to S7: reading 110 KB values that are not in memory.

use std::io::Read;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use super::data::{KeyStyle, Records};
use super::engines::{self, ALL, BATCH, Engine, WITH_SETTINGS};
use crate::harness::{Row, Sample, Settings, Suite, Unit, drop_from_cache, measure, touch_memory};

pub(super) const VALUE_LEN: usize = 110_000;

pub(super) fn build(names: &[&str], dir: &Path, records: &Records) {
    let pairs = records.pairs(0..records.len());
    for name in names {
        engines::load(&*engines::open(name, dir), &pairs, 1000);
        drop_from_cache(&engines::file_of(name, dir));
    }
}

/// Opening is not timed, and comes after the drop, so that nothing has the file mapped.
pub(super) fn cold(name: &str, dir: &Path, work: impl FnOnce(&dyn Engine)) -> Sample {
    drop_from_cache(&engines::file_of(name, dir));
    let store = engines::open(name, dir);
    measure(|| work(&*store))
}

pub fn run(settings: &Settings, suite: &mut Suite<'_>) {
    if settings.wants(&["S4", "S5", "S6", "S7"]) {
        let (dir, records) =
            (settings.scratch(), Records::new(KeyStyle::Uuid, settings.scaled(20_000), VALUE_LEN));
        build(&ALL, dir.path(), &records);
        random_reads(settings, suite, dir.path(), &records, "110 KB values");
        scans(settings, suite, dir.path(), &records);
    }
    if settings.wants(&["S4", "S5"]) {
        let (dir, records) = (
            settings.scratch(),
            Records::new(KeyStyle::Path, settings.scaled(32_000), VALUE_LEN).of_mixed_size(),
        );
        build(&ALL, dir.path(), &records);
        random_reads(settings, suite, dir.path(), &records, "values of 0.4 to 440 KB");
    }
    if settings.wants(&["S6"]) {
        whole_scan(settings, suite);
    }
}

fn random_reads(
    settings: &Settings,
    suite: &mut Suite<'_>,
    dir: &Path,
    records: &Records,
    label: &str,
) {
    let count = records.len().div_ceil(20);
    let queries: Vec<_> = (0..settings.rounds).map(|round| records.sample(count, round)).collect();
    if settings.wants(&["S4"]) {
        let mut overhead = 0.0_f64;
        let samples = settings.alternate(&WITH_SETTINGS, |index, round| {
            let query = &queries[round as usize];
            let sample = cold(WITH_SETTINGS[index], dir, |store| {
                assert_eq!(store.get_each(&query.keys()), query.digest)
            });
            if index == 0 {
                overhead = overhead.max(sample.bytes_read as f64 / query.payload as f64);
            }
            sample
        });
        let row =
            Row::new("S4", &format!("Cold random get, {label}"), Unit::PerSecond(count), samples);
        suite.add(row.beats("LMDB", 2.5).at_most(1.15, "x the bytes asked", |_| overhead));
    }
    if settings.wants(&["S5"]) {
        let names = [&WITH_SETTINGS[..], &["fio, depth 32"]].concat();
        let has_fio = has_fio();
        let mut batch_times = vec![Vec::new(); WITH_SETTINGS.len()];
        let samples = settings.alternate(
            &names[..WITH_SETTINGS.len() + usize::from(has_fio)],
            |index, round| {
                let query = &queries[round as usize];
                let Some(name) = WITH_SETTINGS.get(index) else {
                    return fio(
                        &engines::file_of("chunkwell", dir),
                        count,
                        query.payload / count,
                        round,
                    );
                };
                cold(name, dir, |store| {
                    let digest = query.keys().chunks(BATCH).fold(0, |sum: u64, batch| {
                        let start = Instant::now();
                        let sum = sum.wrapping_add(store.get_batches(batch));
                        batch_times[index].extend(
                            (batch.len() == BATCH).then(|| start.elapsed().as_secs_f64() * 1e3),
                        );
                        sum
                    });
                    assert_eq!(digest, query.digest);
                })
            },
        );
        let row = Row::new(
            "S5",
            &format!("Cold random get, 256 a batch, {label}"),
            Unit::PerSecond(count),
            samples,
        )
        .beats("LMDB", 4.0);
        suite.add(if has_fio { row.beats("fio", 0.7) } else { row });
        report_spread(suite, "S5", label, &WITH_SETTINGS, batch_times);
    }
}

fn report_spread(
    suite: &mut Suite<'_>,
    id: &str,
    label: &str,
    names: &[&str],
    mut times: Vec<Vec<f64>>,
) {
    let batches = times[0].len();
    for times in &mut times {
        times.sort_by(f64::total_cmp);
    }
    for (which, rank) in [("median", batches / 2), ("99th percentile", batches * 99 / 100)] {
        if batches > 0 {
            let figures = names.iter().zip(&times).map(|(&name, times)| (name, times[rank]));
            suite.add(Row::exact(
                id,
                &format!("One cold batch, {which} of {batches}, {label}"),
                "ms",
                figures,
            ));
        }
    }
}

pub(super) fn has_fio() -> bool {
    Command::new("fio").arg("--version").output().is_ok()
}

pub(super) fn memory_bytes() -> usize {
    let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap();
    meminfo.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * 1024
}

/// What the device gives without a page cache, for as many reads of the same size.
pub(super) fn fio(file: &Path, count: usize, len: usize, seed: u32) -> Sample {
    let block = len.next_multiple_of(4096);
    let output = Command::new("fio")
        .current_dir(file.parent().unwrap())
        .args([
            "--name=probe",
            "--readonly",
            "--rw=randread",
            "--direct=1",
            "--ioengine=libaio",
            "--iodepth=32",
            "--output-format=json",
        ])
        .args([
            format!("--bs={block}"),
            "--blockalign=4096".into(),
            format!("--number_ios={count}"),
            format!("--randseed={}", seed + 1),
        ])
        .arg(format!("--filename={}", file.file_name().unwrap().display()))
        .output()
        .unwrap();
    let report: serde_json::Value =
        serde_json::from_slice(&output.stdout).expect("fio prints JSON");
    let number = |value: &serde_json::Value| value.as_f64().unwrap();
    let job = &report["jobs"][0];
    let seconds = count as f64 / number(&job["read"]["iops"]);
    let cpu_seconds = seconds * (number(&job["usr_cpu"]) + number(&job["sys_cpu"])) / 100.0;
    Sample { seconds, cpu_seconds, ..Sample::default() }
}

fn scans(settings: &Settings, suite: &mut Suite<'_>, dir: &Path, records: &Records) {
    let (order, count) = (records.in_key_order(), records.len().div_ceil(20));
    if settings.wants(&["S6"]) {
        let samples = settings.alternate(&WITH_SETTINGS, |index, round| {
            let part = &order[round as usize % 19 * count..][..count];
            let digest = records.query(part.iter().copied()).digest;
            cold(WITH_SETTINGS[index], dir, |store| {
                assert_eq!(store.scan(&records.keys[part[0]], count), digest)
            })
        });
        let unit = Unit::MegabytesPerSecond(count * VALUE_LEN);
        suite.add(
            Row::new("S6", "Cold scan of a twentieth, written in random order", unit, samples)
                .beats("LMDB", 3.0),
        );
    }
    if settings.wants(&["S7"]) {
        let key_bytes: usize = records.keys.iter().map(Vec::len).sum();
        let samples = settings.alternate(&WITH_SETTINGS, |index, _| {
            cold(WITH_SETTINGS[index], dir, |store| assert_eq!(store.list_keys(), key_bytes))
        });
        let file_len = engines::file_of("chunkwell", dir).metadata().unwrap().len() as f64;
        let row = Row::new("S7", "Cold listing of the keys", Unit::MegabytesRead, samples);
        suite.add(row.at_most(0.5, "% of the file", |row| row.ours() * 1e8 / file_len));
    }
}

fn whole_scan(settings: &Settings, suite: &mut Suite<'_>) {
    let (dir, records) =
        (settings.scratch(), Records::new(KeyStyle::Numbered, settings.scaled(20_000), VALUE_LEN));
    build(&ALL, dir.path(), &records);
    let whole = records.query(0..records.len());
    let samples = settings.alternate(&[&ALL[..], &["plain read"]].concat(), |index, _| {
        if let Some(name) = ALL.get(index) {
            drop_from_cache(&engines::file_of(name, dir.path()));
            let store = engines::open(name, dir.path());
            touch_memory(whole.payload);
            return measure(|| {
                assert_eq!(store.scan(&records.keys[0], records.len()), whole.digest)
            });
        }
        let path = engines::file_of("chunkwell", dir.path());
        drop_from_cache(&path);
        let (mut file, mut buffer) = (std::fs::File::open(path).unwrap(), vec![0; 256 << 10]);
        touch_memory(whole.payload);
        measure(|| while file.read(&mut buffer).unwrap() > 0 {})
    });
    let row = Row::new(
        "S6",
        "Cold scan of all, written in key order",
        Unit::MegabytesPerSecond(whole.payload),
        samples,
    );
    suite.add(row.beats("plain read", 0.9));
}

/// S4 and S5 again on a store larger than memory, for long enough that pages are evicted and read again.
///
/// It needs 1.25 times the memory in disk space for each contender in turn, so it runs only when named.
pub fn beyond_memory(settings: &Settings, suite: &mut Suite<'_>) {
    if !settings.only.iter().any(|id| id == "M1") {
        return;
    }
    let memory = memory_bytes();
    let records =
        Records::new(KeyStyle::Uuid, settings.scaled(memory / 4 * 5 / VALUE_LEN), VALUE_LEN);
    let names = ["chunkwell", "LMDB", "LMDB, no read-ahead"];
    let count = records.len().div_ceil(20);
    let (mut single, mut batched, mut batch_times) = (Vec::new(), Vec::new(), Vec::new());
    let mut dir = settings.scratch();
    for name in names {
        let is_new = !engines::file_of(name, dir.path()).exists();
        if is_new {
            dir = settings.scratch();
            build(&[name], dir.path(), &records);
        }
        let store = engines::open(name, dir.path());
        // One pass reads everything, in the order written. The cache is then full, and what it has dropped was read before.
        if is_new {
            let all = records.query(0..records.len());
            assert_eq!(store.get_batches(&all.keys()), all.digest);
        }
        let mut times = Vec::new();
        let (mut one_by_one, mut in_batches) = (Vec::new(), Vec::new());
        for round in 0..settings.rounds {
            let query = records.sample(count, 2 * round);
            one_by_one.push(measure(|| assert_eq!(store.get_each(&query.keys()), query.digest)));
            let query = records.sample(count, 2 * round + 1);
            in_batches.push(measure(|| {
                let get_and_time = |batch| {
                    let start = Instant::now();
                    (store.get_batches(batch), times.push(start.elapsed().as_secs_f64() * 1e3)).0
                };
                assert_eq!(
                    query.keys().chunks(BATCH).map(get_and_time).fold(0, u64::wrapping_add),
                    query.digest
                );
            }));
        }
        single.push((name.to_owned(), one_by_one));
        batched.push((name.to_owned(), in_batches));
        batch_times.push(times);
    }
    let label = format!(
        "a store of {} GB on {} GB of memory",
        records.payload() / 1_000_000_000,
        memory / 1_000_000_000
    );
    for (work, samples, target) in [("", single, 2.5), (" 256 a batch,", batched, 4.0)] {
        let work = format!("Random get,{work} {label}");
        suite.add(Row::new("M1", &work, Unit::PerSecond(count), samples).beats("LMDB", target));
    }
    report_spread(suite, "M1", &label, &names, batch_times);
}
