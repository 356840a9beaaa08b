//! The pins that a writer knows of, carried from one transaction to the next.
//!
//! The kernel names one lock for each question and scans all of a file's locks to answer, so finding
//! n pins afresh takes n² steps. But an old commit that nobody claims can never be pinned again. So
//! beyond a few pins, a writer searches only the newer commits and checks some old pins in turn. A
//! pin that has gone may stay listed for a while, which only delays the reuse of its space.
//!
//! The exception is a commit with a tag, which readers may claim at any time. It needs no search
//! while the tag pins it, so a writer starts a new list whenever a tag may have gone.

use std::ops::Range;

use crate::Result;
use crate::format::Commit;

/// How many pins that still stand one transaction asks about.
const CHECKED: usize = 32;

#[derive(Default)]
pub(super) struct PinList {
    /// In order. It includes the last search's durable commit, which a reader may yet fall back on.
    commits: Vec<Commit>,
    /// The commit before the last search's base, which stands again if that one's root is lost.
    searched_from: u64,
    /// Old pins are checked from this commit on.
    next_checked: u64,
}

impl PinList {
    /// The claimed commits, with `durable` and `base`, in order. `search` finds the claims in a range.
    pub(super) fn update(
        &mut self,
        durable: Commit,
        base: Commit,
        search: impl Fn(Range<Commit>) -> Result<Vec<Commit>>,
    ) -> Result<Vec<Commit>> {
        // After an error the list is empty, and the next search is a whole one.
        let mut commits = std::mem::take(&mut self.commits);
        if commits.len() <= CHECKED || base.0 < self.searched_from {
            commits = search(Commit(0)..Commit::LIMIT)?;
        } else {
            commits.retain(|commit| commit.0 < self.searched_from);
            let start = commits.partition_point(|commit| commit.0 < self.next_checked);
            commits.rotate_left(start);
            let (mut standing, mut unchecked) = (Vec::new(), commits.into_iter());
            while standing.len() < CHECKED
                && let Some(commit) = unchecked.next()
            {
                standing.extend(search(commit..commit.next())?);
                self.next_checked = commit.next().0;
            }
            commits = standing;
            commits.extend(unchecked.chain(search(Commit(self.searched_from)..Commit::LIMIT)?));
        }
        commits.extend([durable, base]);
        // This sort takes linear time for a few ascending runs.
        commits.sort();
        commits.dedup();
        self.searched_from = base.0.saturating_sub(1);
        self.commits.clone_from(&commits);
        Ok(commits)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_transaction_asks_about_few_of_many_pins_and_misses_none() -> Result<()> {
        let (mut list, mut pins) = (PinList::default(), BTreeSet::new());
        let mut update = |pins: &BTreeSet<Commit>, base| {
            let found = Cell::new(0);
            let listed = list.update(base, base, |range| {
                found.set(found.get() + pins.range(range.clone()).count());
                Ok(pins.range(range).copied().collect())
            })?;
            assert!(pins.iter().all(|pin| listed.binary_search(pin).is_ok()));
            assert!(found.get() <= CHECKED + 3, "{} pins were looked at", found.get());
            Ok::<_, crate::Error>(listed.len())
        };
        for base in (0..2000).step_by(2) {
            update(&pins, Commit(base))?;
            pins.extend([Commit(base), Commit(base + 1)]);
        }
        pins.retain(|pin| pin.0 % 2 == 0);
        for _ in 0..=1000 / CHECKED {
            update(&pins, Commit(2000))?;
        }
        assert_eq!(update(&pins, Commit(2000))?, 1001);
        assert_eq!(update(&BTreeSet::new(), Commit(2001))?, 1);
        Ok(())
    }
}
