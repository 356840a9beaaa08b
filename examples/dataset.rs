//! A dataset from end to end: `cargo run --release --example dataset [DIR]`.
//!
//! Packs a folder (by default this crate's sources) into a temporary store, keeps a row of
//! features for each file in an array, then reads it all as a training loop would.

#![expect(clippy::cast_precision_loss, reason = "features and rates need few digits")]

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use chunkwell::array::ArraySpec;
use chunkwell::convert::{PackOptions, pack};
use chunkwell::sample::Sampler;
use chunkwell::{Snapshot, Store};

const FEATURES: usize = 16;
const BATCH: usize = 256;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let sources = || Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let folder = env::args_os().nth(1).map_or_else(sources, PathBuf::from);
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join("dataset.cw");

    // Each file becomes a value, keyed by its relative path. There is no size to guess.
    let started = Instant::now();
    let packed = pack(&folder, &path, &PackOptions::default(), |_| Ok(()))?;
    let report = |step: &str, time: Duration| {
        let files = packed.entries as f64 / time.as_secs_f64();
        let megabytes = packed.bytes as f64 / 1e6 / time.as_secs_f64();
        println!("{step:<16}{files:>12.0} files/s{megabytes:>10.0} MB/s");
    };
    let time = started.elapsed();
    let (files, megabytes) = (packed.entries, packed.bytes as f64 / 1e6);
    println!(
        "{}: {files} files, {megabytes:.1} MB, {} skipped",
        folder.display(),
        packed.skipped.len()
    );
    if files == 0 {
        return Err("the folder has no file to pack".into());
    }
    report("pack", time);

    let store = Store::open(&path)?;
    let started = Instant::now();
    store_features(&store)?;
    report("store features", started.elapsed());

    // A snapshot stays as it is, whatever is written meanwhile.
    let snapshot = store.read()?;
    report("shuffled epoch", epoch(&snapshot, &folder)?);
    report("cursor scan", scan(&snapshot, &folder)?);
    store.check()?;
    println!("Every value and row that was read matches its file.");
    Ok(())
}

/// The share of a file's bytes that falls in each sixteenth of their range.
fn features(bytes: &[u8]) -> [f32; FEATURES] {
    let mut counts = [0usize; FEATURES];
    for byte in bytes {
        counts[usize::from(byte >> 4)] += 1;
    }
    counts.map(|count| count as f32 / bytes.len().max(1) as f32)
}

/// Row `i` of the array belongs to the `i`th key.
fn store_features(store: &Store) -> Result<()> {
    let snapshot = store.read()?;
    let mut txn = store.write()?;
    let mut array = txn.create_array("features", ArraySpec::new::<f32>(&[0, FEATURES as u64]))?;
    for entry in &snapshot {
        array.append(&features(entry?.1))?;
    }
    Ok(txn.commit()?)
}

/// Reads every sample once, in shuffled batches, and gives the time spent on the reading.
fn epoch(snapshot: &Snapshot, folder: &Path) -> Result<Duration> {
    let array = snapshot.array("features")?;
    let order: Vec<u64> = Sampler::new(snapshot.len()).seed(7).iter().collect();
    let mut reading = Duration::ZERO;
    for indices in order.chunks(BATCH) {
        let started = Instant::now();
        // Samples are found by position, so no list of keys is needed. Their bytes are borrowed.
        let samples = snapshot.nth_many(indices)?;
        let rows = array.take::<f32>(indices)?;
        samples.iter().flatten().for_each(|(_, value)| touch(value));
        reading += started.elapsed();

        for (sample, row) in samples.into_iter().zip(rows.chunks(FEATURES)) {
            let (key, value) = sample.ok_or("a sample is missing")?;
            compare(folder, key, value)?;
            if *row != features(value) {
                return Err(format!("the features of {} differ", key.escape_ascii()).into());
            }
        }
    }
    Ok(reading)
}

/// Reads every sample in key order, and gives the time spent on the reading.
fn scan(snapshot: &Snapshot, folder: &Path) -> Result<Duration> {
    let mut cursor = snapshot.cursor();
    let started = Instant::now();
    let (mut entry, mut seen) = (cursor.first()?, 0);
    let mut reading = started.elapsed();
    while let Some((key, value)) = entry {
        let started = Instant::now();
        touch(value);
        entry = cursor.next()?;
        reading += started.elapsed();
        compare(folder, key, value)?;
        seen += 1;
    }
    if seen == snapshot.len() { Ok(reading) } else { Err("the scan missed a sample".into()) }
}

/// Borrowing a value costs next to nothing, so a fair rate includes fetching each of its cache lines.
fn touch(value: &[u8]) {
    std::hint::black_box(value.iter().step_by(64).fold(0, |sum, byte| sum ^ byte));
}

fn compare(folder: &Path, key: &[u8], value: &[u8]) -> Result<()> {
    #[cfg(unix)]
    let name: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(key);
    #[cfg(not(unix))]
    let name = str::from_utf8(key)?;
    if fs::read(folder.join(name))? == value {
        Ok(())
    } else {
        Err(format!("{} differs from its file", key.escape_ascii()).into())
    }
}
