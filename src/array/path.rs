//! The paths of arrays and groups, and what they name.

use super::errors::{invalid, too_large};
use super::origin::Origin;
use crate::error::Printable;
use crate::limits::MAX_NAME_LEN;
use crate::store::Kind;
use crate::{Error, ErrorKind, Result};

/// What a path names.
///
/// ```
/// use chunkwell::array::{ArraySpec, NodeKind};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_array("train/x", ArraySpec::new::<u8>(&[3]))?;
/// assert_eq!(txn.node_kind("train")?, Some(NodeKind::Group));
/// txn.rename("train", "test")?;
/// assert_eq!(txn.children("test")?, [("x".to_owned(), NodeKind::Array)]);
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum NodeKind {
    /// An array.
    Array,
    /// A group of arrays and other groups.
    Group,
}

impl NodeKind {
    pub(super) const ALL: [Self; 2] = [Self::Array, Self::Group];

    pub(super) fn in_catalog(self) -> Kind {
        match self {
            Self::Array => Kind::ARRAY,
            Self::Group => Kind::GROUP,
        }
    }

    #[cold]
    pub(super) fn is_in_the_way(self, path: &str) -> Error {
        let kind = if self == Self::Array { "an array" } else { "a group" };
        let path = Printable(path.as_bytes());
        let message = format!("\"{path}\" is {kind} already; remove it or choose another name");
        Error::new(ErrorKind::AlreadyExists, message)
    }
}

/// The path without its outer slashes. The root is the empty path.
pub(super) fn normalise(path: &str) -> Result<&str> {
    let inner = path.trim_matches('/');
    if inner.len() > MAX_NAME_LEN {
        let len = inner.len();
        return Err(too_large(format!("a path has {len} bytes, and the limit is {MAX_NAME_LEN}")));
    }
    if !inner.is_empty() && inner.split('/').any(|part| matches!(part, "" | "." | "..")) {
        let path = Printable(path.as_bytes());
        return Err(invalid(format!(
            "the path \"{path}\" has a part that is empty, \".\" or \"..\""
        )));
    }
    Ok(inner)
}

#[cold]
pub(super) fn missing(what: &str, path: &str) -> Error {
    let message = format!("there is no {what} \"{}\"", Printable(path.as_bytes()));
    Error::new(ErrorKind::NotFound, message)
}

impl Origin<'_> {
    pub(super) fn node_kind(self, path: &str) -> Result<Option<NodeKind>> {
        let Ok(path) = normalise(path) else { return Ok(None) };
        if path.is_empty() {
            return Ok(Some(NodeKind::Group));
        }
        for kind in NodeKind::ALL {
            if self.catalog().get(kind.in_catalog(), path)?.is_some() {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }
}
