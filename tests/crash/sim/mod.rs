//! A seeded simulation of a store on a disk that fails. The fuzzers share it.
//!
//! A [`Workload`] runs on a [`SimDisk`], which records each change to the file and each promise
//! that the store makes. A [`Cutter`] then replays that record onto a
//! [`DurableImage`](durable_image::DurableImage), cuts the power after each step, and holds what is
//! left to the promise of that moment.

mod compacting;
mod cutter;
mod dice;
mod disk;
mod durable_image;
mod forgery;
mod model;
mod ragged;
mod restoring;
mod sample;
mod workload;

pub(crate) use cutter::{Cutter, Tally};
pub(crate) use dice::Dice;
pub(crate) use disk::{Defect, Failure, Fault, Promise, SimDisk};
pub(crate) use forgery::{exercise, forge, reseal};
pub(crate) use model::{GRID, Model};
pub(crate) use sample::SAMPLE;
pub(crate) use workload::{Start, Workload};

pub(crate) const PAGE: usize = 4096;

/// A directory in memory where there is one, since the real file only plays the page cache.
pub(crate) fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// Says which case was running, if it panics.
pub(crate) struct Case(pub(crate) String);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the case of {}", self.0);
        }
    }
}
