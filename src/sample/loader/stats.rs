//! Where a loader's time goes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// What a [`Loader`](super::Loader) has done so far.
///
/// The times of its work are summed over its threads. The two waits are wall time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoaderStats {
    /// The batches that were handed out, not counting those that were read ahead.
    pub batches: u64,
    /// Their samples. Give this to [`Sampler::position_after`](super::super::Sampler::position_after)
    /// for a checkpoint.
    pub samples: u64,
    /// Time in the dataset's reads.
    pub reading: Duration,
    /// Time in the transform.
    pub transforming: Duration,
    /// Time in making batches of transformed samples.
    pub collating: Duration,
    /// How long the next batch lay ready before it was asked for.
    pub waiting_for_consumer: Duration,
    /// How long the consumer waited for batches. While this is small, the loader is fast enough.
    pub waiting_for_loader: Duration,
}

/// The running totals, which any thread may add to or read.
#[derive(Debug, Default)]
pub struct Meter {
    pub(super) batches: AtomicU64,
    pub(super) samples: AtomicU64,
    pub(super) reading: Timer,
    pub(super) transforming: Timer,
    pub(super) collating: Timer,
    pub(super) waiting_for_consumer: Timer,
    pub(super) waiting_for_loader: Timer,
}

impl Meter {
    /// The totals as they are now.
    pub fn stats(&self) -> LoaderStats {
        LoaderStats {
            batches: self.batches.load(Relaxed),
            samples: self.samples.load(Relaxed),
            reading: self.reading.total(),
            transforming: self.transforming.total(),
            collating: self.collating.total(),
            waiting_for_consumer: self.waiting_for_consumer.total(),
            waiting_for_loader: self.waiting_for_loader.total(),
        }
    }
}

/// Nanoseconds.
#[derive(Debug, Default)]
pub(super) struct Timer(AtomicU64);

impl Timer {
    pub(super) fn add(&self, time: Duration) {
        self.0.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    fn total(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}
