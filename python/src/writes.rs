//! The writes to a table that may take long. They release the GIL, and Ctrl-C stops them.

use std::io::{self, Read};
use std::ops::Bound::{Excluded, Included, Unbounded};

use chunkwell::{TableMut, WriteTxn};
use pyo3::prelude::*;

use crate::buffer::Input;
use crate::errors::OrRaise;
use crate::interrupt::{Interrupt, detach_if, interruptible};
use crate::values::QUICK_BYTES;

/// Storing more than this can take long enough to be worth stopping.
const LONG_BYTES: usize = 64 << 20;

/// A long deletion looks for Ctrl-C between runs of this many keys.
const RUN_KEYS: u64 = 1 << 16;

/// Stores `value`, or changes nothing. Memory that another thread can change is copied before its
/// checksum is taken.
#[inline]
pub(crate) fn put(
    py: Python<'_>,
    table: &mut TableMut<'_>,
    key: &[u8],
    value: &Input<'_>,
) -> PyResult<()> {
    let len = value.len();
    if len > LONG_BYTES {
        return interruptible(py, |interrupt| {
            table.put_reader(key, len as u64, Checked(value.reader(), interrupt))
        });
    }
    let stored = detach_if(py, len >= QUICK_BYTES, || match value.fixed() {
        Some(bytes) => table.put(key, bytes),
        None => table.put_reader(key, len as u64, value.reader()),
    });
    stored.or_raise()
}

struct Checked<'a, R>(R, &'a Interrupt);

impl<R: Read> Read for Checked<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.1.check().map_err(io::Error::other)?;
        self.0.read(out)
    }
}

/// Runs `change`, which deletes step by step. If it stops after a step, calls `abort`.
pub(crate) fn all_or_nothing<T: Send>(
    py: Python<'_>,
    abort: impl FnOnce() -> PyResult<()>,
    change: impl FnOnce(&mut Deletion<'_>) -> chunkwell::Result<T> + Send,
) -> PyResult<T> {
    let mut has_begun = false;
    let outcome = interruptible(py, |interrupt| {
        change(&mut Deletion { interrupt, has_begun: &mut has_begun })
    });
    if outcome.is_err() && has_begun {
        abort()?;
    }
    outcome
}

pub(crate) struct Deletion<'a> {
    interrupt: &'a Interrupt,
    has_begun: &'a mut bool,
}

impl Deletion<'_> {
    /// Deletes the keys from `start` to before `stop`, and returns how many there were.
    pub(crate) fn range(
        &mut self,
        table: &mut TableMut<'_>,
        start: &[u8],
        stop: Option<&[u8]>,
    ) -> chunkwell::Result<u64> {
        let mut count = 0;
        while table.len() > RUN_KEYS
            && let Some(end) = table.find_nth(table.rank(start)? + RUN_KEYS)?
            && start < end.key()
            && stop.is_none_or(|stop| end.key() < stop)
        {
            let end = end.key().to_vec();
            let deleted = table.delete_range((Included(start), Excluded(&end[..])))?;
            // Only a damaged tree has no keys there, and it must not keep the loop going.
            if deleted == 0 {
                break;
            }
            count += deleted;
            self.step_done()?;
        }
        count += table.delete_range((Included(start), stop.map_or(Unbounded, Excluded)))?;
        *self.has_begun |= count > 0;
        Ok(count)
    }

    /// Drops a named table, and says whether there was one.
    pub(crate) fn table(&mut self, txn: &mut WriteTxn, name: &str) -> chunkwell::Result<bool> {
        if txn.read_table(name).is_ok_and(|table| table.len() > RUN_KEYS) {
            self.range(&mut txn.table(name)?, &[], None)?;
        }
        let dropped = txn.drop_table(name)?;
        self.step_done().map(|()| dropped)
    }

    fn step_done(&mut self) -> chunkwell::Result<()> {
        *self.has_begun = true;
        self.interrupt.check()
    }
}
