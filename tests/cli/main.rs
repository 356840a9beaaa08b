//! The `chunkwell` command and the conversions behind it, used as a user would.
#![cfg(feature = "cli")]
#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod admin;
mod bench;
mod export;
mod folder;
mod keys;
mod limits;
mod merge;
mod npy;
mod rollbacks;
mod samples;
mod shell;
mod sources;
mod space;
mod tags;
mod tar;
mod versions;
mod zarr;
