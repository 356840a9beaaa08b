//! What a mixture draws, and in what order.

use chunkwell::ErrorKind;
use chunkwell::sample::{Composed, Dataset};
use proptest::prelude::*;

use crate::composed::{all, numbered};

/// Whether no sample of `0..len` comes again before all have come as often.
fn takes_turns(samples: &[u64], len: u64) -> bool {
    samples.chunks(len as usize).all(|pass| {
        let mut pass = pass.to_vec();
        pass.sort_unstable();
        pass.windows(2).all(|pair| pair[0] != pair[1])
    })
}

#[test]
fn sources_give_exact_counts_and_are_used_up_before_they_repeat() {
    let (_dir, [data, _]) = numbered([0..1000, 0..0]);
    let sources = prop::collection::vec((1..40u64, 0..9u8), 1..9);
    proptest!(ProptestConfig::with_cases(64), |(sources in sources, len in 0..150u64, seed: u64)| {
        let sum: u64 = sources.iter().map(|source| u64::from(source.1)).sum();
        prop_assume!(sum > 0);
        let parts = (0..).step_by(100).zip(&sources).map(|(start, &(len, weight))| {
            (data.slice(start..start + len).unwrap(), f64::from(weight))
        });
        let mixed = Composed::mix(parts, Some(len), seed)?;
        let epochs = mixed.epochs_to_cover().unwrap();
        let epochs: Vec<_> = (0..epochs + 2).map(|epoch| all(&mixed.at_epoch(epoch))).collect();
        for ((source, &(size, weight)), count) in (0..).zip(&sources).zip(mixed.counts().unwrap()) {
            prop_assert!((count * sum).abs_diff(len * u64::from(weight)) < sum);
            let own = |epoch: &[u64]| epoch.iter().copied().filter(|it| it / 100 == source).collect::<Vec<_>>();
            for epoch in epochs.iter().map(|epoch| own(epoch)) {
                prop_assert_eq!(epoch.len() as u64, count);
                let times = |sample| epoch.iter().filter(|&&it| it % 100 == sample).count() as u64;
                prop_assert!((0..size).all(|it| (count / size..=count.div_ceil(size)).contains(&times(it))));
            }
            prop_assert!(takes_turns(&own(&epochs.concat()), size));
            prop_assert!(count == 0 || own(&epochs[2..].concat()).len() as u64 >= size);
        }
    });
}

#[test]
fn the_order_of_a_mixture_never_changes() {
    let (_dir, [a, b, c, large]) = numbered([0..10, 10..13, 20..25, 0..100_000]);
    let mixed = Composed::mix([(a, 0.5), (b.clone(), 0.4), (c, 0.1)], Some(12), 0).unwrap();
    assert_eq!(
        [all(&mixed), all(&mixed.at_epoch(1))],
        [[6, 12, 11, 8, 10, 0, 4, 12, 21, 9, 1, 11], [5, 10, 11, 2, 10, 7, 3, 12, 20, 8, 6, 12]]
    );
    let huge = Composed::mix([(large, 3.0), (b, 1.0)], Some(i64::MAX as u64), 7).unwrap();
    let places = [0, 1, 2, 3, 1 << 40, i64::MAX as u64 - 1];
    assert_eq!(
        huge.at_epoch(u64::MAX).read(&places).unwrap(),
        [11, 86_610, 25_583, 4635, 61_592, 35_746]
    );
}

#[test]
fn sources_are_spread_evenly_and_in_no_fixed_rhythm() {
    let (_dir, [a, b]) = numbered([0..5000, 5000..10_000]);
    let order = all(&Composed::mix([(a, 1.0), (b, 1.0)], None, 3).unwrap());
    let firsts = |samples: &[u64]| samples.iter().filter(|&&sample| sample < 5000).count();
    assert!(order.chunks(100).all(|run| firsts(run) == 50));
    // Each of two ranks that take turns without shuffling sees both.
    let turn: Vec<_> = order.iter().copied().step_by(2).collect();
    assert!((2300..2700).contains(&firsts(&turn)));
}

#[test]
fn a_tiny_source_is_shuffled_anew_for_each_pass() {
    let (_dir, [tiny, _]) = numbered([0..4, 0..0]);
    let order = all(&Composed::mix([(tiny, 1.0)], Some(2000), 0).unwrap());
    let passes: std::collections::HashSet<_> = order.chunks(4).collect();
    assert_eq!(passes.len(), 24);
}

#[test]
fn a_mixture_within_another_moves_on_as_it_is_used_up() {
    let (_dir, [a, b]) = numbered([0..60, 100..105]);
    let inner = Composed::mix([(a, 1.0)], Some(10), 0).unwrap();
    let outer = Composed::mix([(inner, 1.0), (b, 1.0)], Some(10), 0).unwrap();
    let outer =
        Composed::concat([outer.slice(0..3).unwrap(), outer.slice(3..10).unwrap()]).unwrap();
    assert_eq!(outer.epochs_to_cover(), Some(12));
    let mut seen: Vec<_> = (0..12).flat_map(|epoch| all(&outer.at_epoch(epoch))).collect();
    seen.sort_unstable();
    assert!(seen[..60].iter().copied().eq(0..60));
    assert_eq!(all(&outer.at_epoch(3).at_epoch(4)), all(&outer.at_epoch(3)));
}

#[test]
fn weights_that_mean_nothing_and_empty_sources_with_weight_are_refused() {
    let (_dir, [some, none]) = numbered([0..3, 0..0]);
    let mix = |a, b| Composed::mix([(some.clone(), a), (none.clone(), b)], None, 0);
    for (a, b) in [(1.0, 1e-9), (0.0, 0.0), (1.0, -1.0), (f64::NAN, 0.0), (f64::INFINITY, 0.0)] {
        assert_eq!(mix(a, b).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_eq!(mix(f64::MAX, 0.0).unwrap().counts().unwrap(), [3, 0]);
}
