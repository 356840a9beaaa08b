//! One step of a compaction: a turn at the writer's lock, which ends in a durable commit or in none.

use std::sync::Arc;

use super::close::Owner;
use super::holes::Punched;
use super::lease::{Lease, Transfer};
use super::sweep::{Allowance, Sweep};
use super::txn::WriteTxn;
use super::workspace::Compacting;
use crate::Result;
use crate::format::{Commit, Extent, PAGE};
use crate::space::{Checkpoint, NOWHERE, Space};
use crate::store::options::Durability;
use crate::store::read::Catalog;
use crate::store::wait::Wait;

pub(in crate::store) struct Step(WriteTxn);

/// What a step of a sweep has done.
pub(in crate::store) struct Swept {
    pub(in crate::store) written_bytes: u64,
    /// The old places of what has moved.
    pub(in crate::store) vacated: Vec<Extent>,
    pub(in crate::store) lease: Option<Lease>,
}

impl Step {
    /// Nothing, if the time ran out.
    pub(in crate::store) fn begin(owner: &Arc<Owner>, wait: Wait) -> Result<Option<Self>> {
        let Some(mut txn) = WriteTxn::begin(owner, wait)? else { return Ok(None) };
        txn.work.compacting = Some(Compacting { avoided: NOWHERE, spares_reserve: false });
        // What deferred commits have dropped is held for as long as a crash could undo them.
        if txn.work.writer.base.is_deferred() {
            txn.work.writer.make_durable()?;
            txn.work.reclaim()?;
        }
        Ok(Some(Self(txn)))
    }

    pub(in crate::store) fn base(&self) -> Commit {
        self.0.work.writer.base.id.number
    }

    pub(in crate::store) fn space(&self) -> &Space {
        &self.0.work.space
    }

    /// The free pages that can be written on a full disk.
    pub(in crate::store) fn spare_bytes(&self) -> u64 {
        self.0.work.spare_bytes()
    }

    pub(in crate::store) fn catalog(&self) -> Catalog<'_> {
        self.0.catalog()
    }

    /// The tagged commits, in order.
    pub(in crate::store) fn tagged(&self) -> &[Commit] {
        self.0.work.writer.state.tags.commits()
    }

    pub(in crate::store) fn punch(&mut self, ranges: &[Extent]) -> Result<Punched> {
        self.0.work.punch(ranges)
    }

    /// Returns false if the lease is gone.
    pub(in crate::store) fn fill(mut self, transfer: &mut Transfer<'_>) -> Result<bool> {
        self.0.work.fill_lease(transfer)
    }

    /// Cuts the file, or makes a commit that lets a later step cut more and returns false.
    pub(in crate::store) fn trim(self, may_commit: bool) -> Result<bool> {
        self.0.work.trim(may_commit)
    }

    /// Commits the same entries again.
    pub(in crate::store) fn commit(self) -> Result<()> {
        self.0.publish(Durability::Durable, Checkpoint::IfDue)
    }

    pub(in crate::store) fn sweep(
        self,
        sweep: &mut Sweep,
        allowance: &Allowance<'_>,
    ) -> Result<Swept> {
        let mut txn = self.0;
        let spares_reserve = allowance.spares_reserve;
        txn.work.compacting = Some(Compacting { avoided: sweep.goal.avoided(), spares_reserve });
        txn.work.steer();
        let lease = sweep.advance(&mut txn, allowance)?;
        let work = &txn.work;
        let moves_log = sweep.is_done() && work.space.log_pages().any(|log| sweep.goal.wants(log));
        let written_bytes = work.written_bytes + work.uncommitted().dirty_nodes() as u64 * PAGE;
        let vacated = work.space.dropped().collect();
        if txn.trees.any_changed() || lease.is_some() || moves_log {
            let checkpoint = if moves_log { Checkpoint::Now } else { Checkpoint::IfDue };
            let is_tight = allowance.room < work.writer.handle.tuning.step_bytes;
            let checkpoint =
                if is_tight { work.space.affordable(checkpoint, 0) } else { checkpoint };
            txn.publish(Durability::Durable, checkpoint)?;
        }
        Ok(Swept { written_bytes, vacated, lease })
    }
}
