//! Reading entries one after another, in either direction, with two prefetchers going ahead.
//!
//! One asks the disk for leaves and the other for values. Each goes as far ahead as the scan
//! has come, up to a bound, so a short scan wastes little and a long one keeps the disk busy.

use super::value::Value;
use crate::Result;
use crate::format::{Cell, NodePtr, PAGE, Payload};
use crate::os::cpu_prefetch;
use crate::pager::{Content, Pager, WINDOW};
use crate::tree::{Pages, Walker};

const MAX_LEAVES_AHEAD: u64 = 512;
/// Bounds the value prefetcher's walk where blobs are few among small values.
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
    pager: &'a Pager,
    route: Route,
    walker: Walker<'a, Pager>,
    step: u64,
    /// What has not been prefetched of the next leaf, and how much of it each step does.
    upcoming: &'a [u8],
    upcoming_step: usize,
    leaf_prefetcher: Walker<'a, Pager>,
    leaves_prefetched: u64,
    value_prefetcher: Walker<'a, Pager>,
    values_prefetched: u64,
    /// The weight of the blobs that the scan has passed, and of those between it and the prefetcher.
    passed: u64,
    ahead: u64,
    pub(super) prefetches_values: bool,
}

impl<'a> Scan<'a> {
    pub(super) fn new(pager: &'a Pager, root: NodePtr, route: Route) -> Self {
        let walker = || Walker::new(pager, root);
        Self {
            pager,
            route,
            walker: walker(),
            step: 0,
            upcoming: &[],
            upcoming_step: 0,
            leaf_prefetcher: walker(),
            leaves_prefetched: 0,
            value_prefetcher: walker(),
            values_prefetched: 0,
            passed: 0,
            ahead: 0,
            prefetches_values: true,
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
        let value = Value::new(self.pager, self.next_cell()?)?;
        if matches!(value.payload, Payload::Blob(_)) && self.prefetches_values {
            self.prefetch_values(&value);
        }
        Ok(value)
    }

    #[inline(never)]
    fn enter_leaf(&mut self) -> Result<Cell<'a>> {
        let ordinal = self.route.ordinal(self.step);
        let leaf = self.walker.leaf_of(ordinal)?;
        self.prefetch_leaves(self.step, leaf.pointer.count);
        let cell = self.walker.entry(ordinal)?;
        let next = self.step_after(&leaf.ordinals());
        if self.step > 0
            && next < self.route.steps
            && let Ok(next) = self.walker.leaf_of(self.route.ordinal(next))
        {
            self.upcoming = self.pager.unverified(next.pointer);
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
    fn prefetch_leaves(&mut self, front: u64, entries_per_leaf: u64) {
        let window = front.min(entries_per_leaf.saturating_mul(MAX_LEAVES_AHEAD));
        if window == 0 || self.leaves_prefetched > front + window - window / 4 {
            return;
        }
        self.leaves_prefetched = self.leaves_prefetched.max(front);
        let reach = 2 * window.min(entries_per_leaf * MAX_LEAVES_AHEAD / 2);
        let stop = self.route.steps.min(front + reach);
        let mut prefetch = self.pager.prefetch(Content::Nodes);
        for _ in 0..MAX_LEAVES_AHEAD {
            if self.leaves_prefetched >= stop {
                break;
            }
            let Ok(leaf) = self.leaf_prefetcher.leaf_of(self.route.ordinal(self.leaves_prefetched))
            else {
                break;
            };
            prefetch.add(self.pager.node_need(leaf.pointer));
            self.leaves_prefetched = self.step_after(&leaf.ordinals());
        }
    }

    /// Keeps values requested from `current`, the blob that the scan has just stepped over, on.
    #[inline(never)]
    fn prefetch_values(&mut self, current: &Value<'a>) {
        let mut prefetch = self.pager.prefetch(Content::Values);
        if self.values_prefetched < self.step {
            prefetch.add(current.need_all());
            (self.values_prefetched, self.ahead) = (self.step, 0);
        } else {
            self.ahead = self.ahead.saturating_sub(weight(current));
        }
        let window = self.passed.min(2 * WINDOW);
        self.passed += weight(current);
        if self.ahead > window - window / 8 {
            return;
        }
        let stop = self.route.steps.min(self.step + MAX_ENTRIES_AHEAD);
        while self.ahead < window && self.values_prefetched < stop {
            let ordinal = self.route.ordinal(self.values_prefetched);
            if self.value_prefetcher.nearby(ordinal).is_none()
                && let Ok(leaf) = self.value_prefetcher.leaf_of(ordinal)
            {
                self.prefetch_leaves(self.values_prefetched, leaf.pointer.count);
            }
            let Ok(value) =
                self.value_prefetcher.entry(ordinal).and_then(|cell| Value::new(self.pager, cell))
            else {
                break;
            };
            if matches!(value.payload, Payload::Blob(_)) {
                prefetch.add(value.need_all());
                self.ahead += weight(&value);
            }
            self.values_prefetched += 1;
        }
    }
}

/// How much of the read-ahead window a value takes.
#[inline]
fn weight(value: &Value<'_>) -> u64 {
    value.len().clamp(PAGE, WINDOW)
}
