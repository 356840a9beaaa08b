//! The input chooses a workload and its faults. Whatever a power cut then leaves, also during
//! recovery, must be one whole commit, no older than the last durable one.
#![no_main]

#[path = "../../tests/crash/sim/mod.rs"]
#[allow(dead_code, unused_imports, reason = "each target uses a part of the simulator")]
mod sim;

use sim::{Cutter, Dice};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut cutter = Cutter::new(None);
    let mut start = None;
    // Each part of the input is one life of the machine, which begins with what the last one left.
    for script in input.chunks(96).take(4) {
        let seed = script.last().copied().unwrap_or_default().into();
        let mut workload = cutter.workload(start.as_ref(), Dice::scripted(seed, script));
        workload.run(script.len() / 16, Some(3));
        start = cutter.cut(&workload.finish(), |_, dice| dice.one_in(12), 1).pop();
    }
});
