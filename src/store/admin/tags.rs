//! Opening a tag's commit, and verifying it: its checksums, and that its space is kept for it.

use std::sync::Arc;

use crate::format::features::Features;
use crate::format::root::Root;
use crate::format::{Commit, Extent, Payload};
use crate::pager::{Fetched, Pager, StoreFile};
use crate::space::{Held, Space};
use crate::store::read::walk::{Gap, Progress, Visitor, walk};
use crate::store::read::{Damage, Snapshot, Tag, Value};
use crate::{Error, ErrorKind, Result};

/// What to say of a store for which [`tags_in_doubt`] holds.
pub(crate) const TAGS_IN_DOUBT: &str = "version 0.1.0 has written the store since it was tagged, \
    and may have reused the space of its tags; close every program of that version. Those tags \
    are verified before each use, until they are deleted or `chunkwell copy` makes a new store";

/// Whether the newest commit is by the first release, or has tags from before one that was.
pub(in crate::store) fn tags_in_doubt(file: &Arc<StoreFile>) -> Result<bool> {
    // Page 0 comes first, since a bit that is being set reaches it after the root.
    let shown = file.identity().map_or_else(|_| file.slots().features(), |page| page.features);
    let root = file.newest_in(&file.slots())?;
    if !root.features.contains(Features::TAGS) {
        return Ok(shown.contains(Features::TAGS));
    }
    let is_doubted = |tag: &Tag| !tag.dead && root.doubts(tag.root.id.number);
    Ok(root.tags.doubted_below > Commit(0)
        && Snapshot::newest(file)?.tags()?.iter().any(is_doubted))
}

/// The commit of the tag that has this name now. It may be [doubted](Snapshot::is_doubted).
pub(in crate::store) fn pin_named(file: &Arc<StoreFile>, name: &str) -> Result<Snapshot> {
    loop {
        let newest = Snapshot::newest(file)?;
        let tag = newest.tag(name)?.ok_or_else(|| newest.catalog().no_such_tag(name))?;
        if tag.dead {
            return Err(Error::new(ErrorKind::Expired, tag.obituary()));
        }
        if let Some(snapshot) = newest.pin_tag(&tag)? {
            return Ok(snapshot);
        }
    }
}

/// Verifies all of a tag's commit, if the first release may have harmed it.
pub(in crate::store) fn unharmed(tagged: Snapshot, progress: Progress<'_>) -> Result<Snapshot> {
    if !tagged.is_doubted() {
        return Ok(tagged);
    }
    let kept = Kept::of(&Snapshot::newest(&tagged.pager().file)?)?;
    let found = verify(&tagged, Commit(0), Some(&kept), false, progress)?;
    found.damage.first().map_or(Ok(tagged), |damage| {
        Err(Error::corrupt(format!(
            "the tag has been harmed by version 0.1.0, which wrote the store after it was made: \
             {damage}; `chunkwell copy --salvage --tag` saves what is intact"
        )))
    })
}

/// Replays the space log of a commit.
pub(super) fn space_of(pager: &Pager, root: &Root) -> Result<Space> {
    let mut space = Space::default();
    space.catch_up(root.space_log, root.end, |segment| pager.borrow_all(segment))?;
    Ok(space)
}

/// The extents that one commit uses or holds, in order, each with the commits that it is kept for.
pub(super) struct Kept(Vec<Held>);

impl Kept {
    pub(super) fn of(newest: &Snapshot) -> Result<Self> {
        let (pager, root) = (newest.pager().strict(), newest.root());
        let mut kept = Self(space_of(&pager, root)?.held().collect());
        walk(&pager, root, Commit(0), &mut kept)?;
        kept.0.sort_unstable_by_key(|held| held.extent);
        Ok(kept)
    }

    /// What keeps `extent` for `commit`, if anything does.
    fn find(&self, extent: Extent, commit: Commit) -> Option<&Held> {
        let before = &self.0[..self.0.partition_point(|held| held.extent.offset <= extent.offset)];
        before.last().filter(|held| {
            extent.end() <= held.extent.end() && (held.birth..held.death).contains(&commit)
        })
    }
}

/// The death of an extent that is in use.
const IN_USE: Commit = Commit::LIMIT;

impl Visitor for Kept {
    const READS_VALUES: bool = false;

    fn extent(&mut self, extent: Extent, birth: Commit) -> Result<()> {
        match self.0.last_mut() {
            Some(last)
                if (last.extent.end(), last.birth, last.death)
                    == (extent.offset, birth, IN_USE) =>
            {
                last.extent.len += extent.len;
            }
            _ => self.0.push(Held { extent, birth, death: IN_USE }),
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) damage: Vec<Damage>,
    /// Of the nodes and blobs that the newest commit does without.
    pub(super) held_bytes: u64,
}

/// Verifies what a tag's commit has that was born in `since` or later. With `skips_shared`, the
/// values that the newest commit has too are taken as verified.
pub(super) fn verify(
    tagged: &Snapshot,
    since: Commit,
    kept: Option<&Kept>,
    skips_shared: bool,
    progress: Progress<'_>,
) -> Result<Findings> {
    let mut verifier = Verifier {
        commit: tagged.root().id.number,
        kept,
        skips_shared,
        progress,
        buffer: Vec::new(),
        found: Findings::default(),
        unkept_bytes: 0,
    };
    let walked = walk(&tagged.pager().strict(), tagged.root(), since, &mut verifier);
    let Verifier { mut found, unkept_bytes, .. } = verifier;
    let problem = match walked {
        Err(error) if error.kind() != ErrorKind::Corruption => return Err(error),
        Err(error) => error.message().to_owned(),
        Ok(_) if unkept_bytes > 0 => format!("{unkept_bytes} bytes are no longer kept for it"),
        Ok(_) => return Ok(found),
    };
    found.damage.push(Damage { place: "its space".to_owned(), key: None, problem });
    Ok(found)
}

struct Verifier<'k, 'p> {
    commit: Commit,
    kept: Option<&'k Kept>,
    skips_shared: bool,
    progress: Progress<'p>,
    buffer: Vec<u8>,
    found: Findings,
    unkept_bytes: u64,
}

impl Verifier<'_, '_> {
    fn is_shared(&self, value: &Value<'_>) -> bool {
        let (Payload::Blob(blob), Some(kept)) = (value.payload, self.kept) else { return false };
        kept.find(blob.extent(), self.commit).is_some_and(|held| held.death == IN_USE)
    }
}

impl Visitor for Verifier<'_, '_> {
    /// Most are skipped.
    const READS_VALUES: bool = false;

    fn extent(&mut self, extent: Extent, _birth: Commit) -> Result<()> {
        match self.kept.map(|kept| kept.find(extent, self.commit)) {
            Some(None) => self.unkept_bytes += extent.len,
            Some(Some(held)) if held.death != IN_USE => self.found.held_bytes += extent.len,
            _ => {}
        }
        Ok(())
    }

    fn value(&mut self, value: &Value<'_>, fetched: Fetched<'_>) -> Result<()> {
        if self.skips_shared && self.is_shared(value) {
            return (self.progress)(0);
        }
        value.verify(fetched, &mut self.buffer, self.progress)
    }

    fn damage(&mut self, damage: Damage, _gap: Gap, _error: Error) -> Result<()> {
        self.found.damage.push(damage);
        Ok(())
    }
}
