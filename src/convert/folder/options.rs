//! The choices of what to pack, and where.

use crate::convert::job::OnConflict;

/// How [`pack`](crate::convert::pack) works.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PackOptions {
    /// The table to write, in place of the main one.
    pub table: Option<String>,
    /// Bytes to put before each key.
    pub prefix: Vec<u8>,
    /// Packs what symbolic links point to, where they would be skipped.
    pub follow_links: bool,
    /// Fails and writes nothing if anything would be skipped.
    pub strict: bool,
    /// What to do about a key that the store has already, with other contents.
    pub on_conflict: OnConflict,
}
