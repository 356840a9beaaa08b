//! Random use of a store through two handles, which notes what each call's result promises.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chunkwell::testing::Tuning;
use chunkwell::{Durability, ErrorKind, Options, Result, Snapshot, Store, WriteTxn};

use super::disk::{Promise, SimDisk, Trace, Trouble};
use super::{Defect, Dice, Failure, Fault, Model};

const TAGS: [&str; 3] = ["v1", "v2", "v3"];

/// A call on one of the two handles.
pub(super) type Step = fn(&mut Workload, usize) -> Result<()>;

/// A file that is on the disk before the workload begins.
pub(crate) struct Start {
    pub(crate) image: Vec<u8>,
    pub(crate) promise: Promise,
    pub(crate) holds: Arc<Model>,
}

pub(crate) struct Workload {
    pub(super) disk: Arc<SimDisk>,
    path: PathBuf,
    options: Options,
    pub(super) dice: Dice,
    handles: [Option<Store>; 2],
    /// The handle that made the newest commit, and so must sync it when it closes.
    committer: Option<usize>,
    /// An old snapshot, which holds space back.
    reader: Option<(Snapshot, Arc<Model>)>,
    pub(super) current: Arc<Model>,
    promise: Promise,
    /// One workload in four adds none, as most stores never have a tag.
    pub(super) adds_tags: bool,
    errors_in_a_row: u32,
    /// Whether the cache may hold pages that only look clean.
    cache_lies: bool,
}

impl Workload {
    pub(crate) fn new(
        path: &Path,
        start: Option<&Start>,
        mut dice: Dice,
        defect: Option<Defect>,
    ) -> Self {
        let _ = std::fs::remove_file(path);
        if let Some(start) = start {
            std::fs::write(path, &start.image).unwrap();
        }
        let disk = SimDisk::new(start.map(|start| &start.image[..]), dice.word(), defect);
        let tuning = Tuning {
            dirty_nodes: dice.pick(&[1, 4, 1000]),
            write_buffer_bytes: dice.pick(&[4 << 10, 16 << 10, 512 << 10]),
            unsynced_bytes: dice.pick(&[64 << 10, 128 << 20]),
            growth_bytes: dice.pick(&[4 << 10, 32 << 10]),
            step_bytes: dice.pick(&[8 << 10, 32 << 10]),
            reader_wait: std::time::Duration::ZERO,
            trust_deferred_roots: defect == Some(Defect::DeferredRootsTrusted),
            without: defect.and_then(Defect::missing_safeguard),
        };
        let current = start.map(|start| start.holds.clone()).unwrap_or_default();
        let promise = start.map_or_else(
            || Promise { file_exists: false, states: vec![current.clone()] },
            |start| start.promise.clone(),
        );
        disk.promise(&promise);
        Self {
            options: Store::options().create(true).tuning(tuning).disk(disk.clone()),
            disk,
            path: path.to_owned(),
            adds_tags: !dice.one_in(4),
            dice,
            handles: [None, None],
            committer: None,
            reader: None,
            current,
            promise,
            errors_in_a_row: 0,
            cache_lies: false,
        }
    }

    /// Leaves hundreds of holes. That takes thousands of like steps, so the record starts afterwards.
    pub(crate) fn fragment(&mut self) {
        let mut txn = self.store(0).unwrap().write().unwrap();
        let mut next = Model::clone(&self.current);
        next.fragment(&mut txn, &mut self.dice).unwrap();
        self.commit(0, txn, &Arc::new(next)).unwrap();
        self.start_the_record();
    }

    /// Makes a few commits and no tag. The record starts afterwards.
    pub(crate) fn prepare_for_the_first_tag(&mut self) {
        (0..self.dice.below(3)).for_each(|_| self.attempt(0, Self::write));
        self.store(0).unwrap();
        self.start_the_record();
    }

    pub(super) fn start_the_record(&mut self) {
        self.disk.take_trace();
        self.disk.promise(&self.promise);
    }

    pub(crate) fn tag(&mut self) {
        self.attempt(0, Self::add_tag);
    }

    /// Ends a lasting fault, or takes away one that has not struck yet and returns true.
    pub(crate) fn disarm(&self) -> bool {
        self.disk.mend();
        self.disk.disarm()
    }

    pub(crate) fn arm(&self, fault: Fault) {
        self.disk.arm(fault);
    }

    /// Takes random steps, and sets a random fault up before one in `fault_odds` of them.
    pub(crate) fn run(&mut self, steps: usize, fault_odds: Option<usize>) {
        use Failure::{DiskFull, Error, Kill, Short, SyncError};
        for _ in 0..steps {
            if fault_odds.is_some_and(|odds| self.dice.one_in(odds)) {
                let failure = self.dice.pick(&[Kill, Kill, SyncError, Error, DiskFull, Short]);
                let after = self.dice.below(if failure == SyncError { 4 } else { 20 });
                self.disk.arm(Fault { failure, after, lasts: self.dice.one_in(3) });
            }
            let handle = usize::from(self.dice.one_in(4));
            let step = match self.dice.below(22) {
                0 => Self::sync,
                1 | 2 => Self::close,
                3 | 4 => Self::read,
                5..8 if self.adds_tags => Self::add_tag,
                19 => Self::compact,
                20 | 21 => Self::restore,
                _ => Self::write,
            };
            self.attempt(handle, step);
        }
    }

    /// Ends the run with a commit and a close, and returns its record.
    pub(crate) fn finish(mut self) -> Trace {
        self.disk.mend();
        self.attempt(0, Self::write);
        self.reader = None;
        self.attempt(1, Self::close);
        self.attempt(0, Self::close);
        self.end()
    }

    /// Ends the run as it is, and returns its record.
    pub(crate) fn end(mut self) -> Trace {
        self.observe(std::slice::from_ref(&self.current.clone()));
        self.disk.take_trace()
    }

    /// Takes a step, and judges its result by what the disk did meanwhile.
    fn attempt(&mut self, handle: usize, step: Step) {
        let outcome = step(self, handle);
        self.judge(handle, &outcome);
    }

    pub(super) fn judge(&mut self, handle: usize, outcome: &Result<()>) {
        let trouble = self.judge_handle(handle, outcome);
        self.errors_in_a_row += u32::from(trouble.error.is_some());
        if trouble.error == Some(Failure::Kill) || (trouble.sync_failed && self.dice.one_in(2)) {
            self.restart();
        } else if self.errors_in_a_row == 3 {
            self.disk.mend();
            self.errors_in_a_row = 0;
        }
    }

    /// The part of that which leaves the other handle alone.
    pub(super) fn judge_handle(&mut self, handle: usize, outcome: &Result<()>) -> Trouble {
        let trouble = self.disk.take_trouble();
        if let Err(error) = outcome {
            use ErrorKind::{DiskFull, Io, OutcomeUnknown};
            let failure = trouble.error.unwrap_or_else(|| panic!("no call failed, but: {error}"));
            let kind = if failure == Failure::DiskFull { DiskFull } else { Io };
            assert!([kind, OutcomeUnknown].contains(&error.kind()), "misnamed: {error:?}");
        }
        if trouble.sync_failed {
            assert!(outcome.is_err(), "a failed sync went unreported");
            self.cache_lies = true;
            if let Some(store) = self.handles[handle].take() {
                assert_eq!(store.write().unwrap_err().kind(), ErrorKind::Poisoned);
                assert_eq!(store.sync().unwrap_err().kind(), ErrorKind::Poisoned);
            }
            self.committer = None;
        }
        trouble
    }

    /// Drops every handle, and lets the cache do its worst before and after the next one opens.
    fn restart(&mut self) {
        (self.handles, self.reader, self.committer) = ([None, None], None, None);
        self.cache_lies |= self.disk.take_trouble().sync_failed;
        self.disk.mend();
        if !self.cache_lies || self.disk.is_armed() || !self.path.exists() {
            return;
        }
        if self.dice.one_in(3) {
            self.disk.fail_in_background();
        }
        let opens_first = self.dice.one_in(2);
        if opens_first {
            self.store(0).unwrap();
        }
        if self.disk.evict(&self.path) {
            if opens_first {
                self.store(0).unwrap().write().unwrap().abort();
            }
            self.observe(&self.promise.states.clone());
        }
    }

    /// Finds out which of `states` stands, through a handle on which nothing fails.
    fn observe(&mut self, states: &[Arc<Model>]) {
        if !self.path.exists() && !self.promise.file_exists {
            return;
        }
        let store = Store::options().read_only(true).open(&self.path).unwrap();
        let found = Model::among(states, &store).unwrap();
        self.current = found.expect("the running store holds the wrong commit");
    }

    pub(super) fn store(&mut self, handle: usize) -> Result<Store> {
        if let Some(store) = &self.handles[handle] {
            return Ok(store.clone());
        }
        let is_new = !self.path.exists();
        let store = self.options.open(&self.path)?;
        if is_new {
            self.promise.file_exists = true;
            self.acknowledge();
        }
        Ok(self.handles[handle].insert(store).clone())
    }

    /// The store has said that the current state is durable.
    pub(super) fn acknowledge(&mut self) {
        // Whoever created an empty store may have died before its name was synced.
        let file_exists = self.promise.file_exists || *self.current != Model::default();
        self.promise = Promise { file_exists, states: vec![self.current.clone()] };
        self.disk.promise(&self.promise);
    }

    fn sync(&mut self, handle: usize) -> Result<()> {
        self.store(handle)?.sync()?;
        self.acknowledge();
        Ok(())
    }

    pub(super) fn close(&mut self, handle: usize) -> Result<()> {
        let Some(store) = self.handles[handle].take() else { return Ok(()) };
        let must_sync = self.committer.take_if(|committer| *committer == handle).is_some();
        store.close()?;
        if must_sync {
            self.acknowledge();
        }
        Ok(())
    }

    pub(super) fn read(&mut self, handle: usize) -> Result<()> {
        if let Some((snapshot, state)) = self.reader.take() {
            assert!(state.is_in(&snapshot)?, "an old snapshot has changed");
            return Ok(());
        }
        let name = self.dice.pick(&TAGS);
        if let Some(state) = self.current.tags.get(name).cloned() {
            // It may outlive the tag.
            let store = self.store(handle)?;
            self.reader = Some((self.current.read_tag(name, &store)?, state));
            return Ok(());
        }
        let (snapshot, mut copy) = (self.store(handle)?.read()?, Vec::new());
        assert!(self.current.is_in(&snapshot)?, "a new snapshot is not of the newest commit");
        for (key, value) in &self.current.main {
            assert!(snapshot.get_into(key, &mut copy)? && copy[..] == value[..]);
        }
        self.reader = Some((snapshot, self.current.clone()));
        Ok(())
    }

    pub(super) fn write(&mut self, handle: usize) -> Result<()> {
        let mut txn = self.store(handle)?.write()?;
        let mut next = Model::clone(&self.current);
        match self.change(&mut next, &mut txn) {
            Ok(()) if self.dice.one_in(10) => Ok(()),
            Ok(()) => self.commit(handle, txn, &Arc::new(next)),
            Err(error) if self.dice.one_in(2) => Err(error),
            Err(error) => {
                let refusal = txn.commit().expect_err("a failed transaction was committed");
                assert_eq!(refusal.kind(), ErrorKind::Poisoned);
                Err(error)
            }
        }
    }

    fn change(&mut self, next: &mut Model, txn: &mut WriteTxn) -> Result<()> {
        for _ in 0..self.dice.below(6) {
            next.change(txn, &mut self.dice)?;
        }
        let name = self.dice.pick(&TAGS);
        if self.dice.one_in(3) && next.tags.remove(name).is_some() {
            txn.delete_tag(name)?;
        }
        next.stamp(txn, &mut self.dice)
    }

    pub(super) fn add_tag(&mut self, handle: usize) -> Result<()> {
        let Some(name) = TAGS.into_iter().find(|&name| !self.current.tags.contains_key(name))
        else {
            return self.write(handle);
        };
        // A long message is a blob.
        let (store, message) = (self.store(handle)?, "m".repeat(self.dice.pick(&[0, 0, 2000])));
        let next = Arc::new(self.current.tagged(name));
        self.advance(handle, &next, Durability::Durable, || store.tag(name, &message).map(drop))
    }

    pub(super) fn commit(&mut self, handle: usize, txn: WriteTxn, next: &Arc<Model>) -> Result<()> {
        let durability = self.dice.pick(&[Durability::Durable, Durability::Deferred]);
        self.advance(handle, next, durability, || txn.commit_with(durability))
    }

    /// Makes the call that leads to the state `next`, and notes what its result promises.
    fn advance(
        &mut self,
        handle: usize,
        next: &Arc<Model>,
        durability: Durability,
        call: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.promise.states.push(next.clone());
        self.disk.promise(&self.promise);
        let outcome = call();
        let before = self.current.clone();
        match &outcome {
            Ok(()) => {
                (self.current, self.committer) = (next.clone(), Some(handle));
                if durability == Durability::Durable {
                    self.acknowledge();
                }
            }
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                self.committer = None;
                self.observe(&[before, next.clone()]);
            }
            Err(_) => {
                self.promise.states.pop();
                self.disk.promise(&self.promise);
                self.observe(&[before]);
            }
        }
        outcome
    }
}
