//! The power fails after every step of mixed workloads, and again during recovery.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{iter, thread};

use crate::seeds;
use crate::sim::{Case, Cutter, Defect, Dice, Tally};

pub(crate) fn cut_workload(cutter: &mut Cutter, seed: u64) {
    let _case = Case(format!("CHUNKWELL_SEEDS={seed}..{}", seed + 1));
    let mut workload = cutter.workload(None, Dice::new(seed));
    let is_fragmented = seed % 23 == 5;
    if is_fragmented {
        workload.fragment();
    }
    workload.run(24, seed.is_multiple_of(2).then_some(3));
    cutter.cut_everywhere(&workload.finish(), if is_fragmented { 1 } else { 2 });
}

#[test]
fn every_cut_leaves_one_whole_commit_no_older_than_the_last_durable_one() {
    let seeds = seeds(64, 3000);
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut cutter = Cutter::new(None);
        let drawn = iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let drawn = drawn.take_while(|seed| seeds.contains(seed));
        drawn.for_each(|seed| cut_workload(&mut cutter, seed));
        cutter.tally
    };
    let tallies: Vec<Tally> = thread::scope(|scope| {
        let cores = thread::available_parallelism().unwrap().get();
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let sum = |count: fn(&Tally) -> u64| tallies.iter().map(count).sum::<u64>();
    let (cuts, during_recovery) = (sum(|it| it.cuts), sum(|it| it.during_recovery));
    println!("seeds {seeds:?}: {cuts} cuts, {during_recovery} during recovery: {tallies:?}");
    if seeds.end - seeds.start >= 64 {
        assert!(cuts >= 20_000, "{tallies:?}");
        let cases = [
            during_recovery,
            sum(|it| it.without_a_file),
            sum(|it| it.with_unequal_roots),
            sum(|it| it.rolled_back),
            sum(|it| it.on_a_deferred_commit),
            sum(|it| it.after_a_trim),
            sum(|it| it.after_a_punch),
            sum(|it| it.after_a_failed_sync),
            sum(|it| it.after_condensing_the_log),
            sum(|it| it.with_tags),
            sum(|it| it.with_a_deleted_tag_back),
        ];
        assert!(!cases.contains(&0), "the workloads miss a case: {tallies:?}");
    }
}

fn cut_with(defect: Defect) {
    let mut cutter = Cutter::new(Some(defect));
    // Odd seeds have no failing calls, so only a cut can bring the defect out.
    (1..10).step_by(2).for_each(|seed| cut_workload(&mut cutter, seed));
}

#[test]
#[should_panic(expected = "after a power cut")]
fn the_cuts_notice_a_missing_sync_before_the_root() {
    cut_with(Defect::NoSyncBeforeRoot);
}

#[test]
#[should_panic(expected = "after a power cut")]
fn the_cuts_notice_a_missing_sync_after_the_root() {
    cut_with(Defect::NoSyncAfterRoot);
}

#[test]
#[should_panic(expected = "after a power cut")]
fn the_cuts_notice_a_missing_sync_of_the_directory() {
    cut_with(Defect::NoDirectorySync);
}

#[test]
#[should_panic(expected = "after a power cut")]
fn the_cuts_notice_deferred_roots_taken_on_trust() {
    cut_with(Defect::DeferredRootsTrusted);
}
