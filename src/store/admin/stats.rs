//! Figures about a store that cost no more than reading its root, and its space log if it has tags.

use super::tags::space_of;
use crate::format::catalog::Kind;
use crate::format::header::VERSION;
use crate::space::Held;
use crate::store::handle::Handle;
use crate::store::pin::Pin;
use crate::store::read::{Snapshot, Tag};
use crate::{ErrorKind, Io, Result};

/// A store's size and state, from [`Store::stats`](crate::Store::stats).
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let stats = store.stats()?;
/// assert_eq!(stats.commit, stats.durable_commit);
/// assert_eq!(stats.file_bytes, stats.used_bytes + stats.free_bytes + stats.held_bytes);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The version of the file format.
    pub format_version: u32,
    /// The number of the newest commit.
    pub commit: u64,
    /// The number of the newest commit that is sure to survive a power cut.
    pub durable_commit: u64,
    /// The file's length: the sum of the used, free and held bytes.
    pub file_bytes: u64,
    /// The bytes that the newest commit needs.
    pub used_bytes: u64,
    /// The bytes that are ready for reuse.
    pub free_bytes: u64,
    /// The bytes that the newest commit does not need, but an older one might when it was made.
    pub held_bytes: u64,
    /// The part of the held bytes that tags need, which deleting them all would free.
    pub tag_bytes: u64,
    /// The bytes that deferred commits have written since the durable one.
    pub unsynced_bytes: u64,
    /// The entries in the main table; the tag's, if the store was opened at one.
    pub entries: u64,
    /// The number of named tables, likewise.
    pub tables: u64,
    /// The number of tags.
    pub tags: u64,
    /// The commits that snapshots hold, in any process. Each keeps its own space from being reused.
    pub pinned_commits: Vec<u64>,
    /// See [`Store::rolled_back`](crate::Store::rolled_back).
    pub rolled_back: bool,
    /// How this handle copies most values now: [`Io::Cached`] or [`Io::Direct`].
    pub io: Io,
    /// Why, in words for people.
    pub io_reason: String,
}

pub(in crate::store) fn stats(handle: &Handle) -> Result<Stats> {
    let file = &handle.file;
    let pinned_commits = file.named(Pin::list(file))?.into_iter().map(|commit| commit.0).collect();
    let snapshot = handle.newest()?;
    // The same commit may have become durable since the snapshot was taken.
    let root = file.named(file.newest_in(&file.slots()))?;
    let root = if root.id == snapshot.root().id { root } else { *snapshot.root() };
    let file_bytes = file.named(file.len())?;
    let used_bytes = root.end.saturating_sub(root.free_bytes).saturating_sub(root.held_bytes);
    let (io, io_reason) = file.origin.explain();
    let tags = snapshot.tags()?;
    let shown = handle.at_tag.get().map_or(&snapshot, |(_, tagged)| tagged);
    Ok(Stats {
        format_version: VERSION,
        commit: root.id.number.0,
        durable_commit: root.base.number.0,
        file_bytes,
        used_bytes,
        free_bytes: file_bytes.saturating_sub(used_bytes).saturating_sub(root.held_bytes),
        held_bytes: root.held_bytes,
        tag_bytes: file.named(tag_bytes(&snapshot, &tags))?,
        unsynced_bytes: root.unsynced_bytes,
        entries: shown.len(),
        tables: shown.catalog().count(Kind::TABLE, "")?,
        tags: tags.len() as u64,
        pinned_commits,
        rolled_back: file.rolled_back(),
        io,
        io_reason,
    })
}

fn tag_bytes(newest: &Snapshot, tags: &[Tag]) -> Result<u64> {
    let commits: Vec<_> = tags.iter().filter(|it| !it.dead).map(|it| it.root.id.number).collect();
    if commits.is_empty() {
        return Ok(0);
    }
    let root = newest.root();
    let space = match space_of(newest.pager(), root) {
        // That costs no data, and the next writer holds all of it for the tags.
        Err(error) if error.kind() == ErrorKind::Corruption => return Ok(root.held_bytes),
        outcome => outcome?,
    };
    let is_tagged = |held: &Held| {
        let oldest = commits.get(commits.partition_point(|&commit| commit < held.birth));
        oldest.is_some_and(|&commit| commit < held.death)
    };
    Ok(space.held().filter(is_tagged).map(|held| held.extent.len).sum())
}
