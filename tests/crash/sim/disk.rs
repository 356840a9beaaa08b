//! The disk under a simulated store. A real file plays the page cache, so maps and locks are real;
//! this keeps the record of what is durable, and fails the calls that it is told to.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use chunkwell::testing::{Call, Disk, RealDisk, Safeguard};

use super::durable_image::{Change, DurableImage};
use super::{Dice, Model, PAGE};

/// Where root copy A lies.
const FIRST_ROOT: u64 = PAGE as u64;

/// What a power cut may leave.
#[derive(Clone)]
pub(crate) struct Promise {
    pub(crate) file_exists: bool,
    /// The last durable commit, and those after it.
    pub(crate) states: Vec<Arc<Model>>,
}

pub(crate) enum Event {
    Change(Change),
    Promise(Promise),
    Fault,
}

/// A run, from the durable image that it began with.
pub(crate) struct Trace {
    pub(crate) start: DurableImage,
    pub(crate) events: Vec<Event>,
}

impl Trace {
    pub(crate) fn has_fault(&self) -> bool {
        self.events.iter().any(|event| matches!(event, Event::Fault))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// Any call fails. A write may be partly done, and a sync leaves the dirty pages marked clean.
    Error,
    /// As `Error`, but only syncs fail.
    SyncError,
    DiskFull,
    /// A read or write does part of its work.
    Short,
    Interrupted,
    /// The process dies: this call and all later ones do nothing.
    Kill,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub(crate) failure: Failure,
    /// How many of the calls that can fail in this way succeed first.
    pub(crate) after: usize,
    /// Whether later calls of the same kind fail too, until the disk is mended.
    pub(crate) lasts: bool,
}

/// A flaw planted on purpose, which the tests must notice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Defect {
    NoSyncBeforeRoot,
    NoSyncAfterRoot,
    NoDirectorySync,
    DeferredRootsTrusted,
    Without(Safeguard),
}

impl Defect {
    pub(crate) fn missing_safeguard(self) -> Option<Safeguard> {
        if let Self::Without(safeguard) = self { Some(safeguard) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read,
    Write,
    Measure,
    /// Any call that may need blocks but writes nothing.
    Extend,
    Truncate,
    Sync,
    Link,
    Other(Call),
}

impl Failure {
    fn can_strike(self, kind: Kind) -> bool {
        match self {
            Self::Error | Self::Kill => true,
            Self::SyncError => kind == Kind::Sync,
            Self::DiskFull => matches!(kind, Kind::Write | Kind::Extend | Kind::Sync | Kind::Link),
            Self::Short => matches!(kind, Kind::Read | Kind::Write),
            Self::Interrupted => {
                !matches!(kind, Kind::Sync | Kind::Link | Kind::Other(Call::Map | Call::Reopen))
            }
        }
    }

    fn error(self) -> io::Error {
        match self {
            Self::DiskFull => io::ErrorKind::StorageFull.into(),
            Self::Interrupted => io::ErrorKind::Interrupted.into(),
            _ => io::Error::other("simulated failure"),
        }
    }
}

/// What has gone wrong since anyone last asked.
#[derive(Clone, Copy, Default)]
pub(crate) struct Trouble {
    /// A failure that the store cannot be expected to hide.
    pub(crate) error: Option<Failure>,
    pub(crate) sync_failed: bool,
}

struct State {
    durable: DurableImage,
    trace: Trace,
    len: usize,
    /// The pages that have no blocks.
    holes: BTreeSet<usize>,
    dice: Dice,
    fault: Option<Fault>,
    /// The kind of call that a lasting fault has struck.
    struck: Option<Kind>,
    just_interrupted: bool,
    trouble: Trouble,
    defect: Option<Defect>,
    last_write: u64,
}

impl State {
    fn record(&mut self, change: Change) {
        self.durable.apply(&change);
        self.trace.events.push(Event::Change(change));
    }

    fn resize(&mut self, len: usize) {
        self.len = len;
        self.holes.split_off(&(len / PAGE));
        self.record(Change::Resize(len));
    }

    fn strike(&mut self, kind: Kind) -> Option<Failure> {
        let fault = self.fault.as_mut().filter(|fault| fault.failure.can_strike(kind))?;
        let failure = fault.failure;
        if fault.after > 0 {
            fault.after -= 1;
            return None;
        }
        let is_mild = matches!(failure, Failure::Short | Failure::Interrupted);
        if failure == Failure::Error && self.struck.is_some_and(|struck| struck != kind) {
            return None;
        }
        // A call that is always interrupted would never end.
        if std::mem::take(&mut self.just_interrupted) {
            return None;
        }
        self.just_interrupted = failure == Failure::Interrupted && fault.lasts;
        if self.struck.is_none() {
            self.trace.events.push(Event::Fault);
        }
        if fault.lasts || failure == Failure::Kill {
            self.struck = Some(kind);
        } else {
            self.fault = None;
        }
        if !is_mild {
            self.trouble.error = Some(failure);
        }
        Some(failure)
    }

    fn attempt(&mut self, kind: Kind) -> io::Result<()> {
        let Some(failure) = self.strike(kind) else { return Ok(()) };
        self.trouble.sync_failed |= kind == Kind::Sync && failure != Failure::Kill;
        Err(failure.error())
    }

    fn drop_dirty_pages(&mut self) {
        let seed = self.dice.word();
        self.record(Change::DropDirtyPages { seed });
    }

    fn fill_holes(&mut self, offset: u64, len: u64) {
        let pages = offset as usize / PAGE..((offset + len) as usize).div_ceil(PAGE);
        self.holes.retain(|page| !pages.contains(page));
    }

    fn write(&mut self, file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let done = RealDisk.write_at(file, bytes, offset)?;
        let (start, end) = (offset as usize / PAGE * PAGE, offset as usize + done);
        if end > self.len {
            self.resize(end);
        }
        let mut pages = vec![0; end.next_multiple_of(PAGE) - start];
        RealDisk.read_at(file, &mut pages, start as u64)?;
        self.record(Change::Write { offset: start, pages: pages.into() });
        self.fill_holes(offset, done as u64);
        self.last_write = offset;
        Ok(done)
    }
}

pub(crate) struct SimDisk(Mutex<State>);

impl SimDisk {
    /// A disk with this file on it, or with none.
    pub(crate) fn new(file: Option<&[u8]>, seed: u64, defect: Option<Defect>) -> Arc<Self> {
        let durable = file.map(DurableImage::holding).unwrap_or_default();
        Arc::new(Self(Mutex::new(State {
            trace: Trace { start: durable.clone(), events: Vec::new() },
            durable,
            len: file.map_or(0, <[u8]>::len),
            holes: BTreeSet::new(),
            dice: Dice::new(seed),
            fault: None,
            struck: None,
            just_interrupted: false,
            trouble: Trouble::default(),
            defect,
            last_write: 0,
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn promise(&self, promise: &Promise) {
        self.state().trace.events.push(Event::Promise(promise.clone()));
    }

    /// Sets a fault up, unless one is waiting or lasting.
    pub(crate) fn arm(&self, fault: Fault) {
        self.state().fault.get_or_insert(fault);
    }

    /// Takes away a fault that has not struck yet. Returns false if there is none.
    pub(crate) fn disarm(&self) -> bool {
        let mut state = self.state();
        state.struck.is_none() && state.fault.take().is_some()
    }

    pub(crate) fn is_armed(&self) -> bool {
        self.state().fault.is_some()
    }

    /// Ends a lasting fault.
    pub(crate) fn mend(&self) {
        let mut state = self.state();
        if state.struck.take().is_some() {
            (state.fault, state.just_interrupted) = (None, false);
        }
    }

    /// The kernel's own write-back fails, and no store is there to hear of it.
    pub(crate) fn fail_in_background(&self) {
        self.state().drop_dirty_pages();
    }

    pub(crate) fn trouble(&self) -> Trouble {
        self.state().trouble
    }

    pub(crate) fn take_trouble(&self) -> Trouble {
        std::mem::take(&mut self.state().trouble)
    }

    /// The cache lets go of some pages that only look clean. Returns whether the file changed.
    pub(crate) fn evict(&self, path: &Path) -> bool {
        let mut state = self.state();
        let Ok(cache) = std::fs::read(path) else { return false };
        let file = OpenOptions::new().write(true).open(path).unwrap();
        let (odds, mut changed) = (state.dice.pick(&[1, 2, 8]), false);
        for (index, cached) in cache.chunks_exact(PAGE).enumerate() {
            let stored = state.durable.clean_page(index * PAGE).filter(|stored| stored != cached);
            if let Some(stored) = stored.filter(|_| state.dice.one_in(odds)) {
                assert_eq!(RealDisk.write_at(&file, &stored, (index * PAGE) as u64).unwrap(), PAGE);
                changed = true;
            }
        }
        changed
    }

    pub(crate) fn take_trace(&self) -> Trace {
        let mut state = self.state();
        let next = Trace { start: state.durable.clone(), events: Vec::new() };
        std::mem::replace(&mut state.trace, next)
    }
}

impl Disk for SimDisk {
    fn read_at(&self, file: &File, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = match self.state().strike(Kind::Read) {
            None => bytes.len(),
            Some(Failure::Short) => bytes.len().div_ceil(3),
            Some(failure) => return Err(failure.error()),
        };
        RealDisk.read_at(file, &mut bytes[..len], offset)
    }

    fn write_at(&self, file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let mut state = self.state();
        let Some(failure) = state.strike(Kind::Write) else {
            return state.write(file, bytes, offset);
        };
        let part = &bytes[..=state.dice.below(bytes.len())];
        match failure {
            Failure::Short => return state.write(file, part, offset),
            Failure::Error | Failure::DiskFull if state.dice.one_in(2) => {
                state.write(file, part, offset)?;
            }
            _ => {}
        }
        Err(failure.error())
    }

    fn file_len(&self, file: &File) -> io::Result<u64> {
        self.state().attempt(Kind::Measure)?;
        RealDisk.file_len(file)
    }

    fn extend(&self, file: &File, from: u64, to: u64) -> io::Result<()> {
        let mut state = self.state();
        let outcome = state.attempt(Kind::Extend);
        // A disk that fills may keep the blocks that it has found so far.
        let reached = match &outcome {
            Ok(()) => to,
            Err(error) if error.kind() == io::ErrorKind::StorageFull && state.dice.one_in(2) => {
                from + state.dice.below((to - from) as usize) as u64 / 1024 * 1024
            }
            Err(_) => from,
        };
        if reached as usize > state.len {
            file.set_len(reached)?;
            state.resize(reached as usize);
        }
        outcome
    }

    fn truncate(&self, file: &File, len: u64) -> io::Result<()> {
        let mut state = self.state();
        state.attempt(Kind::Truncate)?;
        RealDisk.truncate(file, len)?;
        state.resize(len as usize);
        Ok(())
    }

    fn punch(&self, file: &File, offset: u64, len: u64) -> io::Result<()> {
        let mut state = self.state();
        state.attempt(Kind::Extend)?;
        let hole = offset as usize..(offset + len) as usize;
        assert!(hole.start.is_multiple_of(PAGE) && hole.end.is_multiple_of(PAGE), "{hole:?}");
        assert!(hole.end <= state.len, "{hole:?} lies beyond the end");
        // Zeros do for the cache, on any file system.
        assert_eq!(RealDisk.write_at(file, &vec![0; hole.len()], offset)?, hole.len());
        state.holes.extend(hole.start / PAGE..hole.end / PAGE);
        state.record(Change::Punch(hole));
        Ok(())
    }

    fn allocate(&self, _file: &File, offset: u64, len: u64) -> io::Result<()> {
        let mut state = self.state();
        state.attempt(Kind::Extend).map(|()| state.fill_holes(offset, len))
    }

    fn disk_use(&self, _file: &File) -> io::Result<u64> {
        let mut state = self.state();
        state.attempt(Kind::Measure).map(|()| (state.len - state.holes.len() * PAGE) as u64)
    }

    fn sync(&self, _file: &File) -> io::Result<()> {
        let mut state = self.state();
        if let Err(error) = state.attempt(Kind::Sync) {
            if state.trouble.error != Some(Failure::Kill) {
                state.drop_dirty_pages();
            }
            return Err(error);
        }
        let is_skipped = match state.defect {
            Some(Defect::NoSyncBeforeRoot) => state.last_write > FIRST_ROOT,
            Some(Defect::NoSyncAfterRoot) => state.last_write == FIRST_ROOT,
            _ => false,
        };
        if !is_skipped {
            state.record(Change::Sync);
        }
        Ok(())
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.attempt(Kind::Link)?;
        RealDisk.link(from, to)?;
        state.record(Change::Link);
        Ok(())
    }

    fn sync_dir(&self, _dir: &Path) -> io::Result<()> {
        let mut state = self.state();
        state.attempt(Kind::Sync)?;
        if state.defect != Some(Defect::NoDirectorySync) {
            state.record(Change::SyncName);
        }
        Ok(())
    }

    fn permit(&self, call: Call) -> io::Result<()> {
        self.state().attempt(Kind::Other(call))
    }
}
