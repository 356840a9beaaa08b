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
    /// Packs only the files that fit one of these patterns, if there are any.
    ///
    /// A pattern may have `*`, `**`, `?`, `[ab]` and `{a,b}`. It fits a name at any depth or, if it
    /// has a slash before its end, a path from the folder. To fit a folder is to fit all in it.
    pub include: Vec<String>,
    /// Leaves out what fits one of these patterns, even if it is included.
    pub exclude: Vec<String>,
    /// Makes records of `image`, `label` and `path` in place of keys. Each folder at the top is a
    /// class, and the attribute `classes` of the labels lists their names.
    pub labels: bool,
    /// The path of those records. By default they are named after the folder.
    pub name: Option<String>,
}
