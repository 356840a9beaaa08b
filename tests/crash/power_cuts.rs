//! The power fails after every step of mixed workloads, and again during recovery.

use crate::seeds;
use crate::sim::{Case, Cutter, Defect, Dice};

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
    let (seeds, mut cutter) = (seeds(64, 3000), Cutter::new(None));
    seeds.clone().for_each(|seed| cut_workload(&mut cutter, seed));
    let tally = cutter.tally;
    println!("seeds {seeds:?}: {tally:?}");
    if seeds.end - seeds.start >= 64 {
        assert!(tally.cuts >= 20_000, "{tally:?}");
        let cases = [
            tally.during_recovery,
            tally.without_a_file,
            tally.with_unequal_roots,
            tally.rolled_back,
            tally.on_a_deferred_commit,
            tally.after_a_trim,
            tally.after_a_punch,
            tally.after_a_failed_sync,
            tally.after_condensing_the_log,
            tally.with_tags,
            tally.with_a_deleted_tag_back,
        ];
        assert!(!cases.contains(&0), "the workloads miss a case: {tally:?}");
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
