//! What a comparison yields.

use std::fmt;
use std::ops::Range;

use crate::array::NodeKind;

/// One difference between two commits, from a [`Diff`](crate::Diff).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// What happened, on the way from the first commit to the second.
    pub change: ChangeKind,
    /// What it happened to.
    pub subject: Subject,
}

/// What happened to a [`Subject`]. It displays as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ChangeKind {
    /// Only the second commit has it.
    Added,
    /// Only the first commit has it.
    Removed,
    /// Both have it, with different contents.
    Changed,
}

impl ChangeKind {
    /// For something that differs, by which sides have it.
    pub(super) fn of<T>(sides: &[Option<T>; 2]) -> Self {
        match sides {
            [None, _] => Self::Added,
            [_, None] => Self::Removed,
            _ => Self::Changed,
        }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Changed => "changed",
        })
    }
}

/// What a [`Change`] is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// A key and its value.
    Key {
        /// Its table; `None` for the main table.
        table: Option<String>,
        /// The key.
        key: Vec<u8>,
    },
    /// A table, by name, that was added or removed. Its keys follow.
    Table(String),
    /// An array that was added or removed, or whose definition changed. Its rows follow.
    Array {
        /// Its path.
        path: String,
        /// What changed, of `dtype`, `row_shape`, `chunks`, `codec`, `shuffle`, `fill_value`,
        /// `dimension_names`, `packed` and `nullable`.
        properties: Vec<&'static str>,
    },
    /// Consecutive rows of an array, each of which differs. An array without axes has the row 0.
    Rows {
        /// The array's path.
        array: String,
        /// The positions along its first axis.
        rows: Range<u64>,
    },
    /// A group, by path.
    Group(String),
    /// One attribute.
    Attribute {
        /// Whether it belongs to an array or a group.
        owner: NodeKind,
        /// That one's path, which is empty for the root group.
        path: String,
        /// The attribute's name.
        name: String,
    },
    /// An entry of the catalog whose kind this version does not know.
    Entry {
        /// The number of its kind.
        kind: u8,
        /// Its name.
        name: String,
    },
}

impl Subject {
    /// A word for the variant: its name in lower case. For the command and the binding.
    #[doc(hidden)]
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Key { .. } => "key",
            Self::Table(_) => "table",
            Self::Array { .. } => "array",
            Self::Rows { .. } => "rows",
            Self::Group(_) => "group",
            Self::Attribute { .. } => "attribute",
            Self::Entry { .. } => "entry",
        }
    }
}
