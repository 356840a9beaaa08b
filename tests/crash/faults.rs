//! Call N fails, for every N, once and for good. The workload judges each result as it goes, and
//! power cuts afterwards show whether a later success was real.

use crate::seeds;
use crate::sim::{Case, Cutter, Dice, Failure, Fault, Start};

/// Returns the number of runs in which a call failed.
fn fail_each_call(
    cutter: &mut Cutter,
    start: Option<&Start>,
    seed: u64,
    (failure, lasts): (Failure, bool),
) -> usize {
    let strikes = |&after: &usize| {
        let fault = Fault { failure, after, lasts };
        let _case = Case(format!("CHUNKWELL_SEEDS={seed}..{} and {fault:?}", seed + 1));
        let mut workload = cutter.workload(start, Dice::new(seed));
        workload.arm(fault);
        workload.run(if start.is_some() { 2 } else { 10 }, None);
        let trace = workload.finish();
        cutter.cut(&trace, |since_fault, dice| since_fault.is_some() && dice.one_in(16), 0);
        trace.has_fault()
    };
    (0..usize::MAX).take_while(strikes).count()
}

/// Fails each call of a store's life from its creation, and of recoveries from power cuts in it.
fn fail_everywhere(failure: Failure, durations: &[bool]) {
    let (mut cutter, mut runs) = (Cutter::new(None), 0);
    for seed in seeds(1, 20) {
        let mut workload = cutter.workload(None, Dice::new(seed));
        workload.run(10, None);
        let wrecks = cutter.cut(&workload.finish(), |_, _| true, 4);
        for start in wrecks.iter().map(Some).chain([None]) {
            for &lasts in durations {
                runs += fail_each_call(&mut cutter, start, seed, (failure, lasts));
            }
        }
    }
    println!("{failure:?}: {runs} runs, {} cuts", cutter.tally.cuts);
    assert!(runs > 100, "only {runs} calls were failed");
}

#[test]
fn any_call_may_fail() {
    fail_everywhere(Failure::Error, &[false, true]);
}

#[test]
fn the_disk_may_fill_at_any_call() {
    fail_everywhere(Failure::DiskFull, &[false, true]);
}

#[test]
fn any_read_or_write_may_be_short() {
    fail_everywhere(Failure::Short, &[false, true]);
}

#[test]
fn any_call_may_be_interrupted() {
    fail_everywhere(Failure::Interrupted, &[false, true]);
}

#[test]
fn the_process_may_die_at_any_call() {
    fail_everywhere(Failure::Kill, &[true]);
}
