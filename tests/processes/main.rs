//! Real processes that share a store: spawned, forked and killed.
#![cfg(feature = "testing")]
#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

#[cfg(target_os = "linux")]
mod descriptors;
mod file_systems;
#[cfg(unix)]
mod forked;
#[cfg(target_os = "linux")]
mod fuse;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod nfs;
mod rivals;
#[cfg(target_os = "linux")]
#[path = "../support/skip.rs"]
mod skip;
mod soak;
mod spawned;
mod support;
#[cfg(unix)]
mod unix;
