//! A compaction in which each call fails in turn, and the proof that the simulator notices when one
//! of its safeguards is missing.

use chunkwell::testing::Safeguard;

use crate::seeds;
use crate::sim::{Case, Cutter, Dice, Failure, Fault, Workload};
use crate::tags::assert_noticed;

/// Fails one in `stride` of the calls of a compaction and of the commits beside it, compacts again,
/// and cuts the power now and then. Returns the number of runs.
fn fail_calls(cutter: &mut Cutter, seed: u64, failure: Failure, stride: usize) -> usize {
    let strikes = |&after: &usize| {
        let fault = Fault { failure, after, lasts: after % 3 == 0 };
        let _case = Case(format!("CHUNKWELL_SEEDS={seed}..{} and {fault:?}", seed + 1));
        let mut workload = cutter.workload(None, Dice::new(seed));
        workload.prepare_for_compaction();
        workload.arm(fault);
        workload.compact_beside_commits(2);
        let has_struck = !workload.disarm();
        workload.compact_beside_commits(1000);
        let trace = workload.finish();
        cutter.cut(&trace, |since_fault, dice| since_fault.is_some() && dice.one_in(24), 0);
        has_struck
    };
    (seed as usize % stride..usize::MAX).step_by(stride).take_while(strikes).count()
}

#[test]
fn any_call_of_a_compaction_may_fail() {
    let stride = if crate::is_long() { 1 } else { 7 };
    for failure in [Failure::Error, Failure::DiskFull, Failure::SyncError, Failure::Kill] {
        let mut cutter = Cutter::new(None);
        let runs: usize =
            seeds(1, 6).map(|seed| fail_calls(&mut cutter, seed, failure, stride)).sum();
        println!("{failure:?}: {runs} runs, {} cuts", cutter.tally.cuts);
        assert!(runs > 3 && cutter.tally.after_a_punch > 0, "{runs} runs, {:?}", cutter.tally);
    }
}

/// In one of three, a tag keeps everything in place.
fn compacted(cutter: &mut Cutter, seed: u64, odds_of_a_commit: usize) -> Workload {
    let mut workload = cutter.workload(None, Dice::new(seed));
    workload.prepare_for_compaction();
    if seed % 3 == 2 {
        workload.tag();
    }
    workload.compact_beside_commits(odds_of_a_commit);
    workload
}

fn cut_compaction(cutter: &mut Cutter, seed: u64) {
    let trace = compacted(cutter, seed, 3).finish();
    cutter.cut_everywhere(&trace, 1);
}

/// Makes no cuts.
fn compact_among_commits(cutter: &mut Cutter, seed: u64) {
    compacted(cutter, seed, 1).finish();
}

#[test]
fn a_compaction_may_be_cut_at_every_step() {
    let mut cutter = Cutter::new(None);
    seeds(3, 200).for_each(|seed| cut_compaction(&mut cutter, seed));
    println!("{:?}", cutter.tally);
    assert!(cutter.tally.after_a_punch > 0, "{:?}", cutter.tally);
    // Windows does not shorten a mapped file.
    assert!(cfg!(windows) || cutter.tally.after_a_trim > 0, "{:?}", cutter.tally);
}

#[test]
fn the_simulator_notices_holes_in_what_a_pin_holds() {
    assert_noticed(Safeguard::HeldPagesStay, compact_among_commits, "fails its checksum");
}

#[test]
fn the_cuts_notice_holes_in_what_a_root_copy_reaches() {
    assert_noticed(Safeguard::SyncBeforePunch, cut_compaction, "a root copy");
}

#[test]
#[cfg_attr(windows, ignore = "Windows does not shorten a mapped file")]
fn the_cuts_notice_a_file_cut_shorter_than_a_root_copy_needs() {
    let run = |cutter: &mut Cutter, seed| {
        let trace = compacted(cutter, seed, 1000).finish();
        cutter.cut_everywhere(&trace, 0);
    };
    assert_noticed(Safeguard::SyncBeforeCut, run, "a root copy");
}

#[test]
fn the_simulator_notices_a_long_blob_moved_into_space_that_others_may_take() {
    assert_noticed(Safeguard::LeasesAreHeld, compact_among_commits, "no call failed");
}

#[test]
fn the_cuts_notice_a_long_blob_left_to_the_sync_of_another_writer() {
    let run = |cutter: &mut Cutter, seed| _ = fail_calls(cutter, seed, Failure::SyncError, 1);
    assert_noticed(Safeguard::LeasesAreSynced, run, "fails its checksum");
}
