//! Any bytes as a store give answers or errors: no panic, signal, hang or huge allocation.
//!
//! The first byte says what the rest is: the file itself; the pages after a sound header, with
//! their checksums repaired; or, mostly, changes to a sample whose checksums are then repaired.
#![no_main]

#[path = "../../tests/crash/sim/mod.rs"]
#[allow(dead_code, unused_imports, reason = "each target uses a part of the simulator")]
mod sim;

use sim::{Dice, PAGE, SAMPLE, exercise, forge, reseal, scratch};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&mode, bytes)) = input.split_first() else { return };
    let mut dice = Dice::scripted(0, bytes);
    let image = match mode {
        0 => bytes.to_vec(),
        1 | 2 => {
            // The bytes take the place of the main table's root node, or of the space log.
            let mut image = SAMPLE.image.clone();
            let pointer = PAGE + 64 * usize::from(mode);
            let start = usize::from_le_bytes(*image[pointer..].first_chunk().unwrap());
            image[start..].iter_mut().zip(bytes).for_each(|(old, &new)| *old = new);
            reseal(&mut image);
            image
        }
        _ => forge(&mut dice),
    };
    exercise(scratch().path(), &image, &mut dice);
});
