//! Taking turns with other writers, and telling readers that stay from those that pass.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::report::Compaction;
use crate::Result;
use crate::format::Commit;
use crate::format::root::CommitId;
use crate::pager::StoreFile;
use crate::store::pin::Pin;
use crate::store::wait::{busy, in_steps};
use crate::store::write::{Owner, Step};

/// A writer of version 0.1 takes no ticket, and looks at the lock every 2 ms. So after this much
/// work the lock is left free for longer than that.
const WORK_BEFORE_PAUSE: Duration = Duration::from_millis(40);
const PAUSE: Duration = Duration::from_millis(3);

pub(super) struct Turns<'a> {
    owner: &'a Arc<Owner>,
    progress: &'a mut dyn FnMut(&Compaction) -> Result<()>,
    pub(super) report: Compaction,
    /// How far the steps have lowered the file's use of the disk, whatever others did between them.
    freed_bytes: i64,
    last_pause: Instant,
    /// The readers' commits at the start of this step, and those that have outlasted a wait.
    pub(super) readers: Vec<Commit>,
    staying: Vec<Commit>,
    /// The compaction's own pin, which is no reader.
    pub(super) own_pin: Option<CommitId>,
}

impl<'a> Turns<'a> {
    pub(super) fn new(
        owner: &'a Arc<Owner>,
        progress: &'a mut dyn FnMut(&Compaction) -> Result<()>,
    ) -> Self {
        Self {
            owner,
            progress,
            report: Compaction::default(),
            freed_bytes: 0,
            last_pause: Instant::now(),
            readers: Vec::new(),
            staying: Vec::new(),
            own_pin: None,
        }
    }

    pub(super) fn file(&self) -> &StoreFile {
        &self.owner.0.file
    }

    /// The newest commit that a reader has been found to stay at.
    pub(super) fn newest_staying(&self) -> Option<Commit> {
        self.staying.iter().copied().max()
    }

    /// Runs `work` under the writer's lock.
    pub(super) fn take<T>(&mut self, work: impl FnOnce(&mut Self, Step) -> Result<T>) -> Result<T> {
        let mut step = self.lock()?;
        // A reader of an older commit holds what the last step has dropped. Most move on at once.
        let is_behind = |pin: &Commit| *pin < step.base() && !self.staying.contains(pin);
        let behind: Vec<_> = self.readers.iter().copied().filter(is_behind).collect();
        if !behind.is_empty() {
            drop(step);
            self.wait_for(&behind)?;
            self.staying.extend(behind);
            step = self.lock()?;
        }
        let before = self.file().disk_use()?;
        let outcome = work(self, step);
        // A failure to measure must not hide what the step has to say.
        let after = self.file().disk_use();
        self.freed_bytes += before.cast_signed() - after.as_ref().unwrap_or(&before).cast_signed();
        self.report.freed_bytes = self.freed_bytes.try_into().unwrap_or(0);
        outcome.and_then(|value| after.map(|_| value))
    }

    fn lock(&mut self) -> Result<Step> {
        if self.last_pause.elapsed() > WORK_BEFORE_PAUSE {
            std::thread::sleep(PAUSE);
            self.last_pause = Instant::now();
        }
        let mut report = || (self.progress)(&self.report);
        report()?;
        let step =
            in_steps(None, report, |wait| Step::begin(self.owner, wait))?.ok_or_else(busy)?;
        self.readers = self.list_readers()?;
        self.staying.retain(|pin| self.readers.binary_search(pin).is_ok());
        Ok(step)
    }

    fn list_readers(&self) -> Result<Vec<Commit>> {
        let mut readers = Pin::list(self.file())?;
        if let Some(own) = self.own_pin
            && !Pin::is_confirmed(self.file(), own)?
        {
            readers.retain(|&pin| pin != own.number);
        }
        Ok(readers)
    }

    fn wait_for(&mut self, pins: &[Commit]) -> Result<()> {
        let since = Instant::now();
        while since.elapsed() < self.owner.0.tuning.reader_wait
            && self.list_readers()?.iter().any(|pin| pins.binary_search(pin).is_ok())
        {
            std::thread::sleep(PAUSE);
            (self.progress)(&self.report)?;
        }
        Ok(())
    }
}
