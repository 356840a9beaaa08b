//! Copying a commit into a new store, densely and in key order.

use std::path::Path;

use super::survey::{Surveyor, survey};
use super::{Damage, Draft, Report};
use crate::format::Commit;
use crate::store::{Store, Table, TableMut, TreeId, Value, WriteTxn};
use crate::{Error, Result};

struct Copier {
    txn: WriteTxn,
    /// The named tree being filled, once the main table is done.
    tree: Option<TreeId>,
    skips_damage: bool,
    report: Report,
}

impl Surveyor for Copier {
    fn tree(&mut self, key: &[u8], metadata: &[u8]) -> Result<()> {
        self.tree = Some(self.txn.create_key(key.to_vec(), metadata)?);
        Ok(())
    }

    fn value(&mut self, value: &Value<'_>) -> Result<()> {
        match self.tree {
            Some(id) => self.txn.tree_mut(id),
            None => self.txn.main_table(),
        }
        .put_copy(value.key(), value)?;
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

impl Store {
    /// Writes the newest commit to a new store, densely and in key order, while others write.
    ///
    /// Every checksum is verified on the way. The copy appears whole or not at all, and never
    /// replaces a file.
    pub fn copy_to(&self, destination: impl AsRef<Path>) -> Result<()> {
        self.copy(destination.as_ref(), false).map(drop)
    }

    /// As [`copy_to`](Self::copy_to), but leaves out what is damaged and lists it.
    pub fn salvage_to(&self, destination: impl AsRef<Path>) -> Result<Report> {
        self.copy(destination.as_ref(), true)
    }

    fn copy(&self, destination: &Path, skips_damage: bool) -> Result<Report> {
        let snapshot = self.read()?;
        let source = snapshot.source().careful();
        let draft = Draft::new(destination)?;
        let mut copier = Copier {
            txn: draft.store().write()?,
            tree: None,
            skips_damage,
            report: Report::new(&snapshot),
        };
        copier.report.nodes =
            source.named(survey(&source, snapshot.root(), Commit(0), &mut copier))?;
        copier.txn.commit()?;
        draft.finish()?;
        Ok(copier.report)
    }
}

/// Puts every entry of `from` into `to`. Blobs stay aligned, and large ones are streamed.
pub(crate) fn copy_entries(from: Table<'_>, to: &mut TableMut<'_>) -> Result<()> {
    from.iter()
        .found()
        .try_for_each(|value| value.and_then(|value| to.put_copy(value.key(), &value)))
}
