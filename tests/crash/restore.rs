//! A restore in which each call fails in turn, and the proof that the simulator notices when one of
//! its safeguards is missing.

use chunkwell::testing::Safeguard;

use crate::seeds;
use crate::sim::{Case, Cutter, Dice, Failure, Fault};
use crate::tags::{assert_noticed, cut_sound_workload};

/// Fails each call of a restore in turn, restores again, and cuts the power now and then.
fn fail_calls(cutter: &mut Cutter, seed: u64, failure: Failure) -> usize {
    let strikes = |&after: &usize| {
        let fault = Fault { failure, after, lasts: after % 3 == 0 };
        let _case = Case(format!("CHUNKWELL_SEEDS={seed}..{} and {fault:?}", seed + 1));
        let mut workload = cutter.workload(None, Dice::new(seed));
        workload.prepare_for_a_restore();
        workload.arm(fault);
        workload.go_back();
        let has_struck = !workload.disarm();
        workload.go_back();
        // The run in which nothing fails is cut at every step.
        let is_cut = |since_fault: Option<_>, dice: &mut Dice| {
            !has_struck || (since_fault.is_some() && dice.one_in(12))
        };
        cutter.cut(&workload.finish(), is_cut, 0);
        has_struck
    };
    (0..usize::MAX).take_while(strikes).count()
}

#[test]
fn any_call_of_a_restore_may_fail() {
    let (mut cutter, mut runs) = (Cutter::new(None), 0);
    for failure in [Failure::Error, Failure::DiskFull, Failure::Short, Failure::Kill] {
        runs += seeds(1, 40).map(|seed| fail_calls(&mut cutter, seed, failure)).sum::<usize>();
    }
    println!("{runs} runs, {} cuts", cutter.tally.cuts);
    assert!(runs > 20, "only {runs} calls were failed");
}

#[test]
fn the_simulator_notices_a_dropped_extent_that_returns_to_a_tree() {
    // On Windows the workload frees those bytes again before the first cut.
    let words = if cfg!(windows) { "freed twice" } else { "two owners" };
    assert_noticed(Safeguard::RestoreCopies, cut_sound_workload, words);
}

#[test]
fn the_simulator_notices_a_restore_that_takes_the_tags_back_too() {
    assert_noticed(Safeguard::RestoreKeepsTags, cut_sound_workload, "tag");
}
