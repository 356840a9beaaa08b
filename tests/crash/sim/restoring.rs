//! The part of a workload that goes back to a tag.

use std::sync::Arc;

use chunkwell::{ErrorKind, Result};

use super::Model;
use super::workload::Workload;

impl Workload {
    /// Leaves a tag with much written before and after it. The record starts afterwards.
    pub(crate) fn prepare_for_a_restore(&mut self) {
        for is_tagged in [true, false] {
            let mut txn = self.store(0).unwrap().write().unwrap();
            let mut next = Model::clone(&self.current);
            (0..12).try_for_each(|_| next.change(&mut txn, &mut self.dice)).unwrap();
            next.put(&mut txn, b"long", &self.dice.bytes(40_000)).unwrap();
            next.stamp(&mut txn, &mut self.dice).unwrap();
            self.commit(0, txn, &Arc::new(next)).unwrap();
            if is_tagged {
                self.tag();
            }
        }
        self.start_the_record();
    }

    pub(crate) fn go_back(&mut self) {
        let outcome = self.restore(0);
        self.judge(0, &outcome);
    }

    /// Restores a tag, and perhaps deletes it in the same commit, so that its space is soon reused.
    pub(super) fn restore(&mut self, handle: usize) -> Result<()> {
        let mut tags = self.current.tags.clone();
        let Some(name) = tags.keys().nth(self.dice.below(tags.len().max(1))).cloned() else {
            return self.write(handle);
        };
        let (store, contents) = (self.store(handle)?, tags[&name].clone());
        let (tagged, mut txn) = (store.read_tag(&name)?, store.write()?);
        if let Err(error) = txn.restore(&tagged) {
            let refusal = txn.commit().expect_err("half a restore was committed");
            assert_eq!(refusal.kind(), ErrorKind::Poisoned);
            return Err(error);
        }
        if self.dice.one_in(2) {
            tags.remove(&name);
            txn.delete_tag(&name)?;
        }
        let mut next = Model { tags, ..Model::clone(&contents) };
        next.stamp(&mut txn, &mut self.dice)?;
        self.commit(handle, txn, &Arc::new(next))
    }
}
