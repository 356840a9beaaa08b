//! Comparing two commits: their keys, array rows, attributes and catalog entries.

mod change;
mod stream;

pub use change::{Change, ChangeKind, Subject};
pub use stream::Diff;
