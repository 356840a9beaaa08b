//! Follows a batch's indices down to the parts of a composed dataset, and groups them by part.

use std::ops::Range;

use super::composed::{Composed, Node, Step};
use super::mixture::{LANES, Mixture};
use super::part::{Lease, Part, is_overdrawn};
use super::permutation::{hash, shuffled};
use crate::Result;
use crate::array::memory::{collected, zeroed};
use crate::remote::shards_exceed_the_cache;

/// The rows that a batch needs from each part. For the binding.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "no user holds one")]
pub struct Plan<'a, D> {
    /// Each part with its run of `rows`.
    groups: Vec<(&'a Part<D>, Range<usize>)>,
    rows: Vec<u64>,
    /// Where in the batch each of `rows` belongs. They ascend within a group.
    places: Vec<usize>,
    labels: Vec<u32>,
}

/// One part, open, with what a batch needs from it. For the binding.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "no user holds one")]
pub struct Group<'a, D> {
    part: Lease<'a, D>,
    /// The part's own numbers of the samples.
    pub rows: &'a [u64],
    /// Their places in the batch.
    pub places: &'a [usize],
}

impl<D> Group<'_, D> {
    /// The part.
    #[inline]
    pub fn part(&self) -> &D {
        &self.part
    }
}

/// An index on its way down.
struct Cursor<'a, D> {
    node: &'a Node<D>,
    index: u64,
    epoch: u64,
    label: u32,
}

impl<'a, D> Cursor<'a, D> {
    /// Goes one level down, and returns false at a part.
    #[inline]
    fn descend(&mut self) -> bool {
        let index = self.index;
        let (inner, index) = match &self.node.step {
            Step::Part(_) => return false,
            Step::Stride { inner, start, step } => {
                (inner, start.wrapping_add(index.wrapping_mul(step.cast_unsigned())))
            }
            Step::List { inner, indices } => (inner, indices[index as usize]),
            Step::Shuffled { inner, start, seed } => {
                (inner, shuffled(inner.0.len, *seed, start + index))
            }
            Step::Epoch { inner, epoch } => {
                self.epoch = *epoch;
                (inner, index)
            }
            Step::Label { inner, label } => {
                self.label += label;
                (inner, index)
            }
            Step::Concat { parts, starts } => {
                let at = starts.partition_point(|&start| start <= index) - 1;
                (&parts[at], index - starts[at])
            }
            Step::Mix { parts, mixture } => {
                draw(std::slice::from_mut(self), parts, mixture);
                return true;
            }
        };
        (self.node, self.index) = (&inner.0, index);
        true
    }

    #[inline]
    fn part(&self) -> &'a Part<D> {
        let Step::Part(part) = &self.node.step else { unreachable!("it has descended to a part") };
        part
    }
}

/// Takes at most [`LANES`] cursors that are at one mixture down to its sources.
fn draw<'a, D>(cursors: &mut [Cursor<'a, D>], parts: &'a [Composed<D>], mixture: &Mixture) {
    let mut draws: [_; LANES] =
        std::array::from_fn(|lane| cursors.get(lane).map_or(0, |cursor| cursor.index));
    let sources = mixture.deal(&mut draws[..cursors.len()]);
    for ((cursor, source), draw) in cursors.iter_mut().zip(sources).zip(draws) {
        (cursor.index, cursor.epoch) = mixture.draw(source, draw, cursor.epoch);
        cursor.node = &parts[source].0;
    }
}

/// Takes cursors one level down, and returns false if they are all at parts.
#[inline]
fn descend_together<D>(cursors: &mut [Cursor<'_, D>]) -> bool {
    let node = cursors[0].node;
    if let Step::Mix { parts, mixture } = &node.step
        && cursors.iter().all(|cursor| std::ptr::eq(cursor.node, node))
    {
        draw(cursors, parts, mixture);
        return true;
    }
    cursors.iter_mut().fold(false, |moved, cursor| moved | cursor.descend())
}

impl<D> Composed<D> {
    /// Plans the read of a batch in epoch 0. Nothing is opened yet.
    #[doc(hidden)]
    pub fn plan(&self, indices: &[u64]) -> Result<Plan<'_, D>> {
        self.plan_at(indices, |_| 0)
    }

    /// As [`plan`](Self::plan), with an epoch for each place in the batch.
    #[doc(hidden)]
    pub fn plan_at(&self, indices: &[u64], epoch: impl Fn(usize) -> u64) -> Result<Plan<'_, D>> {
        indices.iter().try_for_each(|&index| self.check(index.into()))?;
        let (node, len) = (&*self.0, indices.len());
        if let Step::Part(part) = &node.step {
            let (rows, places) =
                (collected(len, indices.iter().copied())?, collected(len, 0..len)?);
            return Ok(Plan { groups: vec![(part, 0..len)], rows, places, labels: Vec::new() });
        }
        let start = |(at, &index)| Cursor { node, index, epoch: epoch(at), label: 0 };
        let mut cursors = collected(len, indices.iter().enumerate().map(start))?;
        // Level by level, so that the CPU works on several indices at once.
        while cursors.chunks_mut(LANES).fold(false, |moved, some| moved | descend_together(some)) {}
        let mut plan = Plan::of(len, |at| (cursors[at].part(), cursors[at].index))?;
        if cursors.iter().any(|cursor| cursor.label > 0) {
            plan.labels = collected(len, cursors.iter().map(|cursor| cursor.label))?;
        }
        Ok(plan)
    }

    /// The part, if this is all of one that is always open.
    #[doc(hidden)]
    #[inline]
    pub fn as_part(&self) -> Option<&D> {
        if let Step::Part(Part::Held(part)) = &self.0.step { Some(part) } else { None }
    }

    /// Cuts `range` into runs of neighbouring rows, and shows `run` each with its part.
    pub(super) fn for_each_run<'a>(
        &'a self,
        mut range: Range<u64>,
        run: &mut impl FnMut(&'a Part<D>, Range<u64>),
    ) {
        match &self.0.step {
            Step::Part(part) => run(part, range),
            Step::Label { inner, .. } => inner.for_each_run(range, run),
            Step::Stride { inner, start, step: 1 } => {
                inner.for_each_run(start + range.start..start + range.end, run);
            }
            Step::Concat { parts, starts } => {
                while !range.is_empty() {
                    let at = starts.partition_point(|&start| start <= range.start) - 1;
                    let end = range.end.min(starts[at] + parts[at].0.len);
                    parts[at].for_each_run(range.start - starts[at]..end - starts[at], run);
                    range.start = end;
                }
            }
            _ => {
                for index in range {
                    let mut cursor = Cursor { node: &self.0, index, epoch: 0, label: 0 };
                    while cursor.descend() {}
                    run(cursor.part(), cursor.index..cursor.index + 1);
                }
            }
        }
    }
}

impl<'a, D> Plan<'a, D> {
    /// Groups `len` rows by part, with a counting sort.
    pub(super) fn of(len: usize, entry: impl Fn(usize) -> (&'a Part<D>, u64)) -> Result<Self> {
        // A hash table from a part's address to one more than the number of its group.
        let mut table = zeroed::<u32>((4 * len).next_power_of_two())?;
        let mut groups = Vec::<(&Part<D>, Range<usize>)>::with_capacity(len.min(256));
        let mut number = |part: &'a Part<D>| {
            let mut slot = hash(std::ptr::from_ref(part).addr() as u64) as usize;
            loop {
                slot &= table.len() - 1;
                if table[slot] == 0 {
                    groups.push((part, 0..0));
                    table[slot] = groups.len() as u32;
                }
                let (found, run) = &mut groups[table[slot] as usize - 1];
                if std::ptr::eq(*found, part) {
                    run.end += 1;
                    return table[slot] - 1;
                }
                slot += 1;
            }
        };
        let numbers = collected(len, (0..len).map(|at| number(entry(at).0)))?;
        let mut end = 0;
        for (_, run) in &mut groups {
            (*run, end) = (end..end, end + run.end);
        }
        let (mut rows, mut places) = (zeroed(len)?, zeroed(len)?);
        for (at, number) in numbers.into_iter().enumerate() {
            let run = &mut groups[number as usize].1;
            (rows[run.end], places[run.end]) = (entry(at).1, at);
            run.end += 1;
        }
        Ok(Self { groups, rows, places, labels: Vec::new() })
    }

    /// Whether no part is a shard, which might have to be opened.
    pub fn is_open(&self) -> bool {
        self.groups.iter().all(|group| matches!(group.0, Part::Held(_)))
    }

    /// The sum of the labels that each sample has passed. It is empty if they are all 0.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }
}

impl<D: Send + Sync + 'static> Plan<'_, D> {
    /// The groups, as many at a time as may be open together: all of them, unless there are many
    /// shards. Drop each wave before taking the next.
    pub fn waves(&self) -> impl Iterator<Item = Result<Vec<Group<'_, D>>>> + Send {
        let (mut unseen, mut closed) = (self.groups.iter(), Vec::new());
        std::iter::from_fn(move || {
            let mut wave = Vec::with_capacity(unseen.len());
            // Those that are open come first, or opening the others would close some of them.
            while wave.is_empty() || !is_overdrawn() {
                let (part, run) = match unseen.next() {
                    Some(group @ (part, run)) => {
                        let Some(part) = part.lease_if_open() else {
                            closed.push(group);
                            continue;
                        };
                        (part, run)
                    }
                    // These wait for a wave of their own, in which they can take the others' place.
                    // Remote ones are closed all the time, and their requests should overlap.
                    None if !wave.is_empty()
                        && (closed.is_empty() || !shards_exceed_the_cache()) =>
                    {
                        break;
                    }
                    None => match closed.pop().map(|(part, run)| (part.lease_for_batch(), run))? {
                        (Ok(part), run) => (part, run),
                        (Err(error), _) => return Some(Err(error)),
                    },
                };
                let (rows, places) = (&self.rows[run.clone()], &self.places[run.clone()]);
                wave.push(Group { part, rows, places });
            }
            (!wave.is_empty()).then_some(Ok(wave))
        })
    }

    /// Shows `visit` each group.
    pub(super) fn for_each(
        &self,
        mut visit: impl FnMut(&Group<'_, D>) -> Result<()>,
    ) -> Result<()> {
        self.waves().try_for_each(|wave| wave?.iter().try_for_each(&mut visit))
    }
}
