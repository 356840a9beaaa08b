//! The `chunkwell` command and the conversions behind it, used as a user would.
#![cfg(feature = "cli")]
#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod bench;
mod export;
mod folder;
mod keys;
mod merge;
mod npy;
mod samples;
mod shell;
mod upkeep;
mod zarr;
