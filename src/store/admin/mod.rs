//! Work on a whole store: its figures, checking it, and copying it.

mod check;
mod compact;
mod copy;
mod copy_tags;
mod staged;
mod stats;
pub(super) mod tags;

pub use check::Report;
pub(super) use check::{check, check_at_tag};
pub use compact::Compaction;
pub(super) use compact::compact;
pub use copy::Copying;
#[cfg(feature = "convert")]
pub(crate) use staged::{StagedFile, StagingPath};
pub use stats::Stats;
pub(super) use stats::stats;
