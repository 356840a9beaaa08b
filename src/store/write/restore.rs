//! Giving a transaction the contents of another commit, by writing the difference.
//!
//! These are ordinary writes, so whatever comes back is a copy with a new birth. Pointing at the
//! other commit's extents would be cheaper, but they are held only until its pin goes.

use std::collections::HashMap;

use super::table_mut::TableMut;
use super::txn::WriteTxn;
use crate::format::catalog::Kind;
use crate::format::root::Root;
use crate::format::{Cell, Commit, NodePtr, Payload};
use crate::pager::{Access, Pager};
use crate::store::options::Safeguard;
use crate::store::read::walk::Progress;
use crate::store::read::{
    CatalogEntry, Comparison, Difference, Moves, Snapshot, Table, TreeId, Value,
};
use crate::{Error, ErrorKind, Result, tree};

impl WriteTxn {
    /// Makes every table, array, group and attribute what it is in `snapshot`. Tags stay as they are.
    ///
    /// It must be the transaction's first change. It writes what differs, and needs room for that.
    /// An error on the way ends the transaction.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
    /// let before = store.read()?;
    /// let mut txn = store.write()?;
    /// txn.put("mistake", "oops")?;
    /// txn.commit()?;
    ///
    /// let mut txn = store.write()?;
    /// txn.restore(&before)?;
    /// txn.commit()?;
    /// assert!(store.read()?.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.restore_with(snapshot, |_| Ok(()))
    }

    /// As [`restore`](Self::restore), telling `progress` the bytes of values written since its last
    /// call, which may be none. An error from it stops the work.
    pub fn restore_with(
        &mut self,
        snapshot: &Snapshot,
        mut progress: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        self.ensure_usable()?;
        if self.trees.any_changed() || !self.attachments.is_empty() {
            let message = "a restore must be the first change of its transaction";
            return Err(Error::new(ErrorKind::InvalidInput, message).in_file(self.path()));
        }
        // The base stays as it is while this transaction lasts, since what that drops is held.
        let base = self.work.writer.base;
        let pager = self.work.pager.strict();
        self.apply(Some((&pager, &base)), snapshot, &mut progress)
    }

    /// Changes contents that equal the commit `from`, or are empty, into those of `to`.
    pub(in crate::store) fn apply(
        &mut self,
        from: Option<(&Pager, &Root)>,
        to: &Snapshot,
        progress: Progress<'_>,
    ) -> Result<()> {
        // The copies get fresh checksums, so their originals are verified whatever the options say.
        let pager = to.pager().strict();
        let (old, main, catalog) = match from {
            Some((old, root)) => (old, root.main, root.catalog),
            None => (&pager, NodePtr::EMPTY, NodePtr::EMPTY),
        };
        let commits = [from.map_or(Commit(0), |(_, root)| root.id.number), to.root().id.number];
        let mut patch = Patch { pagers: [old, &pager], commits, progress };
        let applied = self.guarded(|txn| {
            patch.tree(&mut txn.main_table(), [main, to.root().main])?;
            patch.catalog(txn, [catalog, to.root().catalog])
        });
        applied.map_err(|error| self.ended_by(error))
    }

    fn keeps(&self, safeguard: Safeguard) -> bool {
        self.work.writer.handle.tuning.keeps(safeguard)
    }
}

struct Patch<'a, 'p> {
    pagers: [&'a Pager; 2],
    commits: [Commit; 2],
    progress: Progress<'p>,
}

/// A tree of the transaction that has been taken out of the catalog, and the old root that it equals.
type Detached = (TreeId, NodePtr);

impl<'a> Patch<'a, '_> {
    fn tree(&mut self, table: &mut TableMut<'_>, roots: [NodePtr; 2]) -> Result<()> {
        // A blob that only has another key is taken out first, so that nothing frees it.
        let (stored, mut has_moves) = (table.as_table().root, false);
        let mut moves = Moves::new(self.pagers, self.commits, roots);
        while let Some([old_key, _]) = moves.next(self.progress)? {
            take_out(table, old_key)?;
            has_moves = true;
        }
        let mut moves = Moves::new(self.pagers, self.commits, roots);
        let mut next_move = if has_moves { moves.next(self.progress)? } else { None };

        let mut comparison = Comparison::new(roots);
        while let Some(differences) = comparison.step(self.pagers)? {
            (self.progress)(0)?;
            let mut values = Vec::new();
            for run in differences.chunk_by(|a, b| a.sides[1].is_none() && b.sides[1].is_none()) {
                let Some(value) = run[0].sides[1] else {
                    // Keys that have been taken out would upset the count of a run.
                    let most = if has_moves { 1 } else { run.len() };
                    run.chunks(most).try_for_each(|run| delete_all(table, run))?;
                    continue;
                };
                if let Some([old_key, key]) = next_move.filter(|[_, key]| *key == value.key()) {
                    put_back(table, stored, old_key, key)?;
                    next_move = moves.next(self.progress)?;
                } else if (has_moves && !table.contains(value.key())?) || !self.is_same(&run[0])? {
                    values.push(value);
                }
            }
            let needs: Vec<_> = values.iter().map(Value::need_all).collect();
            self.pagers[1].read_many(&needs, Access::Copy, |at, fetched| {
                let (value, key) = (&values[at], values[at].key());
                match value.payload {
                    Payload::Blob(blob) if !table.txn.keeps(Safeguard::RestoreCopies) => {
                        table.insert(Cell::blob(key, &blob.encode()))
                    }
                    _ => table.put_copy_with(key, value, fetched, self.progress),
                }
            })?;
        }
        Ok(())
    }

    fn is_same(&mut self, difference: &Difference<'_>) -> Result<bool> {
        // Only a blob is aligned, so a value in a leaf does not stand for one with its bytes.
        let is_blob = |value: Value<'_>| matches!(value.payload, Payload::Blob(_));
        if difference.sides[0].map(is_blob) != difference.sides[1].map(is_blob) {
            return Ok(false);
        }
        match difference.is_equal(&mut || (self.progress)(0)) {
            // Copying mends the old value, or meets the damage again in the new one.
            Err(error) if error.kind() == ErrorKind::Corruption => Ok(false),
            outcome => outcome,
        }
    }

    fn catalog(&mut self, txn: &mut WriteTxn, roots: [NodePtr; 2]) -> Result<()> {
        let (mut comparison, mut old, mut new) = (Comparison::new(roots), Vec::new(), Vec::new());
        while let Some(differences) = comparison.step(self.pagers)? {
            (self.progress)(0)?;
            // Tags have no versions. Those that an old commit lists may be long gone.
            let is_tag = |key| Kind::TAG.has(key) && txn.keeps(Safeguard::RestoreKeepsTags);
            for difference in differences.iter().filter(|it| !is_tag(it.key)) {
                let ([before, after], key) = (difference.entries()?, difference.key);
                if before != after {
                    old.extend(before.map(|entry| (key, entry)));
                    new.extend(after.map(|entry| (key, entry)));
                }
            }
        }
        let mut detached: Vec<Option<Detached>> = Vec::with_capacity(old.len());
        for &(key, (root, _)) in &old {
            detached.push(txn.detach(key)?.map(|id| (id, root)));
        }
        // A tree that was renamed goes on under its new name, and the others under their own.
        let mut trees: Vec<_> =
            self.renames(&old, &new)?.into_iter().map(|from| detached[from?].take()).collect();
        for (tree, (key, _)) in trees.iter_mut().zip(&new).filter(|(tree, _)| tree.is_none()) {
            let namesake = old.binary_search_by_key(key, |(key, _)| key);
            *tree = namesake.ok().and_then(|index| detached[index].take());
        }
        detached.into_iter().flatten().try_for_each(|(id, _)| txn.tree_mut(id).clear())?;
        for (tree, (key, (root, metadata))) in trees.into_iter().zip(new) {
            let (id, old_root) = match tree {
                Some((id, old_root)) => txn.attach(key.to_vec(), id).map(|()| (id, old_root))?,
                None => (txn.create_key(key.to_vec(), &[])?, NodePtr::EMPTY),
            };
            txn.set_metadata(id, metadata);
            self.tree(&mut txn.tree_mut(id), [old_root, root])?;
        }
        Ok(())
    }

    /// For each of the `new` entries, one of the `old` ones that it shares data with. Any answer
    /// gives the right contents, and a good one saves copying them.
    fn renames(
        &mut self,
        old: &[(&[u8], CatalogEntry<'a>)],
        new: &[(&[u8], CatalogEntry<'a>)],
    ) -> Result<Vec<Option<usize>>> {
        let [old_pager, new_pager] = self.pagers;
        let mut landmarks = |pager: &Pager, root| {
            (self.progress)(0)?;
            pager.named(Table { pager, root }.landmarks())
        };
        let mut owners = HashMap::new();
        for (index, &(_, (root, _))) in old.iter().enumerate() {
            owners.extend(landmarks(old_pager, root)?.into_iter().map(|offset| (offset, index)));
        }
        let owner = |offsets: Vec<u64>| offsets.iter().find_map(|it| owners.get(it).copied());
        new.iter().map(|&(_, (root, _))| landmarks(new_pager, root).map(owner)).collect()
    }
}

/// Removes an entry and keeps its blob.
fn take_out(table: &mut TableMut<'_>, key: &[u8]) -> Result<()> {
    let position = table.rank(key)?;
    if !table.contains(key)? {
        return Err(out_of_order());
    }
    table.txn.change(table.id, |work, root| {
        tree::detach(work, root, position..position + 1).map(|()| false)
    })
}

/// Enters under `key` the blob that the tree, as it is `stored` in the base, has under `old_key`.
fn put_back(table: &mut TableMut<'_>, stored: NodePtr, old_key: &[u8], key: &[u8]) -> Result<()> {
    let found = Table { root: stored, ..table.as_table() }.find(old_key)?;
    let Some(Payload::Blob(blob)) = found.map(|value| value.payload) else {
        return Err(out_of_order());
    };
    table.insert(Cell::blob(key, &blob.encode()))
}

fn out_of_order() -> Error {
    Error::corrupt("the keys of a tree are out of order")
}

/// Deletes keys that are in order: at once, unless others lie between them.
fn delete_all(table: &mut TableMut<'_>, run: &[Difference<'_>]) -> Result<()> {
    let (first, last) = (run[0].key, run[run.len() - 1].key);
    if run.len() > 1 && table.rank(first)? + run.len() as u64 == table.rank(last)? + 1 {
        return table.delete_range(first..=last).map(drop);
    }
    run.iter().try_for_each(|difference| table.delete(difference.key).map(drop))
}
