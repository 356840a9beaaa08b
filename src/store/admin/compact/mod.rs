//! Compaction: giving free space back to the disk, in place and in bounded steps.
//!
//! It punches holes, joins leaves that are partly empty, gathers data that lies among small holes,
//! moves the file's end into free space, and cuts the end off. Every move is an ordinary durable
//! commit, so the rule for reusing space protects readers, tags and crashes as it always does.

mod report;
mod turns;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use report::Compaction;
use turns::Turns;

use crate::Result;
use crate::format::{Commit, Extent, MAX_FILE_LEN, PAGE};
use crate::space::Space;
use crate::store::read::walk::push_extent;
use crate::store::write::{
    Allowance, Goal, Lease, Owner, Punched, Step, Survey, Sweep, TRIM_COMMITS, unless_full,
};

/// The disk space that copies may take, beyond what the compaction has freed.
const SLACK: u64 = 32 << 20;
/// With less than this, nothing can move.
const LEAST_ROOM: u64 = 2 * PAGE;
/// Each sweep of the end moves what found no place in the one before.
const END_SWEEPS: usize = 6;

pub(in crate::store) fn compact(
    owner: &Arc<Owner>,
    progress: &mut dyn FnMut(&Compaction) -> Result<()>,
) -> Result<Compaction> {
    let mut job = Job {
        owner,
        turns: Turns::new(owner, progress),
        vacated: Some(Vec::new()),
        survey: Survey::default(),
        pinned_end: 0,
        start: Commit(0),
        footprint: 0,
        spare_bytes: 0,
        room: Room { slack: SLACK, footprint: 0 },
    };
    job.begin()?;
    job.give_back()?;
    for phase in [Job::fill_leaves, Job::gather, Job::lower_the_end] {
        job.room.slack = SLACK;
        phase(&mut job)?;
        job.turns.report.lacked_room |= !job.has_room();
    }
    job.give_back()?;
    job.finish()
}

/// The disk space that copies may take: `slack`, and what has been freed since `footprint`.
struct Room {
    slack: u64,
    footprint: u64,
}

struct Job<'a> {
    owner: &'a Arc<Owner>,
    turns: Turns<'a>,
    /// What steps have emptied and is not punched yet. Nothing, if the file system has no holes.
    vacated: Option<Vec<Extent>>,
    survey: Survey,
    /// Nothing is won by moving data that lies before this.
    pinned_end: u64,
    /// The newest commit when the compaction began.
    start: Commit,
    /// The pages in use at the last step.
    footprint: u64,
    /// The free pages then that needed no room on the disk.
    spare_bytes: u64,
    room: Room,
}

impl Job<'_> {
    fn room(&self) -> u64 {
        self.room.slack + self.room.footprint.saturating_sub(self.footprint)
    }

    fn has_room(&self) -> bool {
        self.room() >= LEAST_ROOM
    }

    /// Nothing, if the disk was full. A sync that failed for that reason is an error all the same.
    fn try_step<T>(&mut self, work: impl FnOnce(Step) -> Result<T>) -> Result<Option<T>> {
        let outcome = self.turns.take(|_, step| work(step));
        self.survive(outcome)
    }

    fn survive<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        if self.owner.0.poisoned.load(Relaxed) { outcome.map(Some) } else { unless_full(outcome) }
    }

    /// Looks at the space as it is now.
    fn look<T>(&mut self, look: impl FnOnce(&Space) -> T) -> Result<T> {
        self.turns.take(|_, step| {
            (self.footprint, self.spare_bytes) = (step.space().footprint(), step.spare_bytes());
            Ok(look(step.space()))
        })
    }

    fn begin(&mut self) -> Result<()> {
        let needs_a_commit = self.turns.take(|turns, step| {
            // Tags that cannot be read may see anything.
            step.catalog().tags()?;
            (self.start, self.room.footprint) = (step.base(), step.space().end());
            self.room.footprint = self.room.footprint.min(turns.file().disk_use()?);
            // Only a commit shows whether a reader of the newest one moves on.
            Ok(turns.readers.contains(&step.base()) || step.space().log_is_lost())
        })?;
        if needs_a_commit {
            self.try_step(Step::commit)?;
        }
        Ok(())
    }

    /// Punches every free page, and cuts the free end off.
    fn give_back(&mut self) -> Result<()> {
        if let Some(vacated) = &mut self.vacated {
            *vacated = vec![Extent::between(0, MAX_FILE_LEN)];
        }
        self.punch_vacated()?;
        self.vacated.iter_mut().for_each(Vec::clear);
        for commits_left in (0..=TRIM_COMMITS).rev() {
            match self.try_step(|step| step.trim(commits_left > 0))? {
                Some(false) => {}
                Some(true) | None => break,
            }
        }
        Ok(())
    }

    /// Punches what is free of the vacated space, and keeps in mind what is still held.
    fn punch_vacated(&mut self) -> Result<()> {
        let Some(mut ranges) = self.vacated.take_if(|ranges| !ranges.is_empty()) else {
            return Ok(());
        };
        ranges.sort_unstable();
        let mut left = Vec::new();
        for &range in &ranges {
            push_extent(&mut left, range);
        }
        loop {
            let punched = self.try_step(|mut step| {
                ranges.retain(|&range| step.space().overlaps_held(range));
                step.punch(&left)
            })?;
            match punched {
                Some(Punched::Before(next)) => {
                    left.retain(|range| range.end() > next);
                    for range in left.iter_mut().take_while(|range| range.offset < next) {
                        *range = Extent::between(next, range.end());
                    }
                }
                Some(Punched::Unsupported) => return Ok(()),
                Some(Punched::All) | None => break,
            }
        }
        self.vacated = Some(ranges);
        Ok(())
    }

    fn fill_leaves(&mut self) -> Result<()> {
        while self.has_room() && !self.sweep(Goal::FillLeaves)? {}
        Ok(())
    }

    /// Moves the data that lies among holes which are too small to use, a window at a time and in
    /// the file's order. Each window goes into the space that those before it have left.
    fn gather(&mut self) -> Result<()> {
        let (tuning, blob_len) = (self.owner.0.tuning, self.survey.blob_len());
        let mut from = self.pinned_end;
        let (waste, end) = self.look(|space| {
            (space.scattered(from, blob_len).map(|(_, waste)| waste).sum::<u64>(), space.end())
        })?;
        if waste <= tuning.growth_bytes.max(end.saturating_sub(from) / 128) {
            return Ok(());
        }
        while self.has_room() {
            let most = self.room() / 2;
            let runs = self.look(|space| {
                let runs = space.scattered(from, blob_len).map(|(run, _)| run);
                let mut runs = runs.take_while(|run| run.offset < end).peekable();
                let free = runs.peek().map(|first| space.free_pages(0..first.offset));
                let free: u64 = free.into_iter().flatten().map(|pages| pages.len).sum();
                first_bytes(runs, free.max(tuning.step_bytes).min(most))
            })?;
            let Some(next) = runs.last().map(|run| run.end()) else { break };
            if self.sweep(Goal::Gather(runs))? {
                from = next.max(self.pinned_end);
            }
        }
        Ok(())
    }

    /// Moves as much of the file's end as the free pages before it can take.
    fn lower_the_end(&mut self) -> Result<()> {
        let (growth_bytes, mut sweeps) = (self.owner.0.tuning.growth_bytes, 0);
        let blob_len = self.survey.blob_len();
        while self.has_room() && sweeps < END_SWEEPS {
            let (end, rooms) = self.look(|space| {
                // Asking for more than fits would move any of it, and seldom the very last.
                (space.end(), [space.room_for_blobs(blob_len), space.free_page_bytes()])
            })?;
            // The nodes that the moves change need some of the free pages too.
            let starts = rooms.map(|room| (end - room + room / 32).max(self.pinned_end));
            let is_worth_it = |from: &u64| end.saturating_sub(*from) > growth_bytes.max(end / 1024);
            let Some(from) = starts.into_iter().find(is_worth_it) else { break };
            let moved_bytes = self.turns.report.moved_bytes;
            if self.sweep(Goal::Lower(from))? {
                let has_moved = self.turns.report.moved_bytes > moved_bytes;
                sweeps += if has_moved { 1 } else { END_SWEEPS };
            }
        }
        Ok(())
    }

    /// Returns false if the disk was full, and then allows less room from now on.
    fn sweep(&mut self, goal: Goal) -> Result<bool> {
        // Gathering may free no whole page before its last step. If the disk filled up before that
        // one, the reserve would be gone for good.
        let spares_reserve = matches!(&goal, Goal::Gather(runs)
            if runs.iter().map(|run| run.len).sum::<u64>() > self.spare_bytes / 2);
        let (mut sweep, mut filled, mut held_end) = (Sweep::new(goal), None, 0);
        while !sweep.is_done() {
            let room = self.room();
            let swept = self.turns.take(|turns, step| {
                let early = turns.readers.iter().copied().rfind(|&pin| pin <= self.start);
                let pinned = early.max(turns.newest_staying()).max(step.tagged().last().copied());
                (self.footprint, self.spare_bytes) = (step.space().footprint(), step.spare_bytes());
                if held_end == 0 {
                    let seen = step.space().held().filter(|held| Some(held.birth) <= pinned).last();
                    held_end = seen.map_or(1, |held| held.extent.end());
                }
                step.sweep(
                    &mut sweep,
                    &Allowance { pinned, room, spares_reserve, filled: filled.as_ref() },
                )
            });
            let leased = filled.take().map(|lease: Lease| lease.pages);
            self.turns.own_pin = None;
            let Some(swept) = self.survive(swept)? else {
                let slack = self.spare_bytes.clamp(room / 4, room / 2).min(SLACK / 4);
                self.room = Room { slack, footprint: self.footprint };
                return Ok(false);
            };
            self.turns.report.moved_bytes += swept.written_bytes;
            if !swept.vacated.is_empty() || leased.is_some() {
                self.vacate(swept.vacated.into_iter().chain(leased));
            }
            match swept.lease {
                Some(lease) => filled = self.fill(lease)?,
                None if swept.written_bytes > 0 => self.punch_vacated()?,
                None => {}
            }
        }
        self.survey = sweep.survey;
        self.pinned_end = held_end.max(sweep.survey.pinned_end);
        Ok(true)
    }

    /// On a disk that has been full the next steps need these blocks, so they are punched last.
    fn vacate(&mut self, extents: impl IntoIterator<Item = Extent>) {
        if let Some(vacated) = self.vacated.as_mut().filter(|_| self.room.slack == SLACK) {
            vacated.extend(extents);
        }
    }

    /// Copies a long blob. Nothing, if the disk is full or the lease is gone.
    fn fill(&mut self, lease: Lease) -> Result<Option<Lease>> {
        self.turns.own_pin = Some(lease.pinned);
        let mut transfer = lease.transfer()?;
        while !transfer.is_done() {
            let before = transfer.done;
            let outcome = self.try_step(|step| step.fill(&mut transfer))?;
            self.turns.report.moved_bytes += transfer.done - before;
            if outcome != Some(true) {
                self.turns.report.lacked_room |= outcome.is_none();
                let pages = lease.pages;
                drop(transfer);
                drop(lease);
                self.turns.own_pin = None;
                self.vacate([pages]);
                return self.punch_vacated().map(|()| None);
            }
        }
        drop(transfer);
        Ok(Some(lease))
    }

    fn finish(mut self) -> Result<Compaction> {
        self.turns.take(|turns, step| {
            (turns.report.file_bytes, turns.report.disk_bytes) =
                (turns.file().len()?, turns.file().disk_use()?);
            turns.report.explain(&step, &turns.readers, self.pinned_end)
        })?;
        Ok(self.turns.report)
    }
}

/// The first `len` bytes of `runs`.
fn first_bytes(runs: impl Iterator<Item = Extent>, mut len: u64) -> Vec<Extent> {
    let cut = |run: Extent| {
        let part = Extent { len: run.len.min(len), ..run };
        len -= part.len;
        (part.len > 0).then_some(part)
    };
    runs.map_while(cut).collect()
}
