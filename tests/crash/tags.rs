//! The first tag of a store, cut at every step and after every failing call, and the proof that
//! the simulator notices when a safeguard of tags is missing. Also damage to a store with tags.

use std::panic::{AssertUnwindSafe, catch_unwind};

use chunkwell::testing::Safeguard;
use chunkwell::{ErrorKind, Store};

use crate::power_cuts::cut_workload;
use crate::sim::{Case, Cutter, Defect, Dice, Failure, Fault, Model, scratch};
use crate::{is_long, overwrite, seeds};

/// Fails each call of the first tag in turn, tags again, and cuts the power after every step.
fn cut_first_tag(cutter: &mut Cutter, seed: u64) {
    for failure in [Failure::SyncError, Failure::Kill, Failure::Error] {
        for after in 0.. {
            let fault = Fault { failure, after, lasts: false };
            let _case = Case(format!("CHUNKWELL_SEEDS={seed}..{} and {fault:?}", seed + 1));
            let mut workload = cutter.workload(None, Dice::new(seed << 32 | after as u64));
            workload.prepare_for_the_first_tag();
            workload.arm(fault);
            workload.tag();
            let has_struck = !workload.disarm();
            workload.tag();
            let trace = workload.end();
            cutter.cut(&trace, |since_fault, _| since_fault.is_some(), 0);
            if !has_struck {
                // Few cuts tear the very bytes of page 0 that matter, so each is made many times.
                (0..12).for_each(|_| drop(cutter.cut(&trace, |_, _| true, 0)));
                break;
            }
        }
    }
}

#[test]
fn the_bit_for_tags_is_set_safely_whatever_fails_and_wherever_the_power_is_cut() {
    let mut cutter = Cutter::new(None);
    seeds(1, 50).for_each(|seed| cut_first_tag(&mut cutter, seed));
    let tally = cutter.tally;
    println!("{tally:?}");
    let cases =
        [tally.with_the_bit_only_in_the_root, tally.with_a_torn_first_page, tally.with_tags];
    assert!(!cases.contains(&0), "the cuts miss a step: {tally:?}");
}

/// Runs seeds without the safeguard until one fails, which must be with these words.
pub(crate) fn assert_noticed(safeguard: Safeguard, run: fn(&mut Cutter, u64), words: &str) {
    let mut cutter = Cutter::new(Some(Defect::Without(safeguard)));
    let fails =
        |seed| Some((seed, catch_unwind(AssertUnwindSafe(|| run(&mut cutter, seed))).err()?));
    let (seed, panic) = (0..32).find_map(fails).expect("the simulator has noticed nothing");
    let message = panic.downcast_ref::<String>().map(String::as_str);
    let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap();
    println!("without {safeguard:?}: seed {seed}, after {} cuts: {message}", cutter.tally.cuts);
    assert!(message.contains(words), "{message}");
}

/// Only odd seeds, which have no failing calls.
pub(crate) fn cut_sound_workload(cutter: &mut Cutter, seed: u64) {
    cut_workload(cutter, 2 * seed + 1);
}

#[test]
fn the_simulator_notices_tags_that_pin_nothing() {
    assert_noticed(Safeguard::TagsArePins, cut_sound_workload, "tag");
}

#[test]
fn the_simulator_notices_a_list_of_tags_that_is_out_of_date() {
    assert_noticed(Safeguard::VersionOfTheTags, cut_sound_workload, "tag");
}

#[test]
fn the_cuts_notice_the_space_of_a_tag_reused_before_its_deletion_is_durable() {
    assert_noticed(Safeguard::TagsOfTheDurableCommit, cut_sound_workload, "after a power cut: tag");
}

#[test]
fn the_cuts_notice_a_tag_that_is_not_durable() {
    assert_noticed(Safeguard::DurableTags, cut_sound_workload, "none of the commits that it may");
}

#[test]
fn the_cuts_notice_page_0_written_before_the_root() {
    assert_noticed(Safeguard::BitsInTheRootFirst, cut_first_tag, "after a power cut");
}

#[test]
fn the_cuts_notice_a_tag_made_before_page_0_has_the_bit() {
    assert_noticed(Safeguard::FirstPageBeforeUse, cut_first_tag, "the first release would write");
}

#[test]
fn the_cuts_notice_page_0_taken_on_trust_after_a_failed_sync() {
    assert_noticed(
        Safeguard::FirstPageWrittenAgain,
        cut_first_tag,
        "the first release would write",
    );
}

#[test]
fn the_cuts_notice_page_0_left_unmended() {
    assert_noticed(Safeguard::MendingTheFirstPage, cut_first_tag, "page 0 is not mended");
}

#[test]
fn damage_anywhere_gives_a_tags_own_bytes_or_an_error_and_the_check_finds_it() {
    let (dir, mut dice, mut model) = (scratch(), Dice::new(3), Model::default());
    let path = dir.path().join("tagged.cw");
    let store = Store::create(&path).unwrap();
    for name in ["v1", "v2"] {
        store.tag(&format!("before {name}"), "").unwrap();
        model = model.tagged(&format!("before {name}"));
        let mut txn = store.write().unwrap();
        model.put(&mut txn, b"changed", &dice.bytes(5000)).unwrap();
        model.put(&mut txn, name.as_bytes(), &dice.bytes(2000)).unwrap();
        model.change_grid(&mut txn, &mut dice).unwrap();
        txn.commit().unwrap();
    }
    store.close().unwrap();

    let (sound, mut refusals) = (std::fs::read(&path).unwrap(), 0);
    for at in (0..sound.len()).step_by(if is_long() { 1 } else { 509 }) {
        let _case = Case(format!("a flipped bit in byte {at}"));
        overwrite(&path, 0, &sound);
        overwrite(&path, at, &[sound[at] ^ 1 << (at % 8)]);
        let store = Store::open(&path).unwrap();
        let readable = || {
            let read = |name: &String| {
                let outcome = store.read_tag(name).and_then(|old| model.tags[name].is_in(&old));
                outcome.inspect(|&is_right| assert!(is_right)).map_err(|error| error.kind())
            };
            model.tags.keys().map(read).collect::<Vec<_>>()
        };
        let before = readable();
        if before.iter().any(Result::is_err) {
            assert!(before.contains(&Err(ErrorKind::Corruption)) && store.check().is_err());
            refusals += 1;
        }
        for _ in 0..3 {
            let mut txn = store.write().unwrap();
            drop(txn.put("changed", dice.bytes(9000)).and_then(|()| txn.commit()));
        }
        assert_eq!(readable(), before, "writing has spread the damage");
    }
    assert!(refusals > 10, "only {refusals} flips have hit a tag");
}
