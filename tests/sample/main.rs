//! Samplers, datasets and the loader.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod dataset;
mod loader;
mod order;
