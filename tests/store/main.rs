//! The store through its public calls, in one process.
#![cfg(feature = "testing")]
#![allow(clippy::unwrap_used)]

mod cold;
mod compaction;
mod diff;
mod features;
mod full_disk;
mod growth;
mod limits;
mod model;
mod opening;
mod reading;
mod restore;
#[cfg(target_os = "linux")]
#[path = "../support/skip.rs"]
mod skip;
mod space;
mod support;
mod surface;
mod tags;
mod transactions;
