//! Entries of the catalog, the tree that names every other tree but the main table.
//!
//! The key is a kind and a name. The value is a tree's root, followed by metadata that belongs to
//! the kind. Checking and copying need only the root, so they handle kinds that they do not know.

use std::fmt;

use super::{NodePtr, POINTER_LEN};
use crate::error::Printable;
use crate::{Error, Result};

/// What an entry is. Each kind has names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind(pub(crate) u8);

impl Kind {
    pub(crate) const TABLE: Self = Self(1);
    pub(crate) const ARRAY: Self = Self(2);
    pub(crate) const GROUP: Self = Self(3);
    pub(crate) const ATTRIBUTES: Self = Self(4);
    pub(crate) const TAG: Self = Self(5);

    /// Whether `key` is that of an entry of this kind.
    pub(crate) fn has(self, key: &[u8]) -> bool {
        key.first() == Some(&self.0)
    }

    pub(crate) fn key(self, name: &str) -> Vec<u8> {
        [&[self.0], name.as_bytes()].concat()
    }
}

/// Whether the entries of a tree with `older` metadata mean the same under `newer`. They do if
/// nothing has changed, or if an array has only grown.
pub(crate) fn entries_carry_over(key: &[u8], older: &[u8], newer: &[u8]) -> bool {
    /// The shape in an array's descriptor of version 1 or 2, and all that follows it.
    fn parts(descriptor: &[u8]) -> Option<(&[[u8; 8]], &[u8])> {
        let [1 | 2, rank, rest @ ..] = descriptor else { return None };
        rest.split_at_checked(usize::from(*rank) * 8)
            .map(|(shape, rest)| (shape.as_chunks().0, rest))
    }
    let has_only_grown = |((before, rest), (after, same)): ((&[_], _), (&[_], _))| {
        let grew = |(&before, &after)| u64::from_le_bytes(before) <= u64::from_le_bytes(after);
        rest == same && before.len() == after.len() && before.iter().zip(after).all(grew)
    };
    older == newer
        || (key.first() == Some(&Kind::ARRAY.0)
            && parts(older).zip(parts(newer)).is_some_and(has_only_grown))
}

/// Displays a catalog key, as in `table "labels"`.
pub(crate) struct Described<'a>(pub(crate) &'a [u8]);

impl fmt::Display for Described<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (&kind, name) = self.0.split_first().unwrap_or((&0, &[]));
        let noun = match Kind(kind) {
            Kind::TABLE => "table",
            Kind::ARRAY => "array",
            Kind::GROUP => "group",
            Kind::ATTRIBUTES => "attributes of",
            Kind::TAG => "tag",
            _ => "entry",
        };
        write!(f, "{noun} \"{}\"", Printable(name))
    }
}

pub(crate) fn name_of(key: &[u8]) -> Result<&str> {
    let name = key.get(1..).and_then(|name| str::from_utf8(name).ok());
    name.ok_or_else(|| Error::corrupt("a name in the catalog is not UTF-8"))
}

pub(crate) fn encode(root: NodePtr, metadata: &[u8]) -> Vec<u8> {
    [&root.encode(), metadata].concat()
}

pub(crate) fn decode(value: &[u8]) -> Result<(NodePtr, &[u8])> {
    let root = NodePtr::decode_root(value)
        .ok_or_else(|| Error::corrupt("a catalog entry is malformed"))?;
    Ok((root, &value[POINTER_LEN..]))
}
