//! Reading entries one after another, in either direction, with two scouts going ahead.
//!
//! One scout asks the disk for leaves and the other for values. Each goes as far ahead as the scan
//! has come, up to a bound, so a short scan wastes little and a long one keeps the disk busy.

use super::blob::WINDOW;
use super::fetch::{Requests, weight};
use super::source::Source;
use super::{Table, Value};
use crate::Result;
use crate::format::{Cell, Payload};
use crate::os::{Content, cpu_prefetch};
use crate::tree::Walker;

const MAX_LEAVES_AHEAD: u64 = 512;
/// Bounds the value scout's walk where blobs are few among small values.
const MAX_ENTRIES_AHEAD: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

/// The entries that a scan visits. A *step* is a position in that order.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub(super) first: u64,
    pub(super) steps: u64,
    pub(super) direction: Direction,
}

impl Route {
    #[inline]
    fn ordinal(&self, step: u64) -> u64 {
        if self.direction == Direction::Forward { self.first + step } else { self.first - step }
    }
}

pub(super) struct Scan<'a> {
    source: &'a Source,
    route: Route,
    walker: Walker<'a, Source>,
    step: u64,
    /// What has not been prefetched of the next leaf, and how much of it each step does.
    upcoming: &'a [u8],
    upcoming_step: usize,
    leaf_scout: Walker<'a, Source>,
    leaves_scouted: u64,
    value_scout: Walker<'a, Source>,
    values_scouted: u64,
    /// The weight of the blobs that the scan has passed, and of those between it and the scout.
    passed: u64,
    ahead: u64,
}

impl<'a> Scan<'a> {
    pub(super) fn new(table: Table<'a>, route: Route) -> Self {
        let walker = || Walker::new(table.source, table.root);
        Self {
            source: table.source,
            route,
            walker: walker(),
            step: 0,
            upcoming: &[],
            upcoming_step: 0,
            leaf_scout: walker(),
            leaves_scouted: 0,
            value_scout: walker(),
            values_scouted: 0,
            passed: 0,
            ahead: 0,
        }
    }

    /// Whether the next step leads to `ordinal`, going in `direction`.
    pub(super) fn is_heading_for(&self, ordinal: u64, direction: Direction) -> bool {
        self.route.direction == direction
            && self.step < self.route.steps
            && self.route.ordinal(self.step) == ordinal
    }

    /// The next entry, whose value is left on the disk. The route has a step left.
    #[expect(clippy::inline_always, reason = "a call would pass each entry through memory")]
    #[inline(always)]
    pub(super) fn next_cell(&mut self) -> Result<Cell<'a>> {
        let cell = match self.walker.nearby(self.route.ordinal(self.step)) {
            Some(cell) => cell,
            None => self.enter_leaf(),
        }?;
        self.step += 1;
        // A whole page at once would stall the processor; a little each step overlaps with the work.
        let (now, later) = self.upcoming.split_at(self.upcoming_step.min(self.upcoming.len()));
        cpu_prefetch(now);
        self.upcoming = later;
        Ok(cell)
    }

    /// The next entry, whose value has been prefetched. The route has a step left.
    #[expect(clippy::inline_always, reason = "as for `next_cell`")]
    #[inline(always)]
    pub(super) fn next_value(&mut self) -> Result<Value<'a>> {
        let value = Value::new(self.source, self.next_cell()?)?;
        if matches!(value.payload, Payload::Blob(_)) {
            self.scout_values(&value);
        }
        Ok(value)
    }

    #[inline(never)]
    fn enter_leaf(&mut self) -> Result<Cell<'a>> {
        let ordinal = self.route.ordinal(self.step);
        let leaf = self.walker.leaf_of(ordinal)?;
        self.scout_leaves(self.step, leaf.pointer.count);
        let cell = self.walker.entry(ordinal)?;
        let next = self.step_after(&leaf.ordinals());
        if self.step > 0
            && next < self.route.steps
            && let Ok(next) = self.walker.leaf_of(self.route.ordinal(next))
        {
            self.upcoming = self.source.unverified_page(next.pointer);
            self.upcoming_step =
                (self.upcoming.len() / leaf.pointer.count as usize + 1).next_multiple_of(64);
        }
        Ok(cell)
    }

    fn step_after(&self, leaf: &std::ops::Range<u64>) -> u64 {
        if self.route.direction == Direction::Forward {
            leaf.end - self.route.first
        } else {
            self.route.first + 1 - leaf.start
        }
    }

    /// Keeps leaves requested ahead of `front`. Damage is left for the scan to meet in its turn.
    fn scout_leaves(&mut self, front: u64, entries_per_leaf: u64) {
        let window = front.min(entries_per_leaf.saturating_mul(MAX_LEAVES_AHEAD));
        if window == 0 || self.leaves_scouted > front + window - window / 4 {
            return;
        }
        self.leaves_scouted = self.leaves_scouted.max(front);
        let reach = 2 * window.min(entries_per_leaf * MAX_LEAVES_AHEAD / 2);
        let stop = self.route.steps.min(front + reach);
        let mut requests = Requests::new(&self.source.file.data, Content::Nodes);
        for _ in 0..MAX_LEAVES_AHEAD {
            if self.leaves_scouted >= stop {
                break;
            }
            let Ok(leaf) = self.leaf_scout.leaf_of(self.route.ordinal(self.leaves_scouted)) else {
                break;
            };
            if leaf.pointer.dirty_index().is_none() && leaf.pointer.extent().is_plausible() {
                requests.add(leaf.pointer.extent(), self.source.has_seen_node(leaf.pointer));
            }
            self.leaves_scouted = self.step_after(&leaf.ordinals());
        }
    }

    /// Keeps values requested from `current`, the blob that the scan has just stepped over, on.
    #[inline(never)]
    fn scout_values(&mut self, current: &Value<'a>) {
        let mut requests = Requests::new(&self.source.file.data, Content::Values);
        let mut request = |value: &Value<'_>| {
            if let Some((extent, seen)) = value.extent_to_fetch(0..value.len()) {
                requests.add(extent, seen);
            }
        };
        if self.values_scouted < self.step {
            request(current);
            (self.values_scouted, self.ahead) = (self.step, 0);
        } else {
            self.ahead = self.ahead.saturating_sub(weight(current));
        }
        let window = self.passed.min(2 * WINDOW);
        self.passed += weight(current);
        if self.ahead > window - window / 8 {
            return;
        }
        let stop = self.route.steps.min(self.step + MAX_ENTRIES_AHEAD);
        while self.ahead < window && self.values_scouted < stop {
            let ordinal = self.route.ordinal(self.values_scouted);
            if self.value_scout.nearby(ordinal).is_none()
                && let Ok(leaf) = self.value_scout.leaf_of(ordinal)
            {
                self.scout_leaves(self.values_scouted, leaf.pointer.count);
            }
            let Ok(value) =
                self.value_scout.entry(ordinal).and_then(|cell| Value::new(self.source, cell))
            else {
                break;
            };
            if matches!(value.payload, Payload::Blob(_)) {
                request(&value);
                self.ahead += weight(&value);
            }
            self.values_scouted += 1;
        }
    }
}
