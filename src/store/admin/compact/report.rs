//! What a compaction has given back, and what it could not.

use std::collections::BTreeSet;

use crate::Result;
use crate::format::Commit;
use crate::store::write::Step;

/// The outcome of [`Store::compact`](crate::Store::compact). While that runs, only the first two
/// fields are set.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// # let mut txn = store.write()?;
/// # txn.put("scan", vec![7; 1 << 20])?;
/// # txn.commit()?;
/// store.tag("v1", "")?;
/// let mut txn = store.write()?;
/// txn.delete("scan")?; // of a megabyte
/// txn.commit()?;
///
/// let compaction = store.compact()?;
/// assert!(compaction.tag_bytes > 1 << 20);
/// assert_eq!(compaction.tags, ["v1"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compaction {
    /// The disk space that the file has given back.
    pub freed_bytes: u64,
    /// The bytes of values and nodes that were written again elsewhere.
    pub moved_bytes: u64,
    /// The file's length afterwards.
    pub file_bytes: u64,
    /// The disk space that it takes afterwards, which is less if it has holes.
    pub disk_bytes: u64,
    /// Old data that stays because a tag sees it.
    pub tag_bytes: u64,
    /// Old data that stays only because a reader sees it.
    pub reader_bytes: u64,
    /// Free space that stays inside the file, because a tag or a reader sees data that lies after
    /// it. Its whole pages take no disk space where the file system has holes.
    pub blocked_bytes: u64,
    /// The tags that keep old data or keep data in place, oldest first.
    pub tags: Vec<String>,
    /// The commits of the readers that do so.
    pub readers: Vec<u64>,
    /// Whether the disk was too full to move all that was worth moving.
    pub lacked_room: bool,
}

impl Compaction {
    /// Says who keeps the held space, and the data before `pinned_end` in place.
    pub(super) fn explain(
        &mut self,
        step: &Step,
        readers: &[Commit],
        pinned_end: u64,
    ) -> Result<()> {
        let (space, tagged) = (step.space(), step.tagged());
        let (mut tag_spans, mut reader_spans) = (BTreeSet::new(), BTreeSet::new());
        for held in space.held() {
            let seeing = |pins: &[Commit]| {
                let count = |limit| pins.partition_point(|&pin| pin < limit);
                Some((count(held.birth), count(held.death))).filter(|(start, end)| start < end)
            };
            let (by_tags, by_readers) = (seeing(tagged), seeing(readers));
            if by_tags.is_some() {
                self.tag_bytes += held.extent.len;
            } else if by_readers.is_some() {
                self.reader_bytes += held.extent.len;
            }
            tag_spans.extend(by_tags);
            reader_spans.extend(by_readers);
        }
        self.blocked_bytes = space.holes_in(0..pinned_end).map(|hole| hole.len).sum();
        let newest = tagged.last().max(readers.last()).filter(|_| self.blocked_bytes > 0);
        let to_blame = |pins: &[Commit], spans: BTreeSet<(usize, usize)>| -> BTreeSet<u64> {
            let seeing = spans.into_iter().flat_map(|(start, end)| &pins[start..end]);
            seeing.chain(newest.filter(|pin| pins.contains(pin))).map(|pin| pin.0).collect()
        };
        self.readers = to_blame(readers, reader_spans).into_iter().collect();
        let commits = to_blame(tagged, tag_spans);
        let tags = step.catalog().tags()?.into_iter();
        let tags = tags.filter(|tag| !tag.dead && commits.contains(&tag.commit));
        self.tags = tags.map(|tag| tag.name).collect();
        Ok(())
    }
}
