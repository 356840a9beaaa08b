//! LMDB's own files: reading them, importing them and exporting for `mdb_load`.
#![cfg(feature = "cli")]
#![allow(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

mod builder;
mod commands;
mod damage;
mod reader;
#[path = "../support/skip.rs"]
mod skip;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use chunkwell::Result;
use chunkwell::convert::lmdb::Database;

type Records = BTreeMap<Vec<u8>, Vec<u8>>;

/// Keys of odd and even lengths, with values that are empty, in the leaf and in overflow pages.
fn records(count: usize, longest_value: usize) -> Records {
    let record = |i: usize| {
        let len = [0, 1, 20, 7, 60, longest_value / 3, longest_value][i % 7];
        let key = format!("{:05}{}", 2 * i, "k".repeat(i % 4));
        (key.into_bytes(), (0..len).map(|at| (at * 31 + i) as u8).collect())
    };
    (0..count).map(record).collect()
}

fn read_all(database: Database<'_>) -> Result<Records> {
    (database.scan(Bound::Unbounded, false)?)
        .map(|record| {
            record.and_then(|record| Ok((record.key().to_vec(), record.bytes()?.to_vec())))
        })
        .collect()
}

/// A public LMDB file, if this machine has the folder of them.
fn sample(name: &str) -> Option<PathBuf> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/samples");
    let root = std::env::var_os("CHUNKWELL_SAMPLES").map_or_else(beside, PathBuf::from);
    let path = Some(root.join("lmdb").join(name)).filter(|path| path.exists());
    if path.is_none() {
        eprintln!("skipped: there is no sample {name}; set CHUNKWELL_SAMPLES");
    }
    path
}
