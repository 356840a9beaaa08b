//! The clock, the files and the random numbers that the measurements share.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::cli::progress::ensure_running;
use crate::os::{DataFile, RealDisk};
use crate::{Error, ErrorKind, Result};

const WRITE_BACK_BYTES: usize = 2 << 20;

/// One kind of work, with its rate for the store and for the plain file.
pub(super) struct Row {
    pub(super) id: &'static str,
    pub(super) work: &'static str,
    pub(super) unit: &'static str,
    pub(super) store: f64,
    pub(super) plain: f64,
    /// The store's rate past the page cache, where that was measured.
    pub(super) direct: Option<f64>,
}

/// What a measurement got done, and how long that took.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) steps: u64,
    pub(super) time: Duration,
}

/// What one step of a measurement counts for.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Bytes(u64),
    Count(u64, &'static str),
}

pub(super) struct Rig<'a> {
    pub(super) store_path: PathBuf,
    pub(super) plain_path: PathBuf,
    interrupted: &'a AtomicBool,
    spinner: ProgressBar,
    rows: Vec<Row>,
}

impl<'a> Rig<'a> {
    pub(super) fn new(folder: &Path, interrupted: &'a AtomicBool, spinner: ProgressBar) -> Self {
        let (store_path, plain_path) = (folder.join("bench.cw"), folder.join("plain"));
        Self { store_path, plain_path, interrupted, spinner, rows: Vec::new() }
    }

    /// Runs `step` on 0, 1, 2 and so on, `most` times or until `seconds` have passed.
    pub(super) fn time(
        &self,
        most: u64,
        seconds: f64,
        mut step: impl FnMut(u64) -> Result<()>,
    ) -> Result<Timing> {
        let (started, mut steps) = (Instant::now(), 0);
        while steps == 0 || steps < most && started.elapsed().as_secs_f64() < seconds {
            ensure_running(self.interrupted)?;
            step(steps)?;
            steps += 1;
        }
        Ok(Timing { steps, time: started.elapsed() })
    }

    /// Like [`Self::time`], with the store and the plain file taking turns. A disk's speed of
    /// writing drifts, and would otherwise favour whichever went first.
    pub(super) fn alternate(
        &self,
        most: u64,
        seconds: f64,
        mut store: impl FnMut(u64) -> Result<()>,
        mut plain: impl FnMut(u64) -> Result<()>,
    ) -> Result<[Timing; 2]> {
        let mut times = [Duration::ZERO; 2];
        let both = self.time(most, seconds, |step| {
            for side in if step % 2 == 0 { [0, 1] } else { [1, 0] } {
                let started = Instant::now();
                if side == 0 { store(step) } else { plain(step) }?;
                times[side] += started.elapsed();
            }
            Ok(())
        })?;
        Ok(times.map(|time| Timing { steps: both.steps, time }))
    }

    #[expect(clippy::cast_precision_loss, reason = "a rate needs few digits")]
    pub(super) fn record(
        &mut self,
        (id, work): (&'static str, &'static str),
        step: Step,
        timings: [Timing; 2],
    ) {
        let (amount, unit) = match step {
            Step::Bytes(bytes) => (bytes as f64 / 1e6, "MB/s"),
            Step::Count(count, unit) => (count as f64, unit),
        };
        let [store, plain] = timings
            .map(|timing| amount * timing.steps as f64 / timing.time.as_secs_f64().max(1e-9));
        self.rows.push(Row { id, work, unit, store, plain, direct: None });
        self.spinner.set_message(format!("measuring; done: {work}"));
    }

    /// Adds to the last row the timing of the same work with direct reads, beside the `cached` one.
    #[expect(clippy::cast_precision_loss, reason = "a rate needs few digits")]
    pub(super) fn record_direct(&mut self, cached: Timing, direct: Timing) {
        let rate = |timing: Timing| timing.steps as f64 / timing.time.as_secs_f64().max(1e-9);
        if let Some(row) = self.rows.last_mut() {
            row.direct = Some(row.store * rate(direct) / rate(cached));
        }
    }

    pub(super) fn into_rows(self) -> Vec<Row> {
        self.rows
    }

    /// Drops both files from the page cache. Neither may be mapped.
    pub(super) fn cool(&self) -> Result<()> {
        [&self.store_path, &self.plain_path].into_iter().try_for_each(|path| {
            crate::os::drop_from_cache(path)
                .map_err(|error| Error::io("drop it from the cache", error).in_file(path))
        })
    }

    /// Opens the plain file to add to it, creating it if need be.
    pub(super) fn appender(&self) -> Result<Appender> {
        self.plain(File::options().append(true).create(true).open(&self.plain_path))?;
        let file = self.plain(DataFile::open(&self.plain_path, true, Arc::new(RealDisk)))?;
        let end = self.plain(file.len())?;
        Ok(Appender { file, end, started: end })
    }

    /// The outcome of a call on the plain file.
    pub(super) fn plain<T>(&self, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|error| Error::io("use the file", error).in_file(&self.plain_path))
    }
}

/// Adds to the plain file as fast as a program can: the disk starts before the sync asks it to.
pub(super) struct Appender {
    file: DataFile,
    end: u64,
    started: u64,
}

impl Appender {
    pub(super) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(WRITE_BACK_BYTES) {
            self.file.write_all_at(piece, self.end)?;
            self.end += piece.len() as u64;
            let whole = self.end - self.end % WRITE_BACK_BYTES as u64;
            if whole > self.started {
                self.file.start_write_back(self.started, whole - self.started);
                self.started = whole;
            }
        }
        Ok(())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }
}

/// The same number for the same `seed`, and no pattern between seeds.
pub(super) fn scrambled(seed: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes())
}

/// Bytes that no file system can compress.
pub(super) fn noise(len: usize) -> Vec<u8> {
    (0..).flat_map(|seed| scrambled(seed).to_le_bytes()).take(len).collect()
}

/// Marks `bytes` as the item `number`.
pub(super) fn stamp(bytes: &mut [u8], number: u64) {
    bytes[..8].copy_from_slice(&number.to_le_bytes());
}

/// Fails unless `bytes` are those of the item `number`.
pub(super) fn verify(bytes: &[u8], number: u64) -> Result<()> {
    if bytes.starts_with(&number.to_le_bytes()) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Corruption, format!("item {number} came back with other contents")))
}
