//! What the benchmarks share: settings, measuring and reporting.

pub mod harness;
#[cfg(feature = "store")]
pub mod store;
