//! Cuts the order into batches, and admits each, in order, once it fits the memory bound.
//!
//! The planner is the one place that knows a batch before any thread reads it, so it also has the
//! coming batches of remote stores fetched.

use std::collections::VecDeque;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, select_biased};

use crate::sample::dataset::Dataset;
use crate::wait::Cancel;
use crate::workers::Jobs;
use crate::{Result, remote};

/// Fetching further ahead than this gains nothing, however small the batches are.
const MOST_BATCHES_FETCHED: usize = 256;

/// An admitted batch.
pub(super) struct Job<H> {
    pub(super) indices: Vec<u64>,
    /// What is set aside for reading it.
    pub(super) bytes: Result<u64>,
    /// Where to ask other workers for help. It closes with the last job, and so ends idle workers.
    pub(super) help: Sender<H>,
}

/// What changes the room for batches.
pub(super) enum News {
    /// The consumer has taken a batch for which this many bytes were set aside.
    Taken(u64),
    /// A batch has needed this many bytes beside those that were read.
    Grew(u64),
}

/// The bounds on reading ahead, and what counts against them.
pub(super) struct Budget {
    pub(super) memory: u64,
    pub(super) most_batches: u64,
    /// So many batches keep the threads busy until the growth is known.
    pub(super) first_batches: u64,
    /// What a transform is expected to add to each batch.
    pub(super) growth: Option<u64>,
    pub(super) batches: u64,
    pub(super) bytes: u64,
}

impl Budget {
    fn has_room(&self, bytes: u64) -> bool {
        let most = if self.growth.is_some() { self.most_batches } else { self.first_batches };
        let growth = self.growth.unwrap_or(0).saturating_mul(self.batches + 1);
        let total = self.bytes.checked_add(bytes).and_then(|read| read.checked_add(growth));
        self.batches == 0 || (self.batches < most && total.is_some_and(|all| all <= self.memory))
    }

    fn note(&mut self, news: &News) {
        match *news {
            News::Taken(bytes) => {
                (self.batches, self.bytes) = (self.batches - 1, self.bytes - bytes);
            }
            // One small batch says little about the next.
            News::Grew(bytes) => self.growth = Some(bytes.max(self.growth.unwrap_or(0) / 2)),
        }
    }
}

pub(super) struct Planner<H> {
    pub(super) batch_size: usize,
    pub(super) drop_last: bool,
    pub(super) budget: Budget,
    pub(super) jobs: Jobs<Job<H>>,
    pub(super) help: Sender<H>,
    pub(super) news: Receiver<News>,
    pub(super) stop: Receiver<()>,
    pub(super) cancel: Cancel,
}

/// A batch that has been drawn from the order and has not been taken.
struct Coming {
    indices: Vec<u64>,
    /// What it was reckoned at, once it is being fetched.
    bytes: Option<u64>,
}

/// The order, as far as it is known.
struct Batches<I> {
    order: I,
    size: usize,
    coming: VecDeque<Coming>,
}

impl<I: Iterator<Item = u64>> Batches<I> {
    fn draw(&mut self) {
        let mut indices = Vec::new();
        // Pushed one by one, because `collect` would reserve room for any `batch_size`.
        for index in self.order.by_ref().take(self.size) {
            indices.push(index);
        }
        self.coming.push_back(Coming { indices, bytes: None });
    }

    /// Starts fetching one more batch, unless enough are ahead. Returns whether it did.
    fn prefetch(&mut self, data: &impl Dataset) -> bool {
        let ahead = || self.coming.iter().map_while(|batch| batch.bytes);
        let (next, bytes) = (ahead().count(), ahead().fold(0, u64::saturating_add));
        if next >= MOST_BATCHES_FETCHED || bytes >= remote::bytes_to_prefetch() {
            return false;
        }
        // An order may wait for the consumer, so only what it is sure to have is drawn early.
        if next == self.coming.len() && self.order.size_hint().0 >= self.size {
            self.draw();
        }
        let Some(batch) = self.coming.get_mut(next) else { return false };
        // A failure is for the read to meet.
        let bytes = data.prefetch(&batch.indices).and_then(|()| data.batch_bytes(&batch.indices));
        batch.bytes = Some(bytes.unwrap_or(u64::MAX));
        true
    }
}

impl<H> Planner<H> {
    /// Returns the number of batches, or `None` as soon as the consumer has gone.
    pub(super) fn run(self, data: &impl Dataset, order: impl Iterator<Item = u64>) -> Option<u64> {
        let Self { batch_size, drop_last, budget, mut jobs, help, news, stop, cancel } = self;
        let batches = Batches { order, size: batch_size, coming: VecDeque::new() };
        let (mut state, mut planned) = (State { budget, batches, news, stop, cancel }, 0);
        loop {
            let next = state.budget.batches as usize;
            if next == state.batches.coming.len() {
                state.batches.draw();
            }
            let indices = state.batches.coming[next].indices.clone();
            if indices.is_empty() || (drop_last && indices.len() < batch_size) {
                state.batches.coming.truncate(next);
                break;
            }
            let bytes = data.batch_bytes(&indices);
            let reserved = *bytes.as_ref().unwrap_or(&0);
            state.wait_until(data, |state| state.budget.has_room(reserved))?;
            state.budget.batches += 1;
            state.budget.bytes += reserved;
            jobs.submit(Job { indices, bytes, help: help.clone() });
            state.prefetch(data);
            planned += 1;
        }
        drop((jobs, help));
        let is_fetched =
            |state: &State<_>| state.batches.coming.iter().all(|it| it.bytes.is_some());
        state.wait_until(data, |state| !state.cancel.has_waited() || is_fetched(state));
        Some(planned)
    }
}

struct State<I> {
    budget: Budget,
    /// The first of its coming batches are those that the budget has admitted.
    batches: Batches<I>,
    news: Receiver<News>,
    stop: Receiver<()>,
    cancel: Cancel,
}

impl<I: Iterator<Item = u64>> State<I> {
    /// A loader that never waits for the network spends nothing on this.
    fn prefetch(&mut self, data: &impl Dataset) -> bool {
        self.cancel.has_waited() && self.batches.prefetch(data)
    }

    /// Takes the news, and fetches ahead meanwhile. Returns `None` if the consumer has gone.
    fn wait_until(&mut self, data: &impl Dataset, is_over: impl Fn(&Self) -> bool) -> Option<()> {
        loop {
            let is_over = is_over(self);
            let wait = if is_over || self.prefetch(data) { Duration::ZERO } else { Duration::MAX };
            select_biased! {
                recv(self.stop) -> _ => return None,
                recv(self.news) -> news => {
                    let news = news.ok()?;
                    self.budget.note(&news);
                    if matches!(news, News::Taken(_)) {
                        self.batches.coming.pop_front();
                    }
                }
                default(wait) => if is_over { return Some(()) },
            }
        }
    }
}
