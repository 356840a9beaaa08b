//! Files whose checksums have been repaired after the damage, as the fuzzer makes them.

use chunkwell::{ErrorKind, Store};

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

#[test]
fn a_value_longer_than_the_file_is_refused_before_anyone_allocates_for_it() {
    let (dir, mut image, key) = (scratch(), SAMPLE.image.clone(), b"two segments");
    for at in 0..image.len() - 64 {
        if image[at..].starts_with(key) {
            image[at + key.len() + 24..][..8].copy_from_slice(&(3_u64 << 30).to_le_bytes());
        }
    }
    reseal(&mut image);
    let path = dir.path().join("forged.cw");
    std::fs::write(&path, image).unwrap();
    let store = Store::open(path).unwrap();
    assert_eq!(store.read().unwrap().value_len(key).unwrap_err().kind(), ErrorKind::Corruption);
    assert_eq!(store.inspect().unwrap().damage[0].key.as_deref(), Some(&key[..]));
}
