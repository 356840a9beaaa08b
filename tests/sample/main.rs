//! Samplers, datasets and the loader.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod blocks;
mod composed;
mod dataset;
mod keys;
mod loader;
mod mixture;
mod order;
