//! Asking the disk for what is about to be read, in few requests and never too far ahead.

use super::Value;
use super::blob::WINDOW;
use crate::format::{Extent, PAGE};
use crate::os::DataFile;

/// Joins extents that lie close together into one request, which is sent when it is dropped.
pub(super) struct Requests<'a> {
    data: &'a DataFile,
    run: Extent,
    seen: bool,
}

impl<'a> Requests<'a> {
    const MAX_RUN: u64 = 1 << 20;

    pub(super) fn new(data: &'a DataFile) -> Self {
        Self { data, run: Extent::default(), seen: true }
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
            self.data.fetch_if_cold(self.run.offset, self.run.len, !self.seen);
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

/// Yields values of one store in order, each some time after it was prefetched.
pub(crate) fn fetching_ahead<'a>(values: &[Value<'a>]) -> impl Iterator<Item = Value<'a>> {
    let (mut scout, mut ahead) = (values.iter(), 0);
    values.iter().map(move |value| {
        if ahead <= WINDOW - WINDOW / 8 {
            let mut requests = Requests::new(&value.source.file.data);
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
