//! The caller's buffer during a read. Several threads can fill it without `unsafe`: it is cut
//! into stripes, each behind a lock, and a thread holds at most one of them at a time.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(super) use super::element::sealed::Output;
use super::memory::copy_run;
use crate::os::OutBuf;

const SMALLEST_STRIPE_BYTES: usize = 16 << 10;
const MOST_STRIPES: usize = 4096;

impl Output<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Bools(bools) => bools.len(),
        }
    }
}

/// Somewhere to put the bytes that are read.
pub(super) trait Sink {
    fn copy(&mut self, at: usize, from: &[u8]);

    /// A range of the buffer, if it is in one piece, so that it can be filled without a copy.
    fn target(&mut self, range: Range<usize>) -> Option<OutBuf<'_>>;

    /// Lets other threads at whatever was last copied to or borrowed.
    fn release(&mut self) {}
}

impl Sink for Output<'_> {
    #[inline]
    fn copy(&mut self, at: usize, from: &[u8]) {
        match self {
            Self::Bytes(bytes) => copy_run(bytes.part(at..at + from.len()), from),
            Self::Bools(bools) => {
                bools[at..].iter_mut().zip(from).for_each(|(to, &byte)| *to = byte != 0);
            }
        }
    }

    #[inline]
    fn target(&mut self, range: Range<usize>) -> Option<OutBuf<'_>> {
        match self {
            Self::Bytes(bytes) if range.end <= bytes.len() => Some(bytes.part(range)),
            _ => None,
        }
    }
}

pub(super) struct Stripes<'a> {
    stripes: Vec<Mutex<Output<'a>>>,
    /// A stripe's size is this power of two.
    shift: u32,
}

impl<'a> Stripes<'a> {
    pub(super) fn new(output: Output<'a>) -> Self {
        let size = (output.len() / MOST_STRIPES).max(SMALLEST_STRIPE_BYTES).next_power_of_two();
        let stripes = match output {
            Output::Bytes(all) => all.chunks(size).map(Output::Bytes).map(Mutex::new).collect(),
            Output::Bools(all) => all.chunks_mut(size).map(Output::Bools).map(Mutex::new).collect(),
        };
        Self { stripes, shift: size.ilog2() }
    }

    pub(super) fn sink(&self) -> StripeSink<'_, 'a> {
        StripeSink { all: self, held: None }
    }
}

/// One thread's access to the stripes.
pub(super) struct StripeSink<'s, 'a> {
    all: &'s Stripes<'a>,
    held: Option<(usize, MutexGuard<'s, Output<'a>>)>,
}

impl<'a> StripeSink<'_, 'a> {
    /// The stripe that holds the byte `at`, and that byte's offset in it.
    #[inline]
    fn stripe(&mut self, at: usize) -> (&mut Output<'a>, usize) {
        let all = self.all;
        let index = at >> all.shift;
        self.held.take_if(|held| held.0 != index);
        let lock = || (index, all.stripes[index].lock().unwrap_or_else(PoisonError::into_inner));
        (&mut self.held.get_or_insert_with(lock).1, at - (index << all.shift))
    }
}

impl Sink for StripeSink<'_, '_> {
    #[inline]
    fn copy(&mut self, mut at: usize, mut from: &[u8]) {
        while !from.is_empty() {
            let (stripe, offset) = self.stripe(at);
            let (now, later) = from.split_at(from.len().min(stripe.len() - offset));
            stripe.copy(offset, now);
            (at, from) = (at + now.len(), later);
        }
    }

    fn target(&mut self, range: Range<usize>) -> Option<OutBuf<'_>> {
        let (stripe, offset) = self.stripe(range.start);
        stripe.target(offset..offset + range.len())
    }

    fn release(&mut self) {
        self.held = None;
    }
}
