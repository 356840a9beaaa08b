//! The key-value store beside LMDB, libmdbx and redb.

pub mod cold;
mod data;
pub mod diff;
pub mod direct;
mod engines;
pub mod ingest;
pub mod parallel;
pub mod space;
pub mod tags;
pub mod warm;

pub use engines::VERSIONS;
