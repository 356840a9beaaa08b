//! A snapshot's arrays and groups as the keys and values of a Zarr v3 store, made on demand.

use super::render::{Rendered, V3_METADATA, chunk_key, group_metadata, parse_index};
use crate::array::NodeKind;
use crate::convert::grid::{Region, lengths, positions};
use crate::convert::paths::join_names;
use crate::{Error, ErrorKind, Result, Snapshot};

/// A nearly empty array can have more chunks than any list could hold.
const MAX_LISTED_KEYS: u64 = 1 << 24;

/// A snapshot's arrays and groups as a read-only Zarr v3 hierarchy.
///
/// The keys are `zarr.json` for the root, `a/b/zarr.json` for the node `a/b`, and `a/b/c/0/1` for
/// a chunk. Every chunk of the grid exists, and none is compressed. An axis without a name is
/// called `<array>_dim_<axis>`, because xarray needs names.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct ZarrView {
    snapshot: Snapshot,
}

enum Item {
    Group(String),
    Array(Rendered),
    Chunk(Rendered, Vec<u64>),
}

impl ZarrView {
    /// Presents `snapshot`.
    pub fn new(snapshot: Snapshot) -> Self {
        Self { snapshot }
    }

    /// What is presented.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The metadata or chunk that has this key.
    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(Some(match self.resolve(key)? {
            None => return Ok(None),
            Some(Item::Group(name)) => group_metadata(&self.snapshot.attributes(&name)?).into(),
            Some(Item::Chunk(rendered, position)) => rendered.chunk(&position)?,
            Some(Item::Array(rendered)) => {
                let array = &rendered.array;
                let own_name = array.name().rsplit('/').next().unwrap_or_default();
                let name = |axis: usize| {
                    let given = array.dimension_names().get(axis).cloned().flatten();
                    given.or_else(|| Some(format!("{own_name}_dim_{axis}")))
                };
                rendered.metadata(&(0..array.rank()).map(name).collect::<Vec<_>>())?.into()
            }
        }))
    }

    /// Whether the key exists. Reads no chunk.
    pub fn contains(&self, key: &str) -> Result<bool> {
        Ok(self.resolve(key)?.is_some())
    }

    /// The names directly below `prefix`, such as `""`, `"a/b"` or `"a/b/c/0"`.
    pub fn list_dir(&self, prefix: &str) -> Result<Vec<String>> {
        let prefix = prefix.trim_matches('/');
        let mut names = vec![V3_METADATA.to_owned()];
        if self.snapshot.node_kind(prefix)? == Some(NodeKind::Group) {
            names.extend(self.snapshot.children(prefix)?.into_iter().map(|(name, _)| name));
            return Ok(names);
        }
        let Some((rendered, rest)) = self.array_around(prefix)? else { return Ok(Vec::new()) };
        let grid = rendered.grid();
        if rest.is_empty() {
            names.extend((!grid.contains(&0)).then(|| "c".to_owned()));
            return Ok(names);
        }
        let count = parse_position(rest, &grid).and_then(|known| grid.get(known.len()).copied());
        ensure_listable(count.unwrap_or(0))?;
        Ok((0..count.unwrap_or(0)).map(|index| index.to_string()).collect())
    }

    /// Every key that starts with `prefix`.
    pub fn list_prefix(&self, prefix: &str) -> Result<Vec<String>> {
        let (groups, arrays) = (self.snapshot.group_names()?, self.snapshot.array_names()?);
        let nodes = groups.iter().chain(&arrays).map(|name| join_names(name, V3_METADATA));
        let mut keys: Vec<_> = [V3_METADATA.to_owned()].into_iter().chain(nodes).collect();
        for name in &arrays {
            let folder = join_names(name, "c");
            if folder.starts_with(prefix) || prefix.starts_with(&folder) {
                let grid = Rendered::new(self.snapshot.array(name)?, None)?.grid();
                let grid: Region = grid.into_iter().map(|count| 0..count).collect();
                let count = lengths(&grid).into_iter().fold(1, u64::saturating_mul);
                ensure_listable(count.saturating_add(keys.len() as u64))?;
                keys.extend(
                    positions(grid).map(|position| join_names(name, &chunk_key(&position))),
                );
            }
        }
        keys.retain(|key| key.starts_with(prefix));
        Ok(keys)
    }

    fn resolve(&self, key: &str) -> Result<Option<Item>> {
        let (parent, last) = key.rsplit_once('/').unwrap_or(("", key));
        if last == V3_METADATA && self.snapshot.node_kind(parent)? == Some(NodeKind::Group) {
            return Ok(Some(Item::Group(parent.to_owned())));
        }
        let Some((rendered, rest)) = self.array_around(key)? else { return Ok(None) };
        if rest == V3_METADATA {
            return Ok(Some(Item::Array(rendered)));
        }
        let position = parse_position(rest, &rendered.grid());
        let position = position.filter(|position| position.len() == rendered.chunks.len());
        Ok(position.map(|position| Item::Chunk(rendered, position)))
    }

    /// The array whose path starts `key`, and the rest of the key.
    fn array_around<'k>(&self, key: &'k str) -> Result<Option<(Rendered, &'k str)>> {
        for end in key.match_indices('/').map(|(at, _)| at).chain([key.len()]) {
            match self.snapshot.node_kind(&key[..end])? {
                Some(NodeKind::Group) => {}
                Some(NodeKind::Array) => {
                    let rendered = Rendered::new(self.snapshot.array(&key[..end])?, None)?;
                    return Ok(Some((rendered, key.get(end + 1..).unwrap_or(""))));
                }
                None => break,
            }
        }
        Ok(None)
    }
}

/// Reads `c` and the indices after it, which may be fewer than the grid's axes.
fn parse_position(key: &str, grid: &[u64]) -> Option<Vec<u64>> {
    let mut parts = key.split('/');
    (parts.next()? == "c" && !grid.contains(&0)).then_some(())?;
    let index = |(axis, part)| parse_index(part).filter(|index| Some(index) < grid.get(axis));
    parts.enumerate().map(index).collect()
}

fn ensure_listable(count: u64) -> Result<()> {
    if count > MAX_LISTED_KEYS {
        let message = format!("the list would have {count} keys; the limit is {MAX_LISTED_KEYS}");
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(())
}
