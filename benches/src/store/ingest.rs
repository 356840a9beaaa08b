//! S8 to S11: writing, with durable commits, and the fixed costs of a transaction.

use std::io::Write;

use super::cold::VALUE_LEN;
use super::data::{KeyStyle, Records};
use super::engines::{self, ALL};
use crate::harness::{Row, Sample, Settings, Suite, Unit, measure, touch_memory};

/// Times filling a new store, and reads some of it back.
pub(super) fn fill(
    name: &str,
    settings: &Settings,
    records: &Records,
    per_commit: usize,
) -> Sample {
    let (dir, pairs) = (settings.scratch(), records.pairs(0..records.len()));
    let store = engines::open(name, dir.path());
    touch_memory(records.payload());
    let sample = measure(|| engines::load(&*store, &pairs, per_commit));
    let query = records.query((0..records.len()).step_by(97));
    assert_eq!(store.get_each(&query.keys()), query.digest);
    drop(store);
    engines::remove(name, dir.path());
    sample
}

/// Times writing the same values to a plain file, which shows what the disk itself does.
pub(super) fn fill_plain_file(settings: &Settings, records: &Records, per_sync: usize) -> Sample {
    let (dir, pairs) = (settings.scratch(), records.pairs(0..records.len()));
    let mut file = std::fs::File::create(engines::file_of("plain", dir.path())).unwrap();
    touch_memory(records.payload());
    let sample = measure(|| {
        for pairs in pairs.chunks(per_sync) {
            pairs.iter().for_each(|(_, value)| file.write_all(value).unwrap());
            file.sync_data().unwrap();
        }
    });
    drop(file);
    engines::remove("plain", dir.path());
    sample
}

pub fn run(settings: &Settings, suite: &mut Suite<'_>) {
    let rows = [
        (
            "S8",
            "Ingest of 110 KB values, commit per 1,000",
            KeyStyle::Uuid,
            10_000,
            VALUE_LEN,
            1000,
            1.4,
        ),
        (
            "S9",
            "Ingest of 4,096 B values, commit per 10,000",
            KeyStyle::Numbered,
            200_000,
            4096,
            10_000,
            2.0,
        ),
        (
            "S10",
            "Ingest of 100 B values under random keys, one commit",
            KeyStyle::Random,
            1_000_000,
            100,
            usize::MAX,
            1.2,
        ),
    ];
    for (id, work, style, count, value_len, per_commit, factor) in rows {
        if settings.wants(&[id]) {
            let records = Records::new(style, settings.scaled(count), value_len);
            let samples = settings
                .alternate(&ALL, |index, _| fill(ALL[index], settings, &records, per_commit));
            suite.add(
                Row::new(id, work, Unit::MegabytesPerSecond(records.payload()), samples)
                    .beats("LMDB", factor),
            );
        }
    }
    if settings.wants(&["S11"]) {
        fixed_costs(settings, suite);
    }
}

fn fixed_costs(settings: &Settings, suite: &mut Suite<'_>) {
    let (dir, old, commits) = (settings.scratch(), settings.scaled(100_000), settings.scaled(1000));
    let records = Records::new(KeyStyle::Random, old + commits * settings.rounds as usize, 100);
    let stores = ALL.map(|name| engines::open(name, dir.path()));
    for store in &stores {
        store.commit(&records.pairs(0..old), false);
    }
    let samples = settings.alternate(&ALL, |index, round| {
        let new = old + commits * round as usize..old + commits * (round as usize + 1);
        let (pairs, query) = (records.pairs(new.clone()), records.query(new));
        let sample = measure(|| pairs.chunks(1).for_each(|pair| stores[index].commit(pair, false)));
        assert_eq!(stores[index].get_each(&query.keys()), query.digest);
        sample
    });
    let no_dearer = |row: Row| row.at_most(1.2, "x LMDB's time", |row| 1.0 / row.lead_over("LMDB"));
    suite.add(no_dearer(Row::new(
        "S11",
        "Durable commit of one small put",
        Unit::Micros(commits),
        samples,
    )));
    let reads = settings.scaled(500_000);
    let samples = settings.alternate(&ALL, |index, _| measure(|| stores[index].begin_reads(reads)));
    suite.add(no_dearer(Row::new("S11", "Beginning a read", Unit::Nanos(reads), samples)));
}
