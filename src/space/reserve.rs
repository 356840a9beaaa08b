//! The reserve: free pages that only a commit that does not grow the store may use up.
//!
//! Deleting copies nodes before it frees any, so without them a full disk could not be emptied.

use super::Space;
use crate::Result;
use crate::format::space_log::Change;
use crate::format::{Commit, Extent, page_floor};

/// An eighth of a tiny store, 96 KiB at 10 MiB, and a thousandth of a large one, up to 64 MiB.
fn reserve_for(end: u64) -> u64 {
    // Room for a path through a tree and through the catalog, and for the log.
    let paths = (end / 8).min(32 << 10);
    let share = (end / 160).min(96 << 10).max(end / 1024);
    page_floor((paths + share).min(64 << 20))
}

impl Space {
    pub(crate) fn reserve(&self) -> u64 {
        reserve_for(self.end())
    }

    /// What the free pages within the data lack of the reserve.
    pub(crate) fn missing_reserve(&self) -> u64 {
        self.reserve().saturating_sub(self.free.page_bytes())
    }

    /// Makes free pages past the end a part of commit `now`. They are held for no commit, so the
    /// next transaction finds them free.
    pub(crate) fn add_reserve(&mut self, pages: Extent, now: Commit) -> Result<()> {
        if pages.len > 0 {
            self.allocate(pages)?;
            self.dropped.push((pages, now));
        }
        Ok(())
    }

    /// Whether the transaction has allocated more than it has dropped. What the commit `kept_for`
    /// sees does not count as dropped.
    pub(crate) fn has_grown(&self, kept_for: Option<Commit>) -> bool {
        let comes_back = self.dropped.iter().filter(|(_, birth)| Some(*birth) > kept_for);
        let mut given_up = comes_back.map(|(extent, _)| extent.len).sum::<u64>();
        let mut allocated = 0;
        for change in &self.journal {
            match change {
                Change::Allocate(extent) => allocated += extent.len,
                Change::Free(extent) | Change::Hold { extent, .. } => given_up += extent.len,
            }
        }
        allocated > given_up
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reserve_grows_with_the_store_within_its_bounds() {
        let sizes = [24 << 10, 1 << 20, 10 << 20, 1 << 30, 1 << 40];
        assert_eq!(sizes.map(reserve_for), [0, 36 << 10, 96 << 10, 1056 << 10, 64 << 20]);
    }
}
