//! The order of an epoch, and its shares.

use std::collections::{BTreeMap, BTreeSet};

use chunkwell::ErrorKind;
use chunkwell::sample::{Sampler, Shuffle};
use proptest::prelude::*;

fn shuffles() -> impl Strategy<Value = Shuffle> {
    let blocks = (0..40u64, 0..6u64).prop_map(|(size, window)| Shuffle::Blocks { size, window });
    prop_oneof![Just(Shuffle::None), Just(Shuffle::Full), blocks]
}

fn samplers() -> impl Strategy<Value = Sampler> {
    (0..600u64, any::<u64>(), any::<u64>(), shuffles())
        .prop_map(|(len, seed, epoch, how)| Sampler::new(len).seed(seed).epoch(epoch).shuffle(how))
}

/// What `world_size` ranks read, step by step.
fn interleaved(sampler: Sampler, world_size: u64) -> Vec<u64> {
    let shares: Vec<Vec<u64>> = (0..world_size)
        .map(|rank| sampler.shard(rank, world_size).unwrap().iter().collect())
        .collect();
    let steps = sampler.shard(0, world_size).unwrap().len() as usize;
    assert!(shares.iter().all(|share| share.len() == steps));
    (0..steps).flat_map(|step| shares.iter().map(move |share| share[step])).collect()
}

proptest! {
    #[test]
    fn an_epoch_has_every_sample_once(sampler in samplers()) {
        let mut order: Vec<u64> = sampler.iter().collect();
        order.sort_unstable();
        prop_assert!(order.into_iter().eq(0..sampler.len()));
    }

    #[test]
    fn ranks_share_one_order_and_pad_or_drop_its_end(sampler in samplers(), ranks in 1..9usize) {
        let order: Vec<u64> = sampler.iter().collect();
        let padded = order.iter().copied().cycle().take(order.len().next_multiple_of(ranks));
        prop_assert_eq!(interleaved(sampler, ranks as u64), padded.collect::<Vec<_>>());
        let kept = &order[..order.len() / ranks * ranks];
        prop_assert_eq!(interleaved(sampler.drop_last(true), ranks as u64), kept);
    }

    #[test]
    fn resuming_on_other_ranks_gives_the_rest_of_the_order(
        sampler in samplers(), before in 1..9u64, after in 1..9u64, taken in 0..100u64,
    ) {
        let order: Vec<u64> = sampler.iter().collect();
        let position = sampler.shard(before - 1, before).unwrap().position_after(taken);
        let rest = &order[order.len().min((taken * before) as usize)..];
        let resumed = interleaved(sampler.resume(position), after);
        prop_assert_eq!(&resumed[..rest.len()], rest);
        prop_assert!(resumed.len() - rest.len() < after as usize);
    }
}

#[test]
fn orders_never_change() {
    let first = |sampler: Sampler| sampler.iter().take(6).collect::<Vec<_>>();
    assert_eq!(first(Sampler::new(1000).seed(7).epoch(3)), [147, 955, 26, 563, 98, 283]);
    let blocks = Shuffle::Blocks { size: 10, window: 2 };
    assert_eq!(first(Sampler::new(1000).seed(7).shuffle(blocks)), [485, 490, 752, 487, 483, 755]);
}

#[test]
fn each_seed_and_epoch_has_its_own_order() {
    let pairs = (0..20).flat_map(|seed| (0..20).map(move |epoch| (seed, epoch)));
    let orders: BTreeSet<Vec<u64>> = pairs
        .map(|(seed, epoch)| Sampler::new(50).seed(seed).epoch(epoch).iter().collect())
        .collect();
    assert_eq!(orders.len(), 400);
}

#[test]
fn every_order_of_a_few_samples_is_about_as_likely() {
    let mut counts = BTreeMap::<Vec<u64>, u32>::new();
    for seed in 0..24_000 {
        *counts.entry(Sampler::new(4).seed(seed).iter().collect()).or_default() += 1;
    }
    assert_eq!(counts.len(), 24);
    assert!(counts.values().all(|count| (870..1130).contains(count)), "{counts:?}");
}

#[test]
fn neighbours_in_the_order_are_unrelated() {
    let order: Vec<u64> = Sampler::new(100_000).seed(1).iter().collect();
    let mut cells = [[0u32; 10]; 10];
    for pair in order.windows(2) {
        cells[pair[0] as usize / 10_000][pair[1] as usize / 10_000] += 1;
    }
    assert!(cells.as_flattened().iter().all(|count| (870..1130).contains(count)), "{cells:?}");
}

#[test]
fn the_largest_sizes_need_no_table_and_do_not_overflow() {
    let huge = Shuffle::Blocks { size: u64::MAX / 3, window: u64::MAX };
    for shuffle in [Shuffle::None, Shuffle::Full, huge] {
        let sampler = Sampler::new(u64::MAX).shuffle(shuffle);
        assert_eq!(sampler.iter().take(1000).collect::<BTreeSet<_>>().len(), 1000);
        let last = sampler.resume(u64::MAX - 1).shard(1, u64::MAX).unwrap();
        assert!(last.iter().eq(sampler.iter().take(1)));
        assert_eq!(last.position_after(u64::MAX), u64::MAX);
        assert_eq!(sampler.iter().nth(1 << 60), sampler.resume(1 << 60).iter().next());
    }
}

#[test]
fn a_window_of_the_block_shuffle_mixes_a_few_runs() {
    let sampler = Sampler::new(10_000).shuffle(Shuffle::Blocks { size: 100, window: 4 });
    let order: Vec<u64> = sampler.iter().collect();
    for window in order.chunks(400) {
        let drawn: BTreeSet<u64> = window.iter().copied().collect();
        let runs = drawn.iter().filter(|&&i| !drawn.contains(&((i + 1) % 10_000))).count();
        assert!(runs <= 4, "{runs} runs");
        assert!(window.windows(2).filter(|pair| pair[0] + 1 == pair[1]).count() < 10);
    }
}

#[test]
fn only_a_new_epoch_forgets_where_to_resume() {
    let resumed = Sampler::new(10).epoch(2).resume(4);
    assert_eq!((resumed.epoch(2).len(), resumed.epoch(3).len()), (6, 10));
}

#[test]
fn a_rank_outside_the_world_is_refused() {
    for (rank, world_size) in [(2, 2), (0, 0)] {
        let error = Sampler::new(10).shard(rank, world_size).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn shares_without_padding_hold_each_sample_exactly_once() {
    for (samples, world_size, start) in [(10, 4, 0), (10, 4, 3), (2, 5, 0), (12, 3, 0), (0, 2, 0)] {
        let whole = Sampler::new(samples).seed(3).pad(false).resume(start);
        for rank in 0..world_size {
            let share = whole.shard(rank, world_size).unwrap();
            let expected = whole.iter().skip(rank as usize).step_by(world_size as usize);
            assert_eq!(share.len(), expected.len() as u64);
            assert!(share.iter().eq(expected));
        }
    }
}
