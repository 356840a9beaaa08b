//! Files whose checksums have been repaired after the damage, as the fuzzer makes them.

use crate::seeds;
use crate::sim::{Case, Dice, SAMPLE, exercise, forge, reseal, scratch};

#[test]
fn the_forger_computes_the_checksums_that_the_store_does() {
    let mut image = SAMPLE.history[1].clone();
    reseal(&mut image);
    assert!(image == SAMPLE.history[1]);
}

#[test]
fn a_forged_file_causes_no_panic_or_hang() {
    let (dir, seeds) = (scratch(), seeds(2000, 200_000));
    let reaches_damage = |&seed: &u64| {
        let _case = Case(format!("CHUNKWELL_SEEDS={seed}..{}", seed + 1));
        let mut dice = Dice::new(seed);
        exercise(dir.path(), &forge(&mut dice), &mut dice)
    };
    let reached = seeds.clone().filter(reaches_damage).count() as u64;
    assert!(reached >= (seeds.end - seeds.start) / 4, "only {reached} forgeries were met");
}
