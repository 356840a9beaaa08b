//! The write calls of a table.

use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

use super::output::{Append, make_room};
use super::txn::WriteTxn;
use crate::format::{Cell, MAX_FILE_LEN, Payload, fits_inline};
use crate::limits::check_key;
use crate::pager::{BlobReader, Fetched};
use crate::store::read::{KeyRange, Table, TreeId, Value, forward_reads};
use crate::{Error, ErrorKind, Result, tree};

/// One table in a write transaction.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let mut frames = txn.create_table("frames")?;
/// for number in 0..10_u32 {
///     frames.put(number.to_be_bytes(), "pixels")?;
/// }
/// assert_eq!(frames.delete_range(7_u32.to_be_bytes()..)?, 3);
/// txn.commit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TableMut<'t> {
    pub(super) txn: &'t mut WriteTxn,
    pub(super) id: TreeId,
}

impl TableMut<'_> {
    /// The table, for reading.
    #[inline]
    pub fn as_table(&self) -> Table<'_> {
        self.txn.tree(self.id)
    }

    /// Sets the value of `key`, which is at most [`MAX_KEY_LEN`](crate::limits::MAX_KEY_LEN) bytes long.
    #[inline]
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.put_bytes(key.as_ref(), value.as_ref())
    }

    fn put_bytes(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if !fits_inline(key, value.len() as u64) {
            return self.put_aligned(key, value);
        }
        self.admit(key)?;
        self.insert(Cell::inline(key, value))
    }

    /// Stores the value as a blob however short it is, so that it is aligned to 64 bytes.
    pub(crate) fn put_aligned(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<()> {
        let value = value.as_ref();
        self.put_blob(key.as_ref(), value.len() as u64, &mut |buffer, range| {
            buffer.extend_from_slice(&value[range.start as usize..range.end as usize]);
            Ok(())
        })
    }

    /// Sets the value of `key` to the next `len` bytes of `reader`, holding little of them in memory.
    ///
    /// If the reader fails, panics or ends early, the table is as it was and the transaction goes on.
    pub fn put_reader(
        &mut self,
        key: impl AsRef<[u8]>,
        len: u64,
        mut reader: impl Read,
    ) -> Result<()> {
        let mut panicked = None;
        let mut append = |buffer: &mut Vec<u8>, range: Range<u64>| {
            // A panic waits, as a failure, until the half-written blob has been taken back.
            let read = AssertUnwindSafe(|| reader.read_exact(make_room(buffer, &range)));
            let read = panic::catch_unwind(read).unwrap_or_else(|payload| {
                panicked = Some(payload);
                Err(io::ErrorKind::Other.into())
            });
            read.map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => Error::new(
                    ErrorKind::InvalidInput,
                    format!("the value's source ended before the {len} bytes promised"),
                ),
                _ => Error::io("read the value from its source", error),
            })
        };
        let outcome = self.put_appended(key.as_ref(), len, &mut append);
        panicked.map_or(outcome, |payload| panic::resume_unwind(payload))
    }

    fn put_appended(&mut self, key: &[u8], len: u64, append: Append<'_>) -> Result<()> {
        if !fits_inline(key, len) {
            return self.put_blob(key, len, append);
        }
        self.admit(key)?;
        let mut value = Vec::new();
        self.txn.work.pager.named(append(&mut value, 0..len))?;
        self.insert(Cell::inline(key, &value))
    }

    /// Copies a value, of this store or another, and keeps a blob a blob. A damaged one changes nothing.
    pub(crate) fn put_copy(&mut self, key: &[u8], value: &Value<'_>) -> Result<()> {
        self.put_copy_with(key, value, Fetched::No, &mut |_| Ok(()))
    }

    /// Copies a value, and tells `progress` the length of each piece.
    pub(crate) fn put_copy_with(
        &mut self,
        key: &[u8],
        value: &Value<'_>,
        fetched: Fetched<'_>,
        progress: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        match value.payload {
            Payload::Inline(bytes) => {
                progress(value.len()).and_then(|()| self.put_bytes(key, bytes))
            }
            Payload::Blob(blob) => {
                let mut reader = value.pager.named(BlobReader::new(value.pager, blob, fetched))?;
                self.put_blob(key, blob.len, &mut |buffer, range| {
                    value.pager.named(reader.read(make_room(buffer, &range).into()))?;
                    progress(range.end - range.start)
                })
            }
        }
    }

    fn put_blob(&mut self, key: &[u8], len: u64, append: Append<'_>) -> Result<()> {
        self.admit(key)?;
        if len > MAX_FILE_LEN / 2 {
            let message =
                format!("the value is {len} bytes long and the limit is {}", MAX_FILE_LEN / 2);
            return Err(Error::new(ErrorKind::TooLarge, message).in_file(self.txn.path()));
        }
        let written = self.txn.guarded(|txn| txn.work.write_blob(len, append));
        let appended = written.map_err(|error| self.txn.ended_by(error))?;
        let pointer = self.txn.work.pager.named(appended)?;
        self.insert(Cell::blob(key, &pointer.encode()))
    }

    #[inline]
    fn admit(&self, key: &[u8]) -> Result<()> {
        self.txn.ensure_usable()?;
        self.txn.work.pager.named(check_key(key))
    }

    pub(super) fn insert(&mut self, cell: Cell<'_>) -> Result<()> {
        self.txn.change(self.id, |work, root| tree::insert(work, root, cell))
    }

    /// Removes the entry for `key`. Returns false if there was none.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.delete_range(key.as_ref()..=key.as_ref())? > 0)
    }

    /// Removes the entries whose keys are in `range`, without reading their values. Returns how many.
    #[expect(clippy::needless_pass_by_value, reason = "callers write the range in place")]
    pub fn delete_range(&mut self, range: impl KeyRange) -> Result<u64> {
        self.txn.ensure_usable()?;
        self.remove(self.as_table().ordinals(range.bounds())?)
    }

    fn remove(&mut self, ordinals: Range<u64>) -> Result<u64> {
        let count = ordinals.end - ordinals.start;
        if count > 0 {
            self.txn
                .change(self.id, |work, root| tree::remove(work, root, ordinals).map(|()| false))?;
        }
        Ok(count)
    }

    /// Removes every entry of this table.
    pub fn clear(&mut self) -> Result<()> {
        self.delete_range(..).map(drop)
    }
}

impl WriteTxn {
    #[inline]
    pub(crate) fn tree_mut(&mut self, id: TreeId) -> TableMut<'_> {
        TableMut { txn: self, id }
    }

    /// The main table, for code that takes any [`TableMut`].
    #[inline]
    pub fn main_table(&mut self) -> TableMut<'_> {
        self.tree_mut(TreeId::MAIN)
    }

    /// See [`TableMut::put`].
    #[inline]
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.main_table().put(key, value)
    }

    /// See [`TableMut::put_reader`].
    pub fn put_reader(&mut self, key: impl AsRef<[u8]>, len: u64, reader: impl Read) -> Result<()> {
        self.main_table().put_reader(key, len, reader)
    }

    /// See [`TableMut::delete`].
    pub fn delete(&mut self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.main_table().delete(key)
    }

    /// See [`TableMut::delete_range`].
    pub fn delete_range(&mut self, range: impl KeyRange) -> Result<u64> {
        self.main_table().delete_range(range)
    }

    /// See [`TableMut::clear`].
    pub fn clear(&mut self) -> Result<()> {
        self.main_table().clear()
    }
}

forward_reads!(TableMut<'_>);

impl fmt::Debug for TableMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableMut").field("len", &self.len()).finish_non_exhaustive()
    }
}
