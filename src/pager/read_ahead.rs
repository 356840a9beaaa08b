//! Decides when to read more than was asked for, from what has been asked for so far.
//!
//! Each extra is earned by bytes that were wanted, so the waste stays a small share of the traffic.
//! Threads update the counts without a lock: a lost update changes only a guess.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The unit in which a stream is read: a huge page on most machines.
pub(super) const STRIDE: u64 = 2 << 20;
/// A request this close to the stream's front belongs to it. Threads take turns at this distance.
const NEAR: u64 = 4 * STRIDE;
/// Requests are a stream once this many bytes have come in order. It overshoots by two strides.
const STREAM_BYTES: u64 = 16 * STRIDE;

/// A missing node is read with its neighbours, for up to this fraction of the values' bytes.
const NEIGHBOUR_SHARE: u64 = 16;
const NEIGHBOURHOOD: Range<u64> = 16 << 10..128 << 10;

#[derive(Default)]
pub(super) struct ReadAhead {
    /// Where the requests that have come in order end, and how much they weigh.
    front: AtomicU64,
    momentum: AtomicU64,
    /// The end of the strides that have been handed out.
    streamed: AtomicU64,
    /// What may still be spent on the neighbours of nodes.
    allowance: AtomicU64,
}

impl ReadAhead {
    /// Notes a request. If it goes on with a stream, returns the strides to read in its place.
    pub(super) fn note(&self, offset: u64, len: u64) -> Option<Range<u64>> {
        let (front, before) = (self.front.load(Relaxed), self.momentum.load(Relaxed));
        let (end, weight) = (offset.saturating_add(len), len.saturating_mul(4));
        let is_near = offset.abs_diff(front) <= NEAR;
        // Momentum builds while over three quarters of the ground that is covered is wanted.
        let momentum = if is_near {
            let covered = end.saturating_sub(front);
            before.saturating_add(weight).saturating_sub(covered.saturating_mul(3))
        } else {
            before.saturating_sub(weight)
        };
        self.momentum.store(momentum.min(STREAM_BYTES + NEAR * 3), Relaxed);
        if momentum == 0 || (is_near && end > front) {
            self.front.store(end, Relaxed);
        }
        if !is_near || before < STREAM_BYTES {
            return None;
        }
        let (first, last) = (offset - offset % STRIDE, end.checked_next_multiple_of(STRIDE)?);
        let streamed = self.streamed.load(Relaxed);
        let start = if (first..=last + NEAR).contains(&streamed) { streamed } else { first };
        self.streamed.store(start.max(last), Relaxed);
        Some(start..start.max(last))
    }

    /// Whether a request here would go on with a stream.
    #[inline]
    pub(super) fn is_streaming_at(&self, offset: u64) -> bool {
        self.momentum.load(Relaxed) >= STREAM_BYTES
            && offset.abs_diff(self.front.load(Relaxed)) <= NEAR
    }

    /// Notes that `len` bytes of values have come from the disk.
    pub(super) fn earn(&self, len: u64) {
        let allowance = self.allowance.load(Relaxed) + len / NEIGHBOUR_SHARE;
        self.allowance.store(allowance.min(2 * NEIGHBOURHOOD.end), Relaxed);
    }

    /// Whether enough has been earned to read a node's neighbours.
    #[inline]
    pub(super) fn can_afford_neighbours(&self) -> bool {
        self.allowance.load(Relaxed) >= NEIGHBOURHOOD.start
    }

    /// Spends on the largest aligned range around `offset` that has been earned.
    pub(super) fn neighbours(&self, offset: u64) -> Range<u64> {
        let allowance = self.allowance.load(Relaxed);
        let len = 1 << allowance.clamp(NEIGHBOURHOOD.start, NEIGHBOURHOOD.end).ilog2();
        self.allowance.store(allowance.saturating_sub(len), Relaxed);
        let start = offset - offset % len;
        start..start + len
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUE: u64 = 110_000;

    /// The bytes that are read as strides, if values are asked for at these offsets.
    fn streamed(offsets: impl Iterator<Item = u64>) -> u64 {
        let read_ahead = ReadAhead::default();
        offsets.filter_map(|offset| read_ahead.note(offset, VALUE)).map(|s| s.end - s.start).sum()
    }

    #[test]
    fn a_long_read_in_order_is_streamed_once_and_ends_with_it() {
        let wanted = 2000 * VALUE - STREAM_BYTES;
        let bytes = streamed((0..2000).map(|i| (1 << 30) + i * VALUE));
        assert!(bytes.abs_diff(wanted) <= 2 * STRIDE, "{bytes} for {wanted}");
    }

    #[test]
    fn short_sparse_backward_and_random_reads_are_not() {
        assert_eq!(streamed((0..250).map(|i| i * VALUE)), 0);
        assert_eq!(streamed((0..5000).map(|i| i * 2 * VALUE)), 0);
        assert_eq!(streamed((0..5000).rev().map(|i| i * VALUE)), 0);
        assert_eq!(streamed((0..5000).map(|i| i * 7919 % 20_000 * VALUE)), 0);
    }

    #[test]
    fn a_stream_survives_a_look_elsewhere_but_not_a_change_of_habit() {
        let read_ahead = ReadAhead::default();
        (0..1000).for_each(|i| _ = read_ahead.note(i * VALUE, VALUE));
        assert_eq!(read_ahead.note(1 << 40, 4096), None);
        assert!(read_ahead.is_streaming_at(1000 * VALUE));
        (1..200).for_each(|i| _ = read_ahead.note(i << 30, VALUE));
        assert!(!read_ahead.is_streaming_at(1000 * VALUE));
    }

    #[test]
    fn neighbours_cost_at_most_their_share() {
        let (read_ahead, mut spent) = (ReadAhead::default(), 0);
        for i in 0..1000 {
            if read_ahead.can_afford_neighbours() {
                let around = read_ahead.neighbours(i * 4096);
                assert!(around.contains(&(i * 4096)));
                spent += around.end - around.start;
            }
            read_ahead.earn(VALUE);
        }
        assert!((1000 * VALUE / 17..=1000 * VALUE / NEIGHBOUR_SHARE).contains(&spent));
    }
}
