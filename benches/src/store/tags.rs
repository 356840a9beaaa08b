//! V1 and V2: what a tag costs, and what a thousand of them add to a small commit.

use chunkwell::{Durability, Store};

use crate::harness::{Row, Settings, Suite, Unit, measure};

const TAGS: usize = 1000;

/// A store whose main table and named table have `keys` entries each.
struct Filled {
    store: Store,
    keys: usize,
    _dir: tempfile::TempDir,
}

impl Filled {
    /// After `versions` small commits to both tables, each with a tag if `is_tagged`.
    fn new(settings: &Settings, versions: usize, is_tagged: bool) -> Self {
        let (dir, keys) = (settings.scratch(), settings.scaled(500_000));
        let store = Store::create(dir.path().join("store")).unwrap();
        let mut txn = store.write().unwrap();
        (0..keys).for_each(|number| txn.put(key(number), [0; 100]).unwrap());
        let mut named = txn.create_table("named").unwrap();
        (0..keys).for_each(|number| named.put(key(number), [0; 100]).unwrap());
        txn.commit().unwrap();
        let (filled, mut random) = (Self { store, keys, _dir: dir }, fastrand::Rng::with_seed(1));
        for version in 0..versions {
            filled.commit(&mut random, false, Durability::Deferred);
            filled.commit(&mut random, true, Durability::Deferred);
            if is_tagged {
                filled.store.tag(&format!("v{version}"), "").unwrap();
            }
        }
        filled.store.sync().unwrap();
        filled
    }

    fn commit(&self, random: &mut fastrand::Rng, is_named: bool, durability: Durability) {
        let mut txn = self.store.write().unwrap();
        let mut table = if is_named { txn.table("named").unwrap() } else { txn.main_table() };
        table.put(key(random.usize(..self.keys)), [random.u8(..); 100]).unwrap();
        txn.commit_with(durability).unwrap();
    }
}

fn key(number: usize) -> String {
    format!("image-{number:09}")
}

pub fn run(settings: &Settings, suite: &mut Suite<'_>) {
    if !settings.wants(&["V1", "V2"]) {
        return;
    }
    let stores = [true, false].map(|is_tagged| Filled::new(settings, TAGS, is_tagged));
    if settings.wants(&["V2"]) {
        small_commits(settings, suite, &stores);
    }
    if settings.wants(&["V1"]) {
        tagging(settings, suite, &stores[1], "Tagging a store of a million keys");
        tagging(settings, suite, &stores[0], "Tagging one that has 1,000 tags");
    }
    let report = stores[0].store.check().unwrap();
    assert_eq!((report.tags, report.entries), (TAGS as u64, 2 * stores[0].keys as u64));
}

fn small_commits(settings: &Settings, suite: &mut Suite<'_>, stores: &[Filled; 2]) {
    let ways = [("durable", Durability::Durable, 300), ("deferred", Durability::Deferred, 3000)];
    for (adjective, durability, commits) in ways {
        for (table, is_named) in [("the main table", false), ("a named table", true)] {
            let samples = settings.alternate(&["chunkwell", "chunkwell, no tags"], |who, round| {
                let mut random = fastrand::Rng::with_seed(round.into());
                let mut commit = |_| stores[who].commit(&mut random, is_named, durability);
                let sample = measure(|| (0..commits).for_each(&mut commit));
                stores[who].store.sync().unwrap();
                sample
            });
            let work = format!("Small {adjective} commit to {table}, with 1,000 tags");
            suite.add(dearer_than_the_other(Row::new("V2", &work, Unit::Micros(commits), samples)));
        }
    }
}

fn tagging(settings: &Settings, suite: &mut Suite<'_>, filled: &Filled, work: &str) {
    const TIMES: usize = 100;
    let names: Vec<_> = (0..TIMES).map(|number| format!("new {number}")).collect();
    let contenders = ["chunkwell", "chunkwell, a small durable commit"];
    let samples = settings.alternate(&contenders, |who, round| {
        if who == 1 {
            let mut random = fastrand::Rng::with_seed(round.into());
            let mut commit = |_| filled.commit(&mut random, false, Durability::Durable);
            return measure(|| (0..TIMES).for_each(&mut commit));
        }
        let sample =
            measure(|| names.iter().for_each(|name| drop(filled.store.tag(name, "").unwrap())));
        let mut txn = filled.store.write().unwrap();
        names.iter().for_each(|name| txn.delete_tag(name).unwrap());
        txn.commit().unwrap();
        sample
    });
    suite.add(dearer_than_the_other(Row::new("V1", work, Unit::Micros(TIMES), samples)));
}

fn dearer_than_the_other(row: Row) -> Row {
    row.at_most(1.5, "x dearer", |row| 1.0 / row.lead_over("chunkwell, "))
}
