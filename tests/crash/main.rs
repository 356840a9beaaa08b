//! Power cuts, failing calls and damaged files, under the production code.
#![cfg(feature = "testing")]
#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod compaction;
mod damage;
mod faults;
mod forgeries;
mod power_cuts;
mod recovery;
mod restore;
mod rollbacks;
mod sim;
mod tags;

use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

fn is_long() -> bool {
    std::env::var_os("CHUNKWELL_LONG").is_some()
}

/// Writes into a file behind the back of any store that has it open.
fn overwrite(path: &Path, offset: usize, bytes: &[u8]) {
    let mut file = std::fs::OpenOptions::new().write(true).open(path).unwrap();
    file.seek(SeekFrom::Start(offset as u64)).and_then(|_| file.write_all(bytes)).unwrap();
}

/// The seeds in `CHUNKWELL_SEEDS`, written as in `100..200`, or else `short` or `long` of them.
fn seeds(short: u64, long: u64) -> Range<u64> {
    let Ok(range) = std::env::var("CHUNKWELL_SEEDS") else {
        return 0..if is_long() { long } else { short };
    };
    let (start, end) = range.split_once("..").expect("CHUNKWELL_SEEDS looks like 100..200");
    start.parse().unwrap()..end.parse().unwrap()
}
