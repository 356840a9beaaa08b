//! Patterns of paths, for shells that leave them alone and for programs that have no shell.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use walkdir::{DirEntry, WalkDir};

use super::job::Meter;
use super::paths::key_of;
use crate::natural::natural_cmp;
use crate::{Error, ErrorKind, Options, Result, address};

/// The most paths that ranges such as `{000..127}` may stand for.
const MAX_PATHS: u64 = 1 << 20;
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// The folder before the first wildcard of `path`, if it has one.
pub(super) fn base_of(path: &Path) -> Option<PathBuf> {
    let is_plain = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(WILDCARDS);
    let base: PathBuf = path.iter().take_while(is_plain).collect();
    (base != path).then_some(base)
}

/// The path, if there is such a file, or else those that it stands for. For the binding.
#[doc(hidden)]
pub fn expand_pattern(
    pattern: &Path,
    options: &Options,
    mut check: impl FnMut() -> Result<()>,
) -> Result<Vec<PathBuf>> {
    if address::is_address(pattern) {
        return expand_address(pattern, options).map_err(|error| error.in_file(pattern));
    }
    if pattern.symlink_metadata().is_ok() {
        return Ok(vec![pattern.into()]);
    }
    expand(pattern, &mut Meter::new(&mut |_| check())).map_err(|error| error.in_file(pattern))
}

/// The paths that `pattern` stands for, in natural order. There is at least one.
pub(super) fn expand(pattern: &Path, meter: &mut Meter<'_>) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for pattern in spell_out_ranges(pattern)? {
        match base_of(&pattern) {
            Some(base) if !pattern.exists() => paths.extend(matches(&pattern, &base, meter)?),
            _ => paths.push(pattern),
        }
    }
    Ok(paths)
}

/// The addresses that `pattern` stands for. Those of a web server may have a query, which is no
/// part of the pattern.
fn expand_address(pattern: &Path, options: &Options) -> Result<Vec<PathBuf>> {
    let mut addresses = Vec::new();
    for pattern in spell_out_ranges(pattern)? {
        let (scheme, rest) = address::split(&pattern).unwrap_or_default();
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let key =
            if scheme.starts_with("http") { key.split('?').next().unwrap_or(key) } else { key };
        let Some(start) = key.find(WILDCARDS) else {
            addresses.push(pattern);
            continue;
        };
        let (glob, is_deep) = (glob_of(key)?, key[start..].contains('/') || key.contains("**"));
        let folder = key[..start].rfind('/').map_or(0, |slash| slash + 1);
        let is_wanted = |found: &String| {
            glob.is_match(found)
                && (has_hidden_part(&key[folder..]) || !has_hidden_part(&found[folder..]))
        };
        let found = crate::remote::list(&pattern, &options.remote, &key[..start], is_deep)?;
        let found = found.into_iter().filter(is_wanted);
        addresses.extend(sorted(
            found.map(|key| format!("{scheme}://{bucket}/{key}").into()).collect(),
        )?);
    }
    Ok(addresses)
}

fn spell_out_ranges(pattern: &Path) -> Result<Vec<PathBuf>> {
    let mut patterns = vec![pattern.to_string_lossy().into_owned()];
    while let Some((_, numbers, _)) = range_in(&patterns[0]) {
        if numbers.end.saturating_sub(numbers.start).saturating_mul(patterns.len() as u64)
            > MAX_PATHS
        {
            let message = format!("the pattern stands for more than {MAX_PATHS} paths");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        patterns = patterns.iter().flat_map(|pattern| spell_out_range(pattern)).collect();
    }
    Ok(patterns.into_iter().map(PathBuf::from).collect())
}

/// The first range, such as `{08..12}`: where it lies, its numbers, and their least width.
fn range_in(pattern: &str) -> Option<(std::ops::Range<usize>, std::ops::Range<u64>, usize)> {
    pattern.match_indices('{').find_map(|(start, _)| {
        let (inside, _) = pattern[start + 1..].split_once('}')?;
        let (first, last) = inside.split_once("..")?;
        let numbers = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
        (!numbers.is_empty()).then_some((start..start + inside.len() + 2, numbers, first.len()))
    })
}

fn spell_out_range(pattern: &str) -> Vec<String> {
    let Some((place, numbers, width)) = range_in(pattern) else { return vec![pattern.into()] };
    let (before, after) = (&pattern[..place.start], &pattern[place.end..]);
    numbers.map(|number| format!("{before}{number:0width$}{after}")).collect()
}

fn matches(pattern: &Path, base: &Path, meter: &mut Meter<'_>) -> Result<Vec<PathBuf>> {
    let rest = pattern.strip_prefix(base).unwrap_or(pattern);
    let text = String::from_utf8_lossy(&key_of(rest)).into_owned();
    let glob = glob_of(&text)?;
    let depth = if text.contains("**") { usize::MAX } else { rest.iter().count() };
    // As in a shell, a wildcard finds no hidden file.
    let wants_hidden = has_hidden_part(&text);
    let is_wanted = |entry: &DirEntry| {
        entry.depth() == 0 || wants_hidden || !entry.file_name().to_string_lossy().starts_with('.')
    };
    let root = Path::new(".").join(base);
    let walk = WalkDir::new(&root).max_depth(depth).follow_links(depth > 1);
    let mut paths = Vec::new();
    for entry in walk.into_iter().filter_entry(is_wanted) {
        meter.poll()?;
        let entry = entry.map_err(|error| Error::io("list the folder", error.into()))?;
        let within = entry.path().strip_prefix(&root).unwrap_or(entry.path());
        if entry.depth() > 0 && glob.is_match(within) {
            paths.push(base.join(within));
        }
    }
    sorted(paths)
}

fn glob_of(text: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(text).literal_separator(true).build();
    let glob = glob.map_err(|error| Error::new(ErrorKind::InvalidInput, error.to_string()))?;
    Ok(glob.compile_matcher())
}

fn has_hidden_part(path: &str) -> bool {
    path.starts_with('.') || path.contains("/.")
}

fn sorted(mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if paths.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, "no file has that name or fits that pattern"));
    }
    sort_naturally(&mut paths);
    Ok(paths)
}

pub(super) fn sort_naturally(paths: &mut [PathBuf]) {
    paths.sort_by(|a, b| natural_cmp(&key_of(a), &key_of(b)));
}
