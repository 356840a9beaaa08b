//! Asking the disk for what is about to be read, in few requests and never too far ahead.

use std::ops::Range;

use super::blob::WINDOW;
use super::{Pair, Value};
use crate::format::{Extent, PAGE, Payload};
use crate::os::{Content, DataFile};
use crate::{Result, workers};

/// Joins extents that lie close together into one request, which is sent when it is dropped.
pub(super) struct Requests<'a> {
    data: &'a DataFile,
    content: Content,
    run: Extent,
    seen: bool,
}

impl<'a> Requests<'a> {
    const MAX_RUN: u64 = 1 << 20;

    pub(super) fn new(data: &'a DataFile, content: Content) -> Self {
        Self { data, content, run: Extent::default(), seen: true }
    }

    /// `seen` says whether this handle has read the extent before.
    #[inline]
    pub(super) fn add(&mut self, extent: Extent, seen: bool) {
        let joined =
            Extent::between(self.run.offset.min(extent.offset), self.run.end().max(extent.end()));
        if joined.len <= Self::MAX_RUN.min(self.run.len + extent.len + PAGE) {
            (self.run, self.seen) = (joined, self.seen && seen);
        } else {
            self.send();
            (self.run, self.seen) = (extent, seen);
        }
    }

    fn send(&self) {
        if self.run.len > 0 {
            self.data.fetch_if_cold(self.content, self.run.offset, self.run.len, !self.seen);
        }
    }
}

impl Drop for Requests<'_> {
    fn drop(&mut self) {
        self.send();
    }
}

/// How much of the read-ahead window a value takes.
#[inline]
pub(super) fn weight(value: &Value<'_>) -> u64 {
    value.len().clamp(PAGE, WINDOW)
}

/// Asks the disk for ranges of values of one store, joining those that lie together.
pub(crate) fn prefetch_parts<'a>(parts: impl Iterator<Item = (Value<'a>, Range<u64>)>) {
    let mut requests = None;
    for (value, range) in parts {
        if let Some((extent, seen)) = value.extent_to_fetch(range) {
            requests
                .get_or_insert_with(|| Requests::new(&value.source.file.data, Content::Values))
                .add(extent, seen);
        }
    }
}

/// Lends values of one store, in order. Many cold ones are shared out among a few threads, since on
/// a fast disk the limit is the CPU time that the kernel spends in filling its cache.
pub(super) fn lend_all<'a>(values: &[Value<'a>]) -> Result<Vec<Pair<'a>>> {
    const BYTES_PER_THREAD: u64 = 2 << 20;
    const MOST_THREADS: u64 = 4;

    let lend = |values: &[Value<'a>]| -> Result<Vec<_>> {
        fetching_ahead(values).map(|value| value.fetched_pair()).collect()
    };
    let wanted = match values.first() {
        Some(first) if first.source.file.data.is_cold() => {
            let blobs = values.iter().filter(|value| matches!(value.payload, Payload::Blob(_)));
            blobs.map(weight).sum::<u64>() / BYTES_PER_THREAD
        }
        _ => 1,
    };
    let threads = workers::worth_starting(wanted.min(MOST_THREADS) as usize);
    if threads == 1 {
        return lend(values);
    }
    let shares: Vec<_> = values.chunks(values.len().div_ceil(threads)).collect();
    let mut pairs = Vec::with_capacity(values.len());
    let keep = |share| {
        pairs.extend(share);
        Ok(())
    };
    workers::run_in_order(threads, shares.len(), |(): &mut (), job| lend(shares[job]), keep)?;
    Ok(pairs)
}

/// Yields values of one store in order, each some time after it was prefetched.
pub(crate) fn fetching_ahead<'a>(values: &[Value<'a>]) -> impl Iterator<Item = Value<'a>> {
    let (mut scout, mut ahead) = (values.iter(), 0);
    values.iter().map(move |value| {
        if ahead <= WINDOW - WINDOW / 8 {
            let mut requests = Requests::new(&value.source.file.data, Content::Values);
            while ahead < WINDOW
                && let Some(next) = scout.next()
            {
                if let Some((extent, seen)) = next.extent_to_fetch(0..next.len()) {
                    requests.add(extent, seen);
                }
                ahead += weight(next);
            }
        }
        ahead -= weight(value);
        *value
    })
}
