//! Guesses whether a read will find its bytes in memory, at almost no cost when it will.
//!
//! Asking the kernel costs a system call, so it is asked about data never read before and about a
//! sample of the rest, which is how eviction gets noticed. One miss makes every read count as cold
//! until a run of samples has hit. A wrong guess costs time, never correctness.
//!
//! Nodes stay in memory long after values have begun to be evicted, so their hits count apart.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::os::{self, DataFile, Residency};

/// One read in this many is sampled. Primes, so that no regular access pattern dodges them.
const WARM_PERIOD: u64 = 127;
const COLD_PERIOD: u64 = 17;
/// While reads seem warm, a long one counts once more for each stretch of this many bytes.
const BYTES_PER_READ: u64 = 32 << 10;
/// Samples in a row that must hit before reads count as warm again. Faulting a value in page by page
/// costs some hundred times as much as needless advice, so even rare misses should keep reads cold.
const HITS_TO_RECOVER: u32 = 128;

thread_local! {
    /// Counted per thread, so that warm readers share no cache line that is written.
    static READS_SINCE_SAMPLE: [Cell<u64>; 2] = const { [Cell::new(0), Cell::new(0)] };
    static DISK_READS: Cell<Option<i64>> = const { Cell::new(None) };
}

/// Asks about one byte. Where the system cannot tell, any disk read since the last probe is a miss.
pub(super) fn probe(data: &DataFile, offset: u64) -> Residency {
    let answer = data.residency(offset);
    let has_read = |now| DISK_READS.replace(Some(now)).is_some_and(|before| before != now);
    match answer {
        Residency::Unknown if has_read(os::disk_reads()) => Residency::OnDisk,
        _ => answer,
    }
}

/// What a range of the file holds.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    Nodes,
    Values,
}

#[derive(Default)]
pub(super) struct ResidencyEstimate {
    hits_needed: [AtomicU32; 2],
}

impl ResidencyEstimate {
    #[inline]
    pub(super) fn values_are_cold(&self) -> bool {
        self.hits_needed[Content::Values as usize].load(Relaxed) > 0
    }

    #[inline]
    pub(super) fn seems_cold(
        &self,
        content: Content,
        len: u64,
        first_touch: bool,
        probe: impl FnOnce() -> Residency,
    ) -> bool {
        let hits_needed = self.hits_needed[content as usize].load(Relaxed);
        let sampled = READS_SINCE_SAMPLE.with(|counts| {
            let mut reads = counts[content as usize].get() + 1;
            let sampled = if hits_needed == 0 {
                reads += len / BYTES_PER_READ;
                first_touch || reads >= WARM_PERIOD
            } else {
                reads >= COLD_PERIOD
            };
            counts[content as usize].set(if sampled { 0 } else { reads });
            sampled
        });
        if sampled {
            self.learn(content, probe(), hits_needed, first_touch)
        } else {
            hits_needed > 0
        }
    }

    #[cold]
    fn learn(
        &self,
        content: Content,
        answer: Residency,
        hits_needed: u32,
        first_touch: bool,
    ) -> bool {
        if matches!(answer, Residency::OnDisk) {
            // Where nodes are missing, values are too.
            self.hits_needed[content as usize].store(HITS_TO_RECOVER, Relaxed);
            self.hits_needed[Content::Values as usize].store(HITS_TO_RECOVER, Relaxed);
            return true;
        }
        if hits_needed > 0 {
            self.hits_needed[content as usize].store(hits_needed - 1, Relaxed);
        }
        matches!(answer, Residency::Unknown) && (first_touch || hits_needed > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads known data `reads` times. Returns how many were probed and how many seemed cold.
    fn read(estimate: &ResidencyEstimate, reads: u64, answer: Residency) -> (u32, u32) {
        let (mut probes, mut cold) = (0, 0);
        for _ in 0..reads {
            cold += u32::from(estimate.seems_cold(Content::Values, 4096, false, || {
                probes += 1;
                answer
            }));
        }
        (probes, cold)
    }

    #[test]
    fn warm_reads_are_rarely_probed_and_never_fetched() {
        assert_eq!(
            read(&ResidencyEstimate::default(), WARM_PERIOD * 10, Residency::InMemory),
            (10, 0)
        );
    }

    #[test]
    fn eviction_is_noticed_and_so_is_its_end() {
        let estimate = ResidencyEstimate::default();
        read(&estimate, WARM_PERIOD, Residency::OnDisk);
        assert_eq!(read(&estimate, 100, Residency::OnDisk).1, 100);
        read(&estimate, COLD_PERIOD * u64::from(HITS_TO_RECOVER), Residency::InMemory);
        assert!(!estimate.values_are_cold());
    }

    #[test]
    fn nodes_in_memory_do_not_make_values_seem_warm() {
        let estimate = ResidencyEstimate::default();
        read(&estimate, WARM_PERIOD, Residency::OnDisk);
        for _ in 0..100_000 {
            assert!(!estimate.seems_cold(Content::Nodes, 4096, false, || Residency::InMemory));
        }
        assert!(estimate.values_are_cold());
    }

    #[test]
    fn new_data_is_fetched_where_the_system_cannot_tell() {
        assert!(
            ResidencyEstimate::default()
                .seems_cold(Content::Values, 4096, true, || Residency::Unknown)
        );
    }
}
