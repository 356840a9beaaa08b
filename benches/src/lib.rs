//! What the benchmarks share: settings, measuring and reporting.

#[cfg(feature = "zarrs")]
pub mod arrays;
pub mod harness;
#[cfg(feature = "store")]
pub mod store;
