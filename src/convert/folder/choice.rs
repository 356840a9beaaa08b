//! Which files `include` and `exclude` choose.
//!
//! A pattern is held against a name at any depth, unless it has a slash before its end: then against
//! the path from the folder. One that fits a folder fits all that is in it.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::options::PackOptions;
use crate::{Error, ErrorKind, Result};

pub(super) struct Choice {
    include: Patterns,
    exclude: Patterns,
}

/// Each pattern as two globs: for what it names, and for what lies below that.
struct Patterns(GlobSet);

impl Choice {
    pub(super) fn new(options: &PackOptions) -> Result<Self> {
        Ok(Self {
            include: Patterns::new(&options.include)?,
            exclude: Patterns::new(&options.exclude)?,
        })
    }

    pub(super) fn excludes(&self, relative: &Path, is_folder: bool) -> bool {
        let exclude = &self.exclude.0;
        // Every name in a folder fits a pattern that the empty one does.
        exclude.is_match(relative) || is_folder && exclude.is_match(relative.join(""))
    }

    /// The numbers of the patterns that include a file, or nothing if it is left out for want of one.
    pub(super) fn includes(&self, relative: &Path) -> Option<impl Iterator<Item = usize> + use<>> {
        let globs = self.include.0.matches(relative);
        (self.include.0.is_empty() || !globs.is_empty())
            .then(|| globs.into_iter().map(|glob| glob / 2))
    }
}

impl Patterns {
    fn new(patterns: &[String]) -> Result<Self> {
        let invalid = |message| Error::new(ErrorKind::InvalidInput, message);
        let mut globs = GlobSetBuilder::new();
        for pattern in patterns {
            let name = pattern.trim_end_matches('/');
            let path = match name.strip_prefix("./").unwrap_or(name).trim_start_matches('/') {
                "" => return Err(invalid(format!("the pattern {pattern:?} names nothing"))),
                path if name.contains('/') => path.to_owned(),
                name => format!("**/{name}"),
            };
            let below = format!("{path}/**");
            for glob in [if pattern.ends_with('/') { &below } else { &path }, &below] {
                let glob = GlobBuilder::new(glob).literal_separator(true).build();
                globs.add(glob.map_err(|error| {
                    invalid(format!("the pattern {pattern:?} is not valid: {}", error.kind()))
                })?);
            }
        }
        globs
            .build()
            .map(Self)
            .map_err(|error| invalid(format!("the patterns are too many: {error}")))
    }
}
