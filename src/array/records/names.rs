//! The names of fields, in paths and in messages.

use std::borrow::Cow;
use std::fmt;

use crate::Error;
use crate::error::Printable;

/// The array that says where a struct is not null. No escaped name is spelled like it.
pub(super) const VALID: &str = "%valid";

/// Any name as one part of a path. Different names give different parts.
///
/// ```
/// use chunkwell::array::escape_name;
///
/// assert_eq!(["a.b", "m/s", "5%", "..", ""].map(escape_name), ["a.b", "m%2Fs", "5%25", "%2E%2E", "%"]);
/// ```
pub fn escape_name(name: &str) -> Cow<'_, str> {
    match name {
        "" => "%".into(),
        "." | ".." => name.replace('.', "%2E").into(),
        _ if name.contains(['%', '/']) => name.replace('%', "%25").replace('/', "%2F").into(),
        _ => name.into(),
    }
}

pub(super) fn join(group: &str, part: &str) -> String {
    if group.is_empty() { part.to_owned() } else { format!("{group}/{part}") }
}

pub(super) fn last_part(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, part)| part)
}

/// A field and the structs around it, as messages name it.
#[derive(Clone, Copy)]
pub(super) struct Label<'a> {
    pub(super) outer: Option<&'a Label<'a>>,
    pub(super) name: &'a str,
}

impl Label<'_> {
    /// 1 for a field of the records themselves.
    pub(super) fn depth(&self) -> usize {
        1 + self.outer.map_or(0, Label::depth)
    }

    #[cold]
    pub(super) fn on(&self, error: Error) -> Error {
        error.context(format_args!("column \"{self}\""))
    }

    #[cold]
    pub(super) fn on_row(&self, row: u64, error: Error) -> Error {
        error.context(format_args!("row {row}, column \"{self}\""))
    }
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outer.map_or(Ok(()), |outer| write!(f, "{outer}/"))?;
        Printable(self.name.as_bytes()).fmt(f)
    }
}

/// Says which records, in which file, an error is about.
#[cold]
pub(super) fn in_records(error: Error, name: &str, file: &std::path::Path) -> Error {
    if error.kind() == crate::ErrorKind::Interrupted {
        return error;
    }
    error.context(format_args!("records \"{}\"", Printable(name.as_bytes()))).in_file(file)
}
