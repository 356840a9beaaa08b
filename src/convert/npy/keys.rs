//! The paths of an `.npz` archive's arrays, whose keys may be any text.

use std::collections::BTreeSet;

use crate::array::escape_name;
use crate::limits::MAX_NAME_LEN;

/// What is kept of a key that is too long for a path.
const SHORTENED_BYTES: usize = 200;

/// A path for each key, within `group`. No two are equal, and none lies inside another.
///
/// Keys that are paths come first, then those that only have outer slashes to lose. The others
/// become single names.
pub(in crate::convert) fn array_paths(keys: &[&str], group: &str) -> Vec<String> {
    let room = MAX_NAME_LEN.saturating_sub(group.len() + usize::from(!group.is_empty()));
    let is_path = |path: &str| {
        path.len() <= room && !path.split('/').any(|part| matches!(part, "" | "." | ".."))
    };
    let mut order: Vec<_> = (0..keys.len()).collect();
    // An array sorts before the keys that would lie inside it.
    order.sort_by_key(|&at| (!is_path(keys[at]), keys[at]));
    let (mut paths, mut taken) = (vec![String::new(); keys.len()], Taken::default());
    order.retain(|&at| {
        let path = keys[at].trim_matches('/');
        let is_placed = is_path(path) && taken.claim(path);
        paths[at].push_str(if is_placed { path } else { "" });
        !is_placed
    });
    for at in order {
        let mut name = escape_name(keys[at]).into_owned();
        if name.len() > room || !taken.claim(&name) {
            name.truncate(name.floor_char_boundary(SHORTENED_BYTES));
            name = format!("{name}~{at}");
            while !taken.claim(&name) {
                name.push('~');
            }
        }
        paths[at] = name;
    }
    paths
}

#[derive(Default)]
struct Taken(BTreeSet<String>);

impl Taken {
    fn claim(&mut self, path: &str) -> bool {
        let as_group = format!("{path}/");
        let is_group =
            self.0.range(as_group.clone()..).next().is_some_and(|it| it.starts_with(&as_group));
        let is_in_array = path.match_indices('/').any(|(end, _)| self.0.contains(&path[..end]));
        !is_group && !is_in_array && self.0.insert(path.to_owned())
    }
}
