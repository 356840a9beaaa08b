//! Copying a commit into a new store, densely and in key order.

use std::path::Path;

use super::check::Report;
use super::staged::StagedFile;
use crate::format::Commit;
use crate::pager::Fetched;
use crate::store::read::walk::{Progress, Visitor, walk};
use crate::store::read::{Damage, Snapshot, TreeId, Value};
use crate::store::write::WriteTxn;
use crate::{Error, Result};

struct Copier<'p> {
    progress: Progress<'p>,
    txn: WriteTxn,
    /// The named tree being filled, once the main table is done.
    tree: Option<TreeId>,
    skips_damage: bool,
    report: Report,
}

impl Visitor for Copier<'_> {
    fn tree(&mut self, key: &[u8], metadata: &[u8]) -> Result<()> {
        self.tree = Some(self.txn.create_key(key.to_vec(), metadata)?);
        Ok(())
    }

    fn value(&mut self, value: &Value<'_>, fetched: Fetched) -> Result<()> {
        match self.tree {
            Some(id) => self.txn.tree_mut(id),
            None => self.txn.main_table(),
        }
        .put_copy_with(value.key(), value, fetched, self.progress)?;
        self.report.count(value);
        Ok(())
    }

    fn damage(&mut self, damage: Damage, error: Error) -> Result<()> {
        if !self.skips_damage {
            let remedy = "`chunkwell copy --salvage` saves what is intact";
            return Err(Error::new(error.kind(), format!("{damage}; {remedy}")));
        }
        self.report.damage.push(damage);
        Ok(())
    }
}

impl Snapshot {
    /// Copies this commit as [`Store::copy_to`](crate::Store::copy_to) copies the newest.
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
        self.copy(destination.as_ref(), false, &mut progress).map(drop)
    }

    pub(crate) fn copy(
        &self,
        destination: &Path,
        skips_damage: bool,
        progress: Progress<'_>,
    ) -> Result<Report> {
        let staged = StagedFile::new(destination)?;
        let report = self
            .fill(&staged, skips_damage, progress)
            .map_err(|error| staged.attach_path(error))?;
        staged.finish()?;
        Ok(report)
    }

    fn fill(
        &self,
        staged: &StagedFile,
        skips_damage: bool,
        progress: Progress<'_>,
    ) -> Result<Report> {
        let (pager, txn) = (self.pager().strict(), staged.write()?);
        let mut copier =
            Copier { progress, txn, tree: None, skips_damage, report: Report::new(self) };
        copier.report.nodes = pager.named(walk(&pager, self.root(), Commit(0), &mut copier))?;
        copier.txn.commit()?;
        Ok(copier.report)
    }
}
