//! S1 to S3: reading a million small records that are in memory.

use super::data::{KeyStyle, Records};
use super::engines::{self, ALL};
use crate::harness::{Row, Settings, Suite, Unit, measure_warm};

pub fn run(settings: &Settings, suite: &mut Suite<'_>) {
    if !settings.wants(&["S1", "S2", "S3"]) {
        return;
    }
    for style in KeyStyle::ALL {
        let dir = settings.scratch();
        let records = Records::new(style, settings.scaled(1_000_000), 100);
        let (pairs, order) = (records.pairs(0..records.len()), records.in_key_order());
        let (first, whole) = (&records.keys[order[0]], records.query(order.iter().copied()));
        let stores = ALL.map(|name| {
            let store = engines::open(name, dir.path());
            engines::load(&*store, &pairs, pairs.len());
            store
        });
        let scan =
            |index: usize| assert_eq!(stores[index].scan(first, records.len()), whole.digest);

        let count = settings.scaled(300_000);
        let queries: Vec<_> =
            (0..settings.rounds).map(|round| records.sample(count, round)).collect();
        let [single, batched] =
            if matches!(style, KeyStyle::Path) { [1.6, 3.0] } else { [1.8, 3.5] };
        for (id, work, factor) in
            [("S1", "Warm random get", single), ("S2", "Warm random get, 256 a batch", batched)]
        {
            if settings.wants(&[id]) {
                let samples = settings.alternate(&ALL, |index, round| {
                    let (store, query) = (&stores[index], &queries[round as usize]);
                    let keys = query.keys();
                    measure_warm(
                        || scan(index),
                        || {
                            assert_eq!(
                                if id == "S1" {
                                    store.get_each(&keys)
                                } else {
                                    store.get_batches(&keys)
                                },
                                query.digest
                            )
                        },
                    )
                });
                suite.add(
                    Row::new(
                        id,
                        &format!("{work}, {}", style.label()),
                        Unit::Nanos(count),
                        samples,
                    )
                    .beats("LMDB", factor),
                );
            }
        }
        let samples =
            settings.alternate(&ALL, |index, _| measure_warm(|| scan(index), || scan(index)));
        suite.add(
            Row::new(
                "S3",
                &format!("Warm scan, {}", style.label()),
                Unit::Nanos(records.len()),
                samples,
            )
            .beats("LMDB", 1.5),
        );
    }
}
