//! Copying a commit into a new store, densely and in key order, and salvaging a damaged one.

use std::path::Path;

use super::check::Report;
use super::copy_tags::Replay;
use super::staged::StagedFile;
use crate::format::Commit;
use crate::format::catalog::{Kind, entries_carry_over};
use crate::pager::Fetched;
use crate::store::read::walk::{Gap, Progress, Visitor, walk};
use crate::store::read::{Damage, Snapshot, TreeId, Value};
use crate::store::write::WriteTxn;
use crate::{Error, Result};

/// Copies commits into one transaction, newest first. Each fills only the gaps that damage has left
/// in all before it.
struct Copier<'p> {
    progress: Progress<'p>,
    txn: WriteTxn,
    /// The named tree being filled, once the main table is done.
    tree: Option<TreeId>,
    skips_damage: bool,
    report: Report,
    /// In key order: the gaps of the commit being read, and those of each newer one.
    gaps: Vec<Gap>,
    newer_gaps: Vec<Vec<Gap>>,
}

impl Visitor for Copier<'_> {
    fn wants(&self, tree: &[u8], key: &[u8]) -> bool {
        self.newer_gaps.iter().all(|gaps| Gap::any_holds(gaps, tree, key))
    }

    fn tree(&mut self, key: &[u8], metadata: &[u8]) -> Result<bool> {
        if Kind::TAG.has(key) {
            return Ok(false);
        }
        self.tree = match self.txn.open_key(key.to_vec())? {
            None if self.wants(key, &[]) => Some(self.txn.create_key(key.to_vec(), metadata)?),
            existing => {
                existing.filter(|&id| entries_carry_over(key, metadata, self.txn.metadata(id)))
            }
        };
        Ok(self.tree.is_some())
    }

    fn value(&mut self, value: &Value<'_>, fetched: Fetched<'_>) -> Result<()> {
        match self.tree {
            Some(id) => self.txn.tree_mut(id),
            None => self.txn.main_table(),
        }
        .put_copy_with(value.key(), value, fetched, self.progress)?;
        self.report.count(value);
        Ok(())
    }

    fn damage(&mut self, damage: Damage, gap: Gap, error: Error) -> Result<()> {
        if !self.skips_damage {
            let remedy = "`chunkwell copy --salvage` saves what is intact";
            return Err(Error::new(error.kind(), format!("{damage}; {remedy}")));
        }
        if self.newer_gaps.is_empty() {
            self.report.damage.push(damage);
        }
        self.gaps.push(gap);
        Ok(())
    }
}

impl Copier<'_> {
    fn copy(&mut self, commit: &Snapshot) -> Result<()> {
        let (pager, entries) = (commit.pager().strict(), self.report.entries);
        let nodes = pager.named(walk(&pager, commit.root(), Commit(0), self))?;
        if self.newer_gaps.is_empty() {
            self.report.nodes = nodes;
        } else if self.report.entries > entries {
            let problem = format!(
                "{} of the entries saved are as they were in commit {}, since later ones are lost",
                self.report.entries - entries,
                commit.commit_number()
            );
            self.report.damage.push(Damage { place: "the copy".to_owned(), key: None, problem });
        }
        self.gaps.sort_unstable();
        self.newer_gaps.push(std::mem::take(&mut self.gaps));
        self.tree = None;
        Ok(())
    }
}

/// How a copy is made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Copying {
    /// Whether to salvage, which also saves what is intact in later commits that were rolled back.
    pub skips_damage: bool,
    /// Whether to copy the one commit alone.
    pub drops_tags: bool,
}

impl Snapshot {
    /// Copies this commit as [`Store::copy_to`](crate::Store::copy_to) copies the newest, with
    /// those of the store's tags that name it or an earlier one.
    pub fn copy_to(&self, destination: impl AsRef<Path>) -> Result<()> {
        self.copy_to_with(destination, |_| Ok(()))
    }

    /// As [`copy_to`](Self::copy_to), telling `progress` the bytes of values copied since its last
    /// call. An error from it stops the copy.
    pub fn copy_to_with(
        &self,
        destination: impl AsRef<Path>,
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        self.copy(destination.as_ref(), Copying::default(), &mut progress).map(drop)
    }

    /// As [`copy_to_with`](Self::copy_to_with), for this commit alone. Version 0.1.0 can write the copy.
    pub fn copy_without_tags(
        &self,
        destination: impl AsRef<Path>,
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let how = Copying { drops_tags: true, ..Copying::default() };
        self.copy(destination.as_ref(), how, &mut progress).map(drop)
    }

    pub(in crate::store) fn copy(
        &self,
        destination: &Path,
        how: Copying,
        progress: Progress<'_>,
    ) -> Result<Report> {
        let mut commits =
            if how.skips_damage { self.rolled_back_successors()? } else { Vec::new() };
        commits.push(self.clone());
        let mut staged = StagedFile::new(destination)?;
        staged.needs = self.pager().file.features().unknown();
        let report =
            fill(&staged, &commits, how, progress).map_err(|error| staged.attach_path(error))?;
        staged.finish()?;
        Ok(report)
    }
}

fn fill(
    staged: &StagedFile,
    commits: &[Snapshot],
    Copying { skips_damage, drops_tags }: Copying,
    progress: Progress<'_>,
) -> Result<Report> {
    let (mut report, standing) = (Report::new(&commits[0]), &commits[commits.len() - 1]);
    let mut replay = Replay { staged, skips_damage, at: None };
    if !drops_tags {
        replay.tags(standing, &mut report, progress)?;
    }
    if report.tags > 0 && commits.len() == 1 && replay.finish(standing, &mut report, progress)? {
        return Ok(report);
    }
    // What is pieced together from damaged commits shares nothing with the tags.
    let mut txn = staged.write()?;
    txn.clear_all()?;
    let (gaps, newer_gaps) = (Vec::new(), Vec::new());
    let mut copier = Copier { progress, txn, tree: None, skips_damage, report, gaps, newer_gaps };
    for commit in commits {
        if !copier.newer_gaps.last().is_some_and(Vec::is_empty) {
            copier.copy(commit)?;
        }
    }
    copier.txn.commit()?;
    Ok(copier.report)
}
