//! V1: comparing two tags of a large table that differ in a few keys.

use chunkwell::{ChangeKind, Store};

use crate::harness::{Row, Settings, Suite, Unit, measure_warm};

const CHANGES: usize = 10;

pub fn run(settings: &Settings, suite: &mut Suite<'_>) {
    if !settings.wants(&["V1"]) {
        return;
    }
    let (dir, count) = (settings.scratch(), settings.scaled(10_000_000).max(CHANGES));
    let store = Store::create(dir.path().join("store")).unwrap();
    let commit = |tag, numbers: &mut dyn Iterator<Item = usize>, value: u64| {
        let mut txn = store.write().unwrap();
        for number in numbers {
            txn.put(format!("image-{number:09}"), value.to_le_bytes()).unwrap();
        }
        txn.commit().unwrap();
        store.tag(tag, "").unwrap();
    };
    commit("v1", &mut (0..count), 1);
    // One in each tenth of the table, so that their paths share as little as they can.
    let (mut random, part) = (fastrand::Rng::with_seed(1), count / CHANGES);
    commit("v2", &mut (0..CHANGES).map(|index| index * part + random.usize(..part)), 2);

    let compare = || {
        let mut diff = store.diff("v1", Some("v2")).unwrap();
        let kinds: Vec<_> = diff.by_ref().map(|change| change.unwrap().change).collect();
        assert_eq!(kinds, [ChangeKind::Changed; CHANGES]);
        diff.nodes_read()
    };
    let scan = || {
        let [old, new] = ["v1", "v2"].map(|tag| store.read_tag(tag).unwrap());
        let pairs = old.iter().map(Result::unwrap).zip(new.iter().map(Result::unwrap));
        assert_eq!(pairs.filter(|(old, new)| old != new).count(), CHANGES);
    };
    let work = "Comparing two tags that differ in 10 of 10M keys";
    let names = ["chunkwell", "chunkwell, scanning both"];
    let nodes = [compare(), 2 * store.check().unwrap().nodes].map(|nodes| nodes as f64);
    let row = Row::exact("V1", work, "nodes read", names.into_iter().zip(nodes));
    suite.add(row.at_most(199.0, " nodes", Row::ours));
    let samples = settings.alternate(&names, |index, _| {
        let work = || if index == 0 { assert!(compare() > 0) } else { scan() };
        measure_warm(work, work)
    });
    suite.add(Row::new("V1", &format!("{work}, warm"), Unit::Micros(1), samples));
}
