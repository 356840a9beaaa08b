//! The part of a workload that compacts, while the other handle works between the steps.

use std::sync::Arc;

use chunkwell::{Error, ErrorKind, Result};

use super::workload::{Step, Workload};
use super::{Dice, Failure, Model};

impl Workload {
    /// Leaves a store in which short values lie among holes, and a long one after a gap that fits it.
    /// The record starts afterwards.
    pub(crate) fn prepare_for_compaction(&mut self) {
        let mut lengths = vec![("gap", 90_000)];
        lengths
            .extend(["a", "b", "c", "d", "e", "f"].map(|key| (key, 2000 + self.dice.below(6000))));
        lengths.push(("long", 70_000));
        for deletes in [false, true] {
            let mut txn = self.store(0).unwrap().write().unwrap();
            let mut next = Model::clone(&self.current);
            for (key, len) in lengths.iter().map(|&(key, len)| (key.as_bytes(), len)) {
                if !deletes {
                    next.put(&mut txn, key, &self.dice.bytes(len)).unwrap();
                } else if [&b"gap"[..], b"a", b"c", b"e"].contains(&key) {
                    assert_eq!(txn.delete(key).unwrap(), next.main.remove(key).is_some());
                }
            }
            next.stamp(&mut txn, &mut self.dice).unwrap();
            self.commit(0, txn, &Arc::new(next)).unwrap();
        }
        self.store(1).unwrap();
        self.start_the_record();
    }

    /// Compacts to the end, with a small commit before one in `odds` of the steps.
    pub(crate) fn compact_beside_commits(&mut self, odds: usize) {
        let outcome = self.compact_beside(0, |dice| dice.one_in(odds).then_some(Self::put_stamp));
        self.judge(0, &outcome);
    }

    /// Compacts beside anything, or nothing, and perhaps stops half-way.
    pub(super) fn compact(&mut self, handle: usize) -> Result<()> {
        let odds = self.dice.pick(&[4, 12, 1000]);
        let others: &[Step] =
            &[Self::write, Self::write, Self::read, Self::add_tag, Self::close, stop];
        let others = if self.adds_tags { others } else { &others[..3] };
        let mut steps = 0;
        self.compact_beside(handle, |dice| {
            // A fragmented store would take hundreds of like steps.
            steps += 1;
            if steps > 48 { Some(stop) } else { dice.one_in(odds).then(|| dice.pick(others)) }
        })
    }

    fn put_stamp(&mut self, handle: usize) -> Result<()> {
        let (mut txn, mut next) = (self.store(handle)?.write()?, Model::clone(&self.current));
        next.stamp(&mut txn, &mut self.dice)?;
        self.commit(handle, txn, &Arc::new(next))
    }

    fn compact_beside(
        &mut self,
        handle: usize,
        mut choose: impl FnMut(&mut Dice) -> Option<Step>,
    ) -> Result<()> {
        let outcome = self.store(handle)?.compact_with(|_| {
            let Some(step) = choose(&mut self.dice) else { return Ok(()) };
            let outcome = step(self, 1 - handle);
            // A kill ends both handles, and is left for the judge of the compaction.
            if self.disk.trouble().error == Some(Failure::Kill) {
                return Err(Error::new(ErrorKind::Io, "killed"));
            }
            if is_stopped(&outcome) {
                return outcome;
            }
            self.judge_handle(1 - handle, &outcome);
            Ok(())
        });
        if outcome.is_ok() {
            self.acknowledge();
        }
        if is_stopped(&outcome) { Ok(()) } else { outcome.map(drop) }
    }
}

fn stop(_workload: &mut Workload, _handle: usize) -> Result<()> {
    Err(Error::new(ErrorKind::Interrupted, "stopped"))
}

fn is_stopped<T>(outcome: &Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted)
}
