//! Guesses whether a read will find its bytes in memory, at almost no cost when it will.
//!
//! Asking the kernel costs a system call, so it is asked about data never read before and about a
//! sample of the rest, which is how eviction gets noticed. One miss makes every read count as cold
//! until a run of samples has hit. A wrong guess costs time, never correctness.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// One read in this many is sampled. Primes, so that no regular access pattern dodges them.
const WARM_PERIOD: u64 = 127;
const COLD_PERIOD: u64 = 17;
/// While reads seem warm, a long one counts once more for each stretch of this many bytes.
const BYTES_PER_READ: u64 = 32 << 10;
/// Samples in a row that must hit before reads count as warm again.
const HITS_TO_RECOVER: u32 = 32;

thread_local! {
    /// Counted per thread, so that warm readers share no cache line that is written.
    static READS_SINCE_SAMPLE: Cell<u64> = const { Cell::new(0) };
}

/// What the system can say about one byte of a file.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux gives every answer"))]
pub(super) enum Residency {
    InMemory,
    OnDisk,
    /// It cannot tell, but this thread has not waited for a disk lately.
    Unknown,
}

#[derive(Default)]
pub(super) struct Warmth {
    hits_needed: AtomicU32,
}

impl Warmth {
    #[inline]
    pub(super) fn is_cold(&self) -> bool {
        self.hits_needed.load(Relaxed) > 0
    }

    #[inline]
    pub(super) fn seems_cold(
        &self,
        len: u64,
        first_touch: bool,
        probe: impl FnOnce() -> Residency,
    ) -> bool {
        let hits_needed = self.hits_needed.load(Relaxed);
        let mut reads = READS_SINCE_SAMPLE.get() + 1;
        let sampled = if hits_needed == 0 {
            reads += len / BYTES_PER_READ;
            first_touch || reads >= WARM_PERIOD
        } else {
            reads >= COLD_PERIOD
        };
        READS_SINCE_SAMPLE.set(if sampled { 0 } else { reads });
        if sampled { self.learn(probe(), hits_needed, first_touch) } else { hits_needed > 0 }
    }

    #[cold]
    fn learn(&self, answer: Residency, hits_needed: u32, first_touch: bool) -> bool {
        if matches!(answer, Residency::OnDisk) {
            self.hits_needed.store(HITS_TO_RECOVER, Relaxed);
            return true;
        }
        if hits_needed > 0 {
            self.hits_needed.store(hits_needed - 1, Relaxed);
        }
        matches!(answer, Residency::Unknown) && (first_touch || hits_needed > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads known data `reads` times. Returns how many were probed and how many seemed cold.
    fn read(warmth: &Warmth, reads: u64, answer: Residency) -> (u32, u32) {
        let (mut probes, mut cold) = (0, 0);
        for _ in 0..reads {
            cold += u32::from(warmth.seems_cold(4096, false, || {
                probes += 1;
                answer
            }));
        }
        (probes, cold)
    }

    #[test]
    fn warm_reads_are_rarely_probed_and_never_fetched() {
        assert_eq!(read(&Warmth::default(), WARM_PERIOD * 10, Residency::InMemory), (10, 0));
    }

    #[test]
    fn eviction_is_noticed_and_so_is_its_end() {
        let warmth = Warmth::default();
        read(&warmth, WARM_PERIOD, Residency::OnDisk);
        assert_eq!(read(&warmth, 100, Residency::OnDisk).1, 100);
        read(&warmth, COLD_PERIOD * u64::from(HITS_TO_RECOVER), Residency::InMemory);
        assert!(!warmth.is_cold());
    }

    #[test]
    fn new_data_is_fetched_where_the_system_cannot_tell() {
        assert!(Warmth::default().seems_cold(4096, true, || Residency::Unknown));
    }
}
