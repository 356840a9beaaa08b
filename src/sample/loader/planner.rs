//! Cuts the order into batches, and admits each, in order, once it fits the memory bound.
//!
//! The planner is the one place that knows a batch before any thread reads it.

use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, select_biased};

use crate::Result;
use crate::sample::dataset::Dataset;
use crate::workers::Jobs;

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
}

impl<H> Planner<H> {
    /// Returns the number of batches, or `None` as soon as the consumer has gone.
    pub(super) fn run(
        mut self,
        data: &impl Dataset,
        mut order: impl Iterator<Item = u64>,
    ) -> Option<u64> {
        let mut planned = 0;
        loop {
            let mut indices = Vec::new();
            // Pushed one by one, because `collect` would reserve room for any `batch_size`.
            for index in order.by_ref().take(self.batch_size) {
                indices.push(index);
            }
            if indices.is_empty() || (self.drop_last && indices.len() < self.batch_size) {
                return Some(planned);
            }
            let bytes = data.batch_bytes(&indices);
            self.admit(*bytes.as_ref().unwrap_or(&0))?;
            self.jobs.submit(Job { indices, bytes, help: self.help.clone() });
            planned += 1;
        }
    }

    fn admit(&mut self, bytes: u64) -> Option<()> {
        loop {
            let wait = if self.budget.has_room(bytes) { Duration::ZERO } else { Duration::MAX };
            select_biased! {
                recv(self.stop) -> _ => return None,
                recv(self.news) -> news => self.budget.note(&news.ok()?),
                default(wait) => break,
            }
        }
        self.budget.batches += 1;
        self.budget.bytes += bytes;
        Some(())
    }
}
